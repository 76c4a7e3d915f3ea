"""Writing a state as a dict of arrays, and checking one as it is read. See `format.py`."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.guards import unguarded
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.types import ArrayLike, Shape, Vector
from jaxmetrics.streaming import copies, exact, format
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.format import MarkPlaces, State
from jaxmetrics.streaming.packing import Leaves, numbered
from jaxmetrics.streaming.settings import Settings

HEADER = ("format_version", "fingerprint")
ANONYMOUS = ("<lambda>", "mean_metric")  # The names of a `mean_metric` that was given none.
StateDict = Mapping[str, ArrayLike]


def header(description: str, version: int = 1) -> dict[str, Vector]:
    return {
        "format_version": np.array(version, np.int32),
        "fingerprint": format.fingerprint(description),
    }


def check_header(stored: StateDict, description: str, *former_descriptions: str) -> None:
    """Refuse all but a state dict that this release can read, of a stream so described."""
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
    fingerprints = map(format.fingerprint, (description, *former_descriptions))
    if not any(np.array_equal(stored["fingerprint"], accepted) for accepted in fingerprints):
        raise ValueError(
            f"This state was saved with other names, metrics or options than these: {description}."
        )


def check_names(stored: StateDict, expected: Collection[str]) -> None:
    """Refuse a state dict whose entries, beside the header, are not exactly these."""
    mismatches = stored.keys() ^ {*expected, *HEADER}
    if mismatches:
        raise ValueError(
            f"The state dict has missing or unknown entries: {sorted(map(str, mismatches))}."
        )


def _fetched(array: ArrayLike) -> Vector:
    """A NumPy copy if there can be one. It belongs to no device, and outlives a donation."""
    if isinstance(array, jax.Array) and not _can_be_fetched(array):
        return jnp.copy(array)
    try:
        return np.array(array)
    except ValueError:  # It is ragged, and will be reported as an entry of the wrong type.
        return np.array(array, object)


def _can_be_fetched(array: Array) -> bool:
    if isinstance(array, jax.core.Tracer):
        return False
    return array.is_fully_addressable or array.is_fully_replicated


def _mark_places(settings: Settings) -> MarkPlaces:
    return format.mark_places([leaf.num_groups or 1 for leaf in settings.metric_leaves])


def save(contents: StreamContents, is_named: bool) -> dict[str, Vector]:
    """The stream's state dict. `is_named` says whether it is a member of a stream of streams."""
    settings = contents.settings
    leaves: Sequence[Vector] = contents.leaves
    exact_columns = contents.exact_columns
    if exact_columns is not None and contents.is_concrete:
        leaves = exact.leaves_to_store(settings.layout, leaves, exact_columns)
    state = settings.layout.packing.unpack([_fetched(leaf) for leaf in leaves])
    if settings.has_lone_metric and not is_named:
        _require_identifiable(settings, state)

    state = state._replace(flags=format.without_flags(state.flags, format.UNSTORED_FLAGS))
    stored = header(settings.description, format.version_for(state.flags))
    stored["marks"] = _join_marks(settings, state)
    stack_rank = len(format.stack_shape(state.flags))
    for name, entry in format.entries(state).items():
        stored[name] = _without_equal_columns(entry, stack_rank + settings.entry_ranks[name])
    return stored


def _require_identifiable(settings: Settings, state: State) -> None:
    """Refuse the state of a formula that has no name.

    An empty state is still written, as the template against which a stored one is restored.
    """
    if not any(leaf.name in ANONYMOUS for leaf in settings.metric_leaves):
        return
    if is_traced(state.row_counts) or state.row_counts.any():
        raise ValueError(
            'Only the name "<lambda>" would identify this state, so another formula could load it. '
            "Name the metric with mean_metric(formula, name=...). That still opens stored states."
        )


def _join_marks(settings: Settings, state: State) -> Vector:
    """The entry `marks`, which holds the state's flags, faults and negatives."""
    stack_shape = format.stack_shape(state.flags)
    xp = state.flags.__array_namespace__()
    parts = [state.flags, state.faults, state.negatives]
    end_to_end = xp.concatenate([part.reshape(*stack_shape, -1) for part in parts], axis=-1)
    places = np.concatenate([part.ravel() for part in _mark_places(settings)])
    return end_to_end[..., np.argsort(places)]


def _without_equal_columns(entry: Vector, rank: int) -> Vector:
    """Columns are stored with a weight each only once a mask has made their weights differ.

    The entry's axes after the first `rank` are those of the columns.
    """
    if entry.ndim <= rank or not isinstance(entry, np.ndarray):
        return entry
    columns = entry.reshape(*entry.shape[:rank], -1)
    are_equal = np.array_equal(columns.min(-1), columns.max(-1), equal_nan=True)
    return np.array(columns[..., 0]) if are_equal else entry


def load(settings: Settings, stored: StateDict) -> Leaves:
    """The leaves of a stored state, which must have been saved with these settings."""
    check_header(stored, settings.description, *_descriptions_before_naming(settings))
    # In version 1, a metric with threshold=0.5 may share its counts with one that has none.
    former = settings.without_even_thresholds()
    shares_differently = former.layout.uses != settings.layout.uses
    if shares_differently and stored.keys() == {*HEADER, "marks", *former.entry_ranks}:
        return _unshare_statistics(settings, former, _load_entries(former, stored))
    return _load_entries(settings, stored)


def _descriptions_before_naming(settings: Settings) -> list[str]:
    """How a lone `mean_metric` was described before the user gave it a name."""
    names = [leaf.name for leaf in settings.metric_leaves if leaf.definition.is_formula]
    if not settings.has_lone_metric or not names:
        return []
    any_name = "|".join(map(re.escape, names))
    call = re.compile(rf"(?<!\w)({any_name})\(")
    return [call.sub(f"{anonymous}(", settings.description) for anonymous in ANONYMOUS]


def _unshare_statistics(settings: Settings, former: Settings, leaves: Leaves) -> Leaves:
    """Give each statistic of these settings a copy of the one that served it in the former."""
    state = former.layout.packing.unpack(leaves)
    uses = zip(chain(*settings.layout.uses), chain(*former.layout.uses), strict=True)
    former_places = {use.place: former_use.place for use, former_use in uses}
    statistics = tuple(state.statistics[former_places[i]] for i in range(len(former_places)))
    leaves = settings.layout.packing.pack(state._replace(statistics=statistics))
    return tuple(jnp.copy(leaf) for leaf in leaves)


def _load_entries(settings: Settings, stored: StateDict) -> Leaves:
    """Check each entry, and put it in its place among the leaves."""
    narrow_entries = settings.empty_entries(by_column=False)
    wide_entries = settings.empty_entries(by_column=True)
    check_names(stored, ["marks", *narrow_entries])
    places = _mark_places(settings)
    marks = _read_marks(stored, places)
    stack_shape = marks.shape[:-1]

    packing = settings.layout.packing
    positions = numbered(packing.structure)
    arrays = {
        positions.flags: marks[..., places.flags],
        positions.faults: marks[..., places.faults],
        positions.negatives: marks[..., places.negatives],
    }
    entry_positions = format.entries(positions)
    for name, wide in wide_entries.items():
        entry = _fetched(stored[name])
        _require_entry(
            name, entry, wide.dtype, [narrow_entries[name].shape, wide.shape], stack_shape
        )
        arrays[entry_positions[name]] = _for_each_column(entry, stack_shape + wide.shape)
    state = jax.tree.map(arrays.__getitem__, positions)
    leaves = copies.after_loading(list(packing.pack(state)))
    return tuple(unguarded(jnp.array, leaf) for leaf in leaves)


def _read_marks(stored: StateDict, places: MarkPlaces) -> Vector:
    marks = _fetched(stored["marks"])
    length = sum(part.size for part in places)
    _require_entry("marks", marks, np.dtype(np.int32), [(length,)], marks.shape[:-1])
    if isinstance(marks, np.ndarray):
        codes = set(np.unique(marks[..., places.faults]).tolist())
        unknown = codes - {0, *format.FAULT_CODES}
        if unknown:
            raise ValueError(
                f"The state dict is damaged: 'marks' holds the unknown fault code {min(unknown)}."
            )
    return marks


def _for_each_column(entry: Vector, shape: Shape) -> Vector:
    """Undo `_without_equal_columns`."""
    entry = entry.reshape(entry.shape + (1,) * (len(shape) - entry.ndim))
    return entry.__array_namespace__().broadcast_to(entry, shape)


def _require_entry(
    name: str, entry: Vector, dtype: np.dtype, shapes: list[Shape], stack_shape: Shape
) -> None:
    """Refuse an entry unless it has this type, and one of these shapes after the stack's."""
    stacked_shapes = [stack_shape + shape for shape in shapes]
    if entry.dtype == dtype and entry.shape in stacked_shapes:
        return
    # A change of precision shows in the first float to be checked. In any other it is damage.
    are_floats = entry.dtype.kind == dtype.kind == "f"
    widths = {entry.dtype.itemsize, dtype.itemsize}
    if name == "tally_0_0" and are_floats and widths == {4, 8}:
        advice = "Set jax_enable_x64 as it was for saving."
    else:
        advice = "The state dict is damaged, or was cast or reshaped after it was saved."
    raise ValueError(
        f"The entry {name!r} is {entry.dtype} of shape {entry.shape}, but should be {dtype} of "
        f"shape {stacked_shapes[0]}. {advice}"
    )
