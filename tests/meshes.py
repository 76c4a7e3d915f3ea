"""The mesh of CPU devices that the tests share."""

import jax
from jax.sharding import AxisType


def mesh(kind=AxisType.Auto, size=4):
    return jax.make_mesh((size,), ("data",), (kind,), devices=jax.devices("cpu")[:size])
