"""The corners of boxes in each format, and how much two boxes overlap.

Corners are `Pair`s, so a small box keeps its size however far it is from the origin. The leading
axes broadcast, so the same formulas serve paired boxes and tables of all pairs.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.divide import rounded_quotient
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import ratio, unit_scale

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


class Corners(NamedTuple):
    """The least and the greatest coordinates of boxes, with x and y on the last axis."""

    start: Pair
    end: Pair

    @classmethod
    def of(cls, coordinates: Array, format: BoxFormat) -> "Corners":
        """From four numbers on the last axis."""
        # XLA would regroup the sums of constant boxes, and lose the low parts of the pairs.
        coordinates = lax.optimization_barrier(coordinates)
        first = coordinates[..., :2]
        second = coordinates[..., 2:]
        if format == "yxyx":
            return cls(Pair.of(first[..., ::-1]), Pair.of(second[..., ::-1]))
        if format == "xyxy":
            return cls(Pair.of(first), Pair.of(second))
        anchor = Pair.of(first)
        size = Pair.of(second)
        if format == "xywh":
            return cls(anchor, anchor.plus(size))
        backwards = Pair(-size.high / 2, -size.low / 2)
        forwards = Pair(size.high / 2, size.low / 2)
        return cls(anchor.plus(backwards), anchor.plus(forwards))

    @property
    def size(self) -> Array:
        """The width and the height, which are negative if the corners are in the wrong order."""
        return self.start.gap_to(self.end)

    @property
    def area(self) -> Array:
        return self.size[..., 0] * self.size[..., 1]

    def overlap(self, target: "Corners", is_crowd: Array) -> Array:
        """In float32: the IoU, or for a crowd the share of this box that lies in it."""
        unit = unit_scale(jnp.maximum(self.size, target.size))
        intersection, union = _intersection_and_union(self, target, unit)
        whole = jnp.where(is_crowd, _area(self.size, unit), union)
        return rounded_quotient(intersection, jnp.where(intersection > 0, whole, 1))


class CocoOutline(NamedTuple):
    """Boxes in float64, whose overlaps are rounded step by step as COCO's own evaluation does.

    Boxes with decimal coordinates may overlap by exactly a threshold. Only the same roundings then
    give the same match, which the more accurate `Corners` would not.
    """

    x: Array
    y: Array
    width: Array
    height: Array

    @classmethod
    def of(cls, coordinates: Array, format: BoxFormat) -> "CocoOutline":
        first, second, third, fourth = jnp.unstack(coordinates, axis=-1)
        if format == "xywh":
            return cls(first, second, third, fourth)
        if format == "cxcywh":
            return cls(first - third / 2, second - fourth / 2, third, fourth)
        if format == "xyxy":
            return cls(first, second, third - first, fourth - second)
        return cls(second, first, fourth - second, third - first)

    @property
    def area(self) -> Array:
        return _rounded_product(self.width, self.height)

    def overlap(self, target: "CocoOutline", is_crowd: Array) -> Array:
        """The IoU, or for a crowd the share of this box that lies in it."""
        width = _shared_length(self.x, self.width, target.x, target.width)
        height = _shared_length(self.y, self.height, target.y, target.height)
        intersection = _rounded_product(width, height)
        whole = jnp.where(is_crowd, self.area, self.area + target.area - intersection)
        return jnp.minimum(intersection / jnp.where(intersection > 0, whole, 1), 1)


def _shared_length(start: Array, length: Array, other_start: Array, other_length: Array) -> Array:
    end = jnp.minimum(start + length, other_start + other_length)
    return jnp.maximum(end - jnp.maximum(start, other_start), 0)


def _rounded_product(a: Array, b: Array) -> Array:
    """Of two lengths. The maximum keeps a CPU from fusing the product with a later sum."""
    return jnp.maximum(a * b, 0)


def iou(a: Corners, b: Corners) -> Array:
    """The area of the intersection over that of the union, or 0 if both boxes are empty."""
    unit = unit_scale(jnp.maximum(a.size, b.size))
    return ratio(*_intersection_and_union(a, b, unit), 0)


def generalized_iou(a: Corners, b: Corners) -> Array:
    """The IoU, less the share of the least box around both that neither of them covers."""
    hull_size = jnp.maximum(
        jnp.maximum(a.size, b.size), jnp.maximum(a.start.gap_to(b.end), b.start.gap_to(a.end))
    )
    unit = unit_scale(hull_size)
    hull = _area(hull_size, unit)
    _, union = _intersection_and_union(a, b, unit)
    return iou(a, b) - ratio(hull - union, hull, 0)


def _intersection_and_union(a: Corners, b: Corners, unit: Array) -> tuple[Array, Array]:
    shared_size = jnp.minimum(
        jnp.minimum(a.size, b.size), jnp.minimum(a.start.gap_to(b.end), b.start.gap_to(a.end))
    )
    intersection = _area(jnp.maximum(shared_size, 0), unit)
    return intersection, _area(a.size, unit) + (_area(b.size, unit) - intersection)


def _area(size: Array, unit: Array) -> Array:
    """Each axis is scaled by its `unit`, so that no area leaves the range of the floats."""
    scaled = size * unit
    return scaled[..., 0] * scaled[..., 1]
