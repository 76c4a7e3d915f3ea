"""What a language model gives: tokens of a vocabulary, transcripts, and attempts at problems."""

from collections import defaultdict
from itertools import chain, count

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.inputs.faults import Check, Fault, as_indicator, as_labels
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch
from jaxmetrics.inputs.logits import Targets
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.shapes import alike
from jaxmetrics.inputs.types import ArrayLike, Shape
from jaxmetrics.inputs.word_lists import NO_WORD
from jaxmetrics.kernels.edits import padded_distances, ragged_distances
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.rows import Rows


class Tokens(Targets):
    docs = Targets.docs._replace(truth="The true tokens, as integers of shape (n,).", cells="")
    token_bytes: ArrayLike = ()

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if (tails := super().tails(truth, pred)) != self.example():
            raise ShapeMismatch(
                f"this takes integer tokens, and a logit for each of the {self.example()[1][0]:,} "
                "entries of token_bytes"
            )
        return tails

    def example(self) -> tuple[Shape, Shape]:
        return (), np.shape(self.token_bytes)


class Transcripts(InputKind):
    """Gives each row's number of true words, and of edits. Text is reduced to those on the host."""

    docs = ArgumentDocs(
        "The true sentences: strings of shape (n,), a list of words or of ids for each, or integer "
        "ids of words, of shape (n, length).",
        "The predicted ones, in the same form. Their length may differ, and is at least 1.",
    )
    has_unit = has_fixed_columns = False
    pad: int | tuple[int, ...] | None = None

    def recoded(
        self, y_true: Argument, y_pred: Argument, declared: Schema | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if not (y_true.is_text or y_pred.is_text):
            return None
        (truth, true_codes), (guess, codes) = map(_sentences, (y_true, y_pred))
        if not alike(true_codes.shape, codes.shape):
            raise ValueError(
                f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}: each true sentence "
                "needs one predicted sentence."
            )
        words = [x.split() for x in chain(truth, guess, [""])]
        lengths, numbers = (
            np.fromiter(map(len, words), int),
            defaultdict[str, int](count().__next__),
        )
        tokens = np.fromiter(map(numbers.__getitem__, chain.from_iterable(words)), np.int32)
        both = np.stack([true_codes.ravel(), codes.ravel() + len(truth)])
        both = both if y_true.present is None else np.where(y_true.present.ravel(), both, -1)
        edits = ragged_distances(tokens, (lengths.cumsum() - lengths)[both], lengths[both])
        size, edits = (x.astype(np.int32).reshape(codes.shape) for x in (lengths[both[0]], edits))
        return size, edits

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.form:
            raise TypeError("word_error_rate takes the decoded words, not logits= or y_proba=.")
        if self.numbered and truth not in ((), (1,)):
            raise ValueError(
                "Beside other metrics, word_error_rate needs one string for each sentence. Join "
                "the words with spaces."
            )
        if not self.numbered and (len(truth) != 1 or len(pred) != 1):
            raise ShapeMismatch("this takes a string or a vector of word ids for each sentence")
        return ((), ()) if self.numbered else (truth, pred)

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
        return Transcripts, self.pad

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if self.numbered:
            return Clean(y_true, y_pred)
        truth, checks = as_labels(y_true, Fault.TRUE_NOT_WORD)
        guess, more = as_labels(y_pred, Fault.PRED_NOT_WORD)
        # The barrier keeps XLA from folding the sums of a constant mask, which takes long.
        in_truth, in_guess = lax.optimization_barrier([self._are_words(x) for x in (truth, guess)])
        checks += [
            *more,
            Check(Fault.TRUE_NOT_WORD, in_truth & (truth < 0)),
            Check(Fault.PRED_NOT_WORD, in_guess & (guess < 0)),
        ]
        edits = padded_distances(truth, guess, in_truth, in_guess)
        return Clean(in_truth.sum(1, dtype=jnp.int32), edits, checks)

    def _are_words(self, ids: Array) -> Array:
        are_words = ids != NO_WORD
        for pad in () if self.pad is None else np.ravel(self.pad).tolist():
            are_words &= ids != pad
        return are_words


def _sentences(x: Argument) -> tuple[list[str], np.ndarray]:
    """The distinct ones, and which of them each row holds."""
    if x.missing is not None:
        advice = 'For no words, pass "".' if x.is_prediction else "Leave it out with where=."
        raise x.error_at(x.missing, f"{x.name} holds a missing sentence (NaN or None). {advice}")
    if not (x.on_host and all(isinstance(y, str) for y in x.distinct[0])):
        raise ValueError(f"{x.name} must hold only strings, if either argument holds text.")
    return x.distinct[0], np.atleast_1d(x.distinct[1])


class Attempts(InputKind):
    """One boolean table, with a row for each problem and a column for each sample."""

    docs = ArgumentDocs(
        "", "Whether each sample solves its problem, of shape (problems, samples).", "samples"
    )
    has_unit = has_fixed_columns = False
    k: int = 1

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(pred) != 1:
            raise ShapeMismatch("this takes a row for each problem and a column for each sample")
        if pred[0] < self.k:
            raise ShapeMismatch(f"k={self.k} needs at least that many samples of each problem")
        return pred, pred

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return pred

    def example(self) -> tuple[Shape, Shape]:
        return (self.k,), (self.k,)

    def read(self, y_true: None, y_pred: Array, rows: Rows) -> Clean:
        solved, checks = as_indicator(y_pred, Fault.PRED_NOT_OUTCOME)
        samples = Cells.of(rows).number(solved.shape)
        return Clean(None, solved, [*checks, Check(Fault.PRED_TOO_FEW, samples < self.k)])

    @property
    def prediction_is_table(self) -> bool:
        return True
