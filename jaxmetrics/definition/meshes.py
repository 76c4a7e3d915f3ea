"""Running on inputs that are sharded over an explicit mesh."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh, use_abstract_mesh


def on_any_mesh(
    fn: Callable[..., Any], result: Callable[..., PartitionSpec] | None = None
) -> Callable[..., Any]:
    """`fn`, for use inside `jit`, with XLA left to partition it whatever the mesh.

    Explicit axes demand an output sharding for every gather, scatter and sort. The result is
    replicated, unless `result` gives its specification from the same arguments.
    """

    @wraps(fn)
    def run(*args: Any) -> Any:
        meshes = [
            get_abstract_mesh(),
            *(jax.typeof(x).sharding.mesh for x in jax.tree.leaves(args)),
        ]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return fn(*args)
        spec = PartitionSpec() if result is None else result(*args)
        with use_abstract_mesh(mesh):
            return auto_axes(fn, axes=mesh.explicit_axes, out_sharding=spec)(*args)

    return run
