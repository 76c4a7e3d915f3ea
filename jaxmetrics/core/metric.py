"""`BoundMetric`: a metric with its options."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import jax
import numpy as np

from jaxmetrics.core.data_options import require_none_by_row
from jaxmetrics.core.definition import MetricDefinition, Options
from jaxmetrics.core.digest import Digest, undigested
from jaxmetrics.core.kind_cache import Choices, kind_for_call
from jaxmetrics.core.named_option import Named
from jaxmetrics.core.options import ChoiceOption, NumberOption, Option, hashable, require_concrete
from jaxmetrics.core.outcome import Outcome
from jaxmetrics.core.scale import ANY, Scale
from jaxmetrics.inputs.call_data import Format
from jaxmetrics.inputs.kinds.kind import Batches, InputKind
from jaxmetrics.inputs.panel import Panel
from jaxmetrics.statistics.base import PyTree


@dataclass(frozen=True)
class Combination:
    """How a metric made of others is finished: `combine` maps their outcomes to its own."""

    name: str
    combine: Callable[[list[Outcome]], Outcome]
    higher_is_better: bool | None
    sees_groups: bool = True  # False if empty groups make no difference to the result.
    scale: Scale | None = ANY  # None if it has the scale of its only part.
    # If it is a mean over its part's groups: from that outcome, each group's share in each entry.
    group_shares: Callable[[Outcome], PyTree] | None = None


_STATIC = {"static": True}  # JAX compiles anew for each value of a field that is marked so.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundMetric:
    """A metric with checked options.

    It is either a *leaf*, which has a definition, or a `Combination` of `parts`. To JAX it is a
    pytree whose arrays are the `numbers`.

    Attributes:
        metric: The definition, or the rule that combines the parts.
        choices: The options that choose code, and so are compiled for.
        num_groups: The number of groups in the result. The parts of a grouped metric have it too.
        source: Which of a call's `Arrays` a leaf reads.
        numbers: The options that are passed to the program at run time, and may be traced.
        parts: The metrics that a combination is made of.
    """

    metric: MetricDefinition | Combination = field(metadata=_STATIC)
    choices: Choices = field(default=(), metadata=_STATIC)
    num_groups: int | None = field(default=None, metadata=_STATIC)
    source: int = field(default=0, metadata=_STATIC)
    numbers: dict[str, Option] = field(default_factory=dict, hash=False)
    parts: tuple["BoundMetric", ...] = ()

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def higher_is_better(self) -> bool | None:
        return self.metric.higher_is_better

    @property
    def definition(self) -> MetricDefinition:
        """A leaf's definition. A combination gives that of its first leaf."""
        return (
            self.metric if isinstance(self.metric, MetricDefinition) else self.parts[0].definition
        )

    @property
    def options(self) -> dict[str, Option]:
        """The value of each of a leaf's options, with the defaults filled in."""
        return {**self.definition.defaults, **undigested(self.choices), **self.numbers}

    @property
    def offered(self) -> frozenset[str]:
        """The names of the options that some leaf has."""
        if not self.parts:
            return self.definition.offered
        return frozenset(name for part in self.parts for name in part.offered)

    @property
    def is_by_row(self) -> bool:
        """Whether the options ask for each row's term, and not for a summary of the rows."""
        by_row = self.definition.by_row
        return by_row is not None and by_row(self.options)

    @property
    def is_presented(self) -> bool:
        """Whether its result is no number or array, but something made of them, such as text."""
        return not self.parts and self.definition.present is not None

    @property
    def keys_of_result(self) -> tuple[str, ...]:
        """Those of a result that is a dict, which the option `split_by` can take apart."""
        if isinstance(self.metric, Combination):
            keeps_form_of_part = self.metric.scale is None
            return self.parts[0].keys_of_result if keeps_form_of_part else ()
        option = self.metric.split_by
        if option is None or self.options[option] is not None:
            return ()
        rule = self.metric.rules[option]
        assert isinstance(rule, ChoiceOption)
        return tuple(key for key in rule.values if isinstance(key, str))

    def kind(self, format: Format, stream: Batches | None = None) -> InputKind:
        """This leaf's kind of input, with what its options and the call say about the arrays."""
        definition = self.definition
        kind = kind_for_call(definition, self.choices, self.num_groups, format, stream)
        numbers = {}
        for name, value in self.numbers.items():
            if name in definition.kind_options:
                numbers[name] = value.values if isinstance(value, Named) else value
        return kind.but_with(is_shared=False, **numbers) if numbers else kind

    # The tree of parts.

    def leaves(self) -> list["BoundMetric"]:
        if not self.parts:
            return [self]
        return [leaf for part in self.parts for leaf in part.leaves()]

    def map_leaves(self, fn: Callable[["BoundMetric"], "BoundMetric"]) -> "BoundMetric":
        """Replace each leaf by `fn` of it. A grouped combination follows its parts' new groups."""
        if not self.parts:
            return fn(self)
        parts = tuple(part.map_leaves(fn) for part in self.parts)
        num_groups = None if self.num_groups is None else parts[0].num_groups
        return replace(self, parts=parts, num_groups=num_groups)

    def with_leaves(self, leaves: Iterator["BoundMetric"]) -> "BoundMetric":
        """Replace each leaf by the next of these."""
        return self.map_leaves(lambda _: next(leaves))

    def by_groups(self, num_groups: int) -> "BoundMetric":
        """The same metric, with a result for each of so many groups."""
        parts = tuple(part.by_groups(num_groups) for part in self.parts)
        return replace(self, num_groups=num_groups, parts=parts)

    # Options.

    def with_options(self, options: Options) -> "BoundMetric":
        """Check further options and bind them. Each goes to the leaves that have it."""
        if not options:
            return self
        offered = self.offered
        for name in options:
            if name not in offered:
                raise self._unknown_option(name)
        if self.parts:
            return self.map_leaves(lambda leaf: leaf.with_offered_options(options))
        rules = self.definition.rules
        return self.setting({name: rules[name].read(name, x) for name, x in options.items()})

    def with_offered_options(self, options: Options) -> "BoundMetric":
        """Bind those of the options that the metric has, and ignore the others."""
        offered = self.offered
        return self.with_options({name: x for name, x in options.items() if name in offered})

    def _unknown_option(self, name: str) -> TypeError:
        parameters = {key for leaf in self.leaves() for key in leaf.definition.parameters}
        if name in parameters or name == "groups":
            return TypeError(f"{name} belongs to the data. Pass it with them, not in a partial.")
        advice = ""
        if name in ("logits", "y_proba"):
            advice = f" It takes {self.definition.arguments[-1]}."
        elif close_matches := get_close_matches(name, parameters, 1):
            advice = f" Did you mean {close_matches[0]!r}?"
        return TypeError(f"{self.name}() has no option {name!r}.{advice}")

    def setting(self, checked: Options, source: int = 0) -> "BoundMetric":
        """A leaf with these options, which are in their normal form already."""
        rules = self.definition.rules
        choices = dict(self.choices)
        numbers = dict(self.numbers)
        for name, value in checked.items():
            if rules[name].is_passed_at_run_time(value):
                choices.pop(name, None)
                numbers[name] = value
            else:
                numbers.pop(name, None)
                choices[name] = value
        return BoundMetric(
            self.metric,
            choices=tuple(sorted(choices.items())),
            num_groups=self.num_groups,
            source=source,
            numbers=numbers,
        )

    def in_order(self, *orders: Sequence[object] | None) -> "BoundMetric":
        """Match the options that came as data frames, by name, to one of these orders."""
        ordered = {}
        for name, value in self.numbers.items():
            if isinstance(value, Named):
                ordered[name] = value.in_order(name, *orders)
        return self.setting(ordered) if ordered else self

    def frozen(self) -> "BoundMetric":
        """The metric as a stream keeps it, with every option a static value.

        Frozen metrics are equal if their options are, however those were spelt.
        """
        return self.map_leaves(_freeze)

    def thawed(self) -> "BoundMetric":
        """The reverse of `frozen`, in which numbers are passed at run time again."""
        return self.map_leaves(_thaw)

    def require_options(self) -> None:
        for name in self.definition.required:
            if name not in self.numbers and name not in dict(self.choices):
                raise TypeError(f"{self.name}() needs the option {name}=.")

    def require_summary(self, purpose: str) -> None:
        if any(leaf.is_by_row for leaf in self.leaves()):
            raise ValueError(
                f"With these options {self.name} gives a result for each row, not a summary of the "
                f"rows, so it cannot be {purpose}."
            )


def _freeze(leaf: BoundMetric) -> BoundMetric:
    leaf.require_options()
    require_none_by_row(leaf.numbers, "Pass it to update, not in a partial.")
    definition = leaf.definition
    options = leaf.in_order(leaf.options.get("labels")).options
    choices: dict[str, Hashable] = {}
    for name, value in options.items():
        require_concrete(name, value)
        if isinstance(value, Panel):
            raise TypeError(
                f"{leaf.name} cannot be streamed with a dict as {name}. Call the grouped "
                "metric on all rows, or pass the batches to evaluate as data=."
            )
        rule = definition.rules[name]
        if isinstance(value, jax.Array):
            value = rule.read(name, jax.device_get(value))
        if isinstance(rule, NumberOption) and rule.is_large:
            choices[name] = Digest(value)
        elif not _is_default(definition, name, value):
            choices[name] = hashable(value)
    return BoundMetric(
        definition, choices=tuple(sorted(choices.items())), num_groups=leaf.num_groups
    )


def _is_default(definition: MetricDefinition, name: str, value: Option) -> bool:
    if name in definition.required:
        return False
    default = definition.defaults[name]
    return value is default or hashable(value) == definition.rules[name].read(name, default)


def _thaw(leaf: BoundMetric) -> BoundMetric:
    options = undigested(leaf.choices)
    for name, value in leaf.choices:
        was_array = isinstance(leaf.definition.rules[name], NumberOption) and type(value) is tuple
        if was_array:
            options[name] = np.array(value)
    return leaf.setting(options)
