"""What is resampled: rows, sequences or clusters, perhaps within strata."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.arrays import as_numpy, padded
from jaxmetrics.definition.call import Call
from jaxmetrics.definition.classes import Column
from jaxmetrics.definition.layout import per_row
from jaxmetrics.kernels.draw import draw_counts
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.order import changes, previous
from jaxmetrics.statistics.rows import Rows


class Ids(NamedTuple):
    """The cluster and the stratum of each flat row."""

    clusters: Any
    strata: Any

    @classmethod
    def of(cls, call: Call, y_true: Any, clusters: Any, stratify: Any) -> "Ids":
        """From an id for each entry of axis 0. `stratify=True` takes the truth for the strata."""
        samples = call.samples
        if not samples:
            raise ValueError("Axis 0 is resampled, so sample_ndim must be at least 1.")
        if isinstance(stratify, bool):
            stratify = y_true if stratify else None
        if clusters is None and len(samples) > 1:
            clusters = np.arange(samples[0], dtype=np.int32)
        return cls(_flat("clusters", clusters, call), _flat("stratify", stratify, call))


def _flat(name: str, ids: Any, call: Call) -> Any:
    if ids is None:
        return None
    samples = call.samples
    ids = ids if isinstance(ids, jax.Array) else as_numpy(name, ids)
    if ids.shape not in (samples[:1], (samples[0], 1)):
        raise ValueError(
            f"{name} has shape {ids.shape}, but it needs one id for each of the {samples[0]} "
            "entries of axis 0."
        )
    ids = per_row(name, ids.reshape(-1, *(1 for _ in samples[1:])), samples)
    if isinstance(ids, jax.Array):
        if name == "clusters" and jnp.issubdtype(ids.dtype, jnp.inexact):
            raise TypeError(f"{name} must hold integers, not {ids.dtype}.")
        return ids
    where = call.data.where[: len(ids)] if call.on_host and call.data.where is not None else None
    column = Column(name, ids.astype(np.int64) if ids.dtype.kind in "mM" else ids, where)
    codes = column.encoded(column.classes)
    return padded(codes, len(call.data.y_pred)) if call.on_host else codes


class Units(NamedTuple):
    """Each row's slot, and for each slot the range of slots from which it draws.

    Units with no row present take no slot, so that masking rows gives the draws of dropping them.
    """

    slot: Array
    start: Array
    size: Array
    straddles: Array  # Whether some cluster lies in two strata.

    @classmethod
    def of(cls, rows: Rows, ids: Ids) -> "Units":
        rows = rows.ungrouped().unweighted()
        place = jnp.arange(rows.size, dtype=jnp.int32)
        present, straddles = rows.hide(jnp.ones(rows.size, bool), False), jnp.asarray(False)
        if ids.clusters is None and ids.strata is None:
            slot = place if rows.present is None else running_sum(present.astype(jnp.int32)) - 1
            size = jnp.where(place < rows.count(), rows.count(), 0)
            return cls(jnp.maximum(slot, 0), jnp.zeros((), jnp.int32), size, straddles)
        clusters, strata = (
            otherwise if x is None else x
            for x, otherwise in zip(ids, (place, jnp.zeros_like(place)), strict=True)
        )
        order = argsort(clusters, present)
        if ids.strata is not None:
            inside = ~changes(clusters[order]) & jnp.roll(present[order], -1)
            straddles = (inside & changes(strata[order])).any()
            order = order[argsort(strata[order], present[order])]
        present, ends = present[order], changes(strata[order]) | changes(present[order])
        opens = present & ~previous(~changes(clusters[order]))
        slot = jnp.maximum(running_sum(opens.astype(jnp.int32)) - 1, 0)
        first = fill_back(slot[::-1], ~previous(~ends)[::-1])[::-1]
        start, size = (
            jnp.zeros_like(place).at[jnp.where(opens, slot, rows.size)].set(x, mode="drop")
            for x in (first, fill_back(slot, ends) - first + 1)
        )
        return cls(jnp.zeros_like(place).at[order].set(slot), start, size, straddles)

    def draw(self, key: Array, number: Array) -> Array:
        """How often each slot occurs in the resample of that number."""
        return draw_counts(jax.random.fold_in(key, number), self.start, self.size)
