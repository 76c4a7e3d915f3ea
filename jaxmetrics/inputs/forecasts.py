"""Forecasts of several numbers for each true one: quantiles, ensembles, normals and intervals."""

import re
from collections.abc import Sequence
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.arguments import is_traced
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.kind import Arrangement, Clean, ShapeMismatch, squeezed
from jaxmetrics.inputs.schema.names import is_numbering
from jaxmetrics.inputs.schema.roles import Roles
from jaxmetrics.inputs.types import Names, Shape
from jaxmetrics.inputs.values import Values
from jaxmetrics.statistics.arithmetic import difference, real, real_unless_wide
from jaxmetrics.statistics.base import PyTree, missing_step
from jaxmetrics.statistics.rows import Rows

_WORDS = {
    "mean": "mean means mu loc location",
    "low": "lo low lower lb",
    "high": "hi high upper ub",
    "scale": "scale scales std stds stddev stdev sd sigma sigmas deviation se stderr mean_se",
    "variance": "var vars variance variances sigmasq sigma_sq sigma_squared sigma²",
    "unusable": "log ln logvar logstd logsigma logscale precision inv inverse sq squared sigma_2",
}
_NUMBER = r"[0-9]*\.?[0-9]+"
_MARKED = rf"(q|p|quantile|percentile)[ _=-]?{_NUMBER}%?|{_NUMBER}%"


def _levels_in(names: Names) -> list[float] | None:
    """The last number of each name, as a fraction, unless they repeat or count the columns."""
    ends = [x for name in names if (x := re.search(rf"({_NUMBER})(%?)\D*$", str(name)))]
    numbers = [float(x[1]) for x in ends]
    if len(set(numbers)) < len(names) or is_numbering(numbers) or is_numbering(numbers, 1):
        return None
    unit = 100 if max(numbers) > 1 or any(x[2] for x in ends) else 1
    return [round(x / unit, 4) for x in numbers] if max(numbers) <= 100 else None


def _are_quantiles(names: Names) -> bool:
    """Whether the names say nothing else, as 0.1, "q10" and "10%" do, but not a lone "p2"."""
    level = rf"(?!\w\d$)({_MARKED})" if len(names) == 1 else rf"(.*[\W_])?({_MARKED})([\W_]\D*)?"
    return all(re.fullmatch(rf"(?i){level}|[01]?\.\d+", str(x)) for x in names)


def _at_levels(names: Names, alphas: Sequence[float], option: str) -> Arrangement | None:
    wanted = [round(x, 4) for x in alphas]
    if len(names) != len(wanted) or (levels := _levels_in(names)) is None:
        return None
    are_the_same = sorted(levels) == sorted(wanted)
    say_nothing_else = _are_quantiles(names) or all(str(x).isdigit() for x in names)
    if are_the_same and (say_nothing_else or levels == wanted):
        return Arrangement(tuple(map(levels.index, wanted)))
    if are_the_same or _are_quantiles(names):
        raise ValueError(
            f"The prediction is called {preview(names)}, but {option} asks for the quantiles "
            f"{preview(wanted)}. Change alpha, or pass .to_numpy() if the names mean something "
            "else."
        )
    return None


class Quantiles(Values):
    """With a vector of levels, the prediction has a further last axis for them."""

    alpha: PyTree = 0.5

    @property
    def _levels(self) -> Shape:
        return np.shape(self.alpha)

    @property
    def prediction_is_table(self) -> bool | None:
        return bool(self._levels) or None

    def arrangement(self, names: Names) -> Arrangement | None:
        if is_traced(self.alpha):
            return None
        return _at_levels(names, np.ravel(self.alpha).tolist(), "alpha")

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if not self._levels:
            return super().tails(truth, pred)
        if pred[-1:] != self._levels or squeezed(truth) not in (squeezed(pred[:-1]), pred):
            raise ShapeMismatch(
                f"the prediction needs a last axis for the {self._levels[0]} levels of alpha"
            )
        if squeezed(truth) == pred:
            return self.outputs(pred), pred
        outputs = squeezed(truth)
        self.outputs(outputs or (1,))
        return outputs, outputs + self._levels

    def example(self) -> tuple[Shape, Shape]:
        outputs, _ = super().example()
        outputs = squeezed(outputs) if self._levels else outputs
        return outputs, outputs + self._levels


class Members(Values):
    """The truth, and an ensemble's members on a further last axis."""

    docs = Values.docs._replace(
        prediction="The ensemble's forecasts: the shape of `y_true`, and a last axis of members.",
        cells="outputs, and one in the shape of `y_pred` single members",
    )

    prediction_is_table = True
    masks_members = True

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if not pred:
            raise ShapeMismatch("the prediction needs a last axis of members")
        outputs, _ = super().tails(truth, pred[:-1])
        return outputs, (*outputs, pred[-1])

    def example(self) -> tuple[Shape, Shape]:
        outputs, _ = super().example()
        return outputs, (*outputs, 2)

    def sharing_key(self) -> object:
        return type(self)

    def read(self, y_true: Array, y_pred: PyTree, rows: Rows) -> Clean:
        members, present = y_pred if isinstance(y_pred, tuple) else (y_pred, None)
        if present is not None:
            members = jnp.where(present, members, jnp.zeros((), members.dtype))
        clean = super().read(y_true, members, rows)
        return clean._replace(y_pred=(clean.y_pred, present))


class TwoParameters(Members):
    """A forecast of two numbers for each true one, which this gives as a tuple of two arrays."""

    takes_tree = True
    masks_members = False
    roles: ClassVar[Roles]

    def arrangement(self, names: Names) -> Arrangement | None:
        if len(names) != 2:
            return None
        if (roles := self.roles.of(names)) is None:
            raise ValueError(
                f"The prediction's parts are called {preview(names)}, but this metric takes "
                f"{self.roles.parts}. Convert them if need be, and give them those names."
            )
        is_in_order = roles[0] == self.roles.parts[0]
        return Arrangement((0, 1) if is_in_order else (1, 0), "variance" in roles)

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.num_arrays == 2:
            return Values.tails(self, truth, pred)
        if self.num_arrays != 1 or pred[-1:] != (2,):
            raise ShapeMismatch(
                "the prediction must be a tuple of two arrays, or have a last axis of 2"
            )
        return super().tails(truth, pred)

    def check(self, first: Array, second: Array) -> list[Check]:
        raise missing_step(self, "check", "finds bad values in the two parameters")

    def read(self, y_true: Array, y_pred: PyTree, rows: Rows) -> Clean:
        if isinstance(y_pred, dict):
            raise TypeError("Pass the two parts of the forecast as a tuple, not as a dict.")
        parts = y_pred if isinstance(y_pred, tuple) else (y_pred[..., 0], y_pred[..., 1])
        first, second = map(real_unless_wide, parts)
        checks = faults.finite(y_true, Fault.TRUE_NOT_FINITE) + self.check(first, second)
        return Clean(real_unless_wide(y_true), (first, second), checks)


class Normal(TwoParameters):
    docs = Values.docs._replace(
        prediction="The tuple `(mean, scale)` of two arrays in the shape of `y_true`, where the "
        "scale is a standard deviation; or one array with those on a last axis of 2."
    )
    roles = Roles(("mean", "scale"), _WORDS, {"variance": "scale"})

    def check(self, first: Array, second: Array) -> list[Check]:
        broken = [c for x in (first, second) for c in faults.finite(x, Fault.PRED_NOT_FINITE)]
        return [*broken, Check(Fault.PRED_BAD_SCALE, second <= 0)]


class Bounds(TwoParameters):
    docs = Values.docs._replace(
        prediction="The tuple `(low, high)` of two arrays in the shape of `y_true`; or one array "
        "with those on a last axis of 2. An interval may be open, from −inf or up to inf."
    )
    roles = Roles(("low", "high"), _WORDS | {"mean": ""})  # A mean may be either end.

    alpha: PyTree = None

    def arrangement(self, names: Names) -> Arrangement | None:
        if len(names) != 2 or not (_are_quantiles(names) and (levels := _levels_in(names))):
            return super().arrangement(names)
        if isinstance(self.alpha, float):
            return _at_levels(names, [self.alpha / 2, 1 - self.alpha / 2], f"alpha={self.alpha}")
        return Arrangement((1, 0) if levels[0] > levels[1] else (0, 1))

    def check(self, first: Array, second: Array) -> list[Check]:
        return [
            Check(Fault.PRED_NOT_FINITE, ~((real(first) < np.inf) & (real(second) > -np.inf))),
            Check(Fault.PRED_BAD_INTERVAL, difference(second, first) < 0),
        ]
