"""Reading a batch's `clusters=`: 32 bits for each id, the same in every batch and process."""

from hashlib import blake2s
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxmetrics.core.call import Call
from jaxmetrics.core.cluster_shape import is_by_entry, require_cluster_for_each_sample
from jaxmetrics.core.padding import padded, size_class
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, fetched, is_traced
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.types import ArrayLike, Shape, Vector
from jaxmetrics.kernels.draw import GOLDEN_RATIO
from jaxmetrics.uncertainty.estimate import missing_id

INTEGER_KINDS = "iub"  # As `dtype.kind` has them.


class Clusters(NamedTuple):
    """A batch's clusters, as `Sampling` takes them."""

    ids: Vector | None  # A uint32 for each entry of axis 0, or for each sample.
    rows_each: list[np.int32] | None  # For each of the host's arrays, how many rows share an id.


def read_clusters(clusters: ArrayLike | None, arguments: Arguments, call: Call) -> Clusters:
    """On the host the ids are joined into a vector and padded, as the rows are."""
    if clusters is None:
        return Clusters(None, call.rows_each)
    require_aligned(arguments.data | {"clusters": clusters})
    ids = Argument("clusters", clusters, _mask_for(clusters, arguments, call))
    shape = _shape_of_ids(ids.shape, call)
    integers = _host_integers(ids) if ids.on_host else _device_integers(ids)
    numbers = _in_32_bits(integers).reshape(shape)
    if not call.on_host:
        return Clusters(numbers, None)
    vector = np.asarray(numbers).ravel()
    by_id = call._replace(samples=vector.shape)
    return Clusters(padded(vector, size_class(len(vector))), by_id.rows_each)


def _mask_for(clusters: ArrayLike, arguments: Arguments, call: Call) -> np.ndarray | None:
    """The batch's mask on the host. Only ids that can be null are worth a wait for it."""
    present = call.existing_samples()
    where = arguments.where if present is None else present
    are_integers = isinstance(clusters, Array | np.ndarray) and clusters.dtype.kind in INTEGER_KINDS
    if are_integers or is_traced(where):
        return None
    return host_mask(fetched(where))


def _shape_of_ids(shape: Shape, call: Call) -> Shape:
    """That of axis 0 or that of the samples, whichever the user's ids have."""
    num_entries = call.samples[0] if call.samples else 1
    is_lone_id = num_entries == 1 and shape == ()
    if is_lone_id or is_by_entry(shape, num_entries):
        return (num_entries,)
    require_cluster_for_each_sample(shape, num_entries, call)
    return shape


def _device_integers(ids: Argument) -> Vector:
    values = ids.parts.values
    if values.dtype.kind not in INTEGER_KINDS:
        raise TypeError(f"clusters must hold integers, not {values.dtype}.")
    return values


def _host_integers(ids: Argument) -> Vector:
    if ids.missing is not None:
        raise ValueError(missing_id("clusters"))
    labels, codes = ids.distinct
    if any(label != label for label in labels):  # Only NaN differs from itself.
        raise ValueError(missing_id("clusters"))
    values = ids.parts.values
    if ids.parts.categories is None and values.dtype.kind in INTEGER_KINDS:
        return values
    integers = [_as_integer(label) for label in labels]
    return np.array([*integers, 0], np.int64)[codes]  # The 0 is for entries that have no label.


def _as_integer(label: object) -> int:
    """A whole number stands for itself. Any other label is hashed alike in every process."""
    if isinstance(label, int | float) and label % 1 == 0 and -(2**63) <= label < 2**63:
        return int(label)
    return int.from_bytes(blake2s(str(label).encode(), digest_size=8).digest(), signed=True)


def _in_32_bits(integers: Vector) -> Vector:
    """Mix the high half of 64 bits into the low one. An id that fits int32 keeps its bits."""
    if integers.dtype.itemsize != 8:
        return integers.astype(np.uint32)
    high = (integers - integers.astype(np.int32).astype(integers.dtype)) >> 32
    return integers.astype(np.uint32) + high.astype(np.uint32) * GOLDEN_RATIO
