"""`MetricDefinition`: a metric's planner, and what its signature says."""

import inspect
from collections.abc import Callable, Mapping
from typing import get_args

from jaxmetrics.core.data_options import CountsOption
from jaxmetrics.core.options import Option, rule_of
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import ANY, Scale
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.kinds.values import Anything
from jaxmetrics.statistics.base import Function, PyTree

Options = Mapping[str, Option]

# The keywords that a planner's `**rows` may stand for, in their order, with their defaults.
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
# These keywords belong to the data. All others are options.
DATA_KEYWORDS = ("logits", "y_proba", "sample_weight", "where", "sample_ndim")
# A metric whose first parameter has one of these names takes a single array, and no truth.
SOLE_ARGUMENTS = ("y_proba", "y_score", "logits", "x", "features", "correct")


class MetricDefinition:
    """A planner, which maps clean arguments and options to a `Plan`, and the facts about it.

    Attributes:
        kind: The kind of input, which has been told the defaults of the options that it reads.
        present: Turns the finished arrays into the result, outside `jit`. It is given them, the
            options and the names of the classes.
        by_row: Says, from the options, whether the result is each row's term and not their sum.
        smooth: How `jaxmetrics.smooth` treats it. It is "counts" or "order" for a metric that moves
            in steps, "already" for one with a useful gradient, and None if it cannot be smoothed.
        scale: The result's range, for its intervals.
        reads_once: Whether its program takes one pass over the rows, so that large host arrays
            are best left uncopied. It changes only the speed.
        is_norm: Says, from the options, whether the result is a norm of y_true − y_pred, or the
            square of one. Tiny values in the rows then matter only if the result is tiny.
        split_by: If the result is a dict of numbers, the option that chooses one of them. Its
            choices are None and the dict's keys, and a table has a column for each key.
        origin: A function and its arguments that give this definition again, for pickle.
        parameters: All those of the public function.
        positional: The names of those that may be passed by position.
        arguments: The names of the truth, if there is one, and of the prediction.
        defaults: Each option's default value.
        rules: Each option's `Rule`.
        offered: The names of the options.
        required: The names of the options that have no default.
        kind_options: The names of the options that the kind of input reads.
        counts_options: The rules of the options that stand in for the data.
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
        reads_once: bool = False,
        is_norm: Callable[[Options], bool] | None = None,
        split_by: str | None = None,
    ) -> None:
        self.name = name
        self.planner = planner
        self.higher_is_better = higher_is_better
        self.present = present
        self.by_row = by_row
        self.smooth = smooth
        self.scale = scale
        self.reads_once = reads_once
        self.is_norm = is_norm
        self.split_by = split_by
        self.refusal = scale.refusal
        self.origin: tuple[object, ...] = ()

        self.parameters = _parameters_of(planner)
        self.positional = _positional_names(self.parameters)
        first, second, *_ = self.parameters
        self.arguments = (first,) if first in SOLE_ARGUMENTS else (first, second)
        self._read_options()
        self.kind_options = frozenset(option for option in self.offered if hasattr(kind, option))
        self.kind = kind.but_with(
            true_name=first if len(self.arguments) > 1 else "",
            offered=self.offered,
            **{key: self.defaults[key] for key in self.kind_options.difference(self.required)},
        )

    def _read_options(self) -> None:
        """Set the attributes that describe the options, from the parameters."""
        self.defaults = {}
        self.rules = {}
        self.required = []
        self.counts_options = {}
        for name, parameter in self.parameters.items():
            if name in self.arguments or name in DATA_KEYWORDS:
                continue
            rule = rule_of(parameter.annotation)
            self.defaults[name] = parameter.default
            self.rules[name] = rule
            if parameter.default is inspect.Parameter.empty:
                self.required.append(name)
            if isinstance(rule, CountsOption):
                self.counts_options[name] = rule
        self.offered = frozenset(self.defaults)

    def name_arguments(self, y_true: PyTree, y_pred: PyTree) -> dict[str, PyTree]:
        """The truth and the prediction, under the names that the planner has for them."""
        arrays = (y_true, y_pred) if len(self.arguments) > 1 else (y_pred,)
        return dict(zip(self.arguments, arrays, strict=True))

    @property
    def is_formula(self) -> bool:
        """Whether a user made it, with `mean_metric`."""
        return isinstance(self.kind, Anything)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return self.origin


def _parameters_of(planner: Callable[..., Plan]) -> dict[str, inspect.Parameter]:
    """The planner's parameters, with the keywords of `**rows: Unpack[...]` spelt out."""
    parameters = dict(inspect.signature(planner).parameters)
    if "rows" not in parameters:
        return parameters
    (keyword_set,) = get_args(parameters.pop("rows").annotation)
    annotations = keyword_set.__annotations__
    for name, default in SHARED_KEYWORDS.items():
        if name in annotations and name not in parameters:
            parameters[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotations[name]
            )
    return parameters


def _positional_names(parameters: Mapping[str, inspect.Parameter]) -> tuple[str, ...]:
    by_position = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return tuple(name for name, parameter in parameters.items() if parameter.kind is by_position)
