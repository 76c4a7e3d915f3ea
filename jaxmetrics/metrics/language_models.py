"""How well a language model predicts text, transcribes speech and solves problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Annotated, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Count, IntegerOption, NumberOption, Option, is_finite
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, RATE
from jaxmetrics.inputs.kinds.loss_targets import Head
from jaxmetrics.inputs.kinds.sentences import Characters, Sentences
from jaxmetrics.inputs.kinds.tokens_and_attempts import Attempts, Tokens
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.edits import padded_distances, ragged_distances
from jaxmetrics.metrics.losses.cross_entropy import CROSS_ENTROPY
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.sums import Mean, RowMean, Total

TOKEN_BYTES = NumberOption(
    "a number of bytes for each token of the vocabulary",
    lambda x: (x >= 0) & is_finite(x),
    (1,),
    is_large=True,
)


def _bytes(y_true: Array, head: Head, token_bytes: ArrayLike) -> Array:
    return real(token_bytes)[y_true]


@metric(Tokens(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def bits_per_byte(
    y_true: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    token_bytes: Annotated[ArrayLike, TOKEN_BYTES],
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """The cross-entropy of all tokens in bits, over all their bytes of text.

    Unlike perplexity, it can be compared between models with different tokenisers.

    Args:
        token_bytes: The length in bytes of each token of the vocabulary. One of 0 bytes still costs
            its bits, so mask special tokens with `where=`.

    >>> round(jm.bits_per_byte([0, 3], logits=np.zeros((2, 4)), token_bytes=[1, 2, 2, 7]), 6)
    0.5
    """

    def finish(nats: Total, size: Total) -> Noted:
        note = undefined_if(size.sum == 0, "The tokens have no bytes, so bits per byte is NaN.")
        return noted(ratio(nats.sum / log(2), size.sum), note)

    return Plan(finish, CROSS_ENTROPY, size=Mean(Bound(_bytes, token_bytes)))


@dataclass(frozen=True)
class _Ids(IntegerOption):
    """One id, or several."""

    def read(self, name: str, value: Option) -> Option:
        if not isinstance(value, list | tuple | set):
            return super().read(name, value)
        ids = sorted(set(map(partial(IntegerOption(self.least).read, name), value)))  # type: ignore[type-var]
        return ids[0] if len(ids) == 1 else tuple(ids) or None


PAD = _Ids(-(2**31), optional=True)


def _edit_distances(truth: Ragged, guess: Ragged) -> np.ndarray:
    tokens = np.concatenate([truth.values, guess.values])
    starts = np.stack([truth.starts.ravel(), guess.starts.ravel() + len(truth.values)])
    lengths = np.stack([truth.lengths.ravel(), guess.lengths.ravel()])
    return ragged_distances(tokens, starts, lengths)


def _words_and_edits(words: Array, edits: Array) -> Array:
    return real(jnp.stack([words, edits], axis=1))


def _error_rate(unit: str) -> Plan[Scalar]:
    def finish(total: Total) -> Noted:
        length, edits = total.sum
        note = undefined_if(
            (length == 0) & (total.weight > 0),
            f"y_true holds no {unit}s, so the {unit} error rate is NaN.",
        )
        return noted(ratio(edits, length), note)

    return Plan(finish, Mean(_words_and_edits), is_mean=True)


@metric(
    Sentences(_edit_distances, padded_distances),
    higher_is_better=False,
    smooth=None,
    scale=NON_NEGATIVE,
)
def word_error_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pad: Annotated[int | Sequence[int] | None, PAD] = None,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """WER: all substitutions, deletions and insertions of words, over all true words.

    Strings are split at white space. Case and punctuation count, so normalise them first.
    Insertions can take it above 1. `per_sample` gives each sentence's own rate, which is NaN if it
    has no true words. The rate of all is not their plain mean, as long sentences count for more.

    Args:
        pad: The id that is no word, wherever it stands, or several, such as `(-100, 0)`. Any other
            negative id is an error.

    >>> jm.word_error_rate(["the cat sat down", "yes"], ["the sat down now", "yes"])
    0.4
    >>> jm.word_error_rate([[5, 7, 0]], [[5, 0, 0, 0]], pad=0)
    0.5
    """
    return _error_rate("word")


@metric(
    Characters(_edit_distances, padded_distances),
    higher_is_better=False,
    smooth=None,
    scale=NON_NEGATIVE,
)
def character_error_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pad: Annotated[int | Sequence[int] | None, PAD] = None,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """CER: all substitutions, deletions and insertions of characters, over all true characters.

    As in jiwer, white space at the ends of a string is dropped, and every space inside it counts as
    a character. A character is a Unicode code point, so normalise accents, case and punctuation
    first. Insertions can take it above 1. `per_sample` gives each sentence's own rate, which is NaN
    if it has no true characters.

    Args:
        pad: The id that is no character, wherever it stands, or several, such as `(-100, 0)`. Any
            other negative id is an error.

    >>> jm.character_error_rate(["a cat"], ["a bat!"])
    0.4
    """
    return _error_rate("character")


def _samples_and_solved(correct: Array, cells: Cells) -> tuple[Array, Array]:
    """Each problem's number of samples, and of correct ones, as columns."""
    return real(cells.number(correct.shape))[:, None], real(cells.total(correct))[:, None]


def _passes(y_true: None, correct: Array, cells: Cells, k: int) -> Array:
    """1 − the chance that k samples, drawn one by one, all fail."""
    samples, solved = _samples_and_solved(correct, cells)
    hazard = ratio(solved, jnp.maximum(samples - real(jnp.arange(k))[None], 1))
    return -jnp.expm1(jnp.log1p(-jnp.minimum(hazard, 1)).sum(1))


def _passes_often(y_true: None, correct: Array, cells: Cells, k: int, at_least: int) -> Array:
    """The upper tail of the hypergeometric distribution of the number of successes.

    The chance of one more success is `up / down` times that of `successes`. Those factors are
    multiplied outwards from the likeliest number, so nothing overflows and nothing cancels.
    """
    samples, solved = _samples_and_solved(correct, cells)
    successes = real(jnp.arange(k))[None]
    up = jnp.maximum(solved - successes, 0) * (k - successes)
    down = jnp.maximum(samples - solved - k + successes + 1, 0) * (successes + 1)
    greater = jnp.maximum(up, down)
    above_peak = lax.cumprod(ratio(up, greater, 1), axis=1)
    below_peak = lax.cumprod(ratio(down, greater, 1), axis=1, reverse=True)
    one = jnp.ones_like(solved)
    chances = jnp.hstack([one, above_peak]) * jnp.hstack([below_peak, one])
    enough = chances[:, at_least:].sum(1)
    return ratio(enough, enough + chances[:, :at_least].sum(1))


@metric(Attempts(), higher_is_better=True, smooth=None, scale=RATE)
def pass_at_k(
    correct: ArrayLike, *, k: Count, at_least: Count = 1, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """The chance that some of `k` samples solves a problem, as a mean over the problems.

    From n samples of which c are correct it is 1 − C(n − c, k) / C(n, k), the unbiased estimate of
    Chen et al. (2021).

    Args:
        k: The number of tries. Every problem needs at least that many samples.
        at_least: How many of the `k` tries must be correct. With `at_least=k` it is pass^k, the
            chance that all are: C(c, k) / C(n, k).

    >>> round(jm.pass_at_k([[1, 0, 0, 0], [1, 1, 0, 0]], k=2), 4)
    0.6667
    >>> round(jm.pass_at_k([[1, 1, 1, 0], [1, 0, 0, 0]], k=2, at_least=2), 4)
    0.25
    """
    if at_least > k:
        raise ValueError(f"at_least must be from 1 to k={k}, not {at_least}.")
    if at_least == 1:  # This tail has a closed form, which is quicker.
        return mean_of(RowMean(Bound(_passes, k)))
    return mean_of(RowMean(Bound(_passes_often, k, at_least)))
