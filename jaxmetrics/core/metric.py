"""A metric's definition, and the same with its options bound."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import get_args

import jax
import numpy as np

from jaxmetrics.core.given_data import require_none_by_row
from jaxmetrics.core.options import (
    Digest,
    Named,
    NumberOption,
    Option,
    hashable,
    require_concrete,
    rule_of,
    undigested,
)
from jaxmetrics.core.outcome import Outcome
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import ANY, Scale
from jaxmetrics.inputs.arguments import Format
from jaxmetrics.inputs.kind import Batches, InputKind
from jaxmetrics.inputs.panel import Panel
from jaxmetrics.inputs.types import MetricFunction
from jaxmetrics.inputs.values import Anything
from jaxmetrics.statistics.base import Function

# The keywords that many metrics take, with their defaults.
SHARED_KEYWORDS = {
    "logits": None,
    "y_proba": None,
    "multilabel": None,
    "threshold": None,
    "num_classes": None,
    "num_clusters": None,
    "num_relevant": None,
    "sample_weight": None,
    "where": None,
    "sample_ndim": 1,
}
DATA_KEYWORDS = "logits", "y_proba", "sample_weight", "where", "sample_ndim"
PREDICTIONS = "y_proba", "y_score", "logits", "x", "features", "correct"
LONGEST_KEPT = 2**14  # The characters of the options that a cache may hold on to.
Options = Mapping[str, Option]
Choices = tuple[tuple[str, Hashable], ...]


class Metric:
    """A planner, which maps clean arguments and options to a `Plan`, and the facts about it.

    `present` turns the finished arrays into the result, outside `jit`, given the options and the
    names of the classes. `by_row` says, from the options, that the result is each row's term and
    not their sum. `smooth` is how `jaxmetrics.smooth` treats it.
    """

    def __init__(
        self,
        name: str,
        planner: Callable[..., Plan],
        kind: InputKind,
        higher_is_better: bool | None,
        present: Function | None = None,
        by_row: Callable[[Options], bool] | None = None,
        smooth: str | None = None,
        scale: Scale = ANY,
    ) -> None:
        self.name, self.planner, self.higher_is_better = name, planner, higher_is_better
        self.present, self.by_row, self.smooth = present, by_row, smooth
        self.scale, self.refusal = scale, scale.refusal
        # A function and its arguments that give this definition again, by which it is pickled.
        self.origin: tuple[object, ...] = ()
        self.parameters = own = _parameters(planner)
        self.positional = tuple(k for k, p in own.items() if p.kind is p.POSITIONAL_OR_KEYWORD)
        first, second, *_ = own
        self.arguments = (first,) if first in PREDICTIONS else (first, second)
        data = {*self.arguments, *DATA_KEYWORDS}
        self.defaults = {k: p.default for k, p in own.items() if k not in data}  # Of the options.
        self.offered = frozenset(self.defaults)
        self.required = tuple(k for k, x in self.defaults.items() if x is inspect.Parameter.empty)
        self.rules = {k: rule_of(own[k].annotation) for k in self.defaults}
        self.kind_options = frozenset(k for k in self.defaults if hasattr(kind, k))
        self.kind = kind.but_with(
            true_name=first * (len(self.arguments) > 1),
            offered=self.offered,
            **{k: self.defaults[k] for k in self.kind_options.difference(self.required)},
        )
        self.plain = BoundMetric(self)

    @property
    def is_formula(self) -> bool:
        """Whether a user made it, with `mean_metric`."""
        return isinstance(self.kind, Anything)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return self.origin


def _parameters(planner: Callable[..., Plan]) -> dict[str, inspect.Parameter]:
    """The planner's, with those that its `**rows` stands for spelt out."""
    own = dict(inspect.signature(planner).parameters)
    shared = get_args(own.pop("rows").annotation)[0].__annotations__ if "rows" in own else {}
    for name, default in SHARED_KEYWORDS.items():
        if name in shared and name not in own:
            own[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=shared[name]
            )
    return own


@dataclass(frozen=True)
class Combination:
    """How a metric made of others is finished: `combine` maps their outcomes to its own."""

    name: str
    combine: Callable[[list[Outcome]], Outcome]
    higher_is_better: bool | None
    sees_groups: bool = True  # False if empty groups make no difference to the result.
    scale: Scale | None = ANY  # None if it is that of its part.


def static(default: object = None) -> Option:
    return field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundMetric:
    """A metric with checked options. As a pytree, its leaves are the options that may be traced.

    It may be a `Combination` of `parts`. Those at the ends of that tree are its `leaves`.
    """

    metric: Metric | Combination = field(metadata={"static": True})
    choices: tuple[tuple[str, Hashable], ...] = static(())  # The options that choose code.
    num_groups: int | None = static()  # Of the result. The parts of a grouped metric have it too.
    source: int = static(0)  # Which of a call's `Arrays` it reads.
    numbers: dict[str, Option] = field(default_factory=dict, hash=False)
    parts: tuple["BoundMetric", ...] = ()

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def higher_is_better(self) -> bool | None:
        return self.metric.higher_is_better

    @property
    def definition(self) -> Metric:
        """That of the first leaf."""
        return self.metric if isinstance(self.metric, Metric) else self.parts[0].definition

    @property
    def options(self) -> dict[str, Option]:
        return {**self.definition.defaults, **undigested(self.choices), **self.numbers}

    @property
    def offered(self) -> frozenset[str]:
        """The options that some leaf has."""
        return frozenset(name for leaf in self.leaves() for name in leaf.definition.offered)

    def leaves(self) -> list["BoundMetric"]:
        return [leaf for part in self.parts for leaf in part.leaves()] if self.parts else [self]

    def map_leaves(self, fn: Callable[["BoundMetric"], "BoundMetric"]) -> "BoundMetric":
        """Each combination takes on the grouping of its parts, if it had one."""
        if not self.parts:
            return fn(self)
        parts = tuple(part.map_leaves(fn) for part in self.parts)
        return replace(self, parts=parts, num_groups=self.num_groups and parts[0].num_groups)

    def with_leaves(self, leaves: Iterator["BoundMetric"]) -> "BoundMetric":
        return self.map_leaves(lambda _: next(leaves))

    def by_groups(self, num_groups: int) -> "BoundMetric":
        parts = tuple(part.by_groups(num_groups) for part in self.parts)
        return replace(self, num_groups=num_groups, parts=parts)

    def with_options(self, given: Options) -> "BoundMetric":
        """With further options, checked. A combination hands each to the leaves that have it."""
        if not given:
            return self
        if not self.parts:
            rules = self.definition.rules
            for name in given.keys() - rules.keys():
                raise TypeError(self._unknown(name))
            return self.setting({name: rules[name].read(name, x) for name, x in given.items()})
        for name in given.keys() - self.offered:
            raise TypeError(self._unknown(name))
        return self.map_leaves(
            lambda leaf: leaf.with_options(
                {k: given[k] for k in given.keys() & leaf.definition.offered}
            )
        )

    def _unknown(self, name: str) -> str:
        taken = {key for leaf in self.leaves() for key in leaf.definition.parameters}
        if name in taken or name == "groups":
            return f"{name} belongs to the data. Pass it with them, not in a partial."
        if name in ("logits", "y_proba"):
            advice = f" It takes {self.definition.arguments[-1]}."
        else:
            advice = "".join(f" Did you mean {x!r}?" for x in get_close_matches(name, taken, 1))
        return f"{self.name}() has no option {name!r}.{advice}"

    def setting(self, checked: Options, source: int = 0) -> "BoundMetric":
        """With options in their normal form. A number is passed to the code at run time."""
        choices, numbers, rules = dict(self.choices), dict(self.numbers), self.definition.rules
        for name, value in checked.items():
            choices.pop(name, None), numbers.pop(name, None)
            rule = rules[name]
            is_number = isinstance(rule, NumberOption) and not (
                isinstance(value, str | None) or (type(value) is float and value in rule.special)
            )
            (numbers if is_number else choices)[name] = value
        return BoundMetric(
            self.metric, tuple(sorted(choices.items())), self.num_groups, source, numbers
        )

    def in_order(self, *orders: Sequence[object] | None) -> "BoundMetric":
        """With the options that came as data frames matched by name to one of these orders."""
        named = {k: x for k, x in self.numbers.items() if isinstance(x, Named)}
        arrays = {k: x.in_order(k, *orders) for k, x in named.items()}
        return self.setting(arrays) if named else self

    def frozen(self) -> "BoundMetric":
        """With every option a static value, and equal for equal options however they were spelt."""

        def freeze(leaf: BoundMetric) -> BoundMetric:
            metric, choices = leaf.definition, {}
            leaf.require_options()
            require_none_by_row(leaf.numbers, "Pass it to update, not in a partial.")
            for name, value in leaf.in_order(leaf.options.get("labels")).options.items():
                require_concrete(name, value)
                if isinstance(value, Panel):
                    raise TypeError(
                        f"{leaf.name} cannot be streamed with a dict as {name}. Call the grouped "
                        "metric on all rows, or pass the batches to evaluate as data=."
                    )
                rule, default = metric.rules[name], metric.defaults[name]
                if isinstance(value, jax.Array):
                    value = rule.read(name, jax.device_get(value))
                if isinstance(rule, NumberOption) and rule.is_large:
                    choices[name] = Digest(value)
                elif name in metric.required or (
                    value is not default and hashable(value) != rule.read(name, default)
                ):
                    choices[name] = hashable(value)
            return BoundMetric(metric, tuple(sorted(choices.items())), leaf.num_groups)

        return self.map_leaves(freeze)

    def thawed(self) -> "BoundMetric":
        """The reverse of `frozen`: with numbers that are passed at run time."""

        def thaw(leaf: BoundMetric) -> BoundMetric:
            rules = leaf.definition.rules
            arrays = (
                k
                for k, x in leaf.choices
                if isinstance(rules[k], NumberOption) and type(x) is tuple
            )
            return leaf.setting(
                undigested(leaf.choices) | {k: np.array(leaf.options[k]) for k in arrays}
            )

        return self.map_leaves(thaw)

    def require_options(self) -> None:
        for name in self.definition.required:
            if name not in self.numbers and name not in dict(self.choices):
                raise TypeError(f"{self.name}() needs the option {name}=.")

    @property
    def is_by_row(self) -> bool:
        by_row = self.definition.by_row
        return by_row is not None and by_row(self.options)

    def require_summary(self, purpose: str) -> None:
        if any(leaf.is_by_row for leaf in self.leaves()):
            raise ValueError(
                f"With these options {self.name} gives a result for each row, not a summary of the "
                f"rows, so it cannot be {purpose}."
            )

    def kind(self, format: Format, stream: Batches | None = None) -> InputKind:
        """This leaf's kind of input, with what its options and the call say about the arrays."""
        metric: Metric = self.metric  # type: ignore[assignment]
        numbers = [x for x in self.numbers.items() if x[0] in metric.kind_options]
        kind = _shared_kind(metric, self.choices, self.num_groups, format, stream)
        if not numbers:
            return kind
        return kind.but_with(
            is_shared=False,
            **{name: x.values if isinstance(x, Named) else x for name, x in numbers},
        )


def _shared_kind(metric: Metric, choices: Choices, *call: Option) -> InputKind:
    """The same object for the same call, so that `check_shapes` remembers what it found.

    Large options are not kept.
    """
    if not choices:
        return _kept_kind("", metric, (), *call)
    for_kind = tuple([x for x in choices if x[0] in metric.kind_options])
    spelling = repr(for_kind)
    if len(spelling) > LONGEST_KEPT or any(type(x) is Digest for _, x in for_kind):
        return _kind_for_call(metric, for_kind, *call).but_with(is_shared=False)
    return _kept_kind(spelling, metric, for_kind, *call)


@lru_cache(maxsize=256)
def _kept_kind(spelling: str, *call: Option) -> InputKind:
    """The `spelling` of the options tells apart those that are equal, such as 0 and False."""
    return _kind_for_call(*call)


def _kind_for_call(
    metric: Metric,
    choices: Choices,
    num_groups: int | None,
    format: Format,
    stream: Batches | None,
) -> InputKind:
    known: dict[str, object] = undigested(choices)
    known["chooses_positive"] = "pos_label" in known or "labels" in known
    if stream is not None:
        for name in "num_classes", "multilabel":
            known[name] = getattr(stream, name) if known.get(name) is None else known[name]
    form, _, known["column_class"], known["is_encoded"], known["cut_class"], _ = format
    name = form or metric.arguments[-1]
    return metric.kind.but_with(
        form=form, pred_name=name, stream=stream, num_groups=num_groups, **known
    )


# By identity, not by an attribute: `functools.wraps` would copy that to a user's wrapper.
REGISTRY: dict[MetricFunction, BoundMetric] = {}


class Composite:
    """A metric that a transformation made. A single one has the name None."""

    _named: dict[str | None, BoundMetric]


def is_metric(fn: object) -> bool:
    """Whether `fn` is one of this library's metrics, or a `functools.partial` of one."""
    while isinstance(fn, partial) and not fn.args:
        fn = fn.func
    return isinstance(fn, Composite) or (isinstance(fn, Hashable) and fn in REGISTRY)


def resolve_named(metrics: object) -> dict[str | None, BoundMetric]:
    """What is behind a dict of metrics, or behind a single one, under the name None."""
    if isinstance(metrics, Mapping):
        if not metrics or not all(isinstance(name, str) for name in metrics):
            raise ValueError("A dict of metrics needs at least one, and strings for their names.")
        return {name: resolve(fn) for name, fn in metrics.items()}
    if isinstance(metrics, partial):
        if metrics.args:
            raise TypeError("Bind a metric's options by keyword, and leave its data unbound.")
        return {k: x.with_options(metrics.keywords) for k, x in resolve_named(metrics.func).items()}
    if isinstance(metrics, list | tuple | set):
        raise TypeError("Pass several metrics as a dict from each one's name to the metric.")
    if isinstance(metrics, str):
        raise TypeError(f"Pass the metric itself, such as jm.accuracy_score, not {metrics!r}.")
    if not is_metric(metrics):
        raise TypeError(
            f"{getattr(metrics, '__name__', metrics)!r} is not a jaxmetrics metric of y_true and a "
            "prediction, so it has no statistics to reuse. Bind options with functools.partial, "
            "not with a lambda or a wrapper, and define a metric of your own with mean_metric or "
            "derived."
        )
    return metrics._named if isinstance(metrics, Composite) else {None: REGISTRY[metrics]}  # type: ignore[index]


def resolve(fn: object) -> BoundMetric:
    """What is behind one metric."""
    named = resolve_named(fn)
    if None not in named:
        raise TypeError(f"This takes a single metric, not a dict of them: {list(named)}.")
    return named[None]


def definition_of(fn: MetricFunction) -> Metric:
    return resolve(fn).definition
