"""The leaderboard of one data set whose models were each trained several times."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.core.estimate import Estimate
from jaxmetrics.inference.draws import Resampling, SharedSize
from jaxmetrics.inference.estimates import Estimates, Reporter, estimate
from jaxmetrics.inference.leaderboard import Leaderboard, board_of, ranking_directions, sound
from jaxmetrics.inference.long_table import DataSet
from jaxmetrics.inference.run_variance import Doubt, Runs, pvalues_over_runs, widened
from jaxmetrics.inference.standings import Standing, require_numbers, standings
from jaxmetrics.inference.study import OnError, Resolved, Study
from jaxmetrics.inference.units import Ids
from jaxmetrics.inputs.arguments import Arguments
from jaxmetrics.statistics.base import PyTree


class Contest(NamedTuple):
    """What is the same on every data set."""

    metrics: Resolved
    like: Arguments  # With the form and `sample_ndim`.
    stratify: bool
    resampling: Resampling | None
    level: float
    higher_is_better: bool | None
    on_error: OnError

    def board(
        self, data: DataSet, prefix: Callable[[Any], str], report: Reporter, padding: SharedSize
    ) -> Leaderboard:
        """`prefix` begins a message about a model."""
        better, count = ranking_directions(self.metrics, self.higher_is_better), len(data.runs)
        found, skipped = self._estimates(data, prefix, report, padding)
        if not (models := [x for x in data.models if x not in skipped]):
            raise ValueError(next(iter(skipped.values())))
        table, spreads = {}, {x: dict[str, float]() for x in models}
        for metric, higher in better.items():
            own = [found[model, run][metric] for model in models for run in range(count)]  # type: ignore[index]
            if count == 1:
                table[metric] = self._of_rows(metric, models, own, higher)
                continue
            require_numbers(metric, own)
            with np.errstate(all="ignore"):
                runs = Runs.of(own, len(models))
                table[metric] = self._of_runs(metric, models, runs, higher, data)
                for model, spread in zip(models, runs.spread.tolist(), strict=True):
                    spreads[model][metric] = spread
        board = board_of(table, better, self.level, self.resampling is not None, skipped, prefix)
        return replace(board, spreads=spreads, num_runs=count) if count > 1 else board

    def _estimates(
        self, data: DataSet, prefix: Callable[[Any], str], report: Reporter, padding: SharedSize
    ) -> tuple[Estimates, dict[str, str]]:
        """Every fold meets the same resamples of all the rows, so a row counts once."""

        def of_run(name: Any) -> str:
            return prefix(name[0]) + f"Run {data.runs[name[1]]!r}: " * (len(data.runs) > 1)

        found, skipped, ids = Estimates(), dict[str, str](), None
        if self.resampling and len(data.folds) > 1:
            if "groups" in data.shared and "clusters" not in data.shared:
                raise ValueError(
                    "With folds and groups=, say what is resampled: pass the column of the "
                    "series or lists as clusters=, or else that of the rows."
                )
            whole = self.like._replace(y_true=data.shared["y_true"])
            ids = Ids.of(whole, data.size, data.shared.get("clusters"), self.stratify)
        for done, (rows, shared, predictions) in enumerate(data.folds):
            own_rows: PyTree = {x: shared.get(x) for x in ("y_true", "sample_weight", "groups")}
            given = self.like._replace(**own_rows)
            units = shared.get("clusters"), self.stratify
            study = Study.of(self.metrics, given, predictions, units, of_run, self.on_error)
            own = estimate(
                study._replace(ids=ids or study.ids),
                self.resampling,
                lambda x, done=done: report((done + x) / len(data.folds)),  # type: ignore[misc]
                padding,
                entries=None if ids is None else rows,
            )
            found |= sound(study, own)
            skipped = {name[0]: why for name, why in study.skipped.items()} | skipped
        return found, skipped

    def _of_rows(
        self, metric: str, models: Sequence[str], own: Sequence[Estimate], higher: bool | None
    ) -> dict[str, Standing]:
        found = dict(zip(models, own, strict=True))
        return standings(metric, self.metrics[metric], found, higher, self.resampling)

    def _of_runs(
        self, metric: str, models: Sequence[str], runs: Runs, higher: bool | None, data: DataSet
    ) -> dict[str, Standing]:
        scored = sum(len(x.rows) * len(x.predictions) for x in data.folds)
        share = scored / (data.size * len(data.runs) * len(data.models))
        found = self._of_rows(metric, models, runs.means(share), higher)
        if runs.gaps is None:
            return found
        doubt = Doubt.of(runs, _groupings(data))
        intervals = widened([x.interval for x in found.values()], runs, doubt, self.level)
        pvalues = np.array([x.pvalue for x in found.values()])
        if higher is not None:
            pvalues = np.maximum(pvalues, pvalues_over_runs(runs, doubt, higher))
        return {
            name: x._replace(interval=interval, pvalue=p)
            for (name, x), interval, p in zip(
                found.items(), intervals, pvalues.tolist(), strict=True
            )
        }


def _groupings(data: DataSet) -> list[np.ndarray]:
    """Each run alone, and those together that may be alike: in their rows, or in one label."""
    fold_of = {run: i for i, fold in enumerate(data.folds) for _, run in fold.predictions}
    runs = range(len(data.runs))
    columns = zip(*data.runs, strict=True) if isinstance(data.runs[0], tuple) else ()
    found = set()
    for labels in runs, [fold_of[run] for run in runs], *columns:
        number = {x: i for i, x in enumerate(dict.fromkeys(labels))}
        found.add(tuple(number[x] for x in labels))
    return [np.array(x) for x in found if max(x)]
