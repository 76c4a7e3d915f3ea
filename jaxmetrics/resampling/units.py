"""What is resampled: rows, sequences or clusters, perhaps within strata."""

from datetime import date, timedelta
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.call import Call
from jaxmetrics.core.cluster_shape import is_by_entry, not_by_entry, require_cluster_for_each_sample
from jaxmetrics.core.padding import size_class
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, is_traced
from jaxmetrics.inputs.containers.numpy_parts import Parts
from jaxmetrics.inputs.containers.take_apart import take_apart
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.order import changes, previous
from jaxmetrics.uncertainty.basis import Design
from jaxmetrics.uncertainty.estimate import missing_id

_TIME_TYPES = (date, timedelta, np.datetime64, np.timedelta64)


class Ids(NamedTuple):
    """For each entry of axis 0: whether it has a row present, its cluster and its stratum.

    If the clusters have the shape of the samples, all three have it, and describe each sample.
    """

    present: Vector
    clusters: Vector | None
    strata: Vector | None

    @classmethod
    def of(
        cls,
        data: Arguments,
        size: int,
        clusters: PyTree,
        stratify: PyTree,
        call: Call | None = None,
    ) -> "Ids":
        """Read `clusters=` and `stratify=` for so many entries. True takes the truth for strata.

        Only the metrics of a `call` can take a cluster for each sample.
        """
        if data.sample_ndim < 1:
            raise ValueError("Axis 0 is resampled, so sample_ndim must be at least 1.")
        if not isinstance(clusters, jax.Array | Argument | None):
            clusters = take_apart("clusters", clusters)
        shape = _shape_of_ids(clusters, size, call)
        present = _presence(data.where, shape)
        strata = stratify
        if isinstance(stratify, bool):
            strata = data.y_true if stratify else None
        ids = cls(
            present=present,
            clusters=_number_ids("clusters", clusters, present),
            strata=_number_ids("stratify", strata, present),
        )
        if stratify is True and ids.clusters is not None and not is_traced(ids):
            ids._require_one_class_per_cluster()
        return ids

    @property
    def width(self) -> int:
        """How many ids each entry of axis 0 has."""
        return prod(self.present.shape[1:])

    @property
    def present_entries(self) -> np.ndarray:
        """On the host: whether each entry of axis 0 has a row present."""
        return np.asarray(_presence(self.present, self.present.shape[:1]))

    def _require_one_class_per_cluster(self) -> None:
        present, clusters, strata = map(np.asarray, self)
        pairs = np.unique(np.stack([clusters[present], strata[present]]), axis=1)
        if pairs.shape[1] > len(np.unique(clusters[present])):
            raise ValueError(
                "stratify=True makes a stratum of each class, but a cluster must lie within "
                "one stratum, and some hold several classes. Leave stratify out, or pass a "
                "stratum that is the same for all of a cluster's rows, such as whether it has "
                "a positive."
            )

    @property
    def are_plain(self) -> bool:
        return self.clusters is None and self.strata is None

    def can_resample(self) -> bool:
        """On the host: whether some stratum has two units."""
        present, clusters, strata = jax.tree.map(lambda ids: ids[self.present], self)
        num_units = len(present) if clusters is None else len(np.unique(clusters))
        num_strata = 1 if strata is None else len(np.unique(strata))
        return num_units > num_strata


def _shape_of_ids(clusters: Array | Argument | Parts | None, size: int, call: Call | None) -> Shape:
    """That of axis 0, or that of the samples if the clusters have it."""
    if clusters is None:
        return (size,)
    shape = clusters.values.shape if isinstance(clusters, Parts) else clusters.shape
    if is_by_entry(shape, size):
        return (size,)
    if call is None:
        raise ValueError(
            f"{not_by_entry('clusters', shape, size)}. Only jaxmetrics' own metrics take one for "
            "each sample."
        )
    require_cluster_for_each_sample(shape, size, call)
    return shape


def _presence(where: Vector | None, shape: Shape) -> Vector:
    """For each id of this shape, whether the mask leaves any of its rows or cells."""
    if where is None:
        return np.ones(shape, bool)
    cell_axes = tuple(range(len(shape), where.ndim))
    has_cell: PyTree = where.astype(bool).any(cell_axes)
    return _spread(has_cell, shape)


def _spread(array: Vector, shape: Shape) -> Vector:
    """Broadcast an array that has the first axes of this shape."""
    xp = array.__array_namespace__()
    new_axes = (1,) * (len(shape) - array.ndim)
    return xp.broadcast_to(array.reshape(array.shape + new_axes), shape)


def _number_ids(name: str, ids: PyTree, present: Vector) -> Vector | None:
    """The argument of this name as numbers in the shape of `present`, or None if it is None."""
    if ids is None:
        return None
    if not isinstance(ids, jax.Array | Argument):
        ids = Argument(name, ids, None if is_traced(present) else np.asarray(present))
    size = len(present)
    shape = (size,) if is_by_entry(ids.shape, size) else present.shape
    if ids.shape not in (shape, (*shape, 1)):
        raise ValueError(f"{not_by_entry(name, ids.shape, size)}.")
    if isinstance(ids, Argument):
        ids = _number_labels(name, ids)
    elif name == "clusters" and jnp.issubdtype(ids.dtype, jnp.inexact):
        raise TypeError(f"{name} must hold integers, not {ids.dtype}.")
    return _spread(ids.reshape(shape), present.shape)


def _number_labels(name: str, ids: Argument) -> np.ndarray:
    labels, _ = ids.distinct
    if ids.missing is not None or any(label != label for label in labels):
        raise ValueError(missing_id(name))
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise ValueError(f"{name} must hold labels or whole numbers, not continuous values.")
    are_times = bool(labels) and isinstance(labels[0], _TIME_TYPES)
    ordered = sorted(labels) if are_times else ids.classes
    return ids.encoded({label: i for i, label in enumerate(ordered)})


class Units(NamedTuple):
    """Maps the entries of axis 0 to resampling units (rows or clusters), and each to its stratum.

    Entry i belongs to unit `slot[i]`, and unit j is replaced by one of `start[j] + range(size[j])`.
    Units with no row present get no number, so that masking rows gives the draws of dropping them.
    `slot` has the shape of the `Ids`, and so may give each sample of an entry its own unit.
    """

    slot: Array
    start: Array
    size: Array
    straddles: Array  # Whether some cluster lies in two strata.
    number: Array  # How many units there are. They take the first slots.
    strata: Array  # How many strata there are.

    @classmethod
    def of(cls, ids: Ids) -> "Units":
        if ids.are_plain:
            return cls._of_entries(ids.present)
        units = cls._of_vectors(jax.tree.map(jnp.ravel, ids))
        return units._replace(slot=units.slot.reshape(ids.present.shape))

    @classmethod
    def _of_vectors(cls, ids: Ids) -> "Units":
        present = jnp.asarray(ids.present)
        position = jnp.arange(len(present), dtype=jnp.int32)
        straddles = jnp.asarray(False)

        # Sort the entries by stratum and then by cluster, with the absent ones last.
        clusters = position if ids.clusters is None else jnp.asarray(ids.clusters)
        strata = jnp.zeros_like(position) if ids.strata is None else jnp.asarray(ids.strata)
        order = argsort(clusters, present)
        if ids.strata is not None:
            cluster_goes_on = ~changes(clusters[order]) & jnp.roll(present[order], -1)
            straddles = (cluster_goes_on & changes(strata[order])).any()
            order = order[argsort(strata[order], present[order])]
        slot, start, size = _number_sorted(clusters[order], strata[order], present[order])
        slot = jnp.zeros_like(position).at[order].set(slot)
        is_unit = size > 0
        opens_stratum = is_unit & (start == position)
        return cls(slot, start, size, straddles, number=is_unit.sum(), strata=opens_stratum.sum())

    @classmethod
    def _of_entries(cls, present: PyTree) -> "Units":
        """Each entry is a unit. The arrays are NumPy's or JAX's, as `present` is."""
        xp = present.__array_namespace__()
        through = running_sum(present) if xp is jnp else np.cumsum(present, dtype=np.int32)
        count = through[-1]
        return cls(
            slot=xp.maximum(through - 1, 0),
            start=xp.zeros((), np.int32),
            size=xp.where(xp.arange(len(present), dtype=np.int32) < count, count, 0),
            straddles=xp.asarray(False),
            number=xp.asarray(count, int),
            strata=xp.asarray(count > 0, int),
        )

    @property
    def design(self) -> Design:
        return Design(units=self.number, strata=self.strata)

    def trimmed(self) -> "Units":
        """The same, with room for little more than the units that there are. It is not traced."""
        room = min(size_class(int(self.number), small=128), len(self.size))
        start = np.asarray(self.start)
        size = np.asarray(self.size)
        return self._replace(start=start[:room] if start.ndim else start, size=size[:room])  # type: ignore[arg-type]


def _number_sorted(clusters: Array, strata: Array, present: Array) -> tuple[Array, Array, Array]:
    """The `slot`, `start` and `size` of entries that are sorted by stratum and then by cluster."""
    ends_stratum = changes(strata) | changes(present)
    opens_unit = present & ~previous(~changes(clusters))
    slot = jnp.maximum(running_sum(opens_unit) - 1, 0)
    opens_stratum = ~previous(~ends_stratum)
    first_of_stratum = fill_back(slot[::-1], opens_stratum[::-1])[::-1]
    size_of_stratum = fill_back(slot, ends_stratum) - first_of_stratum + 1

    def by_unit(by_entry: Array) -> Array:
        # Only a unit's first entry is written. The others go out of bounds, and are dropped.
        target = jnp.where(opens_unit, slot, len(slot))
        return jnp.zeros(len(slot), jnp.int32).at[target].set(by_entry, mode="drop")

    return slot, by_unit(first_of_stratum), by_unit(size_of_stratum)
