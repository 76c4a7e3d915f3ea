"""Scoring a part's rows as one call does, and saying where the rows of an error came from."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.inputs.containers.chunks import Chunk
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.held_rows import ALL_ROWS
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.request import ReportScores
from jaxmetrics.resampling.metric_set import foreign_metrics
from jaxmetrics.resampling.model_set import ResampleBy, model_prefix
from jaxmetrics.resampling.progress import Reporter, report_nothing

BAD_INPUT = (TypeError, ValueError)


class InMemory(NamedTuple):
    """Reads rows beside the examples of all classes."""

    recipe: Recipe
    examples: Chunk

    def score(
        self,
        rows: Chunk,
        entries: Mapping[Segment, np.ndarray],
        models: Sequence[str],
        on_progress: Reporter = report_nothing,
    ) -> ReportScores:
        """Score these segments of the rows. A bad value in them is an error."""
        table = Chunk.joined([rows, self.examples])
        return _score(self.recipe, table, entries, models, on_progress)

    def check_examples(self, models: Sequence[str], examples: Chunk) -> ReportScores:
        """A user's function is not called on so few rows, which it may not be made for."""
        request = self.recipe.request._replace(is_library_only=True)
        return _check(self.recipe._replace(request=request), models, examples)

    def examples_are_sound(self, models: Sequence[str]) -> bool:
        return not _fails(partial(self.check_examples, models), self.examples)

    def error_in(self, rows: Chunk | None, model: str) -> Exception | None:
        """The model's error in these rows or in the examples, with its columns and its origin."""
        check_examples = partial(self.check_examples, [model])

        def with_examples(rows: Chunk) -> Chunk:
            return Chunk.joined([rows, self.examples])

        def check_rows(rows: Chunk) -> None:
            _check(self.recipe, [model], with_examples(rows))

        if error := _error_of(check_examples, self.examples):
            number = _number_of_row(error, self.examples)
            number = number or _last_to_spoil(check_examples, self.examples)
        elif rows is not None and (error := _error_of(check_rows, rows)):
            number = _number_of_row(error, with_examples(rows)) or first_to_fail(check_rows, rows)
        else:
            return None
        return located(error, self.recipe.place_of(number), self.recipe.columns.described(model))

    def error_of_functions(self, rows: Chunk, model: str) -> Exception | None:
        """The error that a function of the user's raises for all these rows of the model."""

        def call_functions(rows: Chunk) -> None:
            with naming(model_prefix(model)):
                for fn in foreign_metrics(self.recipe.metrics):
                    fn.require_sound(self.recipe.arguments_by_model(rows)[model], by_calling=True)

        return _error_of(call_functions, rows)


def _score(
    recipe: Recipe,
    table: Chunk,
    entries: Mapping[Segment, np.ndarray],
    models: Sequence[str],
    on_progress: Reporter,
) -> ReportScores:
    predictions = recipe.columns.predictions(table.frame)
    request = recipe.request._replace(on_error="raise").with_columns_of(table.frame)
    scores = request.score(
        recipe.shared_arguments(table),
        {model: predictions[model] for model in models},
        ResampleBy(recipe.column("clusters", table), recipe.column("stratify", table)),
        lambda _: ({}, dict(entries)),
        on_progress,
    )
    for model in models:
        scores.raise_for_faults(model)
    return scores._replace(model_sets={})


def _check(recipe: Recipe, models: Sequence[str], table: Chunk) -> ReportScores:
    """Score all the rows as one segment, without resamples."""
    plain = recipe._replace(request=recipe.request._replace(resampling=None))
    return _score(plain, table, {ALL_ROWS: np.arange(table.size)}, models, report_nothing)


def _error_of(work: Callable[[Chunk], object], rows: Chunk) -> Exception | None:
    try:
        work(rows)
    except BAD_INPUT as error:
        return error
    return None


def _fails(work: Callable[[Chunk], object], rows: Chunk) -> bool:
    return _error_of(work, rows) is not None


def _number_of_row(error: Exception, rows: Chunk) -> int | None:
    """The number of the batch that holds the error's row, if it says which that is."""
    if not isinstance(error, DataError) or error.row is None:
        return None
    return int(rows.batch[error.row])


def _up_to(number: int, rows: Chunk) -> Chunk:
    return rows.take(np.flatnonzero(rows.batch <= number))


def first_to_fail(work: Callable[[Chunk], object], rows: Chunk) -> int:
    """The number of the first batch with which the work fails, if no later one can mend that."""
    numbers = np.unique(rows.numbers).tolist()
    return numbers[bisect_left(numbers[:-1], True, key=lambda x: _fails(work, _up_to(x, rows)))]


def _last_to_spoil(work: Callable[[Chunk], object], examples: Chunk) -> int:
    """The batch from which on the examples fail. Earlier ones may, too, for want of a class."""
    numbers = np.unique(examples.numbers).tolist()
    while len(numbers) > 1 and _fails(work, _up_to(numbers[-2], examples)):
        numbers.pop()
    return numbers[-1]


def located(error: Exception, place: str, columns: str) -> Exception:
    """The error, with where its rows came from and which columns they were read from."""
    location = f"In {place}, where {columns}" if columns else f"In {place}"
    error.args = (f"{location}: {error}",)
    if isinstance(error, DataError):
        error.row = None  # That was a position in a table that the user has never seen.
    return error
