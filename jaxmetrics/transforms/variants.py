"""A metric for each group of rows, or for each row."""

import inspect
from typing import Any

from jaxmetrics.definition.metric import Metric, bind, compute, register
from jaxmetrics.definition.options import ArrayLike, Whole
from jaxmetrics.definition.recipe import Spec, resolve
from jaxmetrics.definition.rowwise import compute_rows

MAX_GROUPS = 2**26


class _Variant:
    """A callable that pickles as the call that made it."""

    def __init__(self, kind: str, metric: Metric, *more: Any) -> None:
        self._made_from, self._spec = (metric, *more), resolve(metric)
        if self._spec.num_groups is not None:
            raise TypeError(f"{kind} takes a plain metric, not a grouped one.")
        self.__name__ = f"{kind}({self._spec.definition.name})"
        self.__signature__ = inspect.signature(metric)

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._made_from


class _PerSample(_Variant):
    def __init__(self, metric: Metric) -> None:
        super().__init__("per_sample", metric)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return compute_rows(bind(self._spec.definition, args, self._spec.options | kwargs))


class _Grouped(_Variant):
    def __init__(self, metric: Metric, num_groups: int) -> None:
        super().__init__("grouped", metric, num_groups)
        self._num_groups = Whole(1, MAX_GROUPS).read("num_groups", num_groups)
        groups = inspect.Parameter("groups", inspect.Parameter.KEYWORD_ONLY, annotation=ArrayLike)
        parameters = [*self.__signature__.parameters.values(), groups]
        self.__signature__ = self.__signature__.replace(parameters=parameters)
        self._spec.require_summary("grouped")
        register(self, self._spec._replace(num_groups=self._num_groups))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        definition, options = self._spec.definition, self._spec.options | kwargs
        Spec(definition, options).require_summary("grouped")
        return compute(bind(definition, args, options, self._num_groups))


def per_sample(metric: Metric) -> Metric:
    """The terms of a metric that is a mean or a sum, one for each sample, unreduced.

    Each is multiplied by its `sample_weight`, and a masked one is 0. From JAX arrays, a bad row
    gives NaN in its own place alone. A metric that is no mean, such as R², raises `TypeError`.

    >>> jm.per_sample(jm.huber_loss)([0, 0], [1, 3])
    array([0.5, 2.5])
    """
    return _PerSample(metric)


def grouped(metric: Metric, *, num_groups: int) -> Metric:
    """The metric of each group of rows, on a new leading axis, in one pass over the rows.

    The result takes `groups=`, an integer from 0 to `num_groups - 1` for each row, and can be
    streamed and bootstrapped. An empty group gives NaN. A curve takes groups × rows of memory.

    >>> jm.grouped(jm.mean_absolute_error, num_groups=3)([0, 0, 0], [1, 3, 8], groups=[0, 0, 2])
    array([ 2., nan,  8.])
    """
    return _Grouped(metric, num_groups)
