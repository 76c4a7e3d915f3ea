"""A function of rows, applied piece by piece: on each device's share, and a block at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxmetrics.kernels.mesh_lanes import Classes, MeshLanes
from jaxmetrics.kernels.reductions import devices_of, sum_rows
from jaxmetrics.kernels.varying import varying_axes

if TYPE_CHECKING:  # It is slow to import.
    from jax.extend.core import Jaxpr

# A CPU is fastest on few rows. An accelerator's matrix units need more to be kept busy.
BLOCK_ROWS = 128
MOST_BLOCK_ROWS = 512
BLOCK_ROWS_ON_ACCELERATOR = 1024
BLOCK_CELLS = 2**22
WIDEST = 2**18  # A wider row is a whole sequence, of which a block holds fewer.
Arrays = list[Array]
ByPosition = dict[int, Array]  # Arrays for some of a function's inputs, keyed by their position.


def default_block_rows(features: int, width: int) -> int:
    """How many rows a device takes in a step, if each makes `width` logits from `features`.

    Every step reads the kernel and adds to its gradient, which only many rows make up for. With no
    more rows than features, a block is no larger than the kernel.
    """
    rows = BLOCK_ROWS_ON_ACCELERATOR
    if jax.default_backend() == "cpu":
        rows = min(max(features, BLOCK_ROWS), MOST_BLOCK_ROWS)
    return max(min(rows, rows * WIDEST // width), BLOCK_CELLS // width, 1)


class Tiling(NamedTuple):
    """Rows as (steps, *lanes, rows). Steps run in turn, and lanes side by side.

    In a loop on a mesh, each device has one lane. A lane adds up its own gradient of what all lanes
    share, so that this crosses devices after the loop and not in every step.
    """

    samples: tuple[int, ...]
    lanes: tuple[int, ...]
    steps: int
    rows: int
    on_mesh: MeshLanes | None = None

    @classmethod
    def in_one_step(cls, samples: tuple[int, ...], arrays: Sequence[Array]) -> "Tiling":
        """The rows stay where they are.

        XLA gathers an array to join two axes that are sharded. Which those are is not known in a
        trace, so each sample axis is cut into as many lanes as could be on different devices.
        """
        devices = devices_of(*arrays)
        lanes = tuple(gcd(x, devices) for x in samples) if devices > 1 else ()
        return cls(samples, lanes, steps=1, rows=prod(samples) // prod(lanes))

    @classmethod
    def in_blocks(
        cls, samples: tuple[int, ...], arrays: Sequence[Array], block_rows: int, classes: Classes
    ) -> "Tiling":
        """A device has at most `block_rows` in a step."""
        if prod(samples) <= block_rows:
            return cls.in_one_step(samples, arrays)
        on_mesh = MeshLanes.of(samples, arrays, classes) if devices_of(*arrays) > 1 else None
        lanes = () if on_mesh is None else on_mesh.shape
        length = prod(samples) // prod(lanes)
        steps = -(-length // block_rows)
        return cls(samples, lanes, steps, -(-length // steps), on_mesh)

    @property
    def is_padded(self) -> bool:
        return self.steps * self.rows * prod(self.lanes) > prod(self.samples)

    def split(self, x: Array) -> Array:
        """Cut the sample axes into (steps, *lanes, rows). Rows of zeros fill the last step."""
        count = len(self.lanes)
        tail = x.shape[len(self.samples) :]
        if count:
            x = x.reshape(*np.c_[self.lanes, self._inner].ravel(), *tail)
            x = jnp.moveaxis(x, range(0, 2 * count, 2), range(count))
        x = x.reshape(*self.lanes, -1, *tail)
        spare = self.steps * self.rows - x.shape[count]
        x = jnp.pad(x, [(0, spare if axis == count else 0) for axis in range(x.ndim)])
        return jnp.moveaxis(x.reshape(*self.lanes, self.steps, self.rows, *tail), count, 0)

    def join(self, x: Array) -> Array:
        """Join (steps, *lanes, rows) into one axis of rows, in the order of the samples."""
        count = len(self.lanes)
        tail = x.shape[len(self.lanes) + 2 :]
        x = jnp.moveaxis(x, 0, count).reshape(*self.lanes, -1, *tail)
        x = lax.slice_in_dim(x, 0, prod(self._inner), axis=count)
        if count:
            x = x.reshape(*self.lanes, *self._inner, *tail)
            x = jnp.moveaxis(x, range(count), range(0, 2 * count, 2))
        return x.reshape(-1, *tail)

    @property
    def _inner(self) -> tuple[int, ...]:
        """The length of each sample axis within one lane."""
        if not self.lanes:
            return self.samples
        return tuple(x // y for x, y in zip(self.samples, self.lanes, strict=True))

    def map(self, fn: Callable[[Any], tuple[Any, Any]], pieces: Any) -> tuple[Any, Any]:
        """`fn(piece)` gives results to be stacked, and single floats to be summed."""
        if self.steps == 1 and self.on_mesh is None:
            for _ in self.lanes:
                fn = jax.vmap(fn)
            results, sums = fn(jax.tree.map(lambda x: x[0], pieces))
            return jax.tree.map(lambda x: x[None], results), jax.tree.map(jnp.sum, sums)
        first = jax.tree.map(lambda x: x[(0,) * (1 + len(self.lanes))], pieces)
        # What the function closes over, such as the kernel, must be differentiated too.
        closed, shapes = jax.make_jaxpr(fn, return_shape=True)(first)
        count = len(jax.tree.leaves(shapes[0]))
        outputs = self._loop(closed.jaxpr, count, closed.consts, jax.tree.leaves(pieces))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    def _loop(self, jaxpr: "Jaxpr", count: int, shared: Arrays, pieces: Arrays) -> Arrays:
        """`_in_steps` in each lane, with the sums of all lanes added up."""
        loop = partial(_in_steps, jaxpr, count)
        if self.on_mesh is None:
            return loop(shared, pieces)
        lane_axes = [1] * count + [0] * (len(jaxpr.outvars) - count)
        for _ in self.lanes:
            loop = jax.vmap(loop, in_axes=(0, 1), out_axes=lane_axes)
        shared = [self.on_mesh.copy_to_each(jnp.asarray(x)) for x in shared]
        pieces = [self.on_mesh.pin(x, start=1) for x in pieces]
        outputs = loop(shared, pieces)
        return [*outputs[:count], *map(jnp.sum, outputs[count:])]


def _stepwise(jaxpr: "Jaxpr", count: int, shared: Arrays, pieces: Arrays) -> Arrays:
    """The first `count` results are stacked, and the rest summed."""
    step = jax.checkpoint(
        lambda piece: jax.core.eval_jaxpr(jaxpr, shared, *piece), prevent_cse=False
    )
    outputs = lax.map(step, pieces)
    return [*outputs[:count], *map(sum_rows, outputs[count:])]


_in_steps = jax.custom_jvp(_stepwise, nondiff_argnums=(0, 1))


@partial(_in_steps.defjvp, symbolic_zeros=True)
def _in_steps_jvp(
    jaxpr: "Jaxpr", count: int, primals: tuple[Arrays, Arrays], tangents: tuple[Arrays, Arrays]
) -> tuple[Arrays, Arrays]:
    """Each step takes a sum's whole gradient while its block is at hand, so none is made twice.

    The stacked results get the usual derivative, which does make them twice. JAX drops whichever of
    these slopes are not used.
    """
    shared, pieces = primals
    shared_slopes, piece_slopes = tangents
    slopes = {
        i: x
        for i, x in enumerate([*shared_slopes, *piece_slopes])
        if not isinstance(x, SymbolicZero) and x.dtype != jax.dtypes.float0
    }
    stepwise, moving = _restrict_to_moving(partial(_stepwise, jaxpr, count), shared, pieces, slopes)
    # Inside `shard_map`, a replicated array's gradient would be that of all devices' sums.
    if any(varying_axes(x) != varying_axes(primals) for x in moving.values()):
        return jax.jvp(stepwise, (moving,), (slopes,))

    outputs, gradients = _steps_with_gradients(jaxpr, count, shared, pieces, slopes)
    sum_slopes = [
        _slope_of_sum(by_step, gradient, slopes)
        for by_step, gradient in zip(outputs[count:], gradients, strict=True)
    ]
    results = [*outputs[:count], *map(sum_rows, outputs[count:])]
    _, plain_slopes = jax.jvp(stepwise, (moving,), (slopes,))
    return results, [*plain_slopes[:count], *sum_slopes]


def _restrict_to_moving(
    fn: Callable[[Arrays, Arrays], Arrays], shared: Arrays, pieces: Arrays, slopes: ByPosition
) -> tuple[Callable[[ByPosition], Arrays], ByPosition]:
    """`fn(shared, pieces)` as a function of only the arrays that have a slope, and those arrays."""
    arrays = [*shared, *pieces]

    def moved(moving: ByPosition) -> Arrays:
        inputs = [moving.get(i, x) for i, x in enumerate(arrays)]
        return fn(inputs[: len(shared)], inputs[len(shared) :])

    return moved, {i: arrays[i] for i in slopes}


def _steps_with_gradients(
    jaxpr: "Jaxpr", count: int, shared: Arrays, pieces: Arrays, slopes: ByPosition
) -> tuple[Arrays, list[ByPosition]]:
    """The outputs of all steps, stacked, and the gradient of each output that is to be summed.

    The gradients of the shared arrays are added up over the steps. Those of the pieces are stacked.
    """
    start = len(shared)
    summed = range(count, len(jaxpr.outvars))

    def of_piece(piece: Arrays) -> tuple[Arrays, list[ByPosition]]:
        fn, at = _restrict_to_moving(
            lambda a, b: jax.core.eval_jaxpr(jaxpr, a, *b), shared, piece, slopes
        )
        return _outputs_and_gradients(fn, at, summed)

    def step(
        totals: list[ByPosition], numbered: tuple[Array, Arrays]
    ) -> tuple[list[ByPosition], tuple[Arrays, list[ByPosition]]]:
        outputs, gradients = _kept_in_the_loop(of_piece, *numbered)
        totals = [
            {i: x + gradient[i] for i, x in total.items()}
            for total, gradient in zip(totals, gradients, strict=True)
        ]
        by_row = [{i: x for i, x in gradient.items() if i >= start} for gradient in gradients]
        return totals, (outputs, by_row)

    zeros = {i: jnp.zeros_like(shared[i], _wide(shared[i])) for i in slopes if i < start}
    numbered = jnp.arange(len(pieces[0])), pieces
    totals, stacked = lax.scan(step, [zeros] * len(summed), numbered)
    outputs, by_row = stacked
    return outputs, [a | b for a, b in zip(totals, by_row, strict=True)]


def _outputs_and_gradients(
    fn: Callable[[ByPosition], Arrays], at: ByPosition, positions: range
) -> tuple[Arrays, list[ByPosition]]:
    """All of `fn(at)`, and the gradient of the output at each of these positions."""
    if not positions:
        return fn(at), []

    def select_output(position: int, inputs: ByPosition) -> tuple[Array, Arrays]:
        outputs = fn(inputs)
        return outputs[position], outputs

    passes = [jax.grad(partial(select_output, k), has_aux=True)(at) for k in positions]
    _, outputs = passes[0]
    return outputs, [gradient for gradient, _ in passes]


def _slope_of_sum(by_step: Array, gradient: ByPosition, slopes: ByPosition) -> Array:
    """The inner product of a sum's gradient with the inputs' slopes, in the type of the sum."""
    dtype = by_step.dtype
    products = ((x.astype(dtype) * slopes[i].astype(dtype)).sum() for i, x in gradient.items())
    return sum(products, jnp.zeros_like(by_step[0]))


def _kept_in_the_loop(fn: Callable[[Arrays], Any], number: Array, piece: Arrays) -> Any:
    """`fn(piece)`. JAX hoists its broadcasts, to be read from memory, unless a branch hides them.

    To JAX the branch depends on the step's `number`. XLA sees that it does not, and removes it.
    """
    if jax.default_backend() != "cpu":
        return fn(piece)
    return lax.cond(lax.eq(number, number), fn, fn, piece)


def _wide(x: Array) -> np.dtype:
    return jnp.result_type(x.dtype, np.float32)
