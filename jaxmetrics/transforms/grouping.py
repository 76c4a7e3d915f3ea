"""A metric for each group of rows, its average over the groups, and a metric for each row."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.counting import MAX_GROUPS
from jaxmetrics.core.define import Transformed
from jaxmetrics.core.diagnostics import Diagnostics, undefined_if
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.options import ChoiceOption, IntegerOption, Option
from jaxmetrics.core.outcome import WHOLLY, Outcome, undefined_where_nan
from jaxmetrics.core.plan import is_padded
from jaxmetrics.core.registry import resolve_named
from jaxmetrics.inputs.kinds.kind import GROUPS_FROM_DATA
from jaxmetrics.inputs.types import MetricFunction, Metrics
from jaxmetrics.statistics.arithmetic import along_rows, ratio, real
from jaxmetrics.statistics.base import Bound, PyTree


@documented
def grouped(
    metric: Metrics,
    *,
    num_groups: int | None = None,
    average: Literal["macro", "weighted", None] = None,
) -> MetricFunction:
    """A metric for each group of rows, or its average over them, in one pass over the rows.

    The new metric takes `groups=`, of shape (n,), and can be streamed and resampled like any other.
    On the host the groups may be several columns, and their labels are then tuples.

    Args:
        metric: A metric, or a dict of them.
        num_groups: The groups are then integers from 0 to `num_groups - 1`, and the result has a
            new first axis, with NaN for an empty group. Streams and traces need it. Without it,
            groups on the host may be any labels, and the result is a dict from label to value, in
            sorted or category order, with None for the nulls.
        average: "macro" for the mean over the groups, or "weighted" to weigh each by its rows'
            total weight. Both leave out the groups that are empty, or for which the metric is
            undefined.

    Returns:
        The grouped metric.

    >>> jm.grouped(jm.mean_absolute_error)([0, 0, 0], [1, 3, 8], groups=["a", "a", "b"])
    {'a': 2.0, 'b': 8.0}
    >>> jm.grouped(jm.mean_absolute_error, num_groups=3)([0, 0, 0], [1, 3, 8], groups=[0, 0, 2])
    array([ 2., nan,  8.])
    """
    count = IntegerOption(1, MAX_GROUPS, optional=True).read("num_groups", num_groups)
    average = ChoiceOption(("macro", "weighted", None)).read("average", average)
    named = {key: _group(plain, count, average) for key, plain in resolve_named(metric).items()}
    name = f"grouped({', '.join(bound.name for bound in named.values())})"
    return Transformed(name, named, _grouped, metric, count, average)


def _grouped(metric: Metrics, num_groups: int | None, average: Option) -> MetricFunction:
    """`grouped` with its arguments by position, as pickle passes them."""
    return grouped(metric, num_groups=num_groups, average=average)


def _group(plain: BoundMetric, num_groups: int | None, average: str | None) -> BoundMetric:
    """One metric by group, or its average over the groups."""
    if any(leaf.num_groups for leaf in plain.leaves()):
        raise TypeError("grouped takes a plain metric, not a grouped one.")
    plain.require_summary("grouped")
    by_group = plain.by_groups(num_groups or GROUPS_FROM_DATA)
    if average is None:
        return by_group
    if plain.is_presented:
        raise TypeError(f"{plain.name} is no number or array, so it cannot be averaged.")
    rule = Combination(
        name=f"{average}_{plain.name}",
        combine=Bound(_average, average),
        higher_is_better=plain.higher_is_better,
        sees_groups=False,
        scale=None,
        group_shares=Bound(_group_shares, average),
    )
    return BoundMetric(rule, parts=(by_group,))


def _group_shares(groups: Outcome, average: str) -> PyTree:
    """For each array of a grouped outcome, what each group weighs in the mean of each entry."""
    if average == "macro":
        group_weights = real(groups.copies)
    else:
        group_weights = real(jnp.where(groups.copies > 0, groups.weight, 0))

    def shares(nan_if_undefined: Array) -> Array:
        is_defined = ~jnp.isnan(nan_if_undefined)
        return jnp.where(is_defined, along_rows(group_weights, nan_if_undefined), 0)

    return jax.tree.map(shares, groups.defined(WHOLLY))


def _average(parts: list[Outcome], average: str) -> Outcome:
    """The mean of a grouped outcome over the groups in which it is defined."""
    (groups,) = parts
    if any(is_padded(leaf) for leaf in jax.tree.leaves(groups.value, is_padded)):
        raise TypeError("A curve has other points in each group, so it cannot be averaged.")

    def mean(value: Array, nan_if_undefined: Array, shares: Array) -> Array:
        defined_value = jnp.where(jnp.isnan(nan_if_undefined), 0, real(value))
        return ratio((defined_value * shares).sum(0), shares.sum(0))

    shares = _group_shares(groups, average)
    value = jax.tree.map(mean, groups.value, groups.defined(WHOLLY), shares)
    undefined = undefined_where_nan(value)
    has_no_group = jnp.stack([levels.any() for levels in jax.tree.leaves(undefined)]).any()
    text = "The metric is undefined in every group, so its average is NaN."
    about_average = Diagnostics.of_notes([undefined_if(has_no_group, text)])
    return Outcome(
        value=value,
        undefined=undefined,
        rows=groups.rows.sum(),
        weight=groups.weight.sum(),
        copies=jnp.ones((), jnp.int32),
        invalid=groups.invalid.any(),
        # That a group is undefined is what leaves it out, and so needs no warning.
        diagnostics=(*(part.without_undefined() for part in groups.diagnostics), about_average),
    )
