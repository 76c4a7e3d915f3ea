"""Errors instead of NaN, for code that runs on JAX arrays."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Generic, ParamSpec, TypeVar

import jax

from jaxmetrics.core.define import pickled_name
from jaxmetrics.core.diagnostics import checking
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.statistics.base import PyTree

P = ParamSpec("P")
T = TypeVar("T")


@documented
def checked(fn: Callable[P, T]) -> Callable[P, T]:
    """`fn`, raising `ValueError` with the cause where a metric inside it would give NaN.

    The call waits for the device, so `checked` goes outside `jit`, `vmap` and `grad`.

    Args:
        fn: A metric, or any function that JAX can trace, such as a jitted training step. It may
            change the Flax NNX objects among its arguments. If it raises, they stay as they were.

    Returns:
        A function with the same arguments and result.

    >>> jm.checked(jm.mean_squared_error)(jnp.ones(2), jnp.array([1.0, jnp.nan]))
    Traceback (most recent call last):
    ValueError: y_pred holds NaN or infinity. ...
    """
    return _Checked(fn)


class _Checked(Generic[P, T]):
    def __init__(self, fn: Callable[P, T]) -> None:
        update_wrapper(self, fn)
        self._fn = fn

    def __get__(self, instance: object, owner: type | None = None) -> PyTree:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickled_name(self) or (checked, (self._fn,))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        from jax.experimental import checkify  # Not needed by most programs, and slow to import.

        # Only arrays pass through the trace, so options and Python results stay as they are.
        flat: list[PyTree] = []
        nnx: PyTree = sys.modules.get("flax.nnx")

        def is_stateful(x: object) -> bool:
            return nnx is not None and isinstance(x, nnx.Pytree | nnx.Variable)

        given, layout = jax.tree.flatten((args, kwargs), is_stateful)
        stateful = [x for x in given if is_stateful(x)]

        def arrays_of_result() -> list[jax.Array]:
            # NNX objects may be changed only in the trace that made them, so `fn` gets copies.
            copies = nnx.merge(*nnx.split(stateful), copy=True) if stateful else []
            fresh = iter(copies)
            own_args, own_kwargs = (
                jax.tree.unflatten(layout, [next(fresh) if is_stateful(x) else x for x in given])
                if stateful
                else (args, kwargs)
            )
            result = self._fn(*own_args, **own_kwargs)
            flat[:] = jax.tree.flatten((result, nnx.state(copies) if stateful else None))
            return [x for x in flat[0] if isinstance(x, jax.Array)]

        with checking(True):
            error, arrays = unguarded(checkify.checkify(arrays_of_result))
        if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(error)):
            raise TypeError("checked cannot raise inside a trace. Put it outside jit and vmap.")
        if message := unguarded(error.get):
            raise ValueError(message.removesuffix(" (`check` failed)"))
        (leaves, structure), computed = flat, iter(arrays)
        result, state = structure.unflatten(
            next(computed) if isinstance(x, jax.Array) else x for x in leaves
        )
        if stateful:
            nnx.update(stateful, state)
        return result
