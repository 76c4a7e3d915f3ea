"""`leaderboard`: many models ranked by many metrics, on shared resamples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxmetrics.core.diagnostics import announce, prefix_of
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.options import require_concrete
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.types import ArrayLike, Form, Key, Metrics, Models
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.estimate_table import EstimateTable
from jaxmetrics.reports.standings import TIED, Contenders, Standing, standings
from jaxmetrics.reports.tables.figures import Figure, about_intervals
from jaxmetrics.reports.tables.tabular import TOP, Cell, Page, Tabular, cell_of
from jaxmetrics.resampling.estimate_models import Estimates, estimate_models
from jaxmetrics.resampling.metric_set import (
    NamedMetrics,
    as_columns,
    directions,
    resolve_metrics,
)
from jaxmetrics.resampling.model_matrix import arrays_of, by_model
from jaxmetrics.resampling.model_set import (
    ModelSet,
    OnError,
    Prefix,
    ResampleBy,
    read_models,
    shared_data,
)
from jaxmetrics.resampling.progress import Progress, Reporter, reporter
from jaxmetrics.resampling.resamples import NO_SHARED_SIZE, Resampling, SharedSize
from jaxmetrics.uncertainty.confidence_set import require_few_models
from jaxmetrics.uncertainty.intervals import Interval, Method

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Leaderboard(Tabular):
    """The result of `leaderboard`. `board[model][metric]` is an `Interval`.

    As a data frame it has a row for each model, the columns `name`, `name_low` and `name_high` for
    each metric, and then `pvalue` and `tied_with_best`. Printed, or in a notebook, it shows the
    best 40 models. The exports hold all.

    Attributes:
        intervals: By model, from the best down, and then by metric.
        pvalues: Each model's p-value for being as good as the best, by the first metric. They allow
            for the number of models, and for the best having been chosen on the same rows.
        confidence_level: That of the intervals and of the ties.
        skipped: The models that `on_error="skip"` set aside, each with the reason.
        ties: For each further metric, the best model by it and those that cannot be told from it.
        num_runs: The runs of each model, if `benchmark` made this from a long table.
        spreads: If there are several, the standard deviation of their values, by model and then by
            metric. A data frame has it as `name_spread`.
        has_intervals: False if `benchmark` had no key. Only equal values are then tied.

    Examples:
        >>> board = jm.leaderboard(jm.accuracy_score, [0, 1], {"a": [0, 0], "b": [0, 1]}, key=0)
        >>> board.best, board["a"]["accuracy_score"].value
        ('b', 0.5)
    """

    intervals: dict[str, dict[str, Interval]]
    pvalues: dict[str, float]
    confidence_level: float
    skipped: dict[str, str] = field(default_factory=dict)
    ties: dict[str, tuple[str, ...]] = field(default_factory=dict)
    num_runs: int = 1
    spreads: dict[str, dict[str, float]] = field(default_factory=dict)
    has_intervals: bool = True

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

    def _spread(self, model: str, metric: str) -> float:
        return self.spreads[model][metric] if self.spreads else math.nan

    def to_pandas(self) -> "pandas.DataFrame":
        """The results with all their digits.

        Returns:
            A pandas data frame with the columns that this class describes, indexed by model.

        Examples:
            >>> jm.leaderboard(jm.accuracy_score, [0, 1], {"a": [1, 1]}, key=0).to_pandas().shape
            (1, 5)
        """
        import pandas

        # The columns are not a dict here, since pandas allows two with one name.
        _, *columns = self._named_columns()
        names, values = zip(*columns, strict=True)
        index = pandas.Index(self.models, name="model")
        return pandas.DataFrame(list(zip(*values, strict=True)), index, names)

    def _named_columns(self) -> list[tuple[str, list[object]]]:
        columns: list[tuple[str, list[object]]] = [("model", list(self.models))]
        for metric in self.metrics:
            intervals = [by_metric[metric] for by_metric in self.intervals.values()]
            for suffix, end in (("", "value"), ("_low", "low"), ("_high", "high")):
                columns.append((metric + suffix, [getattr(x, end) for x in intervals]))
        if self.spreads:
            for metric in self.metrics:
                columns.append((f"{metric}_spread", [self.spreads[x][metric] for x in self.models]))
        tied = set(self.tied_with_best)
        columns.append(("pvalue", [self.pvalues[model] for model in self.models]))
        columns.append(("tied_with_best", [model in tied for model in self.models]))
        return columns

    def _columns(self) -> dict[str, list[object]]:
        columns = self._named_columns()
        if len(dict(columns)) < len(columns):
            raise ValueError("Two columns would have the same name. Rename the metric.")
        return dict(columns)

    def _ties_by_metric(self) -> dict[str, set[str]]:
        """The best model and its ties by every metric. One without a direction has none."""
        ties = self.ties | {self.metrics[0]: self.tied_with_best}
        return {metric: set(ties.get(metric, ())) for metric in self.metrics}

    def _page(self, top: int | None = None) -> Page:
        """The table of the `top` models, or of all."""
        ties = self._ties_by_metric()
        rows = []
        for rank, model in enumerate(self.models[:top], start=1):
            row = [Cell(str(rank)), Cell(label_text(model))]
            for metric, interval in self.intervals[model].items():
                spread = self._spread(model, metric)
                figure = Figure(interval.value, interval.low, interval.high, spread=spread)
                row.append(cell_of(figure, bold=model in ties[metric]))
            rows.append(row)
        return Page(
            head=["", "model", *self.metrics],
            rows=rows,
            notes=self._notes(top),
            bold=TIED if self.has_intervals else "The best.",
        )

    def _notes(self, top: int | None) -> list[str]:
        notes = []
        if self.has_intervals:
            notes.append(about_intervals(self.confidence_level))
        if self.spreads:
            notes.append(f"Mean ± standard deviation over {self.num_runs} runs.")
        if top is not None and len(self.models) > top:
            notes.append(f"{left_out(self, top)} to_pandas() has all.")
        reasons = list(self.skipped.values())
        notes += [f"Set aside: {reason}" for reason in reasons[:top]]
        if top is not None and len(reasons) > top:
            notes.append(f"Set aside: {len(reasons) - top:,} more, which are in skipped.")
        return notes

    def _screen(self) -> Page:
        return self._page(TOP)


def left_out(board: Leaderboard, top: int) -> str:
    """A sentence on the models after the `top`, or "" if there are none."""
    hidden = set(board.models[top:])
    if not hidden:
        return ""
    tied = len(hidden.intersection(board.tied_with_best))
    share = {0: "none", len(hidden): "all"}.get(tied, f"{tied:,}")
    return f"{len(hidden):,} of {len(board.models):,} models left out, {share} tied with the best."


@documented
def leaderboard(
    metrics: Metrics,
    y_true: ArrayLike,
    predictions: Models,
    *,
    key: Key,
    model_axis: int | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "auto",
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    threshold: float | None = None,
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
            for each model, or with `model_axis` one array.
        model_axis: If `predictions` is one array that holds all models, the axis along which they
            lie. Their numbers name them. For a data frame it is 1, and the columns name them.
        higher_is_better: Which way the first metric is better, if it does not say so itself.

    Returns:
        A `Leaderboard`.

    >>> truth = np.arange(50) % 2
    >>> jm.leaderboard(jm.accuracy_score, truth, {"wrong": 1 - truth, "right": truth}, key=0)
       model  accuracy_score
    1  right  1.000 [0.929, 1.000]*
    2  wrong  0.000 [0.000, 0.071]
    * The best, or not distinguishable from it (model confidence set).
    95% intervals.
    """
    data = shared_data(
        y_true,
        sample_weight=sample_weight,
        where=where,
        groups=groups,
        form=form,
        sample_ndim=sample_ndim,
    )
    named_metrics = as_columns(resolve_metrics(metrics, threshold))
    by_name = by_column(predictions) if model_axis is None else by_model(predictions, model_axis)
    if not isinstance(by_name, Mapping) or not by_name:
        raise TypeError(
            "predictions must be a dict from each model's name to its prediction. For one array "
            "that holds all models, pass model_axis=."
        )
    require_few_models(len(by_name))
    require_concrete("An input of leaderboard", (data, arrays_of(by_name), key))
    resample_by = ResampleBy(clusters, stratify)
    models = read_models(named_metrics, data, by_name, resample_by, on_error=on_error)
    level = float(confidence_level)
    rules = BoardRules(
        metrics=named_metrics,
        resampling=Resampling.read(key, n_resamples, level, method),
        level=level,
        higher_is_better=higher_is_better,
    )
    board = unguarded(rules.rank, models, reporter(progress, "leaderboard"))
    if np.isnan(board[board.best][board.metrics[0]].value):
        raise ValueError(f"{board.metrics[0]!r} is NaN for every model, so it cannot rank them.")
    return board


class BoardRules(NamedTuple):
    """How models are ranked. A benchmark has the same rules on every data set."""

    metrics: NamedMetrics
    resampling: Resampling | None
    level: float
    higher_is_better: bool | None  # What the user said of the first metric.

    def directions(self) -> dict[str, bool | None]:
        """Whether higher is better, by metric. The first ranks the models, so it must say."""
        by_metric = directions(self.metrics, self.higher_is_better)
        first = next(iter(by_metric))
        if by_metric[first] is None:
            raise ValueError(
                f"{first!r} does not say whether higher is better, so it cannot rank. Pass "
                "higher_is_better=."
            )
        return by_metric

    def rank(
        self, models: ModelSet, on_progress: Reporter, padding: SharedSize = NO_SHARED_SIZE
    ) -> Leaderboard:
        """Score the models, and make their leaderboard."""
        self.directions()  # It may raise, which is better done before the work.
        estimates = estimate_models(models, self.resampling, on_progress, padding)
        table = EstimateTable.of_one_segment(sound_estimates(models, estimates))
        return self.board(table.models, self.standings_in(table), models.skipped, models.prefix)

    def standings_in(self, table: EstimateTable) -> dict[str, list[Standing]]:
        """By metric, the standing of each model in a table of one segment."""
        by_metric = {}
        for column, (name, higher_is_better) in enumerate(self.directions().items()):
            contenders = Contenders.of(table.across_models(0, column), self.resampling)
            by_metric[name] = standings(self.metrics[name], contenders, higher_is_better)
        return by_metric

    def board(
        self,
        models: Sequence[str],
        by_metric: Mapping[str, Sequence[Standing]],
        skipped: Mapping[str, str],
        prefix: Prefix | None,
    ) -> Leaderboard:
        """Put the models in order, from their standings. Without a `prefix` nothing warns."""
        if prefix is not None:
            _warn_of_missing_intervals(models, by_metric, prefix)
        higher_is_better = self.directions()
        first, *further = higher_is_better
        values = np.array([standing.defined for standing in by_metric[first]])
        order = np.argsort(-values if higher_is_better[first] else values, kind="stable").tolist()

        def tied_by(metric: str) -> tuple[str, ...]:
            return tuple(models[i] for i in order if by_metric[metric][i].pvalue > 1 - self.level)

        def intervals_of(model: int) -> dict[str, Interval]:
            return {metric: column[model].interval for metric, column in by_metric.items()}

        return Leaderboard(
            intervals={models[i]: intervals_of(i) for i in order},
            pvalues={models[i]: by_metric[first][i].pvalue for i in order},
            confidence_level=self.level,
            skipped=dict(skipped),
            ties={x: tied_by(x) for x in further if higher_is_better[x] is not None},
            has_intervals=self.resampling is not None,
        )


def sound_estimates(models: ModelSet, estimates: Estimates) -> Estimates:
    """Raise for a model's bad values, or set that model aside, and warn of undefined results."""
    kept = {}
    for model, by_metric in estimates.items():
        with models.skipped.on_error_in(model), models.locating_errors_in(model):
            for metric, estimate in by_metric.items():
                prefix = models.prefix(model) + prefix_of(metric)
                announce(estimate.diagnostics, prefix, models.groups, even_quiet=True)
            kept[model] = by_metric
    return kept


def _warn_of_missing_intervals(
    models: Sequence[str], by_metric: Mapping[str, Sequence[Standing]], prefix: Prefix
) -> None:
    """Each metric gets at most one warning, about the first model that lacks an interval."""
    for metric, column in by_metric.items():
        for model, standing in zip(models, column, strict=True):
            if standing.reason:
                warn(prefix(model) + prefix_of(metric) + standing.reason, UndefinedMetricWarning)
                break
