"""A report of a Dask data frame, as tasks for whichever scheduler is active.

Each partition becomes a `ReportPart` where it lies, and the parts are merged in a tree. If they
keep their rows, the segments are dealt out to several trees, so that no one worker needs to hold
them all. Every task is a pure function, so Dask may run it again when a worker is lost.
"""

import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any
from zlib import crc32

import jax

from jaxmetrics.inputs.containers.sources import require_columns
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.part_scores import PartScores, score_part
from jaxmetrics.reports.reading_parts import merged, read_partition
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.report_part import ReportPart

FAN_IN = 8  # A task merges so many parts.
MOST_TREES = 32


def is_dask_frame(data: object) -> bool:
    """Whoever holds one has imported Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def score_partitions(recipe: Recipe, frame: Any) -> list[PartScores]:
    """The scores of all segments, from one or more workers. There are none if there are no rows."""
    import dask

    names = recipe.columns.names()
    require_columns(names, list(frame.columns), "data")
    partitions = frame[names].to_delayed()
    # Dask would look through a tuple's entries for tasks, and hash them to name the task.
    shared = dask.delayed(_Opaque(recipe), traverse=False)
    parts = [dask.delayed(_read)(shared, rows, i) for i, rows in enumerate(partitions)]

    num_trees = min(len(parts), MOST_TREES)
    is_one_tree = num_trees == 1 or "by" not in recipe.columns.arguments
    if is_one_tree or dask.delayed(_has_states)(parts[0]).compute():
        leaves_by_tree = [parts]
    else:
        deal = dask.delayed(_deal, nout=num_trees)
        leaves_by_tree = list(map(list, zip(*(deal(x, num_trees) for x in parts), strict=True)))
    scores = dask.compute(*(dask.delayed(_score)(_tree(leaves)) for leaves in leaves_by_tree))
    return [of_tree for of_tree in scores if of_tree is not None]


class _Opaque:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


def _tree(parts: Sequence[Any]) -> Any:
    import dask

    while len(parts) > 1:
        starts = range(0, len(parts), FAN_IN)
        parts = [dask.delayed(_merge)(*parts[start : start + FAN_IN]) for start in starts]
    return parts[0]


def _read(shared: _Opaque, rows: Any, partition: int) -> ReportPart | None:
    return read_partition(shared.recipe, rows, partition)


def _has_states(part: ReportPart | None) -> bool:
    return part is not None and part.states is not None


def _deal(part: ReportPart | None, num_trees: int) -> list[ReportPart | None]:
    """Each tree's segments. One that gets none still learns of this part's classes and labels."""
    if part is None:
        return [None] * num_trees
    hands: list[list[Segment]] = [[] for _ in range(num_trees)]
    for segment in part.sizes:
        hands[_hash_of(segment) % num_trees].append(segment)
    return [part.only(segments) for segments in hands]


def _hash_of(segment: Segment) -> int:
    """A hash that is the same in every process, and for equal numbers such as 0.0 and −0.0."""
    labels = [hash(label) if isinstance(label, int | float) else label for label in segment]
    return crc32(repr(labels).encode())


def _merge(*parts: ReportPart | None) -> ReportPart | None:
    return reduce(merged, parts)


def _score(part: ReportPart | None) -> PartScores | None:
    if part is None or not part.sizes:
        return None
    scores = score_part(part)
    # A pickle of a JAX array would lose its float64 in a process that has not turned that on.
    return scores._replace(estimates=_on_the_host(scores.estimates))


def _on_the_host(tree: Any) -> Any:
    if isinstance(tree, dict):  # JAX would sort the keys, which need not be comparable.
        return {key: _on_the_host(value) for key, value in tree.items()}
    return jax.tree.map(lambda x: jax.device_get(x) if isinstance(x, jax.Array) else x, tree)
