"""Reading a source of rows as one `ReportPart`, by folding the parts of its chunks."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.inputs.containers.chunks import Chunk, chunks_of
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.report_part import ReportPart


def merged(a: ReportPart | None, b: ReportPart | None) -> ReportPart | None:
    """The part of the rows of both. None stands for no rows."""
    if a is None or b is None:
        part = a or b
        return None if part is None else part.compacted()
    return a.merged(b)


def read_batches(
    recipe: Recipe, source: object, on_rows: Callable[[int], None]
) -> ReportPart | None:
    """`on_rows` is told how many rows have been read so far."""
    return _fold(recipe, chunks_of(source, recipe.columns.names()), 0, on_rows)


def read_partition(recipe: Recipe, source: object, partition: int) -> ReportPart | None:
    """The rows of one partition, which may come in batches of its own."""
    chunks = chunks_of(source, recipe.columns.names())

    def next_chunk() -> Chunk | None:
        with naming(f"In partition {partition}: "):
            return next(chunks, None)

    numbered = map(partial(_numbered, partition + 1), iter(next_chunk, None))
    return _fold(recipe, numbered, partition, on_rows=lambda _: None)


def _numbered(number: int, chunk: Chunk) -> Chunk:
    return chunk._replace(numbers=np.array([number]), ends=np.array([chunk.size]))


def _fold(
    recipe: Recipe, chunks: Iterable[Chunk], partition: int, on_rows: Callable[[int], None]
) -> ReportPart | None:
    whole = None
    num_rows = 0
    for i, chunk in enumerate(chunks):
        whole = merged(whole, ReportPart.of_chunk(recipe, chunk, origin=(partition, i)))
        num_rows += chunk.size
        on_rows(num_rows)
    return whole
