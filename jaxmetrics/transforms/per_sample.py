"""`per_sample`: each row's own term of a metric that is a mean or a sum."""

import inspect

from jaxmetrics.core.bind import bind
from jaxmetrics.core.by_row import compute_rows
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import Option
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.types import MetricFunction
from jaxmetrics.statistics.base import PyTree


class _PerSample:
    """What `per_sample` returns. It is no metric, because its result is no summary of the rows."""

    def __init__(self, metric: MetricFunction) -> None:
        self._function = metric
        self._metric = resolve(metric)
        if self._metric.parts or self._metric.num_groups:
            raise TypeError("per_sample takes a plain metric, not a grouped or a derived one.")
        self.__name__ = f"per_sample({self._metric.name})"
        self.__doc__ = f"Each sample's term of {self._metric.name}, which takes the same arguments."
        self.__signature__ = inspect.signature(metric)

    def __call__(self, *args: Option, **kwargs: Option) -> PyTree:
        data, options = bind(self._metric.definition, self.__name__, args, kwargs)
        return compute_rows(prepare([self._metric.with_options(options)], data))

    def __repr__(self) -> str:
        return self.__name__

    def __reduce__(self) -> tuple[object, ...]:
        return per_sample, (self._function,)


@documented
def per_sample(metric: MetricFunction) -> MetricFunction:
    """The terms of a metric that is a mean or a sum, one for each sample, unreduced.

    Each is multiplied by its `sample_weight`, and a masked one is 0. From JAX arrays, a bad row
    gives NaN in its own place alone. The word and character error rates give each sentence's rate.

    Args:
        metric: A metric. One that is no mean, such as R², raises `TypeError` when it is called.

    Returns:
        A function with the metric's arguments, whose result has the shape of the samples.

    >>> jm.per_sample(jm.huber_loss)([0, 0], [1, 3])
    array([0.5, 2.5])
    """
    return _PerSample(metric)
