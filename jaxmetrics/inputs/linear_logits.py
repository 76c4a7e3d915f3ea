"""Logits that are given by their factors, so that they need never be held whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.types import ArrayLike, Number, Shape, Vector
from jaxmetrics.statistics.base import PyTree

MOST_WHOLE_COLUMNS = (
    2  # Logits with at most so many columns are small enough to be multiplied out whole.
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearLogits:
    """What `linear_logits` gives. It has the shape of the logits, so that it can stand for them."""

    hidden: Vector
    kernel: Vector
    bias: Vector | None
    soft_cap: Vector | None

    @property
    def on_host(self) -> bool:
        return all(isinstance(x, np.ndarray) for x in jax.tree.leaves(self))

    @property
    def shape(self) -> Shape:
        return *self.hidden.shape[:-1], self.kernel.shape[-1]

    @property
    def ndim(self) -> int:
        return self.hidden.ndim

    @property
    def dtype(self) -> np.dtype:
        is_wide = np.float64 in (self.hidden.dtype, self.kernel.dtype)
        return np.dtype(np.float64 if is_wide else np.float32)

    def __len__(self) -> int:
        return len(self.hidden)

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
) -> LinearLogits:
    """Stands for the logits `hidden @ kernel + bias`, which a metric then never holds whole.

    Every metric that reduces a row's logits to a few numbers takes it, in calls and in streams. It
    makes them for a block of rows at a time, in the gradient too, and in float32 at least. Other
    metrics, such as a multiclass AUC, refuse it. If no factor is a JAX array, it is host data.

    Args:
        hidden: The last layer's inputs, of shape (..., features).
        kernel: Its weights, of shape (features, classes). For tied embeddings pass `embedding.T`.
        bias: Its bias, of shape (classes,). An entry of -inf rules its class out, under a cap too.
        soft_cap: A positive number c, for the logits c tanh((hidden @ kernel + bias) / c).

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
    _require_matching_shapes(logits)
    if isinstance(cap, np.ndarray) and not logits.on_host:
        # Left on the host, a cap such as 0.1 could make a call of JAX arrays run in float64.
        return replace(logits, soft_cap=jnp.array(cap))
    return logits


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


def map_rows(fn: Callable[[np.ndarray], np.ndarray], tree: PyTree) -> PyTree:
    """Applies `fn` to each host array that has an axis of rows. Any other factor is copied."""

    def mapped(leaf: Any) -> Any:
        if not is_linear(leaf):
            return fn(leaf)
        other_factors = jax.tree.map(np.copy, replace(leaf, hidden=None))
        return replace(other_factors, hidden=fn(leaf.hidden))

    return jax.tree.map(mapped, tree, is_leaf=is_linear)


def is_linear(x: object) -> bool:
    return isinstance(x, LinearLogits)


def in_full(argument: PyTree) -> PyTree:
    """The argument with its logits multiplied out, if it is `LinearLogits`."""
    if not is_linear(argument):
        return argument
    if argument.on_host:
        return _with_bias_and_cap(np, argument.hidden @ argument.kernel, argument)
    return _with_bias_and_cap(jnp, _product(argument), argument)


def _product(logits: LinearLogits) -> Array:
    with jax.numpy_dtype_promotion("standard"):  # A kernel may be wider than what it multiplies.
        return jnp.matmul(logits.hidden, logits.kernel, preferred_element_type=logits.dtype)


def _with_bias_and_cap(xp: ModuleType, product: Vector, factors: LinearLogits) -> Vector:
    """The logits, from the product of their first two factors. `xp` is NumPy or `jax.numpy`."""

    def biased(z: Vector, bias: Vector) -> Vector:
        return z + xp.broadcast_to(bias.astype(z.dtype), z.shape)

    bias = factors.bias
    if factors.soft_cap is None:
        return product if bias is None else biased(product, bias)
    # A cap in a JAX array has not been checked, so a bad one makes the logits NaN.
    cap = xp.where(factors.soft_cap > 0, factors.soft_cap.astype(product.dtype), np.nan)
    if bias is None:
        return cap * xp.tanh(product / cap)
    # The cap would lift -inf to a finite logit, and get a NaN gradient from it.
    is_ruled_out = xp.isneginf(bias)
    capped = cap * xp.tanh(biased(product, xp.where(is_ruled_out, 0, bias)) / cap)
    return biased(capped, xp.where(is_ruled_out, -np.inf, 0))
