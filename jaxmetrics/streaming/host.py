"""A batch that is all on the host: padded to a few sizes, and summarised in its own precision."""

from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.call import Call, own_data
from jaxmetrics.core.runner import Place, compiled, has_float64
from jaxmetrics.inputs.convert import Data
from jaxmetrics.inputs.frames import Names
from jaxmetrics.inputs.host import EXACT_IN_FLOAT32, HostArray, preview, varies_too_little
from jaxmetrics.inputs.names import require_same_order
from jaxmetrics.inputs.shapes import check_shapes, joined
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.base import PyTree, Terms, narrowed
from jaxmetrics.statistics.kept import Stored
from jaxmetrics.statistics.quantiles import Distribution
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.state import Layout, naming

RECENT = 2**12  # So many of the latest float64 scores are remembered.
Scores = tuple[np.ndarray, ...]
CHOOSE_A_SCORE = "threshold_at", "best_threshold"
ADVICE = "Turn on jax_enable_x64 before making the stream, or rescale the values."


class Recent(NamedTuple):
    """What is remembered of host batches, to notice a clash with a later one. It is not stored."""

    scores: Scores = ()
    columns: Names | None = None  # Those of a table of truth.
    orders: tuple[Names | None, ...] = (None, None)  # The categories that are ranked by position.

    def with_names_in(self, data: Data) -> "Recent":
        arrays = [x if isinstance(x, HostArray) else None for x in data[:2]]
        if not any(arrays):
            return self
        columns = next((x.parts.columns for x in arrays if x and x.parts.columns), None)
        orders = tuple(x.order if x and x.order and x.has_own_order else None for x in arrays)
        is_table = getattr(data.y_true, "ndim", 0) == 2
        return self.with_names_of(Recent((), columns if is_table else None, orders))

    def with_names_of(self, other: "Recent") -> "Recent":
        require_same_order(self.columns, other.columns)
        both = list(zip(self.orders, other.orders, strict=True))
        for known, order in both:
            if known and order and known != order:
                raise ValueError(
                    f"The stream has ranked the categories {preview(known)}, but these are "
                    f"{preview(order)}. Give every batch the same categories."
                )
        return Recent(self.scores, self.columns or other.columns, tuple(a or b for a, b in both))


def padded_batch(layout: Layout, data: Data) -> tuple[Place, Data, int | None]:
    """As `Call.ready`. Shapes are checked first, so that an error gives the user's own."""
    samples = set()
    for name, leaf, long_table in layout.members:
        with naming(name):
            own = own_data(leaf, data._replace(format=data.format._replace(long_table=long_table)))
            check_shapes(leaf.definition.inputs, own, leaf.task(own, layout.settings.batches))
            samples.add(check_shapes(leaf.definition.inputs, own, leaf.task(own)).samples)
    flat = joined(data, samples.pop()) if len(samples) == 1 else None
    if flat is None:
        return Place.HOST, jax.tree.map(np.array, data), len(jax.tree.leaves(data)[0].ravel())
    place, (padded,), length = Call(layout.settings.metrics, (flat,), True, ()).ready()
    return place, padded, length


def is_too_precise(data: Data) -> bool:
    """Whether float32 would round some of the batch, and the host could do better."""

    def rounds(x: np.ndarray) -> bool:
        if x.dtype.kind in "iu" and x.dtype.itemsize >= 4 and x.size:
            return max(-int(x.min()), int(x.max())) > EXACT_IN_FLOAT32
        return x.dtype == np.float64

    is_narrow = jax.dtypes.canonicalize_dtype(float) == np.float32
    return is_narrow and has_float64() and any(map(rounds, jax.tree.leaves(data[:3])))


def precise_increment(
    layout: Layout, place: Place, data: Data, length: int | None, recent: Recent
) -> tuple[State, bool, Recent]:
    """What the batch adds to a float32 state, then what `remember` gives for its scores."""
    wide, narrow = jax.device_get(compiled(_increments, place, layout, length=length)(data))
    sums = [
        x for x, held in zip(wide.statistics, layout.held, strict=True) if not isinstance(x, Terms)
    ]
    sizes = [abs(x[np.isfinite(x) & (x != 0)]) for x in _high_parts((wide.amounts, sums))]
    if any(
        x.size and (x.max() > np.finfo("f4").max or x.min() < np.finfo("f4").tiny) for x in sizes
    ):
        warn(f"This batch's sums lie outside the range of the stream's float32. {ADVICE}")
    scores = tuple(
        _sorted_values(terms, held.statistic.term.keys)
        for terms, held in zip(wide.statistics, layout.held, strict=True)
        if isinstance(held.statistic, Stored)
    )
    chooses = any(member[1].definition.name in CHOOSE_A_SCORE for member in layout.members)
    if chooses and any((x.astype(np.float32) > x).any() for x in scores):
        warn(
            "The stream keeps scores in float32, so its threshold may lie just above the float64 "
            "score that it stands for. Compare it with float32 scores, or turn on jax_enable_x64."
        )
    return narrow, *remember(layout, recent, scores)


def _increments(layout: Layout, data: Data) -> tuple[State, State]:
    increment = layout.increment(data)
    return increment, narrowed(increment)


def _high_parts(tree: PyTree) -> list[np.ndarray]:
    parts = jax.tree.leaves(tree, lambda x: hasattr(x, "high"))
    return [np.asarray(getattr(x, "high", x)) for x in parts]


def _sorted_values(terms: Terms, keys: int) -> np.ndarray:
    """The values to be sorted, in the rows that are present, with a column for each sort."""
    present = terms.rows.present
    rows = slice(None) if present is None else present.reshape(len(present), -1).any(1)
    return np.concatenate([x.reshape(len(x), -1)[rows] for x in terms.values[:keys]], axis=1)


def remember(layout: Layout, recent: Recent, later: Scores) -> tuple[bool, Recent]:
    """Warn if float32 makes two of these values equal. Gives whether it does, and the latest."""
    if not later:
        return False, recent
    earlier = recent.scores
    both = [np.concatenate(x) for x in zip(earlier, later, strict=True)] if earlier else later
    stored = [held.statistic.term for held in layout.held if isinstance(held.statistic, Stored)]
    merged = any(_merges(x, isinstance(y, Distribution)) for x, y in zip(both, stored, strict=True))
    if merged:
        warn(
            "The stream keeps scores in float32, which makes some of these distinct values equal, "
            f"so that they count as ties. {ADVICE}"
        )
    return merged, recent._replace(scores=tuple(x[-max(RECENT // x.shape[1], 16) :] for x in both))


def _merges(values: np.ndarray, by_value: bool) -> bool:
    """A quantile goes `by_value`, and is harmed only if the rounding is large beside the spread."""
    ordered = np.sort(values, axis=0)
    with np.errstate(over="ignore"):
        rounded = ordered.astype(np.float32)
    if by_value:
        changed = ordered.T[(rounded != ordered).any(0)]
        return any(varies_too_little(np.nanmin(x), np.nanmax(x)) for x in changed)
    return bool(((rounded[1:] == rounded[:-1]) & (ordered[1:] != ordered[:-1])).any())
