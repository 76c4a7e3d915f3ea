"""How well a language model predicts text, transcribes speech and solves problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Annotated, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Count, IntegerOption, NumberOption, Option, is_finite
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, RATE
from jaxmetrics.inputs.kinds.loss_targets import Head
from jaxmetrics.inputs.kinds.sentences import Sentences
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

    Strings are split at white space. Case and punctuation count, so normalise them first. With ids
    of characters it is the character error rate. Insertions can take it above 1.

    Args:
        pad: The id that is no word, wherever it stands, or several, such as `(-100, 0)`. Any other
            negative id is an error.

    >>> jm.word_error_rate(["the cat sat down", "yes"], ["the sat down now", "yes"])
    0.4
    >>> jm.word_error_rate([[5, 7, 0]], [[5, 0, 0, 0]], pad=0)
    0.5
    """

    def finish(total: Total) -> Noted:
        words, edits = total.sum
        note = undefined_if(words == 0, "y_true holds no words, so the word error rate is NaN.")
        return noted(ratio(edits, words), note)

    return Plan(finish, Mean(_words_and_edits))


def _passes(y_true: None, correct: Array, cells: Cells, k: int) -> Array:
    """1 − the chance that k samples, drawn one by one, all fail."""
    samples, solved = (
        real(x)[:, None] for x in (cells.number(correct.shape), cells.total(correct))
    )
    hazard = ratio(solved, jnp.maximum(samples - real(jnp.arange(k))[None], 1))
    return -jnp.expm1(jnp.log1p(-jnp.minimum(hazard, 1)).sum(1))


@metric(Attempts(), higher_is_better=True, smooth=None, scale=RATE)
def pass_at_k(correct: ArrayLike, *, k: Count, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The chance that some of `k` samples solves a problem, as a mean over the problems.

    From n samples of which c are correct it is 1 − C(n − c, k) / C(n, k), the unbiased estimate of
    Chen et al. (2021).

    Args:
        k: The number of tries. Every problem needs at least that many samples.

    >>> round(jm.pass_at_k([[1, 0, 0, 0], [1, 1, 0, 0]], k=2), 4)
    0.6667
    """
    return mean_of(RowMean(Bound(_passes, k)))
