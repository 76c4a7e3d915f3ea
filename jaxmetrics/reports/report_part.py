"""`ReportPart`: all that is known of some of a report's rows, as a value that merges.

A part holds each row either as it came, or summarised in its segment's state. It summarises rows
once their classes are settled, and their states would be smaller than they are. A row's resamples
follow from its origin, so it makes no difference to the result when that happens. If some metric
has no state of constant size, the rows stay as they came.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jaxmetrics.core.data_options import counts_of
from jaxmetrics.inputs.containers.chunks import Chunk, select
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.reports.class_examples import Examples
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.held_rows import ALL_ROWS, Piece, gather, pieces_of
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.rows_in_memory import BAD_INPUT, InMemory, first_to_fail, located
from jaxmetrics.reports.segment_states import SegmentStates, cannot_go_on
from jaxmetrics.reports.segments import MAX_SEGMENTS, TOO_MANY, SegmentNames, number_segments
from jaxmetrics.reports.stream_choice import empty_states, needs_all_rows
from jaxmetrics.resampling.metric_set import leaves_of

# Each number of classes has programs of its own. So while more may come, few rows are not worth it.
WAITING_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class ReportPart:
    """Some rows of a report, of which at least one is not masked.

    Attributes:
        recipe: How to read and score them.
        sizes: The number of rows in each segment.
        names: The segments' labels, in the columns and types in which they came.
        examples: A row of each class.
        pieces: The rows that no state has taken.
        states: The summaries of the other rows. None if rows cannot be summarised, or not yet.
        skipped: The models that were set aside, each with the reason.
        is_planned: Whether `states` has been chosen for these examples and models.
    """

    recipe: Recipe
    sizes: dict[Segment, int]
    names: SegmentNames
    examples: Examples
    pieces: tuple[Piece, ...]
    states: SegmentStates | None = None
    skipped: Mapping[str, str]
    is_planned: bool = False

    @classmethod
    def of_chunk(cls, recipe: Recipe, chunk: Chunk, origin: tuple[int, int]) -> "ReportPart | None":
        """A part that holds these rows as they came, or None if all are masked."""
        try:
            return _part_of_chunk(recipe, origin, chunk)
        except BAD_INPUT as error:
            number = first_to_fail(partial(_part_of_chunk, recipe, origin), chunk)
            columns = recipe.columns.described(*recipe.columns.models)
            raise located(error, recipe.place_of(number), columns) from None

    @property
    def models(self) -> list[str]:
        return self.recipe.models_without(self.skipped)

    @property
    def in_memory(self) -> InMemory:
        return InMemory(self.recipe, self.examples.rows)

    @property
    def has_summaries(self) -> bool:
        return self.states is not None and bool(self.states.slots)

    def merged(self, other: "ReportPart") -> "ReportPart":
        """The part of the rows of both."""
        sizes = dict(self.sizes)
        for segment, size in other.sizes.items():
            sizes[segment] = sizes.get(segment, 0) + size
        if len(sizes) - (ALL_ROWS in sizes) > MAX_SEGMENTS:
            raise ValueError(TOO_MANY)
        part = replace(
            self,
            sizes=sizes,
            names=self.names.merged(other.names),
            examples=self.examples.merged(other.examples, self.recipe),
            pieces=self.pieces + other.pieces,
            skipped={**other.skipped, **self.skipped},
        )
        is_read_alike = part.examples is self.examples and part.models == self.models
        lacks_room = part.states is None and other.has_summaries
        if not (self.is_planned and is_read_alike) or lacks_room:
            part = replace(part, states=None, is_planned=False)
            if self.has_summaries or other.has_summaries:
                part = part._planned(must_summarise=True)._with_states_of(self)
        return part._with_states_of(other).compacted()

    def compacted(self) -> "ReportPart":
        """The same part, with its rows summarised if that can be done and saves memory."""
        held_bytes = sum(piece.rows.nbytes for piece in self.pieces)
        if not self.is_planned and self.examples.has_many_labels and held_bytes < WAITING_BYTES:
            return self
        part = self if self.is_planned else self._planned(must_summarise=False)
        if part.states is None:
            return part
        num_new_segments = len(part.sizes) - len(part.states.slots)
        if part.pieces and held_bytes >= num_new_segments * part.states.segment_bytes:
            return part.summarised()
        return part

    def summarised(self) -> "ReportPart":
        """The same part, with all its rows in its states, unless those turn out to refuse them."""
        if self.states is None or not self.pieces:
            return self
        pieces = pieces_of(self.pieces, self.sizes)
        gathered = gather(pieces, self.sizes)
        ids = np.concatenate([piece.ids() for piece in pieces])
        new = self.states.of_rows(self.recipe, gathered, ids)

        failed = [model for model in self.models if model not in new.stacks]
        part = self.without_bad_models(gathered.rows, failed)
        refused = [model for model in part.models if model in failed]
        if refused:
            return replace(part, states=None)._with_states_of(self)  # It raises if there are any.
        return replace(part, pieces=(), states=self.states.of_models(part.models).merged(new))

    def only(self, segments: Iterable[Segment]) -> "ReportPart":
        """The part of these segments alone. It still knows every class."""
        sizes = {segment: self.sizes[segment] for segment in segments}
        return replace(
            self,
            sizes=sizes,
            pieces=tuple(pieces_of(self.pieces, sizes)),
            states=None if self.states is None else self.states.only(sizes),
        )

    def without_models(self, reasons: Mapping[str, str]) -> "ReportPart":
        part = replace(self, skipped={**reasons, **self.skipped})
        if self.states is None:
            return part
        return replace(part, states=self.states.of_models(part.models))

    def without_failing(
        self, error_of: Callable[[str], Exception | None], suspects: Iterable[str]
    ) -> "ReportPart":
        """Raise the error of a model that has one, or set the model aside if that is allowed."""
        part = self
        for model in suspects:
            error = error_of(model)
            if error is None:
                continue
            # If every model fails, the fault is likely not theirs.
            if self.recipe.request.on_error == "raise" or len(part.models) == 1:
                raise error from None
            part = part.without_models({model: str(error)})
        return part

    def without_bad_models(self, rows: Chunk | None, suspects: Iterable[str]) -> "ReportPart":
        """`without_failing`, for bad values in these rows or in the examples."""
        return self.without_failing(partial(self.in_memory.error_in, rows), suspects)

    def ready_to_score(self) -> "ReportPart":
        """The part, once no class is to come that could mend its examples."""
        if self.in_memory.examples_are_sound(self.models):
            return self if self.is_planned else self._planned(must_summarise=False)
        part = self.without_bad_models(None, self.models)
        return part if part.states is not None else part._planned(must_summarise=False)

    def _planned(self, must_summarise: bool) -> "ReportPart":
        """The part with empty states for its examples, if its rows can be summarised yet."""
        if not self.models:  # Each was set aside in some part.
            raise ValueError(next(iter(self.skipped.values())))
        part = replace(self, states=None, is_planned=True)
        num_classes = self.examples.num_true_classes(self.recipe)
        if needs_all_rows(self.recipe) or num_classes == 1:
            return part
        if not part.in_memory.examples_are_sound(part.models):
            if num_classes and not must_summarise:
                return part  # Perhaps a model has a column for a class that is yet to come.
            part = part.without_bad_models(None, part.models)
        return replace(part, states=empty_states(self.recipe, self.examples.rows, part.models))

    def _with_states_of(self, other: "ReportPart") -> "ReportPart":
        if other.states is None or not other.has_summaries:
            return self
        if self.states is None:
            model = self.models[0]
            raise cannot_go_on(model, other.states.stacks[model])
        return replace(self, states=self.states.merged(other.states))


def _part_of_chunk(recipe: Recipe, origin: tuple[int, int], chunk: Chunk) -> ReportPart | None:
    present = _present_rows(recipe, chunk)
    if not present.any():
        return None
    if not present.all():
        chunk = chunk.take(np.flatnonzero(present))

    segments, codes = number_segments(recipe.columns.by(chunk.frame), chunk.size)
    sizes = dict(zip(segments, np.bincount(codes).tolist(), strict=True))
    if recipe.overall:
        sizes[ALL_ROWS] = chunk.size
    by_names = recipe.columns.arguments.get("by")
    labels = None if by_names is None else chunk._replace(frame=select(chunk.frame, by_names))
    rows = chunk.compact(recipe.columns.names("by"))
    return ReportPart(
        recipe=recipe,
        sizes=sizes,
        names=SegmentNames.among(labels, segments, codes),
        examples=Examples.among(recipe, rows),
        pieces=(Piece(origin, rows, segments, codes),),
        skipped={},
    )


def _present_rows(recipe: Recipe, chunk: Chunk) -> np.ndarray:
    """A row is present if any of its cells is. So is an empty list that misses relevant items."""
    mask = host_mask(recipe.column("where", chunk))
    if mask is None:
        return np.ones(chunk.size, bool)
    present = np.asarray(mask.reshape(chunk.size, -1).any(1))
    if mask.size == chunk.size:
        return present
    for leaf in leaves_of(recipe.request.with_columns_of(chunk.frame).metrics_of(None)):
        present |= counts_of(leaf.numbers.get("num_relevant", 0)) > 0
    return present
