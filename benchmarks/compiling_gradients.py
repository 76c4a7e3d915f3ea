"""The CPU seconds to trace and compile a loss and its gradient, in a new process.

Run it as `python -m benchmarks.compiling_gradients CASE CONTENDER`, with a name from `CASES`, and
"ours" or "by hand". The hand-written losses check nothing.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxmetrics as jm

BLOCK_ROWS = 128


def from_logits(z, y):
    return jm.cross_entropy(y, logits=z)


def from_logits_by_hand(z, y):
    return (jax.nn.logsumexp(z, 1) - jnp.take_along_axis(z, y[:, None], 1)[:, 0]).mean()


def from_factors(factors, y):
    return jm.cross_entropy(y, logits=jm.linear_logits(*factors))


def from_factors_by_hand(factors, y):
    """It too makes the logits a block at a time."""
    hidden, kernel = factors

    @jax.checkpoint
    def of_block(block):
        rows, labels = block
        return from_logits_by_hand(rows @ kernel, labels)

    blocks = hidden.reshape(-1, BLOCK_ROWS, len(kernel)), y.reshape(-1, BLOCK_ROWS)
    return jax.lax.map(of_block, blocks).mean()


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def labels(rows):
    return jax.ShapeDtypeStruct((rows,), np.int32)


class Case(NamedTuple):
    batch: tuple
    losses: dict[str, Callable]


CASES = {
    "logits": Case(
        (floats(256, 100), labels(256)), {"ours": from_logits, "by hand": from_logits_by_hand}
    ),
    "`linear_logits`": Case(
        ((floats(4096, 128), floats(128, 32_768)), labels(4096)),
        {"ours": from_factors, "by hand": from_factors_by_hand},
    ),
}


def seconds_to_compile(case, contender):
    jax.jit(lambda x: x + 1)(np.ones(3))  # The compiler starts up once, for any program.
    start = time.process_time()
    jax.jit(jax.value_and_grad(case.losses[contender])).lower(*case.batch).compile()
    return time.process_time() - start


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(seconds_to_compile(CASES[sys.argv[1]], sys.argv[2]))
