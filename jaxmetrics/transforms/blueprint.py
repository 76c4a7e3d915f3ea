"""The stores that a stream's metrics need, each once, and the traced steps over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.engine import Job, Tally, conclude, make_job, take_readings
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.outcome import Outcome
from jaxmetrics.definition.plan import Need
from jaxmetrics.definition.readers.base import INT_MIN, Form
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.base import Statistic, Store
from jaxmetrics.statistics.binned import Binned
from jaxmetrics.statistics.kept import Kept
from jaxmetrics.statistics.order import Read, column_shape
from jaxmetrics.statistics.sums import map_pairs
from jaxmetrics.transforms.settings import Settings

MIXED_SCALES = "The stream was given both logits= and y_proba=, which cannot be ranked together."
FLAGS = "weights", "logits", "y_proba"  # What some batch has brought.


class State(NamedTuple):
    """`marks` merge by maximum: the `FLAGS`, then each metric's faults and negative labels."""

    marks: Array
    tallies: tuple[tuple[Pair, Pair], ...]  # The rows and their weight, for each way to group.
    stores: tuple[Any, ...]


class Shelf(NamedTuple):
    """A store, and the metric whose reading of a batch fills it."""

    statistic: Statistic
    store: Store
    owner: int


class Blueprint:
    """Equal, and quick to hash, by its settings. Get one from `blueprint_of`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._hash = settings, hash(settings)
        self.shelves: list[Shelf] = []
        self.uses: list[list[int]] = []  # For each metric, the shelf of each need.
        self.groupings = sorted({recipe.num_groups or 0 for recipe in settings.recipes})
        jax.eval_shape(self._arrange)
        self.structure: Any = jax.tree.structure(jax.eval_shape(self.empty))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blueprint) and (self is other or self.settings == other.settings)

    def __repr__(self) -> str:
        return self.settings.describe()

    def __reduce__(self) -> tuple[Any, ...]:
        return blueprint_of, (self.settings,)

    def prefix(self, metric: int) -> str:
        """What goes before a message about one metric."""
        name = self.settings.names[metric]
        return "" if name is None else f"{name!r}: "

    def empty(self) -> State:
        jobs = self._templates()
        stores = tuple(_empty_store(shelf, jobs[shelf.owner]) for shelf in self.shelves)
        marks = [np.append(np.zeros(job.recipe.num_groups or 1), [INT_MIN] * 2) for job in jobs]
        nothing = [Pair.of(jnp.zeros((count,) if count else ())) for count in self.groupings]
        return State(
            jnp.asarray(np.concatenate([np.zeros(len(FLAGS)), *marks]), jnp.int32),
            tuple((zero, zero) for zero in nothing),
            stores,
        )

    def read(self, data: Data, form: Form, sample_ndim: int) -> list[Job]:
        """Each metric's reading of a batch, which must fit the state."""
        if (data.groups is not None) != any(self.groupings):
            raise TypeError("Pass groups= if, and only if, the stream has a grouped metric.")
        jobs = []
        for i, template in enumerate(self._templates()):
            recipe = template.recipe._replace(form=form, sample_ndim=sample_ndim)
            own = data._replace(y_true=None) if len(recipe.definition.arguments) == 1 else data
            with self._naming(i):
                jobs.append(job := make_job(recipe, own, {}, self.settings.batches))
                if _layout(job) != _layout(template):
                    raise ValueError(
                        f"A prediction of shape {data.y_pred.shape} does not fit what the stream "
                        "was made for. Describe the batches with num_classes=, and with "
                        "multilabel=True if they are multilabel."
                    )
        return jobs

    def update(self, state: State, jobs: list[Job]) -> State:
        tallies = [job.tally() for job in jobs]
        rows = jobs[0].rows
        weighted = False if rows.weight is None else rows.hide(rows.weight != 1, False).any()
        seen = [weighted, *(jobs[0].recipe.form == form for form in FLAGS[1:])]
        flags = jnp.asarray(seen, jnp.int32) * jnp.minimum(rows.ungrouped().count(), 1)
        marks = [jnp.append(tally.fault, tally.negatives) for tally in tallies]
        by_grouping = {job.recipe.num_groups or 0: t for job, t in zip(jobs, tallies, strict=True)}
        added = tuple(
            (Pair.of(by_grouping[count].rows), Pair.of(by_grouping[count].weight))
            for count in self.groupings
        )
        stores = (
            shelf.store.update(
                old, jobs[shelf.owner].terms(shelf.statistic), jobs[shelf.owner].rows
            )
            for shelf, old in zip(self.shelves, state.stores, strict=True)
        )
        return State(
            jnp.maximum(state.marks, jnp.concatenate([flags, *marks])),
            map_pairs(Pair.plus, state.tallies, added),
            tuple(stores),
        )

    def merge(self, a: State, b: State) -> State:
        stores = zip(self.shelves, a.stores, b.stores, strict=True)
        return State(
            jnp.maximum(a.marks, b.marks),
            map_pairs(Pair.plus, a.tallies, b.tallies),
            tuple(shelf.store.merge(x, y) for shelf, x, y in stores),
        )

    def outcomes(self, state: State, whole: bool = False, lean: int = 0) -> list[Outcome]:
        """Each metric's result. `lean` at -1 or 1 takes each histogram at one of its extremes."""
        stores = [shelf.store for shelf in self.shelves]
        summaries = [
            store.restore(x, whole, lean) if isinstance(store, Binned) else store.restore(x, whole)
            for store, x in zip(stores, state.stores, strict=True)
        ]
        outcomes, start = [], len(FLAGS)
        for job, uses in zip(self._templates(), self.uses, strict=True):
            count = job.recipe.num_groups or 0
            rows, weight = (x.value for x in state.tallies[self.groupings.index(count)])
            middle = start + (count or 1)
            fault, negatives = state.marks[start:middle], state.marks[middle : middle + 2]
            tally, start = Tally(rows, weight, fault.reshape(rows.shape), negatives), middle + 2
            problems = [
                (store.overflowed(state.stores[i]), _overflow(store.capacity))
                for i in uses
                if isinstance(store := stores[i], Kept)
            ]
            if job.recipe.definition.reader.ranks:
                problems.append((state.marks[1] * state.marks[2] > 0, MIXED_SCALES))
            readings = take_readings(job.plan, [summaries[i] for i in uses])
            outcomes.append(conclude(job.recipe, job.context, job.plan, tally, readings, problems))
        return outcomes

    def keeping(self, rows: int) -> "Blueprint":
        """The same stream, with no more room than `rows` need."""
        capacity = self.settings.capacity
        return blueprint_of(self.settings._replace(capacity=capacity and min(capacity, rows)))

    def _templates(self) -> list[Job]:
        """Each metric, planned for a made-up batch. A plan holds tracers, so none is kept."""
        jobs = []
        for i, recipe in enumerate(self.settings.recipes):
            with self._naming(i):
                context = recipe.context({}, self.settings.batches)
                truth, pred = (
                    jnp.zeros((1, *tail), float)
                    for tail in recipe.definition.reader.template(context)
                )
                unary = len(recipe.definition.arguments) == 1
                data = Data(None if unary else truth, pred, groups=jnp.zeros(1, jnp.int32))
                jobs.append(make_job(recipe, data, {}, self.settings.batches))
        return jobs

    def _arrange(self) -> None:
        found: dict[Any, int] = {}
        for i, job in enumerate(self._templates()):
            self.uses.append([])
            conversion = job.recipe.definition.reader.conversion(job.context)
            for need, statistic in zip(job.plan.needs, job.plan.statistics, strict=True):
                with self._naming(i):
                    store = self._store_for(need, job)
                place = found.setdefault((conversion, store, job.recipe.num_groups), len(found))
                if place == len(self.shelves):
                    self.shelves.append(Shelf(statistic, store, i))
                self.uses[i].append(place)

    def _store_for(self, need: Need, job: Job) -> Store:
        if not isinstance(need, Read):
            return need
        statistic, num_groups = need.statistic, job.recipe.num_groups
        if self.settings.capacity:
            return Kept(statistic, self.settings.capacity, num_groups)
        if self.settings.bins and need.bounded:
            shape = () if statistic.pooled else column_shape(job.terms(statistic))
            return Binned(statistic, self.settings.bins, num_groups, shape)
        other = "or bins= for constant memory and a bounded error" if need.bounded else ""
        raise ValueError(
            f"{job.recipe.definition.name} depends on the order of all rows. Pass capacity=, the "
            f"most rows to keep, for the exact result{', ' + other if other else ''}."
            + ("" if other else " A histogram cannot bound it, so bins= does not apply.")
        )

    @contextmanager
    def _naming(self, metric: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            if type(error) in (TypeError, ValueError):
                error.args = (self.prefix(metric) + str(error),)
            raise


@lru_cache(maxsize=1024)
def blueprint_of(settings: Settings) -> Blueprint:
    return Blueprint(settings)


def _empty_store(shelf: Shelf, job: Job) -> Any:
    terms = shelf.statistic.example_terms(job.batch.y_true, job.batch.y_pred)
    return shelf.store.empty(terms, job.rows)


def _layout(job: Job) -> Any:
    """What must be the same for two batches to go into one state."""

    def shapes(need: Need) -> Any:
        if isinstance(need, Read):
            return [x.shape[1:] for x in job.terms(need.statistic)]
        terms = need.example_terms(job.batch.y_true, job.batch.y_pred)
        summary = jax.eval_shape(need.summarise, terms, replace(job.rows, weight=None))
        return [x.shape for x in jax.tree.leaves(summary)]

    return job.plan.statistics, [shapes(need) for need in job.plan.needs]


def _overflow(capacity: int) -> str:
    return f"The stream was given more rows than its capacity={capacity:,}. Make a larger one."
