"""The rules that check a metric's options, and the annotations that state them.

A planner annotates each option with a type such as `Fraction`, which carries a `Rule`. The rule
checks the value when it is given, and resolves it against the data once those have been read.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    get_args,
    get_origin,
)

import jax
import numpy as np

from jaxmetrics.core.named_option import Named, NamedByClass
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.call_data import Arguments, Arrays
from jaxmetrics.inputs.containers.take_apart import labelled_axes
from jaxmetrics.inputs.kinds.decisions import Cut
from jaxmetrics.inputs.schema.label_lists import are_default
from jaxmetrics.inputs.schema.names import places_of
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import MAX_CLASSES, ArrayLike, Form, Label, Names, Number, Shape
from jaxmetrics.statistics.base import missing_step

if TYPE_CHECKING:
    from jaxmetrics.core.metric import BoundMetric

Option = Any  # The value of an option, whose type its rule decides.


class OptionContext(NamedTuple):
    """What an option may resolve itself against, once a call's data have been read."""

    metric: "BoundMetric"
    schema: Schema
    num_groups: int | None  # None unless the metric is grouped.
    arguments: Arguments
    arrays: Arrays  # The same data, as this metric reads them.
    samples: Shape


class Rule:
    """How an option is checked when it is given, and resolved when the data are known."""

    def read(self, name: str, value: Option) -> Option:
        """The value in its one normal form, or an error that says what is allowed."""
        raise missing_step(self, "read", "checks an option's value")

    def resolve(self, name: str, value: Option, context: OptionContext) -> tuple[Option, Arrays]:
        """The value that the planner gets, and the metric's arrays, which the option may join."""
        return value, context.arrays

    def is_passed_at_run_time(self, value: Option) -> bool:
        """Whether the program takes this value as an argument, and so is not compiled for it."""
        return False


def require_concrete(name: str, value: Option) -> None:
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value)):
        raise TypeError(
            f"{name} is traced, but it must be a concrete value here. Pass a Python value, and "
            "mark it static if it is an argument of a jitted function."
        )


@dataclass(frozen=True)
class ChoiceOption(Rule):
    """One of a few values."""

    values: tuple[Hashable, ...]

    def read(self, name: str, value: Option) -> Option:
        if value is None or isinstance(value, (str, int, float, np.generic)):
            for allowed in self.values:
                if value == allowed:
                    return allowed
        require_concrete(name, value)
        raise ValueError(f"{name} must be one of {self.values}, not {value!r}.")


@dataclass(frozen=True)
class IntegerOption(Rule):
    """An integer that sizes an array or chooses code."""

    least: int
    most: int = 2**31 - 1
    optional: bool = False

    def read(self, name: str, value: Option) -> int | None:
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
class NumberOption(Rule):
    """A number or an array, which may be traced, or else one of some `words`.

    A Python number is passed at run time too, so that a new value needs no new compilation, unless
    it is one of the few `special` values that have code of their own.
    """

    allowed: str  # How a message describes the numbers that are allowed.
    holds: Callable[[Option], Option]  # Whether each entry is allowed, in NumPy or in JAX.
    ndims: Sequence[int] = (0,)
    words: tuple[str | None, ...] = ()
    special: tuple[float, ...] = ()
    is_large: bool = False  # Whether a stream keeps it as a `Digest`.

    def read(self, name: str, value: Option) -> Option:
        if value is None or isinstance(value, str):
            if value in self.words:
                return value
            raise ValueError(self.complaint(name, value))
        if type(value) is float and 0 in self.ndims and self.holds(value):
            return value
        return self._read_array(name, value)

    def _read_array(self, name: str, value: Option) -> Option:
        try:
            host = None if isinstance(value, jax.Array) else Argument(name, value, ANY_ENTRY)
            array = self.as_floats(value if host is None else host.numbers())
        except (TypeError, ValueError) as error:
            raise TypeError(self.complaint(name, value)) from error
        if array.ndim not in self.ndims:
            raise ValueError(f"{self.requirement(name)}, but it has shape {array.shape}.")
        if isinstance(array, jax.Array):  # It may be traced, so the program checks its entries.
            return array
        if not np.all(self.holds(array)):
            raise ValueError(self.complaint(name, value))
        names = None if host is None else self.names_in(name, host, value)
        return _with_names(name, array, names, container=value)

    def is_passed_at_run_time(self, value: Option) -> bool:
        is_word = value is None or isinstance(value, str)
        is_special = type(value) is float and value in self.special
        return not (is_word or is_special)

    def resolve(self, name: str, value: Option, context: OptionContext) -> tuple[Option, Arrays]:
        """An option that came as a data frame is put in the order of the classes or the outputs."""
        if isinstance(value, Named):
            labels = context.metric.options.get("labels")
            value = value.in_order(name, labels, context.schema.classes, context.schema.columns)
        return value, context.arrays

    def names_in(self, name: str, table: Argument, value: object) -> Names | None:
        """A frame's columns or a series' index, unless they are the default ones."""
        if table.ndim > 1:
            return table.columns
        index = _index_of(value)
        return None if index is None or are_default(index) else index

    def as_floats(self, array: Option) -> Option:
        return array if isinstance(array, jax.Array) else np.array(array, float)

    def requirement(self, name: str) -> str:
        return f"{name} must be {' or '.join([self.allowed, *map(repr, self.words)])}"

    def complaint(self, name: str, value: Option) -> str:
        return f"{self.requirement(name)}, not {value!r}."


def _with_names(name: str, array: np.ndarray, names: Names | None, container: object) -> Option:
    """The normal form of a host option: a float, an array, or a `Named` array."""
    if names is None:
        return array if array.ndim else float(array)
    if name == "cost_matrix" and len(array) == len(names):
        # If the rows have the columns' names, they are put in the columns' order.
        row_places = places_of(names, _index_of(container))
        if row_places:
            array = array[row_places]
    return Named(array, names)


def _index_of(container: object) -> Names | None:
    """The labels on the first labelled axis of a series or a frame."""
    index = next((index for _, index in labelled_axes(container)), None)
    return None if index is None else tuple(index.tolist())


class ThresholdOption(NumberOption):
    """A probability, which becomes a `Cut`.

    0.5 stays as it is, because it may also be given where there is nothing to cut.
    """

    def read(self, name: str, value: Option) -> Option:
        probability = super().read(name, _probability_of(value))
        if isinstance(probability, float) and probability not in self.special:
            return Cut.at(probability)
        return probability


def _probability_of(threshold: Option) -> Option:
    return threshold.probability if isinstance(threshold, Cut) else threshold


def _is_threshold(threshold: Option) -> Option:
    probability = _probability_of(threshold)
    return fraction(probability) | (probability == math.inf)


class ByClassOption(NumberOption):
    """A number for each class: a vector, or a dict or a series that names the classes."""

    def read(self, name: str, value: Option) -> Option:
        if isinstance(value, Mapping):
            return NamedByClass(super().read(name, list(value.values())), tuple(value))
        checked = super().read(name, value)
        if isinstance(checked, Named):
            return NamedByClass(checked.values, checked.names)
        return checked


@dataclass(frozen=True)
class StaticOption(Rule):
    """A concrete value, which `normalise` checks and makes hashable."""

    normalise: Callable[[str, Option], Option]

    def read(self, name: str, value: Option) -> Option:
        require_concrete(name, value)
        return None if value is None else self.normalise(name, value)


def _read_label(name: str, value: Option) -> Option:
    array = np.asarray(value)
    if array.ndim:
        raise TypeError(f"{name} must be a single label, not {value!r}.")
    return array.item()


def _read_labels(name: str, value: Option) -> tuple[Hashable, ...]:
    array = Argument(name, value).parts.as_objects()
    if name == "groups" and array.ndim == 2:  # Groups of several columns.
        array = np.fromiter(map(tuple, array), object)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a flat list of at least one label, not {value!r}.")
    labels = tuple(array.tolist())
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} names a label twice.")
    return labels


def _read_zero_division(name: str, value: Option) -> str | float:
    if isinstance(value, Real) and math.isnan(value):
        return "nan"  # NaN is not equal to itself, so it cannot be part of a cache key.
    return ChoiceOption(("warn", 0.0, 1.0, "nan")).read(name, value)


def stand_in(least: float, most: float) -> Callable[[str, Option], str | float]:
    """The check on what stands in for an undefined result: a number in this range, or "nan"."""

    def normalise(name: str, value: Option) -> str | float:
        if value == "nan" or (isinstance(value, Real) and math.isnan(value)):
            return "nan"
        if isinstance(value, Real) and least <= float(value) <= most:
            return float(value)
        raise ValueError(f"{name} must be NaN or from {least} to {most}, not {value!r}.")

    return normalise


def hashable(value: Option) -> Option:
    """The value, with nested tuples in place of arrays and lists."""
    if isinstance(value, np.ndarray | jax.Array):
        value = value.tolist()
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def rule_of(annotation: object) -> Rule:
    """The rule that an option's annotation states."""
    if annotation is bool:
        return ChoiceOption((False, True))
    if get_origin(annotation) is Annotated:
        _, rule, *_ = get_args(annotation)
        return rule
    if get_origin(annotation) is Literal:
        return ChoiceOption(get_args(annotation))
    raise TypeError(f"No rule checks an option of type {annotation}.")


def is_finite(x: Option) -> Option:
    return abs(x) < math.inf


def output_weights(*words: str) -> NumberOption:
    """The rule of `multioutput`: one of these words, or a weight for each output."""

    def holds(x: Option) -> Option:
        return (x >= 0) & is_finite(x) & (x.sum() > 0)

    return NumberOption(
        "a non-negative weight for each output", holds, ndims=range(1, 32), words=words
    )


def fraction(x: Option) -> Option:
    return (x >= 0) & (x <= 1)


# The annotations of options that many metrics have.
POSITIVE = NumberOption("a positive number", lambda x: (x > 0) & is_finite(x))
Positive = Annotated[Number, POSITIVE]
NonNegative = Annotated[Number, NumberOption("0 or more", lambda x: (x >= 0) & is_finite(x))]
Fraction = Annotated[Number, NumberOption("from 0 to 1", fraction)]
Multioutput = Annotated[str | ArrayLike, output_weights("raw_values", "uniform_average")]
Count = Annotated[int, IntegerOption(1)]
NumClasses = Annotated[int | None, IntegerOption(1, MAX_CLASSES, optional=True)]
PosLabel = Annotated[Label | None, StaticOption(_read_label)]
LABELS = StaticOption(_read_labels)
LabelList = Annotated[ArrayLike | None, LABELS]
ZeroDivision = Annotated[str | float, StaticOption(_read_zero_division)]
Cutoff = Annotated[int | None, IntegerOption(1, optional=True)]
CostMatrix = Annotated[
    ArrayLike, NumberOption("a square matrix of finite costs", is_finite, ndims=(2,))
]
THRESHOLD = ThresholdOption(
    "a probability, or inf to predict no positive", _is_threshold, words=(None,), special=(0.5,)
)
Multilabel = Annotated[bool | None, ChoiceOption((None, False, True))]


def read_form(value: object) -> Form:
    return ChoiceOption((None, "logits", "y_proba")).read("form", value)


def read_sample_ndim(value: object) -> int:
    if type(value) is int and value == 1:  # Nearly every call has this.
        return 1
    return IntegerOption(0, 32).read("sample_ndim", value) or 0
