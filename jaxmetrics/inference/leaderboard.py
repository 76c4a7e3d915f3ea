"""Many models by many metrics, on shared resamples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from jaxmetrics.core.compute import prefix_of
from jaxmetrics.core.diagnostics import announce
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.metric import BoundMetric, is_metric, resolve
from jaxmetrics.core.options import ChoiceOption, require_concrete
from jaxmetrics.core.outcome import to_host
from jaxmetrics.inference import foreign
from jaxmetrics.inference.resampling import given_data, summarised
from jaxmetrics.inference.results import Interval
from jaxmetrics.inference.study import Estimate, Model, Progress, Scheme, Study, reporter
from jaxmetrics.inference.tables import Cell, Page, Tabular, figures
from jaxmetrics.inference.verdict import confidence_set_pvalues
from jaxmetrics.inputs.convert import Data
from jaxmetrics.inputs.types import ArrayLike, Form, Key, MetricFunction, Metrics, Models, Number
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.base import PyTree

if TYPE_CHECKING:
    import pandas

OnError = Literal["raise", "skip"]
TIED = "The best, or not distinguishable from it (model confidence set)."


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """The result of `leaderboard`. `board[model][metric]` is an `Interval`.

    As a data frame it has a row for each model, the columns `name`, `name_low` and `name_high` for
    each metric, and then `pvalue` and `tied_with_best`.

    Attributes:
        intervals: By model, from the best down, and then by metric.
        pvalues: Each model's p-value for being as good as the best, by the first metric. They allow
            for the number of models, and for the best having been chosen on the same rows.
        confidence_level: That of the intervals and of the ties.
        skipped: The models that `on_error="skip"` set aside, each with the reason.
        ties: For each further metric, the best model by it and those that cannot be told from it.

    Examples:
        >>> board = jm.leaderboard(jm.max_error, [0, 0], {"far": [3, 3], "near": [1, 1]}, key=0)
        >>> board.best, board["far"]["max_error"].value
        ('near', 3.0)
    """

    intervals: dict[str, dict[str, Interval]]
    pvalues: dict[str, float]
    confidence_level: float
    skipped: dict[str, str] = field(default_factory=dict)
    ties: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def models(self) -> tuple[str, ...]:
        """The models, from the best down."""
        return tuple(self.intervals)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metrics, of which the first ranks the models."""
        return tuple(self.intervals[self.best])

    @property
    def best(self) -> str:
        """The first model."""
        return self.models[0]

    @property
    def tied_with_best(self) -> tuple[str, ...]:
        """The best model, and those that cannot be told from it at the confidence level."""
        alpha = 1 - self.confidence_level
        return tuple(model for model in self.models if self.pvalues[model] > alpha)

    def __getitem__(self, model: str) -> dict[str, Interval]:
        return self.intervals[model]

    def to_pandas(self) -> "pandas.DataFrame":
        """The results with all their digits.

        Returns:
            A pandas data frame with the columns that this class describes, indexed by model.

        Examples:
            >>> jm.leaderboard(jm.max_error, [0, 0], {"a": [1, 1]}, key=0).to_pandas().shape
            (1, 5)
        """
        import pandas

        names, rows = zip(*self._named_columns()[1:], strict=True)
        return pandas.DataFrame(
            list(zip(*rows, strict=True)), pandas.Index(self.models, name="model"), names
        )

    def _named_columns(self) -> list[tuple[str, list[object]]]:
        tied = self.tied_with_best
        return [
            ("model", list(self.models)),
            *(
                (name + end, [row[name][i] for row in self.intervals.values()])
                for name in self.metrics
                for i, end in enumerate(("", "_low", "_high"))
            ),
            ("pvalue", [self.pvalues[model] for model in self.models]),
            ("tied_with_best", [model in tied for model in self.models]),
        ]

    def _columns(self) -> dict[str, list[object]]:
        columns = self._named_columns()
        if len(dict(columns)) < len(columns):
            raise ValueError("Two columns would have the same name. Rename the metric.")
        return dict(columns)

    def _page(self) -> Page:
        ties = self.ties | {self.metrics[0]: self.tied_with_best}
        rows = [
            [Cell(str(rank)), Cell(str(model))]
            + [figures(*x[:3], bold=model in ties.get(name, ())) for name, x in row.items()]
            for rank, (model, row) in enumerate(self.intervals.items(), start=1)
        ]
        notes = [f"{100 * self.confidence_level:g}% intervals."]
        notes += [f"Set aside: {reason}" for reason in self.skipped.values()]
        return Page(["", "model", *self.metrics], rows, notes, TIED)


def named_metrics(metrics: Metrics) -> Mapping[str, MetricFunction]:
    """A lone metric under its own name."""
    if isinstance(metrics, Mapping):
        return metrics
    return {resolve(metrics).name if is_metric(metrics) else foreign.name_of(metrics): metrics}


def directions(study: Study, first: bool | None = None) -> dict[str, bool | None]:
    """Whether higher is better, by metric. `first` says it for the first."""
    found = {
        str(name): x.metric.higher_is_better
        if isinstance(x, BoundMetric)
        else getattr(x, "higher_is_better", None)
        for name, x in study.metrics.items()
    }
    return found if first is None else found | {next(iter(found)): first}


def checked_models(
    study: Study, predictions: Mapping[str, PyTree], on_error: OnError, skipped: dict[str, str]
) -> dict[str, Model]:
    """Each prediction as a `Model`. Those that raise go into `skipped`, if that is asked for."""
    ChoiceOption(("raise", "skip")).read("on_error", on_error)
    models = {}
    for name, prediction in predictions.items():
        with setting_aside(name, on_error, skipped, len(predictions)):
            models[name] = study.model(f"Model {name!r}: ", prediction)
    return models


@contextmanager
def setting_aside(
    name: str, on_error: OnError, skipped: dict[str, str], count: int
) -> Iterator[None]:
    """If every model fails, the fault is likely not theirs, and the last error is raised."""
    try:
        yield
    except ValueError as error:
        if on_error == "raise" or len(skipped) + 1 == count:
            raise
        skipped[name] = str(error)
        warn(f"{error} The model is set aside.")


def one_number(name: object, estimate: Estimate) -> tuple[float, np.ndarray]:
    """A metric's value and its replicates."""
    if getattr(estimate.value, "size", 0) != 1:
        raise ValueError(f"A table needs one number from {name!r}, not an array or several.")
    return np.asarray(estimate.value).item(), np.asarray(estimate.replicates, float).ravel()


def verdict(found: Sequence[tuple[float, np.ndarray]], higher_is_better: bool) -> np.ndarray:
    """Each model's p-value for being as good as the best. One that cannot be tested gets NaN."""
    sign = 1 if higher_is_better else -1
    values, replicates = (sign * np.array(x) for x in zip(*found, strict=True))
    pvalues = confidence_set_pvalues(values, replicates.T)
    best = np.argsort(-values, kind="stable")[0]
    if np.isnan(pvalues[best]):  # Nothing can be told from a best that has no interval.
        return np.where(np.isnan(values), np.nan, 1.0)
    return pvalues


@documented
def leaderboard(
    metrics: Metrics,
    y_true: ArrayLike,
    predictions: Models,
    *,
    key: Key,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    threshold: float = 0.5,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_ndim: int = 1,
    higher_is_better: bool | None = None,
    on_error: OnError = "raise",
    progress: Progress = False,
) -> Leaderboard:
    """Named models ranked by the first metric, with intervals, and which are tied with the best.

    All are scored on the same bootstrap resamples. The ties are a model confidence set: if models
    are equally good, the chance that any is called worse is 1 − `confidence_level`. The result is
    on the host, so bad input always raises.

    Args:
        y_true: The truth, as the metrics take it.
        predictions: A dict from each model's name to its prediction, or a data frame with a column
            for each model.
        higher_is_better: Which way the first metric is better, if it does not say so itself.

    Returns:
        A `Leaderboard`.

    >>> truth = np.arange(50.0)
    >>> jm.leaderboard(jm.max_error, truth, {"far": truth + 3, "near": truth + 1}, key=0)
       model  max_error
    1  near   1.000 [1.000, 1.000]*
    2  far    3.000 [3.000, 3.000]
    * The best, or not distinguishable from it (model confidence set).
    95% intervals.
    """
    data = given_data(y_true, sample_weight, where, groups, form, threshold, sample_ndim)
    scheme = Scheme.of(key, n_resamples, float(confidence_level))
    options = clusters, stratify, higher_is_better, on_error, reporter(progress, "leaderboard")
    return rank(metrics, data, predictions, scheme, *options)


def rank(
    metrics: Metrics,
    data: Data,
    predictions: Models,
    scheme: Scheme,
    clusters: PyTree = None,
    stratify: PyTree = None,
    higher_is_better: bool | None = None,
    on_error: OnError = "raise",
    report: Callable[[float], None] = lambda share: None,
    coarse: bool = False,
) -> Leaderboard:
    predictions = by_column(predictions)
    if not isinstance(predictions, Mapping) or not predictions:
        raise TypeError("predictions must be a dict from each model's name to its prediction.")
    require_concrete("An input of leaderboard", (data, [*predictions.values()], scheme.key))
    study = Study.of(named_metrics(metrics), data, predictions.values(), clusters, stratify)
    better, skipped = directions(study, higher_is_better), dict[str, str]()
    first = next(iter(better))
    if better[first] is None:
        raise ValueError(
            f"{first!r} does not say whether higher is better, so it cannot rank. Pass "
            "higher_is_better=."
        )
    models = checked_models(study, predictions, on_error, skipped)
    ids = study.ids(next(iter(models.values())), clusters, stratify)
    found, intervals = {}, {}
    for (name, model), estimates in zip(
        models.items(),
        study.resample(list(models.values()), ids, scheme, report, coarse),
        strict=True,
    ):
        numbers = {metric: one_number(metric, x) for metric, x in estimates.items()}
        with setting_aside(name, on_error, skipped, len(predictions)):
            for metric, x in estimates.items():
                announce(
                    x.diagnostics,
                    model.prefix + prefix_of(metric),
                    model.call and model.call.groups,
                    True,
                )
            found[name] = numbers
            intervals[name] = {
                str(metric): interval_of(*x, scheme.level) for metric, x in numbers.items()
            }
    values = np.array([x[first][0] for x in found.values()])
    if np.isnan(values).all():
        raise ValueError(f"{first!r} is NaN for every model, so it cannot rank them.")
    names = [
        list(found)[i] for i in np.argsort(-values if better[first] else values, kind="stable")
    ]
    pvalues = {
        metric: dict(
            zip(names, verdict([found[x][metric] for x in names], higher).tolist(), strict=True)
        )
        for metric, higher in better.items()
        if higher is not None
    }
    level = float(scheme.level)
    ties = {
        metric: tuple(x for x in names if own[x] > 1 - level)
        for metric, own in list(pvalues.items())[1:]
    }
    return Leaderboard(
        {name: intervals[name] for name in names}, pvalues[first], level, skipped, ties
    )


def interval_of(value: float, replicates: np.ndarray, level: Number) -> Interval:
    return to_host(summarised([Estimate(np.float64(value), replicates)], level, on_host=True))


def by_column(frame: PyTree) -> PyTree:
    """A data frame as a dict of its columns, and anything else as it is."""
    if not hasattr(frame, "columns"):
        return frame
    if len(set(frame.columns)) < len(frame.columns):
        raise ValueError("The data frame has two columns of the same name.")
    return {name: frame[name] for name in frame.columns}
