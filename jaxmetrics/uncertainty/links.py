"""The formulas of each `Link`, by which a metric takes the interval of a plainer one."""

import numpy as np

from jaxmetrics.core.scale import Link
from jaxmetrics.uncertainty.distributions import Numbers, namespace_of, root

NEPERS_PER_DECIBEL = float(np.log(10)) / 10  # For a ratio of squares.


def to_link(link: Link, x: Numbers, value: Numbers) -> Numbers:
    """`x` on the plainer metric's scale. Squares are relative to `value`, so they stay in range."""
    xp = namespace_of(x, value)
    match link:
        case Link.IDENTITY:
            return x
        case Link.SQUARE:
            return (x / _unit_of(value)) ** 2
        case Link.LOGARITHM:
            return xp.log(x)
        case Link.FROM_DECIBELS:
            return -xp.exp(NEPERS_PER_DECIBEL * (value - x))


def from_link(link: Link, y: Numbers, value: Numbers) -> Numbers:
    """The inverse of `to_link`."""
    xp = namespace_of(y, value)
    match link:
        case Link.IDENTITY:
            return y
        case Link.SQUARE:
            return _unit_of(value) * root(xp.maximum(y, 0))
        case Link.LOGARITHM:
            return xp.exp(y)
        case Link.FROM_DECIBELS:
            return value - xp.log(xp.maximum(-y, 0)) / NEPERS_PER_DECIBEL


def _unit_of(value: Numbers) -> Numbers:
    return namespace_of(value).where(value == 0, 1, value)
