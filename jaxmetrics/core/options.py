"""The options of a metric, which are checked by the annotations in its signature."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from numbers import Integral, Real
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypedDict,
    get_args,
    get_origin,
)

import jax
import numpy as np

from jaxmetrics.inputs.arguments import Arguments, Arrays
from jaxmetrics.inputs.containers import labelled_axes
from jaxmetrics.inputs.decisions import Cut
from jaxmetrics.inputs.host import ANY_ENTRY, Argument, are_default, preview
from jaxmetrics.inputs.schema.names import places_of, require_unrelated, spelt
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


class Named(NamedTuple):
    """An option that came as a data frame or a series, with the names along its last axis."""

    values: np.ndarray
    names: Names

    def in_order(self, option: str, *orders: Sequence[object] | None) -> np.ndarray:
        """The values in the first of these orders that has exactly their names."""
        numbers = range(len(self.names))
        are_numbered = option == "cost_matrix" or self.are_plain_numbers
        for order in *orders, numbers if are_numbered else None:
            if order and len(order) == len(self.names) and (places := places_of(order, self.names)):
                values = self.values[..., places]
                return values[places] if option == "cost_matrix" else values
        if order := next(filter(None, orders), None):
            require_unrelated(order, self.names, option)
        elif self.has_numbers_out_of_order:
            raise self.beside_unnamed_outputs(option)
        return self.values

    @property
    def are_plain_numbers(self) -> bool:
        return set(map(spelt, self.names)) == set(range(len(self.names)))

    @property
    def has_numbers_out_of_order(self) -> bool:
        """As "h1" and "h0" have. The numbers may count the outputs, or anything else."""
        numbers = range(len(self.names))
        is_reordered = places_of(numbers, self.names) not in (None, list(numbers))
        return is_reordered and not self.are_plain_numbers

    def beside_unnamed_outputs(self, option: str) -> ValueError:
        return ValueError(
            f"{option} is named {preview(self.names)}, but the outputs have no names, so their "
            "order is unclear. Put it in the order of the outputs, and pass .to_numpy()."
        )


class Keyed(Named):
    """The same, where the names must be those of the classes."""

    def in_order(self, option: str, *orders: Sequence[object] | None) -> np.ndarray:
        known = [x for x in (*orders, range(len(self.names))) if x and len(x) == len(self.names)]
        if not any(places_of(x, self.names) for x in known):
            raise ValueError(
                f"{option} is given for {preview(self.names)}, which are not the classes. Give a "
                "weight for every class, under its label, or as a list: in the order of a stream's "
                "classes=, and otherwise in sorted order."
            )
        return super().in_order(option, *known)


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
        if value is None or isinstance(value, str | int | float | np.generic):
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

    allowed: str
    holds: Callable[[Option], Option]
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
        try:
            host = None if isinstance(value, jax.Array) else Argument(name, value, ANY_ENTRY)
            array = self.as_floats(value if host is None else host.numbers())
        except (TypeError, ValueError) as error:
            raise TypeError(self.complaint(name, value)) from error
        if array.ndim not in self.ndims:
            raise ValueError(f"{self.requirement(name)}, but it has shape {array.shape}.")
        if isinstance(array, jax.Array):
            return array
        if not np.all(self.holds(array)):
            raise ValueError(self.complaint(name, value))
        if host is None or (names := self.names_in(name, host, value)) is None:
            return array if array.ndim else float(array)
        if name == "cost_matrix" and len(array) == len(names):
            array = array[places_of(names, _index_of(value)) or slice(None)]
        return Named(array, names)

    def resolve(self, name: str, value: Option, context: OptionContext) -> tuple[Option, Arrays]:
        """One that came as a data frame is put in the order of the classes or the outputs."""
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


class ThresholdOption(NumberOption):
    """0.5 stays as it is, because it may also be given where there is nothing to cut."""

    def read(self, name: str, value: Option) -> Option:
        p = super().read(name, value.probability if isinstance(value, Cut) else value)
        return Cut.at(p) if isinstance(p, float) and p not in self.special else p


class ByClassOption(NumberOption):
    def read(self, name: str, value: Option) -> Option:
        if isinstance(value, Mapping):
            return Keyed(super().read(name, list(value.values())), tuple(value))
        own = super().read(name, value)
        return Keyed(*own) if isinstance(own, Named) else own


def _is_threshold(x: Option) -> Option:
    p = x.probability if isinstance(x, Cut) else x
    return fraction(p) | (p == math.inf)


def _index_of(given: object) -> Names | None:
    index = next((index for _, index in labelled_axes(given)), None)
    return None if index is None else tuple(index.tolist())


@dataclass(frozen=True)
class StaticOption(Rule):
    """A concrete value, which `normalise` checks and makes hashable."""

    normalise: Callable[[str, Option], Option]

    def read(self, name: str, value: Option) -> Option:
        require_concrete(name, value)
        return None if value is None else self.normalise(name, value)


def _label(name: str, value: Option) -> Option:
    array = np.asarray(value)
    if array.ndim:
        raise TypeError(f"{name} must be a single label, not {value!r}.")
    return array.item()


def _labels(name: str, value: Option) -> tuple[Hashable, ...]:
    array = Argument(name, value).parts.as_objects()
    if name == "groups" and array.ndim == 2:  # Groups of several columns.
        array = np.fromiter(map(tuple, array), object)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a flat list of at least one label, not {value!r}.")
    labels = tuple(array.tolist())
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} names a label twice.")
    return labels


def _zero_division(name: str, value: Option) -> str | float:
    if isinstance(value, Real) and math.isnan(value):
        return "nan"  # NaN is not equal to itself, so it cannot be part of a cache key.
    return ChoiceOption(("warn", 0.0, 1.0, "nan")).read(name, value)


def stand_in(least: float, most: float) -> Callable[[str, Option], str | float]:
    """For the value of an undefined result: a number in this range, or NaN, spelt as above."""

    def normalise(name: str, value: Option) -> str | float:
        if value == "nan" or (isinstance(value, Real) and math.isnan(value)):
            return "nan"
        if isinstance(value, Real) and least <= float(value) <= most:
            return float(value)
        raise ValueError(f"{name} must be NaN or from {least} to {most}, not {value!r}.")

    return normalise


class Digest:
    """Large arrays as a static value, known by the SHA-256 of their shapes and float64 bytes."""

    def __init__(self, value: Option) -> None:
        self.value, digest = jax.device_get(value), sha256()
        for x in jax.tree.leaves(self.value):
            for part in np.array(x.shape, "<i8"), *np.array_split(x, min(len(x), 64)):
                digest.update(np.ascontiguousarray(part, "<f8").data)
        self.text = digest.hexdigest()

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Digest) and self.text == other.text


def undigested(options: Iterable[tuple[str, Option]]) -> dict[str, Option]:
    return {name: x.value if type(x) is Digest else x for name, x in options}


def hashable(value: Option) -> Option:
    """Arrays and lists as nested tuples."""
    if isinstance(value, np.ndarray | jax.Array):
        value = value.tolist()
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def rule_of(annotation: object) -> Rule:
    """The rule that an option's annotation states."""
    if annotation is bool:
        return ChoiceOption((False, True))
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is Literal:
        return ChoiceOption(get_args(annotation))
    raise TypeError(f"No rule checks an option of type {annotation}.")


def is_finite(x: Option) -> Option:
    return abs(x) < math.inf


def output_weights(*words: str) -> NumberOption:
    def holds(x: Option) -> Option:
        return (x >= 0) & is_finite(x) & (x.sum() > 0)

    return NumberOption("a non-negative weight for each output", holds, range(1, 32), words)


def fraction(x: Option) -> Option:
    return (x >= 0) & (x <= 1)


POSITIVE = NumberOption("a positive number", lambda x: (x > 0) & is_finite(x))
Positive = Annotated[Number, POSITIVE]
NonNegative = Annotated[Number, NumberOption("0 or more", lambda x: (x >= 0) & is_finite(x))]
Fraction = Annotated[Number, NumberOption("from 0 to 1", fraction)]
Multioutput = Annotated[str | ArrayLike, output_weights("raw_values", "uniform_average")]
Count = Annotated[int, IntegerOption(1)]
NumClasses = Annotated[int | None, IntegerOption(1, MAX_CLASSES, optional=True)]
PosLabel = Annotated[Label | None, StaticOption(_label)]
LABELS = StaticOption(_labels)
LabelList = Annotated[ArrayLike | None, LABELS]
ZeroDivision = Annotated[str | float, StaticOption(_zero_division)]
Cutoff = Annotated[int | None, IntegerOption(1, optional=True)]
CostMatrix = Annotated[ArrayLike, NumberOption("a square matrix of finite costs", is_finite, (2,))]
THRESHOLD = ThresholdOption(
    "a probability, or inf to predict no positive", _is_threshold, words=(None,), special=(0.5,)
)
Multilabel = Annotated[bool | None, ChoiceOption((None, False, True))]


def read_form(value: object) -> Form:
    return ChoiceOption((None, "logits", "y_proba")).read("form", value)


def read_sample_ndim(value: object) -> int:
    if type(value) is int and value == 1:
        return 1
    return IntegerOption(0, 32).read("sample_ndim", value) or 0


class Unweighted(TypedDict, total=False):
    where: ArrayLike | None
    sample_ndim: int


class RowOptions(Unweighted, total=False):
    """The keywords that every metric takes."""

    sample_weight: ArrayLike | None


class LogitOptions(RowOptions, total=False):
    """The keywords of a metric that may be given a model's logits in place of its prediction."""

    logits: ArrayLike | None
    multilabel: Multilabel


class ScoreOptions(LogitOptions, total=False):
    """The same, for a metric whose own prediction is not called `y_proba`."""

    y_proba: ArrayLike | None


class LabelOptions(ScoreOptions, total=False):
    """The keywords of a metric of predicted labels."""

    threshold: Annotated[Number | None, THRESHOLD]
