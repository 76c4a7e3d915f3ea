"""From a planner to a public metric, and from a `BoundMetric` to a function that users call."""

import inspect
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Annotated, ParamSpec, Protocol, TypeVar, get_args, get_origin

from jaxmetrics.core.compute import bind, compute
from jaxmetrics.core.docstrings import complete
from jaxmetrics.core.metric import REGISTRY, BoundMetric, Composite, Metric, Options, definition_of
from jaxmetrics.core.options import Option
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import ANY, Scale
from jaxmetrics.inputs.kind import InputKind
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Prediction
from jaxmetrics.statistics.base import Function, PyTree

P = ParamSpec("P")
R = TypeVar("R")


class Decorator(Protocol):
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
) -> Decorator:
    """Define a metric by its planner, whose signature and docstring become the metric's.

    The planner runs while tracing. It gets the arguments as `kind` leaves them, of which it may
    use the shapes, and the options, checked. Weights and masks never reach it. `smooth` is "counts"
    or "order" for a metric that moves in steps, "already" for one with a useful gradient, and None
    for one that cannot be smoothed. `scale` gives the result's range, for its intervals.
    """

    def define(planner: Callable[P, Plan[R]]) -> Callable[P, R]:
        own = name or planner.__name__
        definition = Metric(own, planner, kind, higher_is_better, present, by_row, smooth, scale)

        def public(*args: Option, **kwargs: Option) -> PyTree:
            data, options = bind(definition, own, args, kwargs)
            return compute([definition.plain.with_options(options)], data)[0]

        update_wrapper(public, planner)
        del vars(public)["__wrapped__"]
        signature = public_signature(definition)
        vars(public).update(__signature__=signature, higher_is_better=higher_is_better)
        public.__annotations__ = {key: p.annotation for key, p in signature.parameters.items()}
        public.__annotations__["return"] = signature.return_annotation
        public.__doc__ = complete(planner.__doc__, signature, definition)
        REGISTRY[public] = definition.plain
        definition.origin = definition_of, (public,)
        return public

    return define


def public_signature(metric: Metric) -> inspect.Signature:
    """With plain types in place of the rules that check the options."""
    parameters = [
        p.replace(annotation=get_args(p.annotation)[0])
        if get_origin(p.annotation) is Annotated
        else p
        for p in metric.parameters.values()
    ]
    result = get_args(metric.planner.__annotations__.get("return")) or (object,)
    return inspect.Signature(parameters, return_annotation=result[0])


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
    """Lends its signature to the metrics that are made of several."""


class Transformed(Composite):
    """What a transformation returns: a full metric, which pickles as the call that made it."""

    def __init__(
        self,
        name: str,
        named: dict[str | None, BoundMetric],
        made_by: MetricFunction,
        *args: object,
    ) -> None:
        self._named, self._made_from = named, (made_by, args)
        self.__name__ = name[:100]  # Under `jit` it names a file in JAX's persistent cache.
        self.__doc__ = f"{name}: a metric that takes the arguments of those it was made from."
        only = named.get(None)
        self._like = _signature_source(only) if only else None
        signature = public_signature(self._like) if self._like else inspect.signature(_any_metric)
        parameters = list(signature.parameters.values())
        if any(leaf.num_groups for metric in named.values() for leaf in metric.leaves()):
            groups = inspect.Parameter(
                "groups", inspect.Parameter.KEYWORD_ONLY, annotation=ArrayLike
            )
            parameters.insert(len(parameters) - (self._like is None), groups)
        self.__signature__ = inspect.Signature(parameters)
        self.higher_is_better = only.metric.higher_is_better if only else None

    def __call__(self, *args: Option, **kwargs: Option) -> PyTree:
        data, options = bind(self._like, self.__name__, args, kwargs)
        leaves = [leaf for metric in self._named.values() for leaf in metric.leaves()]
        if data.y_pred is None and all(len(leaf.definition.arguments) == 1 for leaf in leaves):
            data = data._replace(y_true=None, y_pred=data.y_true)
        for key in options.keys() - {key for leaf in leaves for key in leaf.definition.offered}:
            raise TypeError(f"{self.__name__}() has no option {key!r}.")
        metrics = []
        for metric in self._named.values():
            offered = {key for leaf in metric.leaves() for key in leaf.definition.offered}
            metrics.append(metric.with_options({k: x for k, x in options.items() if k in offered}))
            metrics[-1].require_summary("transformed")
        results = dict(zip(self._named, compute(metrics, data, list(self._named)), strict=True))
        return results.get(None, results)

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> str | tuple[object, ...]:
        return self._made_from


def _signature_source(metric: BoundMetric) -> Metric | None:
    """The one metric whose arguments a transformed metric has, if there is just one."""
    leaves = metric.leaves()
    return leaves[0].definition if len(leaves) == 1 else None


def pickled_name(wrapper: object) -> str | None:
    """A decorator's name, if it has taken that of a function, which pickle then cannot find."""
    with suppress(AttributeError, ImportError, KeyError, ValueError):
        name = vars(wrapper).get("__qualname__") or vars(wrapper)["__name__"]
        if pkgutil.resolve_name(f"{wrapper.__module__}:{name}") is wrapper:
            return name
    return None
