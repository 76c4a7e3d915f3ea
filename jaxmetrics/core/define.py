"""The functions that users call: `@metric` makes one of a planner, and `Transformed` of metrics."""

import inspect
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Annotated, ParamSpec, Protocol, TypeVar, get_args, get_origin

from jaxmetrics.core.bind import bind
from jaxmetrics.core.compute import compute
from jaxmetrics.core.definition import MetricDefinition, Options
from jaxmetrics.core.docstrings import complete
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import Option
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.registry import REGISTRY, Composite, definition_of
from jaxmetrics.core.scale import ANY, Scale
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Prediction
from jaxmetrics.statistics.base import Function, PyTree

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST_NAME = 100  # Under `jit`, a function's name is part of a file's in JAX's persistent cache.


class Decorator(Protocol):
    """The type of `metric(...)`, which keeps a planner's signature and unwraps its `Plan`."""

    def __call__(self, planner: Callable[P, Plan[R]], /) -> Callable[P, R]: ...


def metric(
    kind: InputKind,
    *,
    higher_is_better: bool | None,
    smooth: str | None,
    scale: Scale = ANY,
    name: str | None = None,
    present: Function | None = None,
    by_row: Callable[[Options], bool] | None = None,
    reads_once: bool = False,
    is_norm: Callable[[Options], bool] | None = None,
    split_by: str | None = None,
) -> Decorator:
    """Define a metric by its planner, whose signature and docstring become the metric's.

    The planner runs while tracing. It gets the arguments as `kind` leaves them, of which it may
    use the shapes, and the options, checked. Weights and masks never reach it. The name is by
    default the planner's, and `MetricDefinition` describes the other arguments.
    """

    def define(planner: Callable[P, Plan[R]]) -> Callable[P, R]:
        definition = MetricDefinition(
            name=name or planner.__name__,
            planner=planner,
            kind=kind,
            higher_is_better=higher_is_better,
            present=present,
            by_row=by_row,
            smooth=smooth,
            scale=scale,
            reads_once=reads_once,
            is_norm=is_norm,
            split_by=split_by,
        )
        with_defaults = BoundMetric(definition)

        def public(*args: Option, **kwargs: Option) -> PyTree:
            data, options = bind(definition, definition.name, args, kwargs)
            return compute([with_defaults.with_options(options)], data)[0]

        _describe(public, definition)
        REGISTRY[public] = with_defaults
        definition.origin = (definition_of, (public,))
        return public

    return define


def _describe(public: Function, definition: MetricDefinition) -> None:
    """Give a metric's function the name, the signature and the docstring that users see."""
    update_wrapper(public, definition.planner)
    del vars(public)["__wrapped__"]  # Tools would follow it, and show or call the planner.
    signature = _public_signature(definition)
    vars(public).update(__signature__=signature, higher_is_better=definition.higher_is_better)
    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    public.__annotations__ = annotations | {"return": signature.return_annotation}
    public.__doc__ = complete(definition.planner.__doc__, signature, definition)


def _public_signature(definition: MetricDefinition) -> inspect.Signature:
    """The planner's signature without the rules that check its options, and without `Plan`."""
    parameters = []
    for parameter in definition.parameters.values():
        if get_origin(parameter.annotation) is Annotated:
            plain_type, *_ = get_args(parameter.annotation)
            parameter = parameter.replace(annotation=plain_type)
        parameters.append(parameter)
    inside_plan = get_args(definition.planner.__annotations__.get("return"))
    result_type = inside_plan[0] if inside_plan else object
    return inspect.Signature(parameters, return_annotation=result_type)


def _any_metric(
    y_true: ArrayLike | None = None,
    y_pred: Prediction | None = None,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    sample_ndim: int = 1,
    **options: object,
) -> object:
    """This function only lends its signature to the metrics that are made of several."""


class Transformed(Composite):
    """What a transformation returns: a full metric, which pickles as the call that made it.

    Args:
        name: What the function is called.
        named: The metrics that it computes, by name. A single one has the name None.
        made_by: The function that makes it again, when it is unpickled.
        args: That function's arguments.
    """

    def __init__(
        self,
        name: str,
        named: dict[str | None, BoundMetric],
        made_by: MetricFunction,
        *args: object,
    ) -> None:
        self._named = named
        self._made_from = (made_by, args)
        self._leaves = [leaf for metric in named.values() for leaf in metric.leaves()]
        is_single = None in named
        has_one_leaf = is_single and len(self._leaves) == 1
        # A metric of one leaf takes that leaf's arguments, and any other those of `_any_metric`.
        self._sole_definition = self._leaves[0].definition if has_one_leaf else None
        self.__name__ = name[:_LONGEST_NAME]
        self.__doc__ = f"{name}: a metric that takes the arguments of those it was made from."
        self.__signature__ = self._signature()
        self.higher_is_better = named[None].higher_is_better if is_single else None

    def _signature(self) -> inspect.Signature:
        if self._sole_definition is None:
            *parameters, options = inspect.signature(_any_metric).parameters.values()
            last = [options]
        else:
            parameters = list(_public_signature(self._sole_definition).parameters.values())
            last = []
        if any(leaf.num_groups for leaf in self._leaves):
            keyword_only = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter("groups", keyword_only, annotation=ArrayLike))
        return inspect.Signature(parameters + last)

    def __call__(self, *args: Option, **kwargs: Option) -> PyTree:
        data, options = bind(self._sole_definition, self.__name__, args, kwargs)
        if data.y_pred is None and self._takes_one_array():
            data = data._replace(y_true=None, y_pred=data.y_true)
        names = list(self._named)
        results = compute(self._with_options(options), data, names)
        if None in self._named:
            return results[0]
        return dict(zip(names, results, strict=True))

    def _takes_one_array(self) -> bool:
        return all(len(leaf.definition.arguments) == 1 for leaf in self._leaves)

    def _with_options(self, options: Options) -> list[BoundMetric]:
        """The metrics, each with those of the options that it has."""
        for name in options:
            if not any(name in leaf.definition.offered for leaf in self._leaves):
                raise TypeError(f"{self.__name__}() has no option {name!r}.")
        metrics = []
        for metric in self._named.values():
            metric = metric.with_offered_options(options)
            metric.require_summary("transformed")
            metrics.append(metric)
        return metrics

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> str | tuple[object, ...]:
        return self._made_from


def pickled_name(wrapper: object) -> str | None:
    """The name by which to pickle a wrapper that was used as a decorator, and otherwise None.

    Such a wrapper has taken its function's place in the module, so pickle cannot find the function.
    """
    with suppress(AttributeError, ImportError, KeyError, ValueError):
        name = vars(wrapper).get("__qualname__") or vars(wrapper)["__name__"]
        if pkgutil.resolve_name(f"{wrapper.__module__}:{name}") is wrapper:
            return name
    return None
