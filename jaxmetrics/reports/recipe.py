"""`Recipe`: what all parts of a report have in common, which is all but their rows."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.containers.chunks import Chunk, ColumnChoice
from jaxmetrics.reports.request import Request
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.metric_set import NamedMetrics
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.estimate import typed_key


class Recipe(NamedTuple):
    """How to read and score some rows. `template` has the `form` and `sample_ndim`."""

    request: Request
    columns: ColumnChoice
    template: Arguments
    overall: bool
    bins: int | None
    is_partitioned: bool  # Whether errors name a partition, and not a batch.

    @property
    def metrics(self) -> NamedMetrics:
        return self.request.metrics_of(None)

    def models_without(self, skipped: Iterable[str]) -> list[str]:
        return [model for model in self.columns.models if model not in skipped]

    def column(self, name: str, rows: Chunk) -> PyTree:
        """One of the arguments in these rows, or None if the report has no such."""
        return self.columns.argument(rows.frame, name)

    def shared_arguments(self, rows: Chunk) -> Arguments:
        names = ("y_true", "sample_weight", "where", "groups")
        return self.template._replace(**{name: self.column(name, rows) for name in names})

    def arguments_by_model(self, rows: Chunk) -> dict[str, Arguments]:
        shared = self.shared_arguments(rows)
        predictions = self.columns.predictions(rows.frame)
        return {model: shared._replace(y_pred=predictions[model]) for model in predictions}

    def place_of(self, number: int) -> str:
        """For a message: where the rows came from that have this number in their `Chunk`."""
        return f"partition {number - 1}" if self.is_partitioned else f"batch {number}"

    def identity(self) -> dict[str, object]:
        """What two parts must share, under the names of the arguments, alike in every process."""
        request = self.request
        resampling = request.resampling
        key = None
        if resampling is not None:
            key = jax.random.key_data(typed_key(resampling.key, for_host=True)).tolist()
        return {
            "metrics": [(name, _identity_of(metric)) for name, metric in self.metrics.items()],
            "predictions": list(self.columns.models.items()),
            **self.columns.arguments,
            "threshold": request.threshold,
            "key": key,
            "n_resamples": resampling and resampling.n_resamples,
            "on_error": request.on_error,
            "form": self.template.form,
            "sample_ndim": self.template.sample_ndim,
            "overall": self.overall,
            "bins": self.bins,
        }


def _identity_of(metric: BoundMetric | Foreign) -> object:
    """A function of the user's is known by its name, since each process has another copy."""
    if isinstance(metric, Foreign):
        return metric.name
    choices = [(name, repr(getattr(x, "__name__", x))) for name, x in metric.choices]
    numbers = [(name, _digest(value)) for name, value in sorted(metric.numbers.items())]
    parts = [_identity_of(part) for part in metric.parts]
    return metric.name, choices, metric.num_groups, numbers, parts


def _digest(option: PyTree) -> str:
    arrays = map(np.asarray, jax.tree.leaves(option))
    contents = [array.tolist() for array in arrays if array.dtype != object]
    return sha256(repr(contents).encode()).hexdigest()
