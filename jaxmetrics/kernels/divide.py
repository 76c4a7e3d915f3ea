"""Division that is exact where a metric must be, with derivatives that do not overflow."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def quotient(top: Array, bottom: Array) -> Array:
    """The platform's own division. A GPU's may be off by two units in float32's last place."""
    return lax.div(top, bottom)


def rounded_quotient(top: Array, bottom: Array) -> Array:
    """The float32 nearest to `top / bottom` on any platform, so that equal fractions are equal.

    One step of Newton's method mends the platform's. Halves of 12 bits have exact products.
    """
    q = quotient(top, bottom)
    remainder = top
    for half_of_q in _halves(q):
        for half_of_bottom in _halves(bottom):
            remainder = remainder - half_of_q * half_of_bottom
    return q + quotient(remainder, bottom)


def _halves(x: Array) -> tuple[Array, Array]:
    high = lax.reduce_precision(x, exponent_bits=8, mantissa_bits=11)
    return high, x - high


@jax.custom_jvp
def divide(top: Array, bottom: Array) -> Array:
    """`top / bottom`, for equal shapes: exactly 1 if they are equal, and within ±1 if it should be.

    XLA turns division by a constant or a broadcast into a product with the reciprocal, and a GPU's
    division is approximate. Either way 41 / 41 need not be 1.
    """
    q = quotient(top, bottom)
    one = lax.full_like(top, 1)
    size = lax.abs(top)
    limit = lax.abs(bottom)
    bounded = lax.select(lax.lt(size, limit), lax.clamp(lax.neg(one), q, one), q)
    return lax.select(lax.eq(size, limit), lax.sign(q), bounded)


@divide.defjvp
def _divide_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # JAX's own rule squares the divisor, which in float32 is zero from 1e-19 down.
    q = divide(*primals)
    finite = jnp.where(jnp.isinf(q), 0, q)  # Otherwise a constant divisor gives a NaN slope.
    return q, (tangents[0] - finite * tangents[1]) * divide(jnp.ones_like(q), primals[1])
