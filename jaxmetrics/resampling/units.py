"""What is resampled: rows, sequences or clusters, perhaps within strata."""

from datetime import date, timedelta
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.estimate import Design, missing_id
from jaxmetrics.core.padding import size_class
from jaxmetrics.inputs.arguments import Arguments, is_traced
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.types import Vector
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.order import changes, previous
from jaxmetrics.statistics.rows import Rows


class Ids(NamedTuple):
    """For each entry of axis 0: whether it has a row present, its cluster and its stratum."""

    present: Vector
    clusters: Vector | None
    strata: Vector | None

    @classmethod
    def of(cls, data: Arguments, size: int, clusters: PyTree, stratify: PyTree) -> "Ids":
        """`stratify=True` takes the truth for the strata."""
        if data.sample_ndim < 1:
            raise ValueError("Axis 0 is resampled, so sample_ndim must be at least 1.")
        present, where = np.ones(size, bool), data.where
        if where is not None:
            present = where.astype(bool).reshape(len(where), -1).any(1) & present
        strata = (data.y_true if stratify else None) if isinstance(stratify, bool) else stratify
        ids = cls(
            present,
            _numbered("clusters", clusters, size, present),
            _numbered("stratify", strata, size, present),
        )
        if stratify is True and ids.clusters is not None and not is_traced(ids):
            kept, clusters, strata = map(np.asarray, ids)
            pairs = np.unique(np.stack([clusters[kept], strata[kept]]), axis=1)
            if pairs.shape[1] > len(np.unique(pairs[0])):
                raise ValueError(
                    "stratify=True makes a stratum of each class, but a cluster must lie within "
                    "one stratum, and some hold several classes. Leave stratify out, or pass a "
                    "stratum that is the same for all of a cluster's rows, such as whether it has "
                    "a positive."
                )
        return ids

    def can_resample(self) -> bool:
        """On the host, with every entry present: whether some stratum has two units."""
        units = len(self.present) if self.clusters is None else len(np.unique(self.clusters))
        return units > (1 if self.strata is None else len(np.unique(self.strata)))


def _numbered(name: str, ids: PyTree, size: int, present: Vector) -> Vector | None:
    if ids is None:
        return None
    if not isinstance(ids, jax.Array | Argument):
        ids = Argument(name, ids, None if is_traced(present) else np.asarray(present))
    if ids.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} has shape {ids.shape}, but it needs one id for each of the {size} entries of "
            "axis 0."
        )
    if isinstance(ids, jax.Array):
        if name == "clusters" and jnp.issubdtype(ids.dtype, jnp.inexact):
            raise TypeError(f"{name} must hold integers, not {ids.dtype}.")
        return ids.ravel()
    found = ids.distinct[0]
    if ids.missing is not None or any(x != x for x in found):
        raise ValueError(missing_id(name))
    if any(isinstance(x, float) and not x.is_integer() for x in found):
        raise ValueError(f"{name} must hold labels or whole numbers, not continuous values.")
    is_time = bool(found) and (
        isinstance(found[0], date | timedelta | np.datetime64 | np.timedelta64)
    )
    ordered = sorted(found) if is_time else ids.classes
    return ids.encoded({x: i for i, x in enumerate(ordered)}).ravel()


class Units(NamedTuple):
    """Maps the entries of axis 0 to resampling units (rows or clusters), and each to its stratum.

    Entry i belongs to unit `slot[i]`, and unit j is replaced by one of `start[j] + range(size[j])`.
    Units with no row present get no number, so that masking rows gives the draws of dropping them.
    """

    slot: Array
    start: Array
    size: Array
    straddles: Array  # Whether some cluster lies in two strata.

    @classmethod
    def of(cls, ids: Ids) -> "Units":
        rows = Rows(len(ids.present), present=jnp.asarray(ids.present))
        place = jnp.arange(rows.size, dtype=jnp.int32)
        present, straddles = rows.hide(jnp.ones(rows.size, bool), False), jnp.asarray(False)
        if ids.clusters is None and ids.strata is None:
            slot = running_sum(present) - 1
            size = jnp.where(place < rows.count(), rows.count(), 0)
            return cls(jnp.maximum(slot, 0), jnp.zeros((), jnp.int32), size, straddles)
        clusters, strata = (
            otherwise if x is None else jnp.asarray(x)
            for x, otherwise in zip(ids[1:], (place, jnp.zeros_like(place)), strict=True)
        )
        order = argsort(clusters, present)
        if ids.strata is not None:
            inside = ~changes(clusters[order]) & jnp.roll(present[order], -1)
            straddles = (inside & changes(strata[order])).any()
            order = order[argsort(strata[order], present[order])]
        present, ends = present[order], changes(strata[order]) | changes(present[order])
        opens = present & ~previous(~changes(clusters[order]))
        slot = jnp.maximum(running_sum(opens) - 1, 0)
        first = fill_back(slot[::-1], ~previous(~ends)[::-1])[::-1]
        start, size = (
            jnp.zeros_like(place).at[jnp.where(opens, slot, rows.size)].set(x, mode="drop")
            for x in (first, fill_back(slot, ends) - first + 1)
        )
        return cls(jnp.zeros_like(place).at[order].set(slot), start, size, straddles)

    @property
    def design(self) -> Design:
        xp, is_unit = self.size.__array_namespace__(), self.size > 0
        opens = is_unit & (self.start == xp.arange(len(self.size), dtype=np.int32))
        return Design(is_unit.sum(), opens.sum())

    def trimmed(self) -> "Units":
        """With room for little more than the units that there are, which must be concrete."""
        room = min(size_class(int(np.count_nonzero(self.size)), small=128), len(self.size))
        start, size = (np.asarray(x) for x in (self.start, self.size))
        return self._replace(start=start[:room] if start.ndim else start, size=size[:room])  # type: ignore[arg-type]
