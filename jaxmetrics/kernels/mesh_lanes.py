"""Which devices work on which rows, for a loop that must not wait on the network in every step."""

from collections.abc import Collection, Hashable, Sequence
from math import prod
from typing import NamedTuple

import jax
from jax import Array, P, lax
from jax.sharding import AbstractMesh, NamedSharding


class Classes(NamedTuple):
    """How many classes there are, and the axes of a mesh that are known to split them."""

    size: int
    mesh_axes: Collection[Hashable]


class MeshLanes(NamedTuple):
    """Lanes of rows, of which each device has one.

    A trace does not know how automatic axes shard an array, and XLA would move the kernel in every
    step of a loop. So the loop's inputs are given this layout before it, whichever they had.
    """

    mesh: AbstractMesh
    axes: tuple[tuple[Hashable, ...], ...]  # For each sample axis, the mesh's axes that split it.
    num_classes: int

    @classmethod
    def of(cls, samples: tuple[int, ...], arrays: Sequence[Array], classes: Classes) -> "MeshLanes":
        """An axis of the mesh splits the classes, or else the first sample axis that it divides."""
        mesh = jax.sharding.get_abstract_mesh()
        if mesh.empty:
            mesh = max((jax.typeof(x).sharding.mesh for x in arrays), key=lambda m: m.size)
        free = [name for name in mesh.auto_axes if name not in classes.mesh_axes]
        axes = []
        for length in samples:
            names = _axes_that_divide(length, free, mesh)
            free = [name for name in free if name not in names]
            axes.append(names)
        return cls(mesh, tuple(axes), classes.size)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(prod(self.mesh.shape[name] for name in names) for names in self.axes)

    def pin(self, x: Array, start: int) -> Array:
        """Give each device its lane of `x`, whose axes of lanes begin at `start`.

        The mesh's other axes may split only the classes. Split features would split the product's
        sums, and the devices would then exchange logits.
        """
        lanes = [names or None for names in self.axes]
        inner_shape = x.shape[start + len(lanes) :]
        inner = [P.UNCONSTRAINED if size == self.num_classes else None for size in inner_shape]
        spec = P(*[None] * start, *lanes, *inner)
        return lax.with_sharding_constraint(x, NamedSharding(self.mesh, spec))

    def copy_to_each(self, x: Array) -> Array:
        """`x` for each lane. Its gradient is then summed over the devices here, and only here."""
        return self.pin(lax.broadcast(x, self.shape), start=0)


def _axes_that_divide(
    length: int, names: Sequence[Hashable], mesh: AbstractMesh
) -> tuple[Hashable, ...]:
    divisors = []
    for name in names:
        if length % mesh.shape[name] == 0:
            divisors.append(name)
            length //= mesh.shape[name]
    return tuple(divisors)
