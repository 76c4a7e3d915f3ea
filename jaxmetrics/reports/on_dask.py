"""A report of a Dask data frame, as tasks for whichever scheduler is active.

Each partition becomes a `ReportPart` where it lies, and the parts are merged in a tree. If they
keep their rows, the segments are dealt out to several trees, so that no one worker needs to hold
them all. Every task is a pure function, so Dask may run it again when a worker is lost.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from numbers import Number
from operator import getitem
from threading import Lock
from typing import Any
from uuid import uuid4
from zlib import crc32

import jax

from jaxmetrics.inputs.containers.sources import require_columns
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.part_scores import PartScores, score_part
from jaxmetrics.reports.reading_parts import merged, read_partition
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.report_part import ReportPart
from jaxmetrics.resampling.metric_set import foreign_metrics

FAN_IN = 8  # A task merges so many parts.
MOST_TREES = 32
# The warnings of a user's function are caught, and Python can do that for one thread at a time.
_CALLING_FUNCTIONS = Lock()


def is_dask_frame(data: object) -> bool:
    """Whoever holds one has imported Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def score_partitions(recipe: Recipe, frame: Any) -> list[PartScores]:
    """The scores of all segments, from one or more workers. There are none if there are no rows."""
    names = recipe.columns.names()
    require_columns(names, list(frame.columns), "data")
    # This has only these columns read. To `optimize` would also join partitions, and renumber them.
    frame = frame[names].simplify()
    graph = _Graph(frame)
    read = partial(read_partition, recipe)
    partitions = enumerate(frame.__dask_keys__())
    parts = [graph.add(read, rows, number) for number, rows in partitions]

    num_trees = min(len(parts), MOST_TREES) if _can_score_apart(recipe) else 1
    if num_trees == 1 or _is_summarised(graph, parts[0]):
        scores = [graph.add(_score, _tree(graph, parts))]
    else:
        scores = _dealt_scores(graph, parts, num_trees)
    return graph.compute(graph.add(_without_none, *scores))


class _Graph:
    """Dask's plain dict of tasks. To build it with `delayed` takes the square of their number."""

    def __init__(self, frame: Any) -> None:
        self.tasks = dict(frame.__dask_graph__())
        self.token = uuid4().hex

    def add(self, function: Callable[..., object], *arguments: Hashable) -> Hashable:
        """The key of a new task. An argument is a number, or the key of another task."""
        from dask.utils import funcname

        name = funcname(function).strip("_")
        key = (f"{name}-{self.token}", len(self.tasks))
        self.tasks[key] = (function, *arguments)
        return key

    def persist(self, *keys: Hashable) -> None:
        """Run these tasks now, and leave their results where they are, for later tasks."""
        import dask

        for key, result in zip(keys, dask.persist(*map(self._delayed, keys)), strict=True):
            self.tasks[key] = result.__dask_graph__()[key]

    def compute(self, key: Hashable) -> Any:
        return self._delayed(key).compute()

    def _delayed(self, key: Hashable) -> Any:
        from dask.delayed import Delayed

        return Delayed(key, dict(self.tasks))


def _can_score_apart(recipe: Recipe) -> bool:
    """It takes all rows to tell whether a user's function fails for a model, or for a segment."""
    tries_functions = recipe.request.on_error == "skip" and foreign_metrics(recipe.metrics)
    return "by" in recipe.columns.arguments and not tries_functions


def _is_summarised(graph: _Graph, part: Hashable) -> bool:
    """Whether this part has states. The answer decides only where segments are scored."""
    has_states = graph.add(_has_states, part)
    graph.persist(part, has_states)
    return bool(graph.compute(has_states))


def _tree(graph: _Graph, parts: Sequence[Hashable]) -> Hashable:
    while len(parts) > 1:
        starts = range(0, len(parts), FAN_IN)
        parts = [graph.add(_merge, *parts[start : start + FAN_IN]) for start in starts]
    return parts[0]


def _dealt_scores(graph: _Graph, parts: Sequence[Hashable], num_trees: int) -> list[Hashable]:
    """A tree for each share of the segments, and one that tells them of all classes and labels."""
    deals = [graph.add(_deal, part, num_trees) for part in parts]
    *shares, labels = (
        _tree(graph, [graph.add(getitem, deal, tree) for deal in deals])
        for tree in range(num_trees + 1)
    )
    return [graph.add(_score, share, labels) for share in shares]


def _has_states(part: ReportPart | None) -> bool:
    return part is not None and part.states is not None


def _deal(part: ReportPart | None, num_trees: int) -> list[ReportPart | None]:
    """Each tree's segments, and then the part without any."""
    if part is None:
        return [None] * (num_trees + 1)
    hands: list[list[Segment]] = [[] for _ in range(num_trees)]
    for segment in part.sizes:
        hands[_hash_of(segment) % num_trees].append(segment)
    shares = [part.only(segments) if segments else None for segments in hands]
    return [*shares, part.only([])]


def _hash_of(label: object) -> int:
    """A hash that is the same in every process, and for equal numbers such as 0.0 and −0.0."""
    if isinstance(label, Number):
        return hash(label)
    if isinstance(label, tuple):
        label = [_hash_of(entry) for entry in label]
    return crc32(repr(label).encode())


def _merge(*parts: ReportPart | None) -> ReportPart | None:
    return reduce(merged, parts)


def _score(part: ReportPart | None, labels: ReportPart | None = None) -> PartScores | None:
    if part is None:
        return None
    if labels is not None:
        part = part.merged(labels)
    with _CALLING_FUNCTIONS if foreign_metrics(part.recipe.metrics) else nullcontext():
        scores = score_part(part)
    # A pickle of a JAX array would lose its float64 in a process that has not turned that on.
    return scores._replace(estimates=_on_the_host(scores.estimates))


def _on_the_host(tree: Any) -> Any:
    if isinstance(tree, dict):  # JAX would sort the keys, which need not be comparable.
        return {key: _on_the_host(value) for key, value in tree.items()}
    return jax.tree.map(lambda x: jax.device_get(x) if isinstance(x, jax.Array) else x, tree)


def _without_none(*scores: PartScores | None) -> list[PartScores]:
    return [of_tree for of_tree in scores if of_tree is not None]
