"""`add_pairs` keeps a pair's precision, whichever way it adds."""

import jax
import numpy as np
import pytest

from jaxmetrics.kernels.dispatch import as_accelerator
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.pair_sums import add_pairs

SHAPES = [(), (3,), (40,), (), (2**15 + 1,), (3,)]


def as_pair(integers):
    high = np.float32(integers)
    return Pair(high, np.float32(integers - np.int64(high)))


@pytest.mark.parametrize("is_accelerator", [False, True])
def test_integers_of_46_bits_add_exactly(is_accelerator):
    rng = np.random.default_rng(0)
    a = [rng.integers(-(2**46), 2**46, shape) for shape in SHAPES]
    b = [rng.integers(-(2**46), 2**46, shape) for shape in SHAPES]
    with as_accelerator(is_accelerator):
        sums = jax.jit(add_pairs)(list(map(as_pair, a)), list(map(as_pair, b)))
    for x, y, (high, low) in zip(a, b, jax.device_get(sums), strict=True):
        np.testing.assert_array_equal(np.int64(high) + np.int64(low), x + y)


def test_an_infinite_sum_spoils_neither_its_neighbour_nor_that_ones_gradient():
    def highs(x):
        infinite = Pair.of(x * 0 + np.inf)
        sums = add_pairs([infinite, Pair.of(x)], [Pair.of(x), Pair.of(2 * x)])
        return sums[1].value, sums[0]

    (total, infinite), slope = jax.jit(jax.value_and_grad(highs, has_aux=True))(1.0)
    assert (total, slope) == (3, 3)
    assert infinite == (np.inf, 0)
