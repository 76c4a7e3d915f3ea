"""Errors instead of NaN, for code that runs on JAX arrays."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax

from jaxmetrics.definition.outcome import checking

P = ParamSpec("P")
T = TypeVar("T")


def checked(fn: Callable[P, T]) -> Callable[P, T]:
    """`fn`, raising `ValueError` with the cause where a metric inside it would give NaN.

    `fn` may be a metric, or any function that JAX can trace, such as a jitted training step. The
    call waits for the device, so `checked` goes outside `jit`, `vmap` and `grad`. It cannot wrap a
    step that changes Flax NNX objects in place: there, `compute(host=True)` gives the cause.

    >>> jm.checked(jm.mean_squared_error)(jnp.array([1.0, jnp.nan]), jnp.ones(2))
    Traceback (most recent call last):
    ValueError: y_true holds NaN or infinity.
    """
    from jax.experimental import checkify  # Not needed by most programs, and slow to import.

    @wraps(fn)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        # Only arrays pass through the trace, so options and Python results stay as they are.
        flat: list[Any] = []

        def arrays_of_result() -> list[jax.Array]:
            flat[:] = jax.tree.flatten(fn(*args, **kwargs))
            return [x for x in flat[0] if isinstance(x, jax.Array)]

        with checking(True):
            error, arrays = checkify.checkify(arrays_of_result)()
        if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(error)):
            raise TypeError("checked cannot raise inside a trace. Put it outside jit and vmap.")
        if message := error.get():
            raise ValueError(message.removesuffix(" (`check` failed)"))
        (leaves, structure), fresh = flat, iter(arrays)
        return structure.unflatten(next(fresh) if isinstance(x, jax.Array) else x for x in leaves)

    return run
