"""Pairs of sentences, each of its own length: as strings, as lists of words, or as word ids."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    Clean,
    InputKind,
    Recoded,
    ShapeMismatch,
    alike,
)
from jaxmetrics.inputs.ragged import Ragged, RaggedArgument, as_table
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.rows import Rows

NO_WORD = 128 - 2**31  # What fills up a table of ids. Even float32 holds it.
Vocabulary = defaultdict[str, int]  # Gives each new word the next number.


class Sentences(InputKind):
    """Gives each row's number of true words, and the metric's comparison of its two sentences.

    A metric gives that comparison in two forms. Text is compared on the host, because in one padded
    table a long document would slow every row. Ids are compared in the trace.

    Args:
        compare_ragged: From the true and the predicted word ids to a number for each row, in NumPy.
        compare_padded: The same from two tables of ids, and a mask of the words in each, in JAX.
    """

    docs = ArgumentDocs(
        "The true sentences: strings of shape (n,), a list of words or of ids for each, or integer "
        "ids of words, of shape (n, length).",
        "The predicted ones, in the same form. Their length may differ, and is at least 1.",
    )
    takes_ragged = True
    has_unit = False
    has_fixed_columns = False
    metric_name = "word_error_rate"
    pad: int | tuple[int, ...] | None = None

    def __init__(
        self,
        compare_ragged: Callable[[Ragged, Ragged], np.ndarray],
        compare_padded: Callable[[Array, Array, Array, Array], Array],
    ) -> None:
        self.compare_ragged = compare_ragged
        self.compare_padded = compare_padded

    def split(self, sentence: str) -> Sequence[str]:
        """The units in which errors are counted."""
        return sentence.split()

    def split_row(self, row: object) -> Sequence[object] | None:
        return self.split(row) if isinstance(row, str) else None

    def recoded(
        self, y_true: Argument, y_pred: Argument, declared: Schema | None
    ) -> Recoded | None:
        if y_true.is_text or y_pred.is_text:
            return self._compared(y_true, y_pred)
        if isinstance(y_true, RaggedArgument) or isinstance(y_pred, RaggedArgument):
            return Recoded(as_table(y_true, NO_WORD), as_table(y_pred, NO_WORD))
        return None

    def _compared(self, y_true: Argument, y_pred: Argument) -> Recoded:
        vocabulary: Vocabulary = defaultdict(count().__next__)
        truth = self._word_ids(y_true, vocabulary)
        guess = self._word_ids(y_pred, vocabulary)
        shape = guess.lengths.shape
        if not alike(truth.lengths.shape, shape):
            raise ValueError(
                f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}: each true sentence "
                "needs one predicted sentence."
            )
        words = truth.lengths.astype(np.int32).reshape(shape)
        comparison = self.compare_ragged(truth, guess).astype(np.int32).reshape(shape)
        return Recoded(words, comparison, is_final=True)

    def _word_ids(self, sentences: Argument, vocabulary: Vocabulary) -> Ragged:
        """Text as numbered words. A masked row has none, so it costs nothing."""
        if sentences.missing is not None:
            raise _missing_sentence(sentences, sentences.missing)
        if isinstance(sentences, RaggedArgument):
            return _ids_of_lists(sentences, vocabulary)
        return _ids_of_strings(sentences, vocabulary, self.split)

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.form:
            raise TypeError(f"{self.metric_name} takes the decoded words, not logits= or y_proba=.")
        if not self.is_encoded:
            if len(truth) != 1 or len(pred) != 1:
                raise ShapeMismatch("this takes a string or a vector of word ids for each sentence")
            return truth, pred
        if truth not in ((), (1,)):
            raise ValueError(
                f"Beside other metrics, {self.metric_name} needs one string for each sentence. "
                "Join the words with spaces."
            )
        return (), ()

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        """The rules of shape ask this only for a mask or weights that go by word."""
        if self.stream is None:
            raise ValueError(
                "where= and sample_weight= need one entry for each sentence. The truth and the "
                "prediction have lengths of their own, so mark the padding of each by an id, as "
                "with np.where(mask, ids, -1) and pad=-1."
            )
        return None

    def example(self) -> tuple[Shape, Shape]:
        return (1,), (1,)

    def sharing_key(self) -> object:
        return type(self), self.compare_padded, self.pad

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if self.is_encoded:  # The host has compared them.
            return Clean(y_true, y_pred)
        truth, truth_checks = as_labels(y_true, Fault.TRUE_NOT_WORD)
        guess, guess_checks = as_labels(y_pred, Fault.PRED_NOT_WORD)
        # The barrier keeps XLA from folding the sums of a constant mask, which takes long.
        in_truth, in_guess = lax.optimization_barrier(
            [self._are_words(truth), self._are_words(guess)]
        )
        checks = [
            *truth_checks,
            *guess_checks,
            Check(Fault.TRUE_NOT_WORD, in_truth & (truth < 0)),
            Check(Fault.PRED_NOT_WORD, in_guess & (guess < 0)),
        ]
        comparison = self.compare_padded(truth, guess, in_truth, in_guess)
        return Clean(in_truth.sum(1, dtype=jnp.int32), comparison, checks)

    def _are_words(self, ids: Array) -> Array:
        are_words = ids != NO_WORD
        if self.pad is not None:
            for pad in np.ravel(self.pad).tolist():
                are_words &= ids != pad
        return are_words


class Characters(Sentences):
    """Sentences in which each character counts as a word."""

    docs = Sentences.docs._replace(
        truth="The true sentences: strings of shape (n,), a list of ids for each, or integer ids "
        "of characters, of shape (n, length)."
    )
    metric_name = "character_error_rate"

    def split(self, sentence: str) -> Sequence[str]:
        return sentence.strip()

    def _word_ids(self, sentences: Argument, vocabulary: Vocabulary) -> Ragged:
        if isinstance(sentences, RaggedArgument) and sentences.is_text:
            raise ValueError(
                f"{sentences.name} has a list of strings for a sentence, which leaves open whether "
                'spaces lie between them. Pass one string for each sentence, as from " ".join.'
            )
        return super()._word_ids(sentences, vocabulary)


def _ids_of_strings(
    sentences: Argument, vocabulary: Vocabulary, split: Callable[[str], Sequence[str]]
) -> Ragged:
    if not sentences.on_host:
        raise _not_text(sentences)
    strings, string_of_row = sentences.distinct
    if not all(isinstance(string, str) for string in strings):
        raise _not_text(sentences)
    words = [split(string) for string in [*strings, ""]]
    ids = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(words)), np.int32)
    distinct = Ragged(values=ids, lengths=np.fromiter(map(len, words), int))
    if sentences.present is not None:
        string_of_row = np.where(sentences.present, string_of_row, len(strings))
    return distinct.take(np.atleast_1d(string_of_row))


def _ids_of_lists(sentences: RaggedArgument, vocabulary: Vocabulary) -> Ragged:
    """Empty strings are padding. With a null among its words, a sentence is missing."""
    items = sentences.items
    words, word_of_item = items.distinct
    if items.ndim > 1 or not all(isinstance(word, str) for word in words):
        raise _not_text(sentences)
    if any(word.split() != [word] for word in words if word):
        raise ValueError(
            f"{sentences.name} has a list for each sentence, but some of its words hold white "
            "space. Pass one string for each sentence, or ids for its tokens."
        )
    ids = np.array([vocabulary[word] for word in [*words, ""]], np.int32)
    ragged = sentences.ragged(ids[word_of_item])
    is_present = np.ones(items.shape, bool)
    if sentences.present is not None:
        is_present = sentences.present.ravel()[ragged.row_of_item]
    if items.missing is not None and (items.missing & is_present).any():
        raise _missing_sentence(sentences, ragged.only(items.missing).lengths > 0)
    ragged = ragged.only(is_present & (ragged.values != vocabulary[""]))
    return Ragged(values=ragged.values, lengths=np.atleast_1d(ragged.lengths))


def _missing_sentence(sentences: Argument, is_missing: np.ndarray) -> ValueError:
    advice = 'For no words, pass "".' if sentences.is_prediction else "Leave it out with where=."
    message = f"{sentences.name} holds a missing sentence (NaN or None). {advice}"
    return sentences.error_at(is_missing, message)


def _not_text(sentences: Argument) -> ValueError:
    return ValueError(f"{sentences.name} must hold only strings, if either argument holds text.")
