"""The options of a metric, which are checked by the annotations in its signature."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Protocol, TypedDict, get_args, get_origin

import jax
import numpy as np
from numpy.typing import ArrayLike as HostArray

ArrayLike = HostArray | jax.Array
Number = float | jax.Array
MAX_CLASSES = 2**26


class Unweighted(TypedDict, total=False):
    where: ArrayLike | None
    sample_ndim: int


class RowOptions(Unweighted, total=False):
    """The keywords that every metric takes."""

    sample_weight: ArrayLike | None


class Rule(Protocol):
    def read(self, name: str, value: Any) -> Any:
        """The value in its one normal form, or an error that says what is allowed."""


def require_concrete(name: str, value: Any) -> None:
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
        raise TypeError(
            f"{name} is traced, but it must be a concrete value here. Pass a Python value, and "
            "mark it static if it is an argument of a jitted function."
        )


@dataclass(frozen=True)
class Choice:
    """One of a few values."""

    values: tuple[Any, ...]

    def read(self, name: str, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic):
            for allowed in self.values:
                if value == allowed:
                    return allowed
        require_concrete(name, value)
        raise ValueError(f"{name} must be one of {self.values}, not {value!r}.")


@dataclass(frozen=True)
class Whole:
    """An integer that sizes an array or chooses code."""

    least: int
    most: int = 2**31 - 1
    optional: bool = False

    def read(self, name: str, value: Any) -> int | None:
        if value is None and self.optional:
            return None
        require_concrete(name, value)
        if isinstance(value, jax.Array | np.ndarray) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise TypeError(f"{name} must be an integer, not {value!r}.")
        if not self.least <= int(value) <= self.most:
            raise ValueError(f"{name} must be from {self.least} to {self.most:,}, not {value}.")
        return int(value)


@dataclass(frozen=True)
class Numeric:
    """A number or an array, which may be traced, or else one of some `words`.

    A Python number is passed at run time too, so that a new value needs no new compilation, unless
    `specialise` says that the code should be made for it.
    """

    allowed: str
    holds: Callable[[Any], Any]
    ndims: Sequence[int] = (0,)
    words: tuple[str | None, ...] = ()
    specialise: bool = False

    def read(self, name: str, value: Any) -> Any:
        if value is None or isinstance(value, str):
            if value in self.words:
                return value
            raise ValueError(self.complaint(name, value))
        if type(value) is float and 0 in self.ndims and self.holds(value):
            return value
        try:
            array = value if isinstance(value, jax.Array) else np.array(value, float)
        except (TypeError, ValueError) as error:
            raise TypeError(self.complaint(name, value)) from error
        if array.ndim not in self.ndims:
            raise ValueError(f"{self.requirement(name)}, but it has shape {array.shape}.")
        if isinstance(array, jax.Array):
            return array
        if not np.all(self.holds(array)):
            raise ValueError(self.complaint(name, value))
        return array if array.ndim else float(array)

    def requirement(self, name: str) -> str:
        return f"{name} must be {' or '.join([self.allowed, *map(repr, self.words)])}"

    def complaint(self, name: str, value: Any) -> str:
        return f"{self.requirement(name)}, not {value!r}."


@dataclass(frozen=True)
class Static:
    """A concrete value, which `normalise` checks and makes hashable."""

    normalise: Callable[[str, Any], Any]

    def read(self, name: str, value: Any) -> Any:
        require_concrete(name, value)
        return None if value is None else self.normalise(name, value)


def _label(name: str, value: Any) -> Any:
    array = np.asarray(value)
    if array.ndim:
        raise TypeError(f"{name} must be a single label, not {value!r}.")
    return array.item()


def _labels(name: str, value: Any) -> tuple[Any, ...]:
    array = np.asarray(value)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a flat list of at least one label, not {value!r}.")
    labels = tuple(array.tolist())
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} names a label twice.")
    return labels


def _zero_division(name: str, value: Any) -> str | float:
    if isinstance(value, Real) and math.isnan(value):
        return "nan"  # NaN is not equal to itself, so it cannot be part of a cache key.
    return Choice(("warn", 0.0, 1.0, "nan")).read(name, value)


def stand_in(least: float, most: float) -> Callable[[str, Any], str | float]:
    """For the value of an undefined result: a number in this range, or NaN, spelt as above."""

    def normalise(name: str, value: Any) -> str | float:
        if value == "nan" or (isinstance(value, Real) and math.isnan(value)):
            return "nan"
        if isinstance(value, Real) and least <= float(value) <= most:
            return float(value)
        raise ValueError(f"{name} must be NaN or from {least} to {most}, not {value!r}.")

    return normalise


def hashable(value: Any) -> Any:
    """Arrays and lists as nested tuples."""
    if isinstance(value, np.ndarray | jax.Array):
        value = value.tolist()
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def rule_of(annotation: Any) -> Rule:
    """The rule that an option's annotation states."""
    if annotation is bool:
        return Choice((False, True))
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is Literal:
        return Choice(get_args(annotation))
    raise TypeError(f"No rule checks an option of type {annotation}.")


def is_finite(x: Any) -> Any:
    return abs(x) < math.inf


def output_weights(*words: str) -> Numeric:
    def holds(x: Any) -> Any:
        return (x >= 0) & is_finite(x) & (x.sum() > 0)

    return Numeric("a non-negative weight for each output", holds, range(1, 32), words)


Positive = Annotated[Number, Numeric("a positive number", lambda x: (x > 0) & is_finite(x))]
NonNegative = Annotated[Number, Numeric("0 or more", lambda x: (x >= 0) & is_finite(x))]
Fraction = Annotated[Number, Numeric("from 0 to 1", lambda x: (x >= 0) & (x <= 1))]
Multioutput = Annotated[str | ArrayLike, output_weights("raw_values", "uniform_average")]
Count = Annotated[int, Whole(1)]
NumClasses = Annotated[int | None, Whole(1, MAX_CLASSES, optional=True)]
Label = Annotated[int | float | bool | str | None, Static(_label)]
LabelList = Annotated[ArrayLike | None, Static(_labels)]
ZeroDivision = Annotated[str | float, Static(_zero_division)]
Cutoff = Annotated[int | None, Whole(1, optional=True)]
CostMatrix = Annotated[ArrayLike, Numeric("a square matrix of finite costs", is_finite, (2,))]
Multilabel = Annotated[bool | None, Choice((None, False, True))]
