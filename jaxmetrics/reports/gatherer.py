"""`Gatherer`: the scores of a report whose rows come in batches.

Each segment holds its rows, and is scored in memory at the end. If all metrics have a state of
constant size, a segment that grows large passes its rows on to streams, a block at a time.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Format
from jaxmetrics.inputs.containers.chunks import Chunk, ColumnChoice, Selection, chunk_rows, selected
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.kinds.kind import ClassKind, squeezed
from jaxmetrics.inputs.schema.groups import as_one_column, number_groups
from jaxmetrics.inputs.types import Label
from jaxmetrics.reports.entries import By, Segment
from jaxmetrics.reports.request import ReportScores, Request, SchemaByMetric
from jaxmetrics.reports.segment_streams import Streams
from jaxmetrics.reports.segments import MAX_SEGMENTS, TOO_MANY, overall_segment, segments_of
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.metric_set import foreign_metrics, leaves_of, library_metrics
from jaxmetrics.resampling.model_set import ResampleBy, Skipped, model_prefix
from jaxmetrics.resampling.progress import Reporter, report_nothing
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.statistics.base import PyTree

BLOCKS = 8  # A chunk of rows has so many blocks.
AT_ONCE = 2**22  # Small segments are scored together, up to so many rows.
NO_ROWS = "There are no rows: the data are empty, or all are masked."
_ALL_ROWS: Segment = ()  # The key under which the segment of `overall=True` is gathered.
T = TypeVar("T")


class Gatherer:
    """Takes a report's chunks of rows one by one, and then gives its `scores`.

    `template` has the `form` and `sample_ndim` of the arguments.
    """

    def __init__(
        self, request: Request, columns: ColumnChoice, template: Arguments, overall: bool
    ) -> None:
        self.request = request
        self.metrics = request.metrics_of(None)
        self.columns = columns
        self.template = template
        self.overall = overall
        self.skipped = Skipped(request.on_error, len(columns.models))
        self.sizes: dict[Segment, int] = {}
        # Each segment's rows that no stream has taken, and their number.
        self.pending: dict[Segment, list[Chunk]] = {}
        self.num_pending: dict[Segment, int] = {}
        self.first_rows: list[Chunk] = []  # The first row of each segment.
        # The first row of each class. Any rows are read beside these, and so get the same classes.
        self.examples: list[Chunk] = []
        self.seen_labels: dict[Selection, set[Label | None]] = {
            names: set() for names in self._label_columns()
        }
        self.streams = Streams(request)
        self.streams_know_classes = False  # Whether no class has come since they were described.
        self.block_size = 0

    def _label_columns(self) -> Iterator[Selection]:
        """The columns that may hold classes or groups, which name the entries of a result."""
        arguments = self.columns.arguments
        kinds = [leaf.kind(Format(self.template.form)) for leaf in leaves_of(self.metrics)]
        class_kinds = [kind for kind in kinds if isinstance(kind, ClassKind)]
        if class_kinds and "y_true" in arguments:
            yield arguments["y_true"]
        if not all(kind.takes_scores for kind in class_kinds):
            yield from self.columns.models.values()
        is_by_group = any(metric.num_groups for metric in library_metrics(self.metrics).values())
        if is_by_group and "groups" in arguments:
            yield arguments["groups"]

    @property
    def _models(self) -> list[str]:
        return [model for model in self.columns.models if model not in self.skipped]

    def add(self, chunk: Chunk) -> None:
        if not self.block_size:
            self.block_size = max(chunk_rows(chunk.frame) // BLOCKS, 1)
        present, segments = _naming_batch(self._segments_in, chunk, self._describe_mask)
        if not present.any():
            return
        first_rows = [rows[0] for segment, rows in segments.items() if segment not in self.sizes]
        if first_rows:
            self.first_rows.append(chunk.take(np.array(first_rows)))
        chunk = chunk.compact(self.columns.names("by"))
        self._keep_examples(chunk, present)
        if self.overall:
            segments[_ALL_ROWS] = np.flatnonzero(present)
        self._hold(chunk, segments)
        has_large_segment = max(self.sizes.values()) >= self.block_size
        if has_large_segment and sum(self.sizes.values()) > BLOCKS * self.block_size:
            self._pass_to_streams(self.block_size)

    def _hold(self, chunk: Chunk, segments: Mapping[Segment, np.ndarray]) -> None:
        for segment, rows in segments.items():
            piece = chunk if len(rows) == chunk.size else chunk.take(rows)
            self.pending.setdefault(segment, []).append(piece)
            self.sizes[segment] = self.sizes.get(segment, 0) + piece.size
            self.num_pending[segment] = self.num_pending.get(segment, 0) + piece.size
        limit = MAX_SEGMENTS + 1 if self.overall else MAX_SEGMENTS
        if len(self.sizes) > limit:
            raise ValueError(TOO_MANY)

    def _describe_mask(self) -> str:
        names = self.columns.arguments.get("where")
        return "" if names is None else f"where is {names[0]!r}"

    def _mask_of(self, chunk: Chunk) -> np.ndarray | None:
        return host_mask(self.columns.argument(chunk.frame, "where"))

    def _segments_in(self, chunk: Chunk) -> tuple[np.ndarray, dict[Segment, np.ndarray]]:
        """Which of a chunk's rows are present, and those of each segment."""
        mask = self._mask_of(chunk)
        present = np.ones(chunk.size, bool)
        if mask is not None and not (mask.size > chunk.size and self._counts_empty_lists()):
            present &= mask.reshape(chunk.size, -1).any(1)
        _, segments = segments_of(self.columns.by(chunk.frame), present, Arguments(None, None))
        return present, segments

    def _counts_empty_lists(self) -> bool:
        return any(leaf.numbers.get("num_relevant", 0) > 0 for leaf in leaves_of(self.metrics))

    def _keep_examples(self, chunk: Chunk, present: np.ndarray) -> None:
        """Keep the very first row, and the first row of each class or group that is new."""
        rows = [] if self.examples else [present.argmax()]
        mask = self._mask_of(chunk)
        sample_ndim = self.template.sample_ndim
        for names, seen in self.seen_labels.items():
            values = selected(chunk.frame, names)
            if names == self.columns.arguments.get("groups"):
                rows.extend(_rows_with_new_labels(as_one_column(values, sample_ndim, mask), seen))
                continue
            column = Argument("", values, mask)
            if _holds_labels(column, sample_ndim):
                rows.extend(_rows_with_new_labels(column, seen))
        if rows:
            self.examples.append(chunk.take(np.unique(rows)))
            self.streams_know_classes = False

    def _pass_to_streams(self, multiple: int) -> None:
        """Once the classes are known, pass on each segment's rows in multiples of this number."""
        if not self.streams_know_classes:
            self._describe_streams()
        if not self.streams.is_ready:
            return
        for segment, count in self.num_pending.items():
            # Only a whole block starts a stream. A segment that never has one stays in memory.
            may_stream = multiple >= self.block_size or segment in self.streams.states
            if may_stream and count >= multiple:
                self._stream_rows(segment, count - count % multiple)

    def _stream_rows(self, segment: Segment, count: int) -> None:
        """Pass the first so many of a segment's pending rows to its streams."""
        rows = Chunk.joined(self.pending[segment])
        for start in range(0, count, self.block_size):
            block = rows.take(slice(start, min(start + self.block_size, count)))
            for model in self._models:
                self._blaming(partial(self._update_stream, segment, model, block), block)
        remainder = np.arange(count, self.num_pending[segment])
        self.num_pending[segment] = len(remainder)
        self.pending[segment] = [rows.take(remainder)] if len(remainder) else []

    def _update_stream(self, segment: Segment, model: str, block: Chunk) -> None:
        if model not in self.skipped:
            self.streams.update(
                segment, model, self._arguments(model, block), self._clusters(block)
            )

    def _shared_arguments(self, rows: Chunk) -> Arguments:
        names = ("y_true", "sample_weight", "where", "groups")
        return self.template._replace(**{x: self.columns.argument(rows.frame, x) for x in names})

    def _arguments(self, model: str, rows: Chunk) -> Arguments:
        prediction = self.columns.predictions(rows.frame)[model]
        return self._shared_arguments(rows)._replace(y_pred=prediction)

    def _clusters(self, rows: Chunk) -> PyTree:
        return self.columns.argument(rows.frame, "clusters")

    def _describe_streams(self) -> None:
        """Make each model's stream for the classes so far, if the rows can be streamed at all."""
        self.streams_know_classes = True
        arguments = self.columns.arguments
        true_classes = self.seen_labels.get(arguments.get("y_true", ()), ())
        needs_all_rows = foreign_metrics(self.metrics) or {"stratify", "groups"} & arguments.keys()
        if needs_all_rows or len(true_classes) == 1:
            return
        if true_classes and not self.streams.is_ready and self._error_in(None, self._models):
            return  # Perhaps a model has a column for a class that is yet to come.
        self._schemas()  # If the examples are bad, this says in which batch.
        examples = Chunk.joined(self.examples)
        # They are repeated to fill a block, so that trying them compiles nothing more.
        block = examples.take(np.arange(max(self.block_size, examples.size)) % examples.size)
        for model in self._models:
            self.streams.describe(model, self._arguments(model, block), self._clusters(block))

    def _schemas(self) -> dict[str, SchemaByMetric]:
        return self._blaming(lambda: self._score(None, self._models), None).schemas

    def _set_aside_failing(self) -> None:
        """As in memory, set aside each model for which a foreign metric fails on all the rows."""
        segments = [_ALL_ROWS] if self.overall else self.pending
        rows = Chunk.joined([piece for segment in segments for piece in self.pending[segment]])
        for model in self._models:
            arguments = self._arguments(model, rows)
            with self.skipped.on_error_in(model), naming(model_prefix(model)):
                for fn in foreign_metrics(self.metrics):
                    fn.require_sound(arguments, by_calling=True)

    def _score(
        self,
        rows: Chunk | None,
        models: list[str],
        sizes: dict[Segment, int] | None = None,
        resampling: Resampling | None = None,
        on_progress: Reporter = report_nothing,
    ) -> ReportScores:
        """Score rows that lie segment by segment in these `sizes`, or with None the examples."""
        table = Chunk.joined(self.examples if rows is None else [rows, *self.examples])
        segments = _consecutive_rows(sizes or {_ALL_ROWS: (rows or table).size})
        predictions = self.columns.predictions(table.frame)
        resample_by = ResampleBy(
            self._clusters(table), self.columns.argument(table.frame, "stratify")
        )
        request = self.request._replace(resampling=resampling, on_error="raise")
        scores = request.score(
            self._shared_arguments(table),
            {model: predictions[model] for model in models},
            resample_by,
            lambda _: ({}, segments),
            on_progress,
        )
        # A position in this table is none in the user's data, so an error is to name no row.
        scores = scores._replace(model_sets={})
        for model in models:
            scores.raise_for_faults(model)
        return scores

    def _error_in(self, rows: Chunk | None, models: list[str]) -> Exception | None:
        return _error_of(partial(self._score, rows, models))

    def _blaming(self, work: Callable[[], T], rows: Chunk | None) -> T:
        """Do the work. If it fails, find the model and the batch, and skip the model if allowed."""
        try:
            return work()
        except (TypeError, ValueError):
            skipped_before = len(self.skipped)
            for model in self._models:
                with self.skipped.on_error_in(model):
                    self._require_sound(rows, model)
            if len(self.skipped) == skipped_before:
                raise
        return self._blaming(work, rows)

    def _require_sound(self, rows: Chunk | None, model: str) -> None:
        """Raise the model's error, with its batch, whether the rows or the examples cause it."""

        def score_as_examples(examples: Chunk) -> None:
            all_examples = self.examples
            self.examples = [examples]
            try:
                self._score(None, [model])
            finally:
                self.examples = all_examples

        describe = partial(self.columns.described, model)
        if rows is not None:
            with_rows = self._error_in(rows, [model])
            if not _are_same_error(with_rows, self._error_in(None, [model])):
                _naming_batch(lambda x: self._score(x, [model]), rows, describe)
        _naming_batch(score_as_examples, Chunk.joined(self.examples), describe)

    def scores(self, on_progress: Reporter) -> ReportScores:
        """The scores of all rows that were added."""
        if not self.sizes:
            raise ValueError(NO_ROWS)
        if self.streams.is_ready:
            self._pass_to_streams(1)
        if foreign_metrics(self.metrics) and self.skipped.is_allowed:
            self._set_aside_failing()
        unstreamed = [segment for segment in self.sizes if segment not in self.streams.states]
        estimates, schemas = self._score_pending(unstreamed, on_progress)
        for segment in self.streams.states:
            estimates[segment] = self.streams.estimates(segment, self._models)
        if not unstreamed:
            on_progress(1.0)
        by, keys = self._segments_in_order()
        return ReportScores(
            by=by,
            sizes={label: self.sizes[key] for label, key in keys.items()},
            estimates={label: estimates[key] for label, key in keys.items()},
            schemas=schemas,
            skipped=self.skipped,
            model_sets={},
        )

    def _score_pending(
        self, segments: list[Segment], on_progress: Reporter
    ) -> tuple[dict[Segment, Estimates], dict[str, SchemaByMetric]]:
        """Score these segments in memory, several at a time, and let their rows go."""
        estimates: dict[Segment, Estimates] = {}
        schemas = {} if segments else self._schemas()
        total = sum(self.sizes[segment] for segment in segments)
        done = 0
        while segments:
            ends = np.cumsum([self.sizes[segment] for segment in segments])
            count = max(int(ends.searchsorted(AT_ONCE)), 1)
            sizes = {segment: self.sizes[segment] for segment in segments[:count]}
            segments = segments[count:]
            size = sum(sizes.values())
            scores = self._score_together(
                sizes, partial(_report_part, on_progress, done / total, size / total)
            )
            estimates.update(scores.estimates)
            schemas = scores.schemas
            done += size
        return estimates, schemas

    def _score_together(self, sizes: dict[Segment, int], on_progress: Reporter) -> ReportScores:
        rows = Chunk.joined([piece for segment in sizes for piece in self.pending.pop(segment)])
        resampling = self.request.resampling
        return self._blaming(
            lambda: self._score(rows, self._models, sizes, resampling, on_progress), rows
        )

    def _segments_in_order(self) -> tuple[By, dict[Segment, Segment]]:
        """The columns of `by`, and in the report's order each segment's label and its key here."""
        rows = Chunk.joined(self.first_rows)
        present = np.ones(rows.size, bool)
        by, segments = segments_of(self.columns.by(rows.frame), present, Arguments(None, None))
        keys = {segment: segment for segment in segments}
        if self.overall and by:
            keys = {overall_segment(len(by), segments): _ALL_ROWS} | keys
        return by, keys


def _consecutive_rows(sizes: Mapping[Segment, int]) -> dict[Segment, np.ndarray]:
    """The rows of each segment, if they lie one segment after another."""
    ends = np.cumsum(list(sizes.values()))
    return {
        segment: np.arange(end - size, end, dtype=np.int32)
        for (segment, size), end in zip(sizes.items(), ends, strict=True)
    }


def _holds_labels(column: Argument, sample_ndim: int) -> bool:
    """Whether a column may hold labels, which a table and a column of fractions do not."""
    if squeezed(column.shape[sample_ndim:]):
        return False
    values = column.kept(column.parts.values)
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())


def _rows_with_new_labels(column: Argument, seen: set[Label | None]) -> list[np.intp]:
    """The first row of each label that is not yet in `seen`, to which it is then added."""
    labels, codes = number_groups(column)
    new_codes = [i for i, label in enumerate(labels) if label not in seen]
    if not new_codes:
        return []
    seen.update(labels)
    if column.present is not None:
        codes = np.where(column.present, codes, -1)
    distinct, first_cells = np.unique(codes, return_index=True)
    rows, *_ = np.unravel_index(first_cells[np.isin(distinct, new_codes)], codes.shape)
    return list(rows)


def _report_part(on_progress: Reporter, start: float, length: float, share: float) -> None:
    # It is rounded so that the last part ends at exactly 1.
    on_progress(min(round(start + share * length, 9), 1))


def _error_of(work: Callable[[], object]) -> Exception | None:
    try:
        work()
    except (TypeError, ValueError) as error:
        return error
    return None


def _are_same_error(a: Exception | None, b: Exception | None) -> bool:
    """Errors about classes or shapes are no `DataError`s, so only their texts tell them apart."""
    return str(a) == str(b)


def _naming_batch(work: Callable[[Chunk], T], rows: Chunk, describe: Callable[[], str]) -> T:
    """Do the work on these rows. An error names the first batch with which they give it."""
    try:
        return work(rows)
    except (TypeError, ValueError) as error:
        batch = _first_batch_with(error, work, rows)
        columns = describe()
        location = f"In batch {batch}, where {columns}" if columns else f"In batch {batch}"
        error.args = (f"{location}: {error}",)
        raise error from None


def _first_batch_with(error: Exception, work: Callable[[Chunk], object], rows: Chunk) -> int:
    def fails_up_to(batch: int) -> bool:
        so_far = rows.take(np.flatnonzero(rows.batch <= batch))
        return _are_same_error(_error_of(partial(work, so_far)), error)

    batches = np.unique(rows.numbers)
    return batches[bisect_left(batches[:-1], True, key=fails_up_to)]
