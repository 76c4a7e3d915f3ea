"""The upper convex hull of a rising staircase of points."""

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.count import segment_max
from jaxmetrics.kernels.cross import height
from jaxmetrics.kernels.loops import in_any_lane
from jaxmetrics.kernels.scan import fill_back
from jaxmetrics.kernels.varying import varying_like


def upper_hull(x: Array, y: Array) -> Array:
    """Which points are corners of the hull. Neither `x` nor `y` falls, and points may repeat.

    This is quickhull on all edges at once: a round drops the points that are not above their edge,
    and makes the highest of the others a corner. The area left above the edges shrinks at least
    fourfold each time, so there are O(log n) rounds. Rounding may pick a false corner, which the
    next round drops.
    """
    x, y = lax.stop_gradient((x, y))
    place = jnp.arange(x.shape[0], dtype=jnp.int32)
    fresh = (place == 0) | (x > jnp.roll(x, 1)) | (y > jnp.roll(y, 1))
    ends = (place == 0) | (place == jnp.where(fresh, place, 0).max())

    def refine(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        corner, alive, _ = carry
        left = jnp.roll(fill_back(place[::-1], corner[::-1])[::-1], 1)
        right = jnp.roll(fill_back(place, corner), -1)
        rise = height((x[left], y[left]), (x, y), (x[right], y[right]))
        alive &= (rise > 0) | ends
        rise = jnp.where(alive & ~corner, rise, 0)
        highest = (rise > 0) & (rise == segment_max(rise, left, x.shape[0])[left])
        updated = (corner & alive) | highest
        return updated, alive, (updated != corner).any()

    def has_changed(carry: tuple[Array, Array, Array]) -> Array:
        _, _, changed = carry
        return in_any_lane(changed)

    start = varying_like((ends, fresh, jnp.asarray(True)), (x, y))
    corner, _, _ = lax.while_loop(has_changed, refine, start)
    return corner
