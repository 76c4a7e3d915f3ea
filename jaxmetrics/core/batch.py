"""One metric's reading of a batch of JAX arrays, inside a trace."""

from collections.abc import Hashable, Mapping
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.plan import Plan
from jaxmetrics.inputs.arguments import Arrays, Precision, first_array
from jaxmetrics.inputs.empty_lists import may_hold_empty_lists, with_stand_ins
from jaxmetrics.inputs.kind import Batches, ClassKind, Clean, InputKind, width_of
from jaxmetrics.inputs.linear import in_full
from jaxmetrics.inputs.lists import Lists
from jaxmetrics.inputs.masks import apply_masks
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.types import INT_MIN
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.rows import Rows

Summaries = dict[str, PyTree]  # What a finish takes, for each need of its plan.


class Tally(NamedTuple):
    """What decides whether a result is valid. All but `negatives` go by group."""

    rows: Array
    weight: Array
    fault: Array
    copies: Array
    negatives: Array  # The greatest label that is not positive, and the complement of the least.


class Known(NamedTuple):
    """What has been taken from a batch piece by piece, so that it need never be joined."""

    terms: Mapping[Statistic, Terms] = MappingProxyType({})
    summaries: Mapping[Statistic, PyTree] = MappingProxyType({})
    rows: Rows | None = None  # Each as a whole, if masks or weights go by cell.
    is_weighted: Array | None = None


class Batch(NamedTuple):
    """One metric's reading of some rows, and its plan for them."""

    metric: BoundMetric
    kind: InputKind
    plan: Plan
    clean: Clean
    rows: Rows
    common_fault: Array | None
    precision: Precision
    known: Known = Known()

    def terms(self, statistic: Statistic) -> Terms:
        return self.known.terms.get(statistic.planned) or statistic.terms(
            *self.clean[:2], self.rows
        )

    def increment(self, statistic: Statistic) -> PyTree:
        if statistic in self.known.summaries:
            return statistic.as_increment(self.known.summaries[statistic])
        return statistic.increment(*self.terms(statistic))

    def is_weighted(self) -> Array | bool:
        """Whether some weight is other than 1."""
        if self.known.is_weighted is not None:
            return self.known.is_weighted
        return self.rows.weight is not None and self.rows.hide(self.rows.weight != 1, False).any()

    def key(self, statistic: Statistic) -> Hashable:
        """Equal for the metrics that can share one summary of the statistic."""
        return self.metric.source, self.kind.sharing_key(), self.metric.num_groups, statistic

    @property
    def whole_rows(self) -> Rows:
        """Each row as a whole, even if masks or weights go by cell."""
        return self.known.rows or self.rows.whole()

    def row_faults(self) -> Array:
        """Each row's greatest fault, in absent rows too."""
        codes = (jnp.where(c.rows, jnp.int32(c.fault), 0) for c in self.clean.checks)
        return reduce(jnp.maximum, codes, jnp.zeros(self.rows.size, jnp.int32))

    def tally(self, fault: Array | None = None) -> Tally:
        rows = self.whole_rows
        count = rows.count()
        if fault is None:
            fault = jnp.maximum(rows.max(self.row_faults()), 0) if self.clean.checks else 0 * count
        if self.common_fault is not None:
            fault = jnp.maximum(fault, self.common_fault)
        negatives = jnp.full(2, INT_MIN, jnp.int32)
        for labels, is_negative in self.clean.negatives:
            low, high = rows.only(is_negative).extremes(labels)
            negatives = jnp.maximum(negatives, jnp.stack([high, ~low]))
        return Tally(count, rows.mass(), fault, jnp.ones_like(count), negatives)


def in_floats(metric: BoundMetric) -> BoundMetric:
    return jax.tree.map(real, metric)


def read_batch(metric: BoundMetric, arrays: Arrays, stream: Batches | None = None) -> Batch:
    """Apply the input rules to JAX arrays, and ask a leaf for its plan."""
    definition, (form, sample_ndim, *_) = metric.definition, arrays.format
    if metric.numbers and stream is None:  # A stream has done this, once for all that it reads.
        metric = in_floats(metric)
    kind = metric.kind(arrays.format, stream)
    arrays = arrays._replace(
        y_true=in_full(arrays.y_true) if kind.true_name else None,
        y_pred=in_full(arrays.y_pred),
        groups=arrays.groups if metric.num_groups else None,
    )
    for name, value in zip((kind.true_name, kind.pred_name, "sample_weight"), arrays, strict=False):
        for x in jax.tree.leaves(value):
            if jnp.issubdtype(x.dtype, jnp.complexfloating):
                raise TypeError(f"{name} must hold real numbers, not {x.dtype}.")
    if sample_ndim is not None:
        if arrays.length is not None:  # The padded rows are to be one row's cells.
            arrays = arrays._replace(
                where=jnp.arange(len(arrays.y_pred)) < arrays.length, length=None
            )
        arrays = flatten(
            kind, arrays, check_shapes(kind, arrays.y_true, arrays.y_pred, sample_ndim)
        )
    if isinstance(kind, Lists) and may_hold_empty_lists(arrays, ()):
        arrays = with_stand_ins(arrays)
    # A traced option would get a NaN gradient from an absent row that is left as it is.
    is_wide = isinstance(kind, ClassKind) and metric.numbers.keys() <= {
        "threshold",
        "token_bytes",
    }
    masked = apply_masks(arrays, metric.num_groups, keep_prediction=is_wide)
    clean = kind.read(masked.y_true, masked.y_pred, masked.rows)
    options = metric.options
    if "num_classes" in options:
        width = form and width_of(first_array(arrays.y_pred).shape[1:])
        options["num_classes"] = getattr(kind, "num_classes", None) or width
    arguments = clean[:2][-len(definition.arguments) :]
    plan = definition.planner(**dict(zip(definition.arguments, arguments, strict=True)), **options)
    checks = [*masked.checks, *clean.checks, *(plan.domain(*clean[:2]) if plan.domain else ())]
    return Batch(
        metric,
        kind,
        plan,
        clean._replace(checks=checks),
        masked.rows,
        masked.common_fault,
        arrays.format.precision,
    )
