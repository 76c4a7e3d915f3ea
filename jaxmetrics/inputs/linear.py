"""Logits that are given by their factors, so that they need never be held whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.types import ArrayLike, Number, Shape
from jaxmetrics.statistics.base import PyTree

FEW = 2  # So many numbers a row may be held whole.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearLogits:
    hidden: PyTree
    kernel: PyTree
    bias: PyTree
    soft_cap: PyTree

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
        """On the host: with other sample axes. Logits that have no wide rows are multiplied out."""
        if len(shape) > 1 and shape[-1] == self.shape[-1] > FEW:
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
    x = LinearLogits(
        _factor("hidden", hidden),
        _factor("kernel", kernel),
        _factor("bias", bias),
        _factor("soft_cap", soft_cap),
    )
    if x.hidden is None or x.kernel is None:
        raise TypeError("linear_logits() needs arrays as hidden and kernel.")
    if isinstance(x.soft_cap, np.ndarray) and not np.all((x.soft_cap > 0) & (x.soft_cap < np.inf)):
        raise ValueError(f"soft_cap must be a positive number, not {soft_cap!r}.")
    if x.kernel.ndim != 2 or x.ndim < 2 or x.hidden.shape[-1] != x.kernel.shape[0]:
        raise ValueError(
            f"hidden has shape {x.hidden.shape} and kernel has shape {x.kernel.shape}, but they "
            "must be (..., features) and (features, classes). Transpose a table of embeddings."
        )
    for name, y, shape in ("bias", x.bias, x.shape[-1:]), ("soft_cap", x.soft_cap, ()):
        if y is not None and y.shape != shape:
            raise ValueError(f"{name} has shape {y.shape}, but it must have shape {shape}.")
    if isinstance(x.soft_cap, np.ndarray) and not x.on_host:  # An option widens no call.
        return replace(x, soft_cap=jnp.array(x.soft_cap))
    return x


def _factor(name: str, x: ArrayLike | None) -> PyTree:
    """A JAX array as it is, and else a copy in floats."""
    from jaxmetrics.inputs.host import Argument  # That module needs this one.

    if x is None or isinstance(x, Array):
        return x
    numbers = Argument(name, x).numbers()
    return np.array(numbers, float if numbers.dtype.kind in "biu" else numbers.dtype)


def map_rows(fn: Callable[[np.ndarray], np.ndarray], tree: PyTree) -> PyTree:
    """On the host: `fn` of each array that has an axis of rows, and a copy of any other."""

    def mapped(x: PyTree) -> PyTree:
        if not is_linear(x):
            return fn(x)
        return replace(jax.tree.map(np.copy, replace(x, hidden=None)), hidden=fn(x.hidden))

    return jax.tree.map(mapped, tree, is_leaf=is_linear)


def is_linear(x: object) -> bool:
    return isinstance(x, LinearLogits)


def in_full(x: PyTree) -> PyTree:
    """An argument with its logits multiplied out, if it is `LinearLogits`."""
    if not is_linear(x):
        return x
    if x.on_host:
        return _activated(np, x.hidden @ x.kernel, x)
    return _activated(jnp, _product(x), x)


def _product(x: LinearLogits) -> Array:
    with jax.numpy_dtype_promotion("standard"):  # A kernel may be wider than what it multiplies.
        return jnp.matmul(x.hidden, x.kernel, preferred_element_type=x.dtype)


def _activated(xp: ModuleType, product: PyTree, x: LinearLogits) -> PyTree:
    """With the bias and the cap."""

    def biased(z: PyTree, bias: PyTree) -> PyTree:
        return z + xp.broadcast_to(bias.astype(z.dtype), z.shape)

    if x.soft_cap is None:
        return product if x.bias is None else biased(product, x.bias)
    cap = xp.where(x.soft_cap > 0, x.soft_cap.astype(product.dtype), np.nan)
    if x.bias is None:
        return cap * xp.tanh(product / cap)
    # The cap would lift -inf to a finite logit, and get a NaN gradient from it.
    is_out = xp.isneginf(x.bias)
    capped = cap * xp.tanh(biased(product, xp.where(is_out, 0, x.bias)) / cap)
    return biased(capped, xp.where(is_out, -np.inf, 0))
