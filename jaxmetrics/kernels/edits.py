"""The least number of insertions, deletions and substitutions between two sequences (Levenshtein).

Only one line of the table of distances is kept, for all rows at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.varying import varying_like

CELLS_AT_ONCE = 2**16  # A line for so many stays in the cache.


def _next_line(line: Any, differs: Any, prefixes: Any, running_min: Callable[[Any], Any]) -> Any:
    """After one more true token. `prefixes` has the length of each prefix of the other sequence.

    Insertions run along the line, and less those lengths they are a running minimum.
    """
    xp = line.__array_namespace__()
    deleted = line[:, 1:] + 1
    substituted = line[:, :-1] + differs.astype(line.dtype)
    best = xp.minimum(deleted, substituted)
    return prefixes + running_min(xp.concatenate([line[:, :1] + 1, best], axis=1) - prefixes)


def padded_distances(a: Array, b: Array, in_a: Array, in_b: Array) -> Array:
    """For two tables of tokens, each with a mask. Absent tokens may stand anywhere."""
    prefixes = jnp.pad(lax.cumsum(in_b.astype(jnp.int32), axis=1), ((0, 0), (1, 0)))

    def step(line: Array, column_of_a: tuple[Array, Array]) -> tuple[Array, None]:
        token, is_there = (x[:, None] for x in column_of_a)
        new = _next_line(line, (token != b) | ~in_b, prefixes, partial(lax.cummin, axis=1))
        return jnp.where(is_there, new, line), None

    last_line, _ = lax.scan(step, varying_like(prefixes, (a, b, in_a)), (a.T, in_a.T))
    return last_line[:, -1]


def ragged_distances(tokens: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """In NumPy, for pairs of stretches of one vector: `starts` and `lengths` have the shape (2, n).

    Pairs of like lengths go together, so that one long document slows no other row.
    """
    is_swapped = lengths[0] > lengths[1]  # The shorter is walked down, and the longer is the line.
    starts = np.where(is_swapped, starts[::-1], starts)
    lengths = np.where(is_swapped, lengths[::-1], lengths)
    short_lengths, long_lengths = lengths
    distances = np.zeros_like(long_lengths)
    longest_first = np.lexsort(lengths)[::-1]
    waiting = longest_first[long_lengths[longest_first] > 0]
    while len(waiting):
        width = long_lengths[waiting[0]]
        rows = waiting[: max(CELLS_AT_ONCE // width, 1)]
        rows = rows[2 * long_lengths[rows] > width]
        waiting = waiting[len(rows) :]
        rows = rows[np.argsort(-short_lengths[rows])]
        distances[rows] = _distances_in_block(tokens, starts[:, rows], lengths[:, rows])
    return distances


def _distances_in_block(tokens: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The pairs are in descending order of their shorter sequence, so the last ones end first."""
    short_lengths, long_lengths = lengths
    prefixes = np.arange(long_lengths.max() + 1, dtype=np.int32)
    short, long = (tokens.take(start[:, None] + prefixes[:-1], mode="clip") for start in starts)
    line = np.tile(prefixes, (len(long_lengths), 1))
    running_min = partial(np.minimum.accumulate, axis=1)
    pairs_left_at_step = np.searchsorted(-short_lengths, -prefixes[: short_lengths[0]])
    for step, left in enumerate(pairs_left_at_step):
        differs = short[:left, step, None] != long[:left]
        line[:left] = _next_line(line[:left], differs, prefixes, running_min)
    return line[np.arange(len(line)), long_lengths]
