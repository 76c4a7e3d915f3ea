"""The normal and Student distributions, for NumPy arrays and JAX arrays alike.

Intervals are found in NumPy on the host, which spares a compilation, and in JAX elsewhere.
"""

import math
from statistics import NormalDist
from types import ModuleType
from typing import Annotated, Any

import jax
import numpy as np
from jax import lax

from jaxmetrics.core.options import NumberOption
from jaxmetrics.inputs.types import Number

LEVEL = NumberOption("above 0 and below 1", lambda x: (x > 0) & (x < 1))
ConfidenceLevel = Annotated[Number, LEVEL]
GREATEST_EXPONENT = 40  # With this, the square of Student's quantile stays finite in float32.

# A NumPy array, a JAX array or a plain number. No one static type has the operators of all three.
Numbers = Any


def namespace_of(*arrays: Numbers) -> ModuleType:
    """JAX's NumPy if any of these is a JAX array, and otherwise NumPy itself."""
    for array in arrays:
        if isinstance(array, jax.Array):
            return jax.numpy
    return np


def root(x: Numbers) -> Numbers:
    """The square root, with a derivative of 0 and not infinity at 0."""
    xp = namespace_of(x)
    return xp.where(x == 0, 0, xp.sqrt(xp.where(x == 0, 1, x)))


def quotient(top: Numbers, bottom: Numbers, otherwise: Numbers = 0) -> Numbers:
    """The quotient, or `otherwise` where `bottom` is 0."""
    xp = namespace_of(top, bottom, otherwise)
    is_zero = bottom == 0
    return xp.where(is_zero, otherwise, top / xp.where(is_zero, 1, bottom))


def tail_beyond(z: Numbers) -> Numbers:
    """The chance that a normal variable exceeds z."""
    erfc = lax.erfc if isinstance(z, jax.Array) else _erfc
    return erfc(z / 2**0.5) / 2


def z_of_tail(tail: Numbers) -> Numbers:
    """The inverse of `tail_beyond`."""
    if isinstance(tail, jax.Array):
        from jax.scipy import special  # It is slow to import, and few programs need it.

        return -special.ndtri(tail)
    return _z_of_tails(tail)


def _z_of_one_tail(tail: float) -> float:
    if 0 < tail < 1:
        return -NormalDist().inv_cdf(tail)
    return {0.0: np.inf, 1.0: -np.inf}.get(tail, np.nan)


# The host has few such numbers, and importing SciPy for them would take longer than a bootstrap.
_erfc = np.vectorize(math.erfc, [float])
_z_of_tails = np.vectorize(_z_of_one_tail, [float])


def normal_quantile(level: Number, beside: Numbers) -> Numbers:
    """The z of a two-sided interval, in the library and the type of the array `beside` it."""
    xp = namespace_of(beside)
    z = z_of_tail((1 - xp.asarray(level, beside.dtype)) / 2)
    return xp.where(LEVEL.holds(level), z, np.nan)


def student_of(z: Numbers, freedom: Numbers) -> Numbers:
    """Student's quantile at the level of this normal one, or a little more (Wallace, 1959)."""
    xp = namespace_of(z, freedom)
    exponent = (z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom
    return xp.sqrt(freedom * xp.expm1(xp.minimum(exponent, GREATEST_EXPONENT)))


def normal_of(t: Numbers, freedom: Numbers) -> Numbers:
    """The inverse of `student_of`."""
    xp = namespace_of(t)
    return (8 * freedom + 1) / (8 * freedom + 3) * root(freedom * xp.log1p(t * t / freedom))


def freedom_of(size: Numbers) -> Numbers:
    """The degrees of freedom of so many independent units."""
    return namespace_of(size).maximum(size - 1, 1)
