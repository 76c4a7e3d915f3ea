"""Writing a state as a dict of arrays, and checking one as it is read. See `format.py`."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.guards import unguarded
from jaxmetrics.inputs.arguments import is_traced
from jaxmetrics.inputs.types import ArrayLike, Vector
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import copies, format
from jaxmetrics.streaming.settings import Settings
from jaxmetrics.streaming.steps import Leaves

HEADER = "format_version", "fingerprint"
ANONYMOUS = "<lambda>", "mean_metric"
StateDict = Mapping[str, ArrayLike]


def header(description: str, version: int = 1) -> dict[str, Vector]:
    return {
        "format_version": np.array(version, np.int32),
        "fingerprint": format.fingerprint(description),
    }


def check_header(stored: StateDict, description: str, *former: str) -> None:
    if not isinstance(stored, Mapping) or not set(HEADER) <= stored.keys():
        raise ValueError("This is not a state dict: it has no format_version and fingerprint.")
    version = np.asarray(_fetched(stored["format_version"]))
    if version.size != 1 or version.dtype.kind not in "iu" or version.item() < 1:
        raise ValueError(
            f"The state dict is damaged: its format_version is {stored['format_version']!r}."
        )
    if version.item() > format.VERSION:
        raise ValueError(
            f"This state has format version {version.item()}, and this release of jaxmetrics reads "
            f"up to version {format.VERSION}. Upgrade jaxmetrics."
        )
    known = map(format.fingerprint, (description, *former))
    if not any(np.array_equal(stored["fingerprint"], x) for x in known):
        raise ValueError(
            f"This state was saved with other names, metrics or options than these: {description}."
        )


def check_names(stored: StateDict, expected: Collection[str]) -> None:
    if odd := stored.keys() ^ {*expected, *HEADER}:
        raise ValueError(f"The state dict has missing or unknown entries: {sorted(map(str, odd))}.")


def _fetched(x: ArrayLike) -> Vector:
    """A NumPy copy if there can be one. It belongs to no device, and outlives a donation."""
    if isinstance(x, jax.Array) and (
        isinstance(x, jax.core.Tracer) or not (x.is_fully_addressable or x.is_fully_replicated)
    ):
        return jnp.copy(x)
    try:
        return np.array(x)
    except ValueError:  # It is ragged, and will be reported as an entry of the wrong type.
        return np.array(x, object)


def _places(settings: Settings) -> tuple[np.ndarray, ...]:
    return format.mark_places([leaf.num_groups or 1 for leaf in settings.leaves])


def save(settings: Settings, leaves: Sequence[PyTree], is_named: bool) -> dict[str, Vector]:
    """Columns have a weight each only once a mask has made them differ."""
    state = jax.tree.unflatten(settings.layout.structure, map(_fetched, leaves))
    is_lone = not is_named and settings.options.names == (None,)
    rows = state.amounts[0].rows.high
    # An empty state is still written, as the template against which a stored one is restored.
    if (
        is_lone
        and any(x.name in ANONYMOUS for x in settings.leaves)
        and (is_traced(rows) or rows.any())
    ):
        raise ValueError(
            'Only the name "<lambda>" would identify this state, so another formula could load it. '
            "Name the metric with mean_metric(formula, name=...). That still opens stored states."
        )
    state = state._replace(flags=format.without_flags(state.flags, format.UNSTORED_FLAGS))
    stack, xp = state.flags.shape[:-1], state.flags.__array_namespace__()
    marks = xp.concatenate([x.reshape(*stack, -1) for x in state[:3]], axis=-1)
    version = format.version_for(state.flags)
    order = np.argsort(np.concatenate([x.ravel() for x in _places(settings)]))
    stored = header(repr(settings), version) | {"marks": marks[..., order]}
    for name, x in format.entries(state).items():
        rank = len(stack) + settings.entry_ranks[name]
        columns = x.reshape(*x.shape[:rank], -1)
        alike = x.ndim > rank and isinstance(x, np.ndarray)
        alike = alike and np.array_equal(columns.min(-1), columns.max(-1), equal_nan=True)
        stored[name] = np.array(columns[..., 0]) if alike else x
    return stored


def _before_naming(settings: Settings) -> list[str]:
    """How a lone `mean_metric` was described before the user gave it a name."""
    own = [x.name for x in settings.leaves if x.definition.is_formula]
    if settings.options.names != (None,) or not own:
        return []
    names = "|".join(map(re.escape, own))
    return [re.sub(rf"(?<!\w)({names})\(", f"{x}(", repr(settings)) for x in ANONYMOUS]


def load(settings: Settings, stored: StateDict) -> Leaves:
    check_header(stored, repr(settings), *_before_naming(settings))
    former = settings.without_even_thresholds()
    if former.layout.uses != settings.layout.uses and stored.keys() == {
        *HEADER,
        "marks",
        *former.entry_ranks,
    }:
        return _with_own_statistics(settings, former, _load(former, stored))
    return _load(settings, stored)


def _with_own_statistics(settings: Settings, former: Settings, leaves: Leaves) -> Leaves:
    """In version 1, a metric with threshold=0.5 may share its counts with one that has none."""
    state = jax.tree.unflatten(former.layout.structure, leaves)
    uses = zip(chain(*settings.layout.uses), chain(*former.layout.uses), strict=True)
    sources = {place: old for (_, place), (_, old) in uses}
    statistics = tuple(state.statistics[sources[i]] for i in range(len(sources)))
    return tuple(map(jnp.copy, jax.tree.leaves(state._replace(statistics=statistics))))


def _load(settings: Settings, stored: StateDict) -> Leaves:
    plain = settings.empty_entries(by_column=False)
    by_column = settings.empty_entries(by_column=True)
    check_names(stored, ["marks", *plain])
    marks, places = _fetched(stored["marks"]), _places(settings)
    stack = marks.shape[:-1]
    _require(
        "marks", marks, [jax.ShapeDtypeStruct((sum(x.size for x in places),), np.int32)], stack
    )
    if isinstance(marks, np.ndarray) and (
        odd := set(np.unique(marks[..., places[1]]).tolist()) - {0, *format.FAULT_CODES}
    ):
        raise ValueError(
            f"The state dict is damaged: 'marks' holds the unknown fault code {min(odd)}."
        )
    leaves = [marks[..., x] for x in places] + [marks] * len(plain)
    positions = format.entries(jax.tree.unflatten(settings.layout.structure, range(len(leaves))))
    for name, wide in by_column.items():
        x = _require(name, _fetched(stored[name]), [plain[name], wide], stack)
        x = x.reshape(x.shape + (1,) * (len(stack) + wide.ndim - x.ndim))
        leaves[positions[name]] = x.__array_namespace__().broadcast_to(x, stack + wide.shape)
    return tuple(unguarded(jnp.array, x) for x in copies.after_loading(leaves))


def _require(name: str, x: Vector, models: list[PyTree], stack: tuple[int, ...]) -> Vector:
    dtype, shape = models[0].dtype, stack + models[0].shape
    if x.dtype == dtype and x.shape in [stack + model.shape for model in models]:
        return x
    widths = {x.dtype.itemsize, dtype.itemsize}
    other_precision = x.dtype.kind == dtype.kind == "f" and widths == {4, 8} and name == "tally_0_0"
    raise ValueError(
        f"The entry {name!r} is {x.dtype} of shape {x.shape}, but should be {dtype} of shape "
        f"{shape}. "
        + (
            "Set jax_enable_x64 as it was for saving."
            if other_precision
            else "The state dict is damaged, or was cast or reshaped after it was saved."
        )
    )
