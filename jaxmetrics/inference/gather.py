"""A report's scores from rows that come in batches.

Each segment holds its rows, and is scored in memory at the end. If all metrics have a state of
constant size, a segment that grows large passes its rows on to streams, a block at a time.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.inference.draws import Resampling
from jaxmetrics.inference.foreign import Foreign
from jaxmetrics.inference.report import Segment
from jaxmetrics.inference.scores import Request, Scores, raise_for_faults
from jaxmetrics.inference.scoring import Reporter
from jaxmetrics.inference.segments import MAX_SEGMENTS, TOO_MANY, all_rows, segments_of
from jaxmetrics.inference.streamed import Streams
from jaxmetrics.inference.study import Skipped, leaves_of
from jaxmetrics.inputs.arguments import Arguments, Format
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.kind import ClassKind, squeezed
from jaxmetrics.inputs.schema.groups import as_one_column, number_groups
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.sources import Chunk, Columns, Selection, chunk_rows, selected
from jaxmetrics.inputs.types import Label
from jaxmetrics.statistics.base import PyTree

BLOCKS = 8  # In a chunk.
AT_ONCE = 2**22  # Small segments are scored together, up to so many rows.
NO_ROWS = "There are no rows: the data are empty, or all are masked."
T = TypeVar("T")


class Gatherer:
    """`like` has the form and `sample_ndim` of the arguments."""

    def __init__(self, request: Request, columns: Columns, like: Arguments, overall: bool) -> None:
        self.request, self.columns, self.like = request, columns, like
        self.overall, self.skipped = overall, Skipped(request.on_error, len(columns.models))
        self.held: dict[Segment, list[Chunk]] = {}
        self.sizes: dict[Segment, int] = {}
        self.waiting: dict[Segment, int] = {}
        self.firsts: list[Chunk] = []  # The first row of each segment.
        # The first row of each class. Any rows are read beside these, and so get the same classes.
        self.examples: list[Chunk] = []
        self.seen: dict[Selection, set[Label | None]] = {x: set() for x in self._labelled()}
        self.streams, self.is_read, self.block = Streams(request), False, 0

    def _labelled(self) -> Iterator[Selection]:
        """The columns that may hold classes or groups, which name the entries of a result."""
        kinds = [x.kind(Format(self.like.form)) for x in leaves_of(self.request.metrics_of(None))]
        of_classes = [x for x in kinds if isinstance(x, ClassKind)]
        if of_classes and "y_true" in self.columns.arguments:
            yield self.columns.arguments["y_true"]
        if not all(x.takes_scores for x in of_classes):
            yield from self.columns.models.values()
        is_by_group = any(
            getattr(x, "num_groups", 0) for x in self.request.metrics_of(None).values()
        )
        if is_by_group and "groups" in self.columns.arguments:
            yield self.columns.arguments["groups"]

    def add(self, chunk: Chunk) -> None:
        self.block = self.block or max(chunk_rows(chunk.frame) // BLOCKS, 1)
        present, segments = _located(self._segments, chunk, self._about_rows)
        if not present.any():
            return
        if new := [rows[0] for segment, rows in segments.items() if segment not in self.sizes]:
            self.firsts.append(chunk.take(np.array(new)))
        chunk = chunk.compact(self.columns.names("by"))
        if self._notice_classes(chunk, present):
            self.is_read = False
        if self.overall:
            segments[()] = np.flatnonzero(present)
        for segment, rows in segments.items():
            piece = chunk if len(rows) == chunk.size else chunk.take(rows)
            self.held.setdefault(segment, []).append(piece)
            self.sizes[segment] = self.sizes.get(segment, 0) + piece.size
            self.waiting[segment] = self.waiting.get(segment, 0) + piece.size
        if len(self.sizes) > MAX_SEGMENTS + self.overall:
            raise ValueError(TOO_MANY)
        if (
            max(self.sizes.values()) >= self.block
            and sum(self.sizes.values()) > BLOCKS * self.block
        ):
            self._pass_on(self.block)

    def _about_rows(self) -> str:
        return ", ".join(
            f"{k} is {x[0]!r}" for k, x in self.columns.arguments.items() if k == "where"
        )

    def _segments(self, chunk: Chunk) -> tuple[np.ndarray, dict[Segment, np.ndarray]]:
        mask = host_mask(self.columns.argument(chunk.frame, "where"))
        present = np.ones(chunk.size, bool)
        if mask is not None and not (mask.size > chunk.size and self._counts_empty_lists()):
            present &= mask.reshape(chunk.size, -1).any(1)
        return present, segments_of(self.columns.by(chunk.frame), present, Arguments(None, None))[1]

    def _counts_empty_lists(self) -> bool:
        leaves = leaves_of(self.request.metrics_of(None))
        return any(leaf.numbers.get("num_relevant", 0) > 0 for leaf in leaves)

    def _notice_classes(self, chunk: Chunk, present: np.ndarray) -> bool:
        """Whether there are new ones."""
        rows = [] if self.examples else [present.argmax()]
        mask = host_mask(self.columns.argument(chunk.frame, "where"))
        for names, seen in self.seen.items():
            are_groups = names == self.columns.arguments.get("groups")
            values = selected(chunk.frame, names)
            if are_groups:
                column = as_one_column(values, self.like.sample_ndim, mask)
            else:
                column = Argument("", values, mask)
            if not (are_groups or _holds_labels(column, self.like.sample_ndim)):
                continue
            labels, codes = number_groups(column)
            if new := [i for i, label in enumerate(labels) if label not in seen]:
                codes = codes if column.present is None else np.where(column.present, codes, -1)
                distinct, cells = np.unique(codes, return_index=True)
                rows.extend(np.unravel_index(cells[np.isin(distinct, new)], codes.shape)[0])
                seen.update(labels)
        if rows:
            self.examples.append(chunk.take(np.unique(rows)))
        return bool(rows)

    def _pass_on(self, least: int) -> None:
        """To the streams, from each segment that has so many rows, once the classes are known."""
        if not self.is_read:
            self._read_examples()
        for segment, count in self.waiting.items():
            if not self.streams.is_ready or count < least:
                continue
            if least < self.block and segment not in self.streams.states:
                continue
            rows, end = Chunk.joined(self.held[segment]), count - count % least
            for start in range(0, end, self.block):
                block = rows.take(slice(start, min(start + self.block, end)))
                for name in self._models:
                    self._blaming(partial(self._update, segment, name, block), block)
            self.waiting[segment] = count - end
            self.held[segment] = [rows.take(np.arange(end, count))] if end < count else []

    def _update(self, segment: Segment, name: str, block: Chunk) -> None:
        if name not in self.skipped:
            self.streams.update(segment, name, *self._of_model(name, block))

    def _of_model(self, name: str, rows: Chunk) -> tuple[Arguments, PyTree]:
        """Its arguments, and the clusters."""
        arguments = self._given(rows)._replace(y_pred=self.columns.predictions(rows.frame)[name])
        return arguments, self.columns.argument(rows.frame, "clusters")

    def _read_examples(self) -> None:
        self.is_read = True
        truth = self.seen.get(self.columns.arguments.get("y_true", ()))
        needs_all_rows = self._foreign or {"stratify", "groups"} & self.columns.arguments.keys()
        if needs_all_rows or len(truth or ()) == 1:
            return
        if truth and not self.streams.is_ready and self._error_in(None, self._models):
            return  # Perhaps a model has a column for a class that is yet to come.
        self._schemas()  # If they are bad, this says in which batch.
        examples = Chunk.joined(self.examples)
        # As many rows as a block has, so that trying them compiles nothing more.
        block = examples.take(np.arange(max(self.block, examples.size)) % examples.size)
        for name in self._models:
            self.streams.describe(name, *self._of_model(name, block))

    def _schemas(self) -> dict[str, dict[str | None, Schema]]:
        return self._blaming(lambda: self._scored(None, self._models), None).schemas

    @property
    def _models(self) -> list[str]:
        return [x for x in self.columns.models if x not in self.skipped]

    @property
    def _foreign(self) -> list[Foreign]:
        return [x for x in self.request.metrics_of(None).values() if isinstance(x, Foreign)]

    def _set_aside_failing(self) -> None:
        """As in memory, each model for which a user's function fails on all the rows."""
        segments = [()] if self.overall else self.held
        rows = Chunk.joined([piece for x in segments for piece in self.held[x]])
        for name in self._models:
            arguments, _ = self._of_model(name, rows)
            with self.skipped.on_error_in(name), naming(f"Model {name!r}: "):
                for fn in self._foreign:
                    fn.require_sound(arguments, by_calling=True)

    def _given(self, chunk: Chunk) -> Arguments:
        names = "y_true", "sample_weight", "where", "groups"
        return self.like._replace(**{x: self.columns.argument(chunk.frame, x) for x in names})

    def _scored(
        self,
        rows: Chunk | None,
        models: list[str],
        sizes: dict[Segment, int] | None = None,
        resampling: Resampling | None = None,
        report: Reporter = lambda share: None,
    ) -> Scores:
        """In memory: rows that lie segment by segment, or else the examples themselves."""
        table = Chunk.joined([*[rows] * (rows is not None), *self.examples])  # type: ignore[list-item]
        sizes = sizes or {(): (rows or table).size}
        ends = np.cumsum(list(sizes.values()))
        segments = {
            k: np.arange(end - sizes[k], end, dtype="i4")
            for k, end in zip(sizes, ends, strict=True)
        }
        predictions = self.columns.predictions(table.frame)
        clusters, strata = (self.columns.argument(table.frame, x) for x in ("clusters", "stratify"))
        scores = self.request._replace(resampling=resampling, on_error="raise").scores(
            self._given(table),
            {name: predictions[name] for name in models},
            (clusters, strata),
            lambda study: ({}, segments),
            report,
        )
        for name in models:
            raise_for_faults(scores, name)
        return scores

    def _error_in(self, rows: Chunk | None, models: list[str]) -> Exception | None:
        return _error_of(partial(self._scored, rows, models))

    def _blaming(self, work: Callable[[], T], rows: Chunk | None) -> T:
        """If it fails, find the model and the batch, and go on if the model may be skipped."""
        try:
            return work()
        except (TypeError, ValueError):
            before = len(self.skipped)
            for name in self._models:
                with self.skipped.on_error_in(name):
                    self._require_sound(rows, name)
            if len(self.skipped) == before:
                raise
        return self._blaming(work, rows)

    def _require_sound(self, rows: Chunk | None, name: str) -> None:
        def of_examples(some: Chunk) -> None:
            kept, self.examples = self.examples, [some]
            try:
                self._scored(None, [name])
            finally:
                self.examples = kept

        about = partial(self.columns.described, name)
        if rows is not None and str(self._error_in(rows, [name])) != str(
            self._error_in(None, [name])
        ):
            _located(lambda x: self._scored(x, [name]), rows, about)
        _located(of_examples, Chunk.joined(self.examples), about)

    def _in_memory(self, rows: Chunk, sizes: dict[Segment, int], report: Reporter) -> Scores:
        resampling = self.request.resampling
        return self._blaming(
            lambda: self._scored(rows, self._models, sizes, resampling, report), rows
        )

    def scores(self, report: Reporter) -> Scores:
        if not self.sizes:
            raise ValueError(NO_ROWS)
        if self.streams.is_ready:
            self._pass_on(1)
        if self._foreign and self.skipped.is_allowed:
            self._set_aside_failing()
        found, left = {}, [x for x in self.sizes if x not in self.streams.states]
        schemas = {} if left else self._schemas()
        total, done = sum(self.sizes[x] for x in left), 0
        while left:
            count = max(int(np.cumsum([self.sizes[x] for x in left]).searchsorted(AT_ONCE)), 1)
            sizes, left = {x: self.sizes[x] for x in left[:count]}, left[count:]
            rows = Chunk.joined([piece for x in sizes for piece in self.held.pop(x)])

            own = partial(_share_of, report, done / total, rows.size / total)
            scores = self._in_memory(rows, sizes, own)
            found.update(scores.found)
            schemas = scores.schemas
            done += rows.size
            del rows
        found.update({x: self.streams.estimates(x, self._models) for x in self.streams.states})
        if not total:
            report(1.0)
        firsts = Chunk.joined(self.firsts)
        names, order = segments_of(
            self.columns.by(firsts.frame), np.ones(firsts.size, bool), Arguments(None, None)
        )
        labels = {all_rows(len(names), order): ()} if self.overall and names else {}
        labels |= {x: x for x in order}  # type: ignore[misc]
        sizes = {label: self.sizes[x] for label, x in labels.items()}
        return Scores(names, sizes, {k: found[x] for k, x in labels.items()}, schemas, self.skipped)


def _holds_labels(column: Argument, sample_ndim: int) -> bool:
    """Tables and fractions are none."""
    if squeezed(column.shape[sample_ndim:]):
        return False
    values = column.kept(column.parts.values)
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())


def _share_of(report: Reporter, start: float, length: float, share: float) -> None:
    report(min(round(start + share * length, 9), 1))


def _error_of(work: Callable[[], object]) -> Exception | None:
    try:
        work()
    except (TypeError, ValueError) as error:
        return error
    return None


def _located(work: Callable[[Chunk], T], rows: Chunk, about: Callable[[], str]) -> T:
    """An error names the first batch with which the rows give it."""
    try:
        return work(rows)
    except (TypeError, ValueError) as error:
        text, batches = str(error), np.unique(rows.numbers)

        def fails_by(batch: int) -> bool:
            return (
                str(_error_of(partial(work, rows.take(np.flatnonzero(rows.batch <= batch)))))
                == text
            )

        batch = batches[bisect_left(batches[:-1], True, key=fails_by)]
        error.args = (f"In batch {batch}{f', where {about()}' * bool(about())}: {text}",)
        raise error from None
