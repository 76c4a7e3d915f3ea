"""`checked`: errors instead of NaN, for code that runs on JAX arrays."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

import jax

from jaxmetrics.core.define import pickled_name
from jaxmetrics.core.diagnostics import checking
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.statistics.base import Function, PyTree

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
    """What `checked` returns. It is a class so that it can be pickled."""

    def __init__(self, fn: Callable[P, T]) -> None:
        update_wrapper(self, fn)
        self._fn = fn

    def __get__(self, instance: object, owner: type | None = None) -> object:
        """Bind to an instance as a function does, so that `checked` can decorate a method."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickled_name(self) or (checked, (self._fn,))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        from jax.experimental import checkify  # Not needed by most programs, and slow to import.

        call = _TracedCall(self._fn, args, kwargs)
        with checking(True):
            error, arrays = unguarded(checkify.checkify(call.arrays_of_result))
        if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(error)):
            raise TypeError("checked cannot raise inside a trace. Put it outside jit and vmap.")
        if message := unguarded(error.get):
            raise ValueError(message.removesuffix(" (`check` failed)"))
        return call.complete(arrays)


class _TracedCall:
    """One call of a user's function, in a form that `checkify` can trace.

    Only the result's JAX arrays pass through the trace, so options and Python results stay as they
    are. Flax NNX objects may be changed only in the trace that made them. So the function gets
    copies of those, and the originals take their state once no check has failed.
    """

    def __init__(self, fn: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self._fn = fn
        self._arguments = (args, kwargs)
        self._nnx: Any = sys.modules.get("flax.nnx")  # None unless the user has imported it.
        leaves = jax.tree.leaves(self._arguments, self._is_nnx_object)
        self._nnx_objects = [leaf for leaf in leaves if self._is_nnx_object(leaf)]

    def _is_nnx_object(self, value: object) -> bool:
        return self._nnx is not None and isinstance(value, self._nnx.Pytree | self._nnx.Variable)

    def arrays_of_result(self) -> list[jax.Array]:
        """In the trace: call the function, and remember all of its result but the arrays."""
        if self._nnx_objects:
            outputs = self._call_with_copies()
        else:
            args, kwargs = self._arguments
            outputs = (self._fn(*args, **kwargs), None)
        self._leaves, self._structure = jax.tree.flatten(outputs)
        return [leaf for leaf in self._leaves if isinstance(leaf, jax.Array)]

    def _call_with_copies(self) -> tuple[PyTree, PyTree]:
        """The function's result, and the state in which it leaves copies of the NNX objects."""
        copies = self._nnx.merge(*self._nnx.split(self._nnx_objects), copy=True)
        unused_copies = iter(copies)
        args, kwargs = jax.tree.map(
            lambda leaf: next(unused_copies) if self._is_nnx_object(leaf) else leaf,
            self._arguments,
            is_leaf=self._is_nnx_object,
        )
        return self._fn(*args, **kwargs), self._nnx.state(copies)

    def complete(self, arrays: list[jax.Array]) -> PyTree:
        """After the trace: update the NNX objects, and give the result with its computed arrays."""
        computed = iter(arrays)
        leaves = [next(computed) if isinstance(x, jax.Array) else x for x in self._leaves]
        result, state = jax.tree.unflatten(self._structure, leaves)
        if self._nnx_objects:
            self._nnx.update(self._nnx_objects, state)
        return result
