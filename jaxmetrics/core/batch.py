"""`read_batch`: inside a trace, turns JAX arrays into one metric's clean rows and its plan."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.plan import Plan
from jaxmetrics.inputs.call_data import Arrays, Precision, first_array
from jaxmetrics.inputs.kinds.empty_lists import may_hold_empty_lists, with_stand_ins
from jaxmetrics.inputs.kinds.kind import Batches, ClassKind, Clean, InputKind, width_of
from jaxmetrics.inputs.kinds.ranked_lists import Lists
from jaxmetrics.inputs.linear_logits import in_full
from jaxmetrics.inputs.masks import apply_masks
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.types import INT_MIN
from jaxmetrics.kernels.reductions import max_of_each
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.rows import Rows

Summaries = dict[str, PyTree]  # What a finish takes, under the name of each need of its plan.

# The only numeric options that cannot get a NaN gradient from an absent row of the prediction.
_OPTIONS_SAFE_FROM_ABSENT_ROWS = frozenset({"threshold", "token_bytes", "z_loss"})


class Tally(NamedTuple):
    """The counts that decide whether a result is valid. All but `negatives` go by group."""

    rows: Array
    weight: Array
    fault: Array  # The greatest `Fault` of any row, or 0.
    copies: Array  # How often a resample holds the whole group, which is otherwise once.
    # The greatest label that is not positive, and the bitwise complement of the least. In this
    # form both are merged by a maximum.
    negatives: Array


class FromPieces(NamedTuple):
    """What `pieces.py` has taken from a batch piece by piece, so that it need never be joined."""

    terms: Mapping[Statistic, Terms] = MappingProxyType({})
    summaries: Mapping[Statistic, PyTree] = MappingProxyType({})
    whole_rows: Rows | None = None
    is_weighted: Array | None = None


class Batch(NamedTuple):
    """One metric's reading of some rows, and its plan for them."""

    metric: BoundMetric
    kind: InputKind
    plan: Plan
    clean: Clean
    rows: Rows
    common_fault: Array | None  # A fault in the mask or the groups, which spoils every group.
    precision: Precision
    from_pieces: FromPieces = FromPieces()

    def terms(self, statistic: Statistic) -> Terms:
        terms = self.from_pieces.terms.get(statistic.planned)
        if terms is not None:
            return terms
        return statistic.terms(self.clean.y_true, self.clean.y_pred, self.rows)

    def increment(self, statistic: Statistic) -> PyTree:
        """What these rows add to a stream's state of the statistic."""
        if statistic in self.from_pieces.summaries:
            return statistic.as_increment(self.from_pieces.summaries[statistic])
        return statistic.increment(*self.terms(statistic))

    def is_weighted(self) -> Array | bool:
        """Whether some row that is present has a weight other than 1."""
        if self.from_pieces.is_weighted is not None:
            return self.from_pieces.is_weighted
        if self.rows.weight is None:
            return False
        return self.rows.hide(self.rows.weight != 1, False).any()

    def key(self, statistic: Statistic) -> Hashable:
        """A key that is equal for the metrics that can share one summary of the statistic."""
        return self.metric.source, self.kind.sharing_key(), self.metric.num_groups, statistic

    @property
    def whole_rows(self) -> Rows:
        """The rows with one mask and one weight each, even if those were given by cell."""
        if self.from_pieces.whole_rows is not None:
            return self.from_pieces.whole_rows
        return self.rows.whole()

    def row_faults(self) -> Array:
        """Each row's greatest fault, in absent rows too."""
        codes = (jnp.where(check.rows, jnp.int32(check.fault), 0) for check in self.clean.checks)
        return reduce(jnp.maximum, codes, jnp.zeros(self.rows.size, jnp.int32))

    def tally(self, fault: Array | None = None) -> Tally:
        """Count the rows. A caller that knows their `fault` already spares a pass over them."""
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
        return Tally(
            rows=count,
            weight=rows.mass(),
            fault=fault,
            copies=jnp.ones_like(count),
            negatives=negatives,
        )


def tally_each(batches: Sequence[Batch]) -> list[Tally]:
    """The tallies of several readings of a batch, whose faults are looked for together."""
    codes = {}
    for index, batch in enumerate(batches):
        if batch.clean.checks and batch.rows.groups is None:
            codes[index] = batch.whole_rows.hide(batch.row_faults(), 0)
    faults = dict(zip(codes, max_of_each(tuple(codes.values())), strict=True))
    return [batch.tally(faults.get(index)) for index, batch in enumerate(batches)]


def in_floats(metric: BoundMetric) -> BoundMetric:
    """The metric with its numeric options as JAX floats."""
    return jax.tree.map(real, metric)


def read_batch(metric: BoundMetric, arrays: Arrays, stream: Batches | None = None) -> Batch:
    """Apply the input rules to JAX arrays, and ask a leaf for its plan."""
    if metric.numbers and stream is None:  # A stream has done this, once for all that it reads.
        metric = in_floats(metric)
    kind = metric.kind(arrays.format, stream)
    arrays = arrays._replace(
        y_true=in_full(arrays.y_true) if kind.true_name else None,
        y_pred=in_full(arrays.y_pred),
        groups=arrays.groups if metric.num_groups else None,
    )
    _require_real(kind.true_name, arrays.y_true)
    _require_real(kind.pred_name, arrays.y_pred)
    _require_real("sample_weight", arrays.sample_weight)
    arrays = _with_one_axis_of_rows(kind, arrays)
    if isinstance(kind, Lists) and may_hold_empty_lists(arrays, ()):
        arrays = with_stand_ins(arrays)

    masked = apply_masks(arrays, metric.num_groups, _may_keep_absent_predictions(metric, kind))
    clean = kind.read(masked.y_true, masked.y_pred, masked.rows)
    plan = _plan_for(metric, kind, arrays, clean)
    checks = [*masked.checks, *clean.checks]
    if plan.domain is not None:
        checks += plan.domain(clean.y_true, clean.y_pred)
    return Batch(
        metric=metric,
        kind=kind,
        plan=plan,
        clean=clean._replace(checks=checks),
        rows=masked.rows,
        common_fault=masked.common_fault,
        precision=arrays.format.precision,
    )


def _require_real(name: str, argument: PyTree) -> None:
    for array in jax.tree.leaves(argument):
        if jnp.issubdtype(array.dtype, jnp.complexfloating):
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")


def _with_one_axis_of_rows(kind: InputKind, arrays: Arrays) -> Arrays:
    """Check the shapes and join the sample axes, unless the host has done so."""
    sample_ndim = arrays.format.sample_ndim
    if sample_ndim is None:
        return arrays
    if arrays.length is not None:
        # The host has padded the items of a single list. Those are about to become the cells of
        # one row, which only a mask can leave out.
        is_present = jnp.arange(len(arrays.y_pred)) < arrays.length
        arrays = arrays._replace(where=is_present, length=None)
    shapes = check_shapes(kind, arrays.y_true, arrays.y_pred, sample_ndim)
    return flatten(kind, arrays, shapes)


def _may_keep_absent_predictions(metric: BoundMetric, kind: InputKind) -> bool:
    """Whether the prediction's absent rows may stay as they are, which spares a copy of logits.

    They may not beside most traced options, which would get a NaN gradient from such a row.
    """
    return isinstance(kind, ClassKind) and metric.numbers.keys() <= _OPTIONS_SAFE_FROM_ABSENT_ROWS


def _plan_for(metric: BoundMetric, kind: InputKind, arrays: Arrays, clean: Clean) -> Plan:
    """Call the metric's planner with the clean arguments and the options."""
    options = metric.options
    if "num_classes" in options:
        options["num_classes"] = _num_classes(kind, arrays)
    definition = metric.definition
    arguments = definition.name_arguments(clean.y_true, clean.y_pred)
    return definition.planner(**arguments, **options)


def _num_classes(kind: InputKind, arrays: Arrays) -> int | None:
    """The number that the kind was told, or else the one that logits or probabilities show."""
    if num_classes := getattr(kind, "num_classes", None):
        return num_classes
    if arrays.format.form is None:
        return None
    return width_of(first_array(arrays.y_pred).shape[1:])
