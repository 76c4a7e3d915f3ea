"""A metric's definition, the way to it from the public function, and one hashable use of it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Unpack, get_origin
from weakref import WeakKeyDictionary

import jax

from jaxmetrics.definition.options import (
    ArrayLike,
    Numeric,
    Rule,
    hashable,
    require_concrete,
    rule_of,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import Context, Form, Reader, Setting

ROW_KEYWORDS = {"sample_weight": None, "where": None, "sample_ndim": 1}
PREDICTIONS = ("y_proba", "y_score", "logits")


@dataclass(frozen=True, eq=False)
class Definition:
    """A planner, which maps clean arguments and options to a `Plan`, and the facts about it.

    `present` turns the finished arrays into the result, outside `jit`. It is given the options and
    the names of the classes, where the host knows them. `rowwise` says, from the options, that the
    result is each row's term and not their sum.
    """

    planner: Callable[..., Plan]
    reader: Reader
    higher_is_better: bool | None
    present: Callable[[Any, dict[str, Any], list[Any] | None], Any] | None = None
    rowwise: Callable[[dict[str, Any]], bool] | None = None
    # The public callable, through which a definition is pickled.
    owner: list[Callable[..., Any]] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _definition_of, tuple(self.owner)

    @property
    def name(self) -> str:
        return self.planner.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        """The planner's, with the keywords that every metric takes spelled out."""
        own = inspect.signature(self.planner).parameters
        kept = [p for p in own.values() if get_origin(p.annotation) is not Unpack]
        shared = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=default,
                annotation=ArrayLike | None if default is None else int,
            )
            for name, default in ROW_KEYWORDS.items()
            if name not in own
        ]
        return inspect.Signature(kept + shared, return_annotation=Any)

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """The names of the truth, if it is taken, and of the prediction or its alternatives."""
        first, second, *rest = self.signature.parameters
        if first in PREDICTIONS:
            return (first,)
        return (first, second, "logits") if "logits" in rest else (first, second)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every option, with `inspect.Parameter.empty` for a required one."""
        return {
            name: parameter.default
            for name, parameter in self.signature.parameters.items()
            if name not in self.arguments and name not in ROW_KEYWORDS
        }

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return {name: rule_of(self.signature.parameters[name].annotation) for name in self.defaults}

    def read_options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The given options, checked and in their normal form."""
        for name in given.keys() - self.rules.keys():
            raise TypeError(f"{self.name}() has no option {name!r}.")
        for name in self.required:
            if name not in given:
                raise TypeError(f"{self.name}() needs the option {name}=.")
        return {name: self.rules[name].read(name, value) for name, value in given.items()}

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple(k for k, v in self.defaults.items() if v is inspect.Parameter.empty)

    def split(self, options: dict[str, Any]) -> tuple[tuple[tuple[str, Any], ...], dict[str, Any]]:
        """The options that choose code, and the numbers that are passed to it at run time."""
        choices, numbers = [], {}
        for name, value in options.items():
            rule = self.rules[name]
            if (
                isinstance(rule, Numeric)
                and not (value is None or isinstance(value, str))
                and not (rule.specialise and isinstance(value, float))
            ):
                numbers[name] = value
            elif value is not self.defaults[name] and value != self.defaults[name]:
                choices.append((name, value))
        return tuple(sorted(choices)), numbers


class Spec(NamedTuple):
    """A metric as a transformation sees it, with the options that were bound to it."""

    definition: Definition
    options: dict[str, Any]
    num_groups: int | None = None

    def require_summary(self, purpose: str) -> None:
        rowwise = self.definition.rowwise
        if rowwise is not None and rowwise(self.definition.defaults | self.options):
            raise ValueError(
                f"With these options {self.definition.name} gives a result for each row, not a "
                f"summary of the rows, so it cannot be {purpose}."
            )

    def frozen(self) -> "Recipe":
        """With every option a static value, and equal for equal options however they were spelt."""
        definition, choices = self.definition, []
        for name, value in self.options.items():
            require_concrete(name, value)
            if name in ROW_KEYWORDS:
                raise TypeError(f"{name} belongs to the data. Pass it with them, not in a partial.")
        on_host = {k: jax.device_get(v) for k, v in self.options.items()}
        for name, value in definition.read_options(on_host).items():
            default = definition.defaults[name]
            if name in definition.required or hashable(value) != definition.rules[name].read(
                name, default
            ):
                choices.append((name, hashable(value)))
        return Recipe(definition, tuple(sorted(choices)), self.num_groups)


# By identity, not by an attribute: `functools.wraps` would copy that to a user's wrapper.
REGISTRY: WeakKeyDictionary[Callable[..., Any], Spec] = WeakKeyDictionary()


def resolve(fn: Callable[..., Any]) -> Spec:
    """The definition behind a metric, or behind a `functools.partial` of one."""
    if isinstance(fn, partial):
        if fn.args:
            raise TypeError("Bind a metric's options by keyword, and leave its data unbound.")
        spec = resolve(fn.func)
        return spec._replace(options=spec.options | fn.keywords)
    try:
        return REGISTRY[fn]
    except (KeyError, TypeError):
        raise TypeError(
            f"{getattr(fn, '__name__', fn)!r} is not a jaxmetrics metric of y_true and a "
            "prediction, so it has no statistics to reuse. Bind options with functools.partial, "
            "not with a lambda or a wrapper, and define a metric of your own with mean_metric."
        ) from None


def resolve_all(metrics: Any, purpose: str) -> dict[Any, Spec]:
    """The specs of a dict of metrics, or of a single metric under the name None."""
    named = dict(metrics) if isinstance(metrics, Mapping) else {None: metrics}
    if isinstance(metrics, Mapping) and not (named and all(isinstance(k, str) for k in named)):
        raise ValueError("A dict of metrics needs at least one, and strings for their names.")
    specs = {name: resolve(fn) for name, fn in named.items()}
    for spec in specs.values():
        spec.require_summary(purpose)
    return specs


def _definition_of(fn: Callable[..., Any]) -> Definition:
    return resolve(fn).definition


class Recipe(NamedTuple):
    """Everything static about a computation: the key under which its compiled code is cached."""

    definition: Definition
    choices: tuple[tuple[str, Any], ...] = ()
    num_groups: int | None = None
    form: Form = None
    sample_ndim: int = 1

    @property
    def names(self) -> tuple[str, str]:
        """What to call the truth and the prediction in a message."""
        arguments = self.definition.arguments
        return arguments[0], self.form or arguments[:2][-1]

    def context(self, numbers: dict[str, Any], stream: Setting | None = None) -> Context:
        options = {**self.definition.defaults, **dict(self.choices), **numbers}
        return Context(options, self.names, self.form, stream)
