"""`Basis`: all that an interval needs to know of a result beside its resamples."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.batch import Batch
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.types import Vector
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.distributions import Numbers, quotient
from jaxmetrics.uncertainty.footing import Footing, Shift, Traits

# A class of one row does not vary among resamples, so the factor that makes up for it needs a
# limit. A lower one leaves the grid's means over a long tail of classes too narrow.
GREATEST_INFLATION = 4


class Design(NamedTuple):
    """How the rows were weighted and resampled."""

    units: PyTree  # The number of rows, sequences or clusters.
    strata: PyTree = 1  # The number of strata.
    heaviest: PyTree = 1.0  # The greatest weight of a row.
    typical: PyTree = 1.0  # The mean weight of a row, in which each counts by its weight.
    is_plain: PyTree = True  # Whether each unit is one row, and all weigh alike.


def designs(
    metrics: Sequence[BoundMetric], batches: Sequence[Batch], shared: Design
) -> list[Design]:
    """The design for each metric. One that weighs the rows anew has unequal weights of its own."""
    remaining_batches = iter(batches)
    by_metric = []
    for metric in metrics:
        weights = [next(remaining_batches).plan.weight for _ in metric.leaves()]
        by_metric.append(shared._replace(is_plain=shared.is_plain & (not any(weights))))
    return by_metric


def heavy_weight(typical: Numbers, mean: Numbers) -> Numbers:
    """An estimate of the greatest weight, from the `typical` weight and the plain mean.

    It is the mean in which each weight counts by its square, if they have a gamma distribution.
    """
    return 2 * typical - mean


class Basis(NamedTuple):
    """What `method="auto"` needs to know of each entry of a result. See also `Footing`."""

    traits: Traits
    low: Numbers  # The least value that the metric can have.
    high: Numbers  # The greatest.
    quantile_share: Numbers
    outcomes: Numbers
    down: Shift
    up: Shift
    size: Numbers  # The effective number of independent rows or clusters that the entry rests on.
    rows_per_unit: Numbers
    inflation: Numbers  # By this factor the resamples' variance falls short.
    eps: Numbers  # The machine epsilon of the floats in which it was computed.
    excess: Numbers | None = None

    @classmethod
    def of(cls, footing: Footing, totals: Vector, design: Design, value: Vector) -> "Basis":
        """`totals` has the footing's total in each resample. Each field gets `value`'s shape."""
        xp = totals.__array_namespace__()
        units = xp.maximum(design.units, 1)
        unit_weight = _weight_of_unit(footing.total, totals, design)
        row_weight = xp.minimum(unit_weight, design.heaviest)
        rows = quotient(footing.core, row_weight)
        freedom = xp.maximum(units - design.strata, 1)
        size = xp.clip(xp.minimum(rows, quotient(footing.total, unit_weight)), 1, freedom + 1)

        # The resamples of n units vary less than new samples would, by the factor 1 − 1 / n.
        shortfall = xp.maximum(quotient(row_weight, footing.part), 1 / xp.maximum(size, 2))
        inflation = 1 / xp.maximum(1 - shortfall, 1 / GREATEST_INFLATION)

        # The heaviest row of all may be far heavier than any that this entry rests on.
        lightness = xp.minimum(quotient(heavy_weight(unit_weight, 0), design.heaviest), 1)
        basis = cls(
            traits=footing.traits,
            low=footing.low,
            high=footing.high,
            quantile_share=footing.quantile_share,
            outcomes=footing.outcomes,
            down=footing.down._replace(rate=lightness * footing.down.rate),
            up=footing.up._replace(rate=lightness * footing.up.rate),
            size=size,
            rows_per_unit=xp.where(rows < np.inf, xp.maximum(rows / size, 1), 1),
            inflation=xp.maximum(inflation, units / freedom),
            eps=np.finfo(value.dtype).eps,
            excess=None if footing.excess is None else lightness * footing.excess,
        )
        basis = jax.tree.map(lambda field: xp.asarray(field, value.dtype), basis)
        return jax.tree.map(lambda field: xp.broadcast_to(field, value.shape), basis)

    def noise(self, *values: Numbers) -> Numbers:
        """The size up to which differences between such values are only rounding."""
        return 8 * self.eps * sum(map(abs, values))


def _weight_of_unit(total: Numbers, totals: Vector, design: Design) -> Numbers:
    """The total, over Kish's effective number of the units that make it up.

    That number shows in how much the total varies among the resamples.
    """
    xp = totals.__array_namespace__()
    relative_variance = quotient(totals, total[None]).var(0)
    weight = total * (relative_variance + 1 / xp.maximum(design.units, 1))
    # Strata keep some totals from varying, and then only the rows as a whole can tell.
    weight = xp.where(design.strata > 1, xp.maximum(weight, design.typical), weight)
    return xp.where(design.is_plain, design.heaviest, weight)
