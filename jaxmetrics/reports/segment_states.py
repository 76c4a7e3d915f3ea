"""`SegmentStates`: what a part of a report has summarised, as a stack of states for each model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.kernels.threads import cores
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.held_rows import Gathered
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.rows_in_memory import BAD_INPUT
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.model_set import model_prefix
from jaxmetrics.resampling.parallel import in_threads
from jaxmetrics.streaming.state_stack import StateStack

THREADS_FROM = 2**16  # The cores take a model each from so many rows on.


class SegmentStates(NamedTuple):
    """Every model's stack has each segment in the same slot."""

    slots: dict[Segment, int]
    stacks: dict[str, StateStack]

    @property
    def segment_bytes(self) -> int:
        return sum(stack.slot_bytes for stack in self.stacks.values())

    def only(self, segments: Iterable[Segment]) -> "SegmentStates":
        """The states of those of these segments that have any."""
        chosen = [segment for segment in segments if segment in self.slots]
        slots = np.array([self.slots[segment] for segment in chosen], int)
        stacks = {model: stack.take(slots) for model, stack in self.stacks.items()}
        return SegmentStates(_numbered(chosen), stacks)

    def of_models(self, models: Iterable[str]) -> "SegmentStates":
        return self._replace(stacks={model: self.stacks[model] for model in models})

    def of_rows(self, recipe: Recipe, gathered: Gathered, ids: np.ndarray) -> "SegmentStates":
        """States like these for other rows. A model whose rows cannot be summarised has none."""
        rows = gathered.rows
        entries = list(gathered.entries.values())
        arguments = recipe.arguments_by_model(rows)
        clusters = recipe.column("clusters", rows)
        num_relevant = recipe.column("num_relevant", rows)

        def summarise(model: str) -> StateStack | None:
            try:
                stack = self.stacks[model].of_rows(
                    arguments[model],
                    entries,
                    row_ids=ids,
                    clusters=clusters,
                    num_relevant=num_relevant,
                )
            except BAD_INPUT:
                return None
            return None if stack.has_fault else stack

        workers = cores() if rows.size >= THREADS_FROM else 1
        stacks = in_threads(summarise, [(model,) for model in self.stacks], workers)
        by_model = zip(self.stacks, stacks, strict=True)
        sound = {model: stack for model, stack in by_model if stack is not None}
        return SegmentStates(_numbered(gathered.entries), sound)

    def merged(self, other: "SegmentStates") -> "SegmentStates":
        """The states of both, for the models and classes of these, which must cover the other's."""
        if not other.slots:
            return self
        slots = _numbered(self.slots | other.slots)
        places = np.array([slots[segment] for segment in other.slots])
        stacks = {}
        for model, stack in self.stacks.items():
            other_stack = other.stacks[model]
            if not set(other_stack.classes) <= set(stack.classes):
                raise cannot_go_on(model, other_stack)
            stacks[model] = stack.merged(other_stack.with_classes_of(stack), places)
        return SegmentStates(slots, stacks)

    def estimates(self, metric_names: Iterable[str | None]) -> dict[Segment, Estimates]:
        """Each segment's estimates, with the metrics in this order."""
        by_segment: dict[Segment, Estimates] = {segment: {} for segment in self.slots}
        for model, stack in self.stacks.items():
            for segment, estimates in zip(self.slots, stack.estimates(), strict=True):
                by_name = dict(zip(stack.settings.options.names, estimates, strict=True))
                by_segment[segment][model] = {name: by_name[name] for name in metric_names}
        return by_segment


def cannot_go_on(model: str, stack: StateStack) -> ValueError:
    """The error for later rows that do not fit a summary, whose own rows are gone."""
    for_what = f" for the classes {preview(stack.classes)}" if stack.classes else ""
    return ValueError(
        f"{model_prefix(model)}The first rows were summarised{for_what}, and that summary cannot "
        "take the later ones. Pass data= as one frame."
    )


def _numbered(segments: Iterable[Segment]) -> dict[Segment, int]:
    return {segment: slot for slot, segment in enumerate(segments)}
