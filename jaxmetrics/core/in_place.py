"""`InPlace`: a large host array at its padded size, of which only the two ends are copied.

Copying takes longer than a cheap metric does. XLA reads a buffer in place only if it is aligned,
and a program takes only one length. So it gets an aligned view of the array's middle, whose length
follows from the padded size, and a copy of the ends. It joins them as it reads them.

That is free in a single pass over plain rows. For any other program XLA writes the joined array
out, which takes longer than the host's copy.
"""

from dataclasses import dataclass, field
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.buffers import ALIGNMENT, aligned_empty
from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.core.devices import has_float64
from jaxmetrics.core.padding import padded
from jaxmetrics.inputs.reader import Reading
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.statistics.base import PyTree

BLOCK = 128  # So many cells come from one buffer, as in one step of `kernels/reductions.py`.
LEAST_ROWS = 2**18  # Fewer are copied within the cache.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class InPlace:
    """The cells of an array in their order, and zeros after them."""

    middle: Vector  # A view of the caller's array, from the cell at `offset` on.
    offset: Vector
    ends: Vector  # The first block, and all the blocks after the middle.
    shape: Shape = field(metadata={"static": True})

    def joined(self) -> Array:
        """In a trace: the padded array."""
        last_in_middle = len(self.middle) // BLOCK - 1
        block = lax.iota(jnp.int32, prod(self.shape) // BLOCK)
        from_middle = _blocks_at(self.middle, block * BLOCK - self.offset)
        from_ends = _blocks_at(self.ends, (block - last_in_middle) * BLOCK)
        is_in_middle = (block > 0) & (block <= last_in_middle)
        return jnp.where(is_in_middle[:, None], from_middle, from_ends).reshape(self.shape)


def joined(tree: PyTree) -> PyTree:
    """In a trace: the tree with an array for each `InPlace`."""
    return jax.tree.map(lambda x: x.joined() if _is_in_place(x) else x, tree, is_leaf=_is_in_place)


def _is_in_place(x: object) -> bool:
    return isinstance(x, InPlace)


def _blocks_at(cells: Vector, starts: Array) -> Array:
    """A start that is out of range is clamped."""

    def block_at(start: Array) -> Array:
        return lax.dynamic_slice_in_dim(cells, start, BLOCK, allow_negative_indices=False)

    return jax.vmap(block_at)(starts)


def suits_in_place(definition: MetricDefinition, reading: Reading) -> bool:
    """Whether a call without a mask or groups is large, and takes a single pass on the host."""
    if not (definition.reads_once and reading.on_host) or prod(reading.samples) < LEAST_ROWS:
        return False
    return reading.arrays[0].sample_weight is None and has_float64()


def padded_in_place(x: np.ndarray, length: int) -> InPlace | np.ndarray:
    """As `padded`, for a program that is waited for, and that begins with `joined`."""
    shape = (length, *x.shape[1:])
    size = prod(shape)
    # Padding adds less than an eighth, so every array of this padded size has so many cells.
    middle_size = (size // BLOCK * 7 // 8 - 1) * BLOCK
    fits_blocks = size % BLOCK == 0 and middle_size + BLOCK <= x.size
    is_one_column = x.size == len(x) and x.flags.c_contiguous and x.flags.aligned
    if not (fits_blocks and is_one_column):
        return padded(x, length)
    cells = x.reshape(-1)
    offset = -cells.ctypes.data % ALIGNMENT // x.itemsize
    num_real_ends = BLOCK + x.size - middle_size
    ends = aligned_empty((BLOCK + size - middle_size,), x.dtype)
    ends[:BLOCK] = cells[:BLOCK]
    ends[BLOCK:num_real_ends] = cells[middle_size:]
    ends[num_real_ends:] = 0
    return InPlace(cells[offset : offset + middle_size], np.array(offset, np.int32), ends, shape)
