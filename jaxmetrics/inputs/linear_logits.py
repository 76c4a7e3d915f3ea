"""Logits that are given by their factors, so that they need never be held whole."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.compound import ArrayFunction, Compound
from jaxmetrics.inputs.types import ArrayLike, Number, Shape, Vector
from jaxmetrics.statistics.base import PyTree

MOST_WHOLE_COLUMNS = (
    2  # Logits with at most so many columns are small enough to be multiplied out whole.
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearLogits(Compound):
    """What `linear_logits` gives. It has the shape of the logits, so that it can stand for them."""

    __array_ufunc__ = None  # A NumPy number on the left of `*` then defers to `__rmul__`.

    hidden: Vector
    kernel: Vector
    bias: Vector | None
    soft_cap: Vector | None
    scale: Vector | None = None  # Applied last. Folded into a bfloat16 factor, it would round that.
    block_rows: int | None = field(default=None, metadata={"static": True})
    # The explicit axes of a mesh that split the classes and no rows. The runner notes them.
    class_axes: frozenset[Hashable] = field(default=frozenset(), metadata={"static": True})

    @property
    def shape(self) -> Shape:
        return *self.hidden.shape[:-1], self.kernel.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        is_wide = np.float64 in (self.hidden.dtype, self.kernel.dtype)
        return np.dtype(np.float64 if is_wide else np.float32)

    def map_arrays(self, of_rows: ArrayFunction, of_items: ArrayFunction) -> "LinearLogits":
        """Only the host calls this, and it needs copies of the other factors too."""
        no_rows = self.hidden[:0]
        other_factors = jax.tree.map(np.copy, replace(self, hidden=no_rows))
        return replace(other_factors, hidden=of_rows(self.hidden))

    def __getitem__(self, index: Any) -> "LinearLogits | Vector":
        """The logits of some samples. With no sample axis left, they are multiplied out."""
        entries = index if isinstance(index, tuple) else (index,)
        _require_whole_class_axis(entries, self.shape)
        is_traced = any(isinstance(x, jax.core.Tracer) for x in entries)
        hidden = jnp.asarray(self.hidden) if is_traced else self.hidden
        logits = _with_numbers_beside_factors(replace(self, hidden=hidden[index]))
        if logits.ndim > 1:
            return logits
        return logits.reshape(*logits.shape) if logits.on_host else in_full(logits)

    def __mul__(self, number: Number | np.number) -> "LinearLogits":
        return self._scaled(operator.mul, number)

    __rmul__ = __mul__

    def __truediv__(self, number: Number | np.number) -> "LinearLogits":
        return self._scaled(operator.truediv, number)

    def _scaled(self, operation: Callable[[Any, Any], Any], number: object) -> "LinearLogits":
        operand = _single_number(number)
        with np.errstate(all="ignore"):
            scale = operation(1.0, operand)
        if not isinstance(scale, Array) and not np.isfinite(scale):
            raise ValueError(f"Scaled with {number!r}, the logits would not be finite.")
        if self.scale is not None:
            scale = self.scale * scale
        if not isinstance(scale, Array):
            scale = np.asarray(scale)
        return _with_numbers_beside_factors(replace(self, scale=scale))

    def reshape(self, *shape: int) -> "LinearLogits | np.ndarray":
        """The host's logits with other sample axes. Without wide rows they are multiplied out."""
        keeps_class_axis = len(shape) > 1 and shape[-1] == self.shape[-1]
        if keeps_class_axis and self.shape[-1] > MOST_WHOLE_COLUMNS:
            return replace(self, hidden=self.hidden.reshape(*shape[:-1], len(self.kernel)))
        with np.errstate(all="ignore"):
            return in_full(jax.tree.map(lambda x: x.astype(float), self)).reshape(shape)

    def __array__(self, *args: object, **options: object) -> np.ndarray:
        raise TypeError(
            "linear_logits stands for logits in this library's metrics, and is no array."
        )


def linear_logits(
    hidden: ArrayLike,
    kernel: ArrayLike,
    bias: ArrayLike | None = None,
    soft_cap: Number | None = None,
    *,
    block_rows: int | None = None,
) -> LinearLogits:
    """Stands for the logits `hidden @ kernel + bias`, which a metric then never holds whole.

    Every metric that reduces a row's logits to a few numbers takes it, in calls and in streams. It
    makes them for a block of rows at a time, in the gradient too, and in float32 at least. Other
    metrics, such as a multiclass AUC, refuse it. If no factor is a JAX array, it is host data.

    Like an array, the result can be indexed on its sample axes, as in `logits[:, :-1]`, and be
    multiplied or divided by a number, which may be traced. That scales the bias and the cap too.

    Args:
        hidden: The last layer's inputs, of shape (..., features).
        kernel: Its weights, of shape (features, classes). For tied embeddings pass `embedding.T`.
        bias: Its bias, of shape (classes,). An entry of -inf rules its class out, under a cap too.
        soft_cap: A positive number c, for the logits c tanh((hidden @ kernel + bias) / c).
        block_rows: The most rows of logits that a device makes at a time, as a Python integer. It
            trades memory for speed. By default it follows from the platform and the shapes.

    Returns:
        A pytree to pass as `logits=`, or with `true_logits=True` as a teacher's.

    Examples:
        >>> logits = jm.linear_logits(jnp.eye(2), jnp.array([[1.0, 0, 0], [0, 0, 2]]))
        >>> round(jm.cross_entropy(jnp.array([0, 2]), logits=logits).item(), 4)
        0.3955
    """
    hidden_array = _factor("hidden", hidden)
    kernel_array = _factor("kernel", kernel)
    bias_array = _factor("bias", bias)
    cap = _factor("soft_cap", soft_cap)
    if hidden_array is None or kernel_array is None:
        raise TypeError("linear_logits() needs arrays as hidden and kernel.")
    if isinstance(cap, np.ndarray) and not np.all((cap > 0) & (cap < np.inf)):
        raise ValueError(f"soft_cap must be a positive number, not {soft_cap!r}.")
    logits = LinearLogits(hidden=hidden_array, kernel=kernel_array, bias=bias_array, soft_cap=cap)
    logits = replace(logits, block_rows=_checked_block_rows(block_rows))
    _require_matching_shapes(logits)
    return _with_numbers_beside_factors(logits)


def _with_numbers_beside_factors(logits: LinearLogits) -> LinearLogits:
    """Left on the host, a number such as 0.1 could make a call of JAX arrays run in float64."""
    if logits.on_host:
        return logits
    cap, scale = jax.tree.map(jnp.asarray, (logits.soft_cap, logits.scale))
    return replace(logits, soft_cap=cap, scale=scale)


def _single_number(number: Any) -> Vector:
    """The number in the widest floats, on the host unless it is a JAX array."""
    array = number if isinstance(number, Array) else np.asarray(number)
    is_real = any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.integer, jnp.floating))
    if array.ndim or not is_real:
        raise TypeError(
            "linear_logits can be scaled only by a single real number, not by a value of shape "
            f"{array.shape} and type {array.dtype}. Scale the factors instead."
        )
    return array.astype(float)


def _require_whole_class_axis(entries: tuple[Any, ...], shape: Shape) -> None:
    """Refuse an index that does not leave the class axis whole and last."""
    spare_axes = len(shape) - sum(map(_axes_indexed_by, entries))
    if spare_axes < 0:
        raise IndexError(f"Too many indices for linear_logits of shape {shape}.")
    explicit = [x for x in entries if x is not Ellipsis]
    if spare_axes and (len(explicit) == len(entries) or entries[-1] is Ellipsis):
        return
    if not _is_whole_slice(explicit[-1]):
        raise IndexError(
            f"linear_logits of shape {shape} can be indexed only on its sample axes, but this "
            "index reaches the last axis, of classes. Index the kernel's columns instead, or rule "
            "classes out with a bias of -inf."
        )


def _axes_indexed_by(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    array = entry if isinstance(entry, Array) else np.asarray(entry)
    return array.ndim if array.dtype == bool else 1


def _is_whole_slice(entry: object) -> bool:
    return isinstance(entry, slice) and all(
        x is None for x in (entry.start, entry.stop, entry.step)
    )


def _require_matching_shapes(logits: LinearLogits) -> None:
    hidden = logits.hidden
    kernel = logits.kernel
    if kernel.ndim != 2 or hidden.ndim < 2 or hidden.shape[-1] != kernel.shape[0]:
        raise ValueError(
            f"hidden has shape {hidden.shape} and kernel has shape {kernel.shape}, but they "
            "must be (..., features) and (features, classes). Transpose a table of embeddings."
        )
    _require_shape("bias", logits.bias, kernel.shape[-1:])
    _require_shape("soft_cap", logits.soft_cap, ())


def _checked_block_rows(rows: object) -> int | None:
    if rows is None:
        return None
    if isinstance(rows, bool) or not isinstance(rows, int | np.integer) or rows < 1:
        raise ValueError(f"block_rows must be a positive integer that is not traced, not {rows!r}.")
    return int(rows)


def _require_shape(name: str, factor: Vector | None, shape: Shape) -> None:
    if factor is not None and factor.shape != shape:
        raise ValueError(f"{name} has shape {factor.shape}, but it must have shape {shape}.")


def _factor(name: str, value: ArrayLike | None) -> Vector | None:
    """A JAX array stays as it is, and anything else becomes a copy in floats."""
    from jaxmetrics.inputs.argument import Argument  # That module imports this one.

    if value is None or isinstance(value, Array):
        return value
    numbers = Argument(name, value).numbers()
    return np.array(numbers, float if numbers.dtype.kind in "biu" else numbers.dtype)


def is_linear(x: object) -> bool:
    return isinstance(x, LinearLogits)


def in_full(argument: PyTree) -> PyTree:
    """The argument with its logits multiplied out, if it is `LinearLogits`."""
    if not is_linear(argument):
        return argument
    if argument.on_host:
        return _from_product(np, argument.hidden @ argument.kernel, argument)
    return _from_product(jnp, _product(argument), argument)


def _product(logits: LinearLogits) -> Array:
    with jax.numpy_dtype_promotion("standard"):  # A kernel may be wider than what it multiplies.
        return jnp.matmul(logits.hidden, logits.kernel, preferred_element_type=logits.dtype)


def _from_product(xp: ModuleType, product: Vector, factors: LinearLogits) -> Vector:
    """The logits, from the product of their first two factors. `xp` is NumPy or `jax.numpy`."""

    def biased(z: Vector, bias: Vector) -> Vector:
        return z + xp.broadcast_to(bias.astype(z.dtype), z.shape)

    bias = factors.bias
    if bias is None:
        return _capped_and_scaled(xp, product, factors)
    if factors.soft_cap is None and factors.scale is None:
        return biased(product, bias)
    # The cap would lift -inf to a finite logit. Both it and the scale would get a NaN gradient.
    is_ruled_out = xp.isneginf(bias)
    logits = _capped_and_scaled(xp, biased(product, xp.where(is_ruled_out, 0, bias)), factors)
    return biased(logits, xp.where(is_ruled_out, _scaled_minus_infinity(xp, factors.scale), 0))


def _capped_and_scaled(xp: ModuleType, z: Vector, factors: LinearLogits) -> Vector:
    if factors.soft_cap is not None:
        # A cap in a JAX array has not been checked, so a bad one makes the logits NaN.
        cap = xp.where(factors.soft_cap > 0, factors.soft_cap.astype(z.dtype), np.nan)
        z = cap * xp.tanh(z / cap)
    return z if factors.scale is None else z * factors.scale.astype(z.dtype)


def _scaled_minus_infinity(xp: ModuleType, scale: Vector | None) -> Vector | float:
    """-inf × scale, as in an array of logits, but with no gradient."""
    if scale is None:
        return -np.inf
    return xp.where(scale > 0, -np.inf, xp.where(scale < 0, np.inf, np.nan))
