"""Forecasts of several numbers for each true one: quantiles, ensembles, normals and intervals."""

import re
from collections.abc import Sequence
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.kind import Arrangement, Clean, ShapeMismatch, squeezed
from jaxmetrics.inputs.kinds.values import Values
from jaxmetrics.inputs.schema.label_lists import is_numbering, preview
from jaxmetrics.inputs.schema.roles import Roles
from jaxmetrics.inputs.types import ArrayLike, Names, Number, Shape
from jaxmetrics.statistics.arithmetic import difference, real, real_unless_wide
from jaxmetrics.statistics.base import missing_step
from jaxmetrics.statistics.rows import Rows

# For each role that a part of a forecast may have, the words and whole names that stand for it.
_WORDS = {
    "mean": "mean means mu loc location",
    "low": "lo low lower lb",
    "high": "hi high upper ub",
    "scale": "scale scales std stds stddev stdev sd sigma sigmas deviation se stderr mean_se",
    "variance": "var vars variance variances sigmasq sigma_sq sigma_squared sigma²",
    "unusable": "log ln logvar logstd logsigma logscale precision inv inverse sq squared sigma_2",
}
_NUMBER = r"[0-9]*\.?[0-9]+"
_LAST_NUMBER = re.compile(rf"(?P<number>{_NUMBER})(?P<percent>%?)\D*$")
# A level that says that it is one, as in "q10", "quantile=0.1" or "10%".
_MARKED = rf"(q|p|quantile|percentile)[ _=-]?{_NUMBER}%?|{_NUMBER}%"
_FRACTION = r"[01]?\.\d+"
# The name of a lone column is nothing but its level, and not just a letter and a digit, as "p2" is.
_LONE_QUANTILE = re.compile(rf"(?i)(?!\w\d$)({_MARKED})|{_FRACTION}")
# One of several columns may have other words around its level, as "pred_q10" has.
_ONE_OF_QUANTILES = re.compile(rf"(?i)(.*[\W_])?({_MARKED})([\W_]\D*)?|{_FRACTION}")
LEVEL_DIGITS = 4  # Levels are compared after rounding to so many decimals.


def _levels_in(names: Names) -> list[float] | None:
    """The last number of each name, as a fraction, unless they repeat or count the columns."""
    matches = list(filter(None, (_LAST_NUMBER.search(str(name)) for name in names)))
    numbers = [float(match["number"]) for match in matches]
    if len(set(numbers)) < len(names) or _count_columns(numbers) or max(numbers) > 100:
        return None
    are_percent = max(numbers) > 1 or any(match["percent"] for match in matches)
    unit = 100 if are_percent else 1
    return [round(number / unit, LEVEL_DIGITS) for number in numbers]


def _count_columns(numbers: Sequence[float]) -> bool:
    return is_numbering(numbers) or is_numbering(numbers, first=1)


def _are_quantiles(names: Names) -> bool:
    """Whether the names can be nothing but levels, as 0.1, "q10" and "10%" can."""
    pattern = _LONE_QUANTILE if len(names) == 1 else _ONE_OF_QUANTILES
    return all(pattern.fullmatch(str(name)) for name in names)


def _at_levels(names: Names, alphas: Sequence[float], option: str) -> Arrangement | None:
    """The columns in the order of the `alphas`, or None if their names do not give levels."""
    wanted = [round(alpha, LEVEL_DIGITS) for alpha in alphas]
    levels = _levels_in(names) if len(names) == len(wanted) else None
    if levels is None:
        return None
    are_the_same = sorted(levels) == sorted(wanted)
    if are_the_same and (levels == wanted or _say_only_levels(names)):
        return Arrangement(tuple(map(levels.index, wanted)))
    if are_the_same or _are_quantiles(names):
        raise ValueError(
            f"The prediction is called {preview(names)}, but {option} asks for the quantiles "
            f"{preview(wanted)}. Change alpha, or pass .to_numpy() if the names mean something "
            "else."
        )
    return None


def _say_only_levels(names: Names) -> bool:
    return _are_quantiles(names) or all(str(name).isdigit() for name in names)


class Quantiles(Values):
    """Predicted quantiles. If `alpha` is a vector, the prediction has a last axis for it."""

    alpha: ArrayLike = 0.5

    @property
    def _level_axis(self) -> Shape:
        return np.shape(self.alpha)

    @property
    def prediction_is_table(self) -> bool | None:
        return True if self._level_axis else None

    def arrangement(self, names: Names) -> Arrangement | None:
        if is_traced(self.alpha):
            return None
        return _at_levels(names, np.ravel(self.alpha).tolist(), "alpha")

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if not self._level_axis:
            return super().tails(truth, pred)
        if pred[-1:] != self._level_axis or squeezed(truth) not in (squeezed(pred[:-1]), pred):
            raise ShapeMismatch(
                f"the prediction needs a last axis for the {self._level_axis[0]} levels of alpha"
            )
        if squeezed(truth) == pred:  # Each output has a level of its own.
            return self.outputs(pred), pred
        outputs = squeezed(truth)
        self.outputs(outputs or (1,))  # This raises an error if a stream has other outputs.
        return outputs, outputs + self._level_axis

    def example(self) -> tuple[Shape, Shape]:
        outputs, _ = super().example()
        outputs = squeezed(outputs) if self._level_axis else outputs
        return outputs, outputs + self._level_axis


class Members(Values):
    """The truth, and an ensemble's members on a further last axis.

    It gives the prediction as a pair: the members, and their mask or None.
    """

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

    def read(self, y_true: Array, y_pred: Array | tuple[Array, Array], rows: Rows) -> Clean:
        if isinstance(y_pred, tuple):  # `flatten` has paired the members with their mask.
            members, present = y_pred
            members = jnp.where(present, members, jnp.zeros((), members.dtype))
        else:
            members = y_pred
            present = None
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
        roles = self.roles.of_names(names)
        if roles is None:
            raise ValueError(
                f"The prediction's parts are called {preview(names)}, but this metric takes "
                f"{self.roles.parts}. Convert them if need be, and give them those names."
            )
        is_in_order = roles[0] == self.roles.parts[0]
        return Arrangement((0, 1) if is_in_order else (1, 0), has_variance="variance" in roles)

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

    def read(self, y_true: Array, y_pred: Array | tuple[Array, Array], rows: Rows) -> Clean:
        if isinstance(y_pred, dict):
            raise TypeError("Pass the two parts of the forecast as a tuple, not as a dict.")
        parts = y_pred if isinstance(y_pred, tuple) else (y_pred[..., 0], y_pred[..., 1])
        first, second = map(real_unless_wide, parts)
        checks = faults.finite(y_true, Fault.TRUE_NOT_FINITE) + self.check(first, second)
        return Clean(real_unless_wide(y_true), (first, second), checks)


class Normal(TwoParameters):
    """A normal distribution for each true value, as its mean and its scale."""

    docs = Values.docs._replace(
        prediction="The tuple `(mean, scale)` of two arrays in the shape of `y_true`, where the "
        "scale is a standard deviation; or one array with those on a last axis of 2."
    )
    roles = Roles(("mean", "scale"), _WORDS, stand_ins={"variance": "scale"})

    def check(self, first: Array, second: Array) -> list[Check]:
        return [
            *faults.finite(first, Fault.PRED_NOT_FINITE),
            *faults.finite(second, Fault.PRED_NOT_FINITE),
            Check(Fault.PRED_BAD_SCALE, second <= 0),
        ]


class Bounds(TwoParameters):
    """An interval for each true value, as its low and its high end."""

    docs = Values.docs._replace(
        prediction="The tuple `(low, high)` of two arrays in the shape of `y_true`; or one array "
        "with those on a last axis of 2. An interval may be open, from −inf or up to inf."
    )
    roles = Roles(("low", "high"), _WORDS | {"mean": ""})  # A mean may be either end.

    alpha: Number | None = None

    def arrangement(self, names: Names) -> Arrangement | None:
        levels = _levels_in(names) if len(names) == 2 and _are_quantiles(names) else None
        if not levels:
            return super().arrangement(names)
        if isinstance(self.alpha, float):
            return _at_levels(names, [self.alpha / 2, 1 - self.alpha / 2], f"alpha={self.alpha}")
        return Arrangement((1, 0) if levels[0] > levels[1] else (0, 1))

    def check(self, first: Array, second: Array) -> list[Check]:
        return [
            Check(Fault.PRED_NOT_FINITE, ~((real(first) < np.inf) & (real(second) > -np.inf))),
            Check(Fault.PRED_BAD_INTERVAL, difference(second, first) < 0),
        ]
