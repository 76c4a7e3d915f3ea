"""Sentences with a BIO tag for each token: as text, or as ids with the list of their tags."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.faults import Check, Checked, Fault
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, Recoded, ShapeMismatch
from jaxmetrics.inputs.ragged import RaggedArgument, as_table
from jaxmetrics.inputs.schema import bio
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.spans import OUTSIDE, SKIPPED
from jaxmetrics.statistics.rows import Rows, by_cell

_NEEDS_TAGS = (
    "Ids, logits and probabilities need tags=, the tag of each id, as in "
    "tags=['O', 'B-PER', 'I-PER']."
)


class Tagged(InputKind):
    """Gives two tables of the codes of `kernels/spans.py`, with a row for each sentence.

    Without `tags`, the host turns text into those codes, and the kind then `is_encoded`.
    """

    docs = ArgumentDocs(
        "The true BIO tags: a list for each sentence, of any length, or a table of shape "
        "(n, length). They are text, or ids with `tags`.",
        "The predicted tags, one for each true one.",
        "tokens, such as padding and later pieces of a word, and an entity runs on across them",
    )
    takes_ragged = True
    has_lists_of_labels = True
    has_unit = False
    has_fixed_columns = False
    tags: tuple[str, ...] | None = None
    average: str | None = "micro"

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        """Where metrics of single tokens are given the same batch, its last axis is still time."""
        return sample_ndim - 1 if len(truth) == sample_ndim > 1 else sample_ndim

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(truth) != 1 or truth != (pred[:-1] if self.form else pred):
            raise ShapeMismatch("this takes a tag, or its logits, for each sentence and token")
        if self.form and self.tags and pred[-1] != len(self.tags):
            raise ShapeMismatch(f"the last axis needs an entry for each of {len(self.tags)} tags")
        return truth, pred

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth

    def example(self) -> tuple[Shape, Shape]:
        return (2,), (2, len(self.tags or "O")) if self.form else (2,)

    def sharing_key(self) -> object:
        return Tagged, self.tags

    def recoded(self, y_true: Argument, y_pred: Argument, declared: Schema | None) -> Recoded:
        _require_equal_lengths(y_true, y_pred)
        if self.tags is not None:
            _require_listed(y_true, self.tags)
            _require_listed(y_pred, self.tags)
            id_of = {tag: place for place, tag in enumerate(self.tags)}
            return Recoded(*_tables(y_true, y_pred, id_of), classes=bio.types_of(self.tags))
        tags = sorted({*_tags_in(y_true), *_tags_in(y_pred), "O"})
        types = bio.types_of(tags)
        tables = _tables(y_true, y_pred, dict(zip(tags, bio.codes_of(tags), strict=True)))
        if self.average == "micro":  # One program then serves any types.
            return Recoded(*tables, is_final=True)
        return Recoded(*tables, is_final=True, classes=types, options={"tags": bio.tags_of(types)})

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if by_cell(rows.weight):
            raise ValueError(
                "An entity may span several tokens, so sample_weight needs one weight a sentence, "
                "not one a token. Leave out tokens with where=."
            )
        checks: list[Check] = []
        if self.form:
            y_pred, checks = self._likeliest(y_pred)
        truth, true_checks = self._codes(y_true, Fault.TRUE_NOT_TAG)
        guess, predicted_checks = self._codes(y_pred, Fault.PRED_NOT_TAG)
        checks = [*checks, *true_checks, *predicted_checks]
        if not by_cell(rows.present):
            return Clean(truth, guess, checks)
        checks = [Check(check.fault, rows.hide(check.bad, False)) for check in checks]
        return Clean(rows.hide(truth, SKIPPED), rows.hide(guess, SKIPPED), checks)

    def _likeliest(self, scores: Array) -> Checked:
        """The id of each token's highest score."""
        by_token = scores.reshape(-1, scores.shape[-1])
        if self.form == "logits":
            checks = faults.logits(by_token, softmax=True)
        else:
            checks = faults.probabilities(by_token)
        checks = [Check(check.fault, check.rows.reshape(scores.shape[:2])) for check in checks]
        return scores.argmax(-1), checks

    def _codes(self, ids: Array, fault: Fault) -> Checked:
        ids, checks = faults.as_labels(ids, fault)
        if self.is_encoded:
            return ids, checks
        if self.tags is not None:
            ids, range_checks = faults.within(ids, len(self.tags), fault)
            codes = bio.codes_of(self.tags)
            narrowest = np.min_scalar_type(-max(codes) - 1)  # The tables are large, the codes few.
            return jnp.array(codes, narrowest)[ids], [*checks, *range_checks]
        if self.stream is None:
            raise ValueError(_NEEDS_TAGS)
        # A stream that is to take text builds its empty state from ids, so this cannot raise.
        return jnp.full_like(ids, OUTSIDE), [Check(fault, jnp.ones(ids.shape, bool))]


def _require_equal_lengths(y_true: Argument, y_pred: Argument) -> None:
    ragged = [x for x in (y_true, y_pred) if isinstance(x, RaggedArgument)]
    if not ragged:
        return  # The rules of shape compare two tables.
    for sentences in ragged:
        if sentences.missing is not None:
            message = f"{sentences.name} holds a missing sentence. Leave it out with where=."
            raise sentences.error_at(sentences.missing, message)
    true_lengths = _lengths(y_true, ragged[0].ndim)
    predicted_lengths = _lengths(y_pred, ragged[0].ndim)
    if true_lengths.shape != predicted_lengths.shape:
        raise ValueError(
            f"y_true has {true_lengths.size:,} sentences and {y_pred.name} "
            f"{predicted_lengths.size:,}: they must have the same number of samples."
        )
    differs = true_lengths != predicted_lengths
    if ragged[0].kept(differs).any():
        message = f"A sentence has two lengths in y_true and {y_pred.name}. Tag each token once."
        raise ragged[-1].error_at(differs, message)


def _lengths(sentences: Argument, sample_ndim: int) -> np.ndarray:
    if isinstance(sentences, RaggedArgument):
        return sentences.parts.values
    if sentences.ndim <= sample_ndim:
        raise ValueError(f"{sentences.name} needs a list of tags for each sentence.")
    return np.full(sentences.shape[:sample_ndim], sentences.shape[sample_ndim])


def _tokens(sentences: Argument) -> Argument:
    return sentences.present_items if isinstance(sentences, RaggedArgument) else sentences


def _error_about(sentences: Argument, value: object, message: str) -> ValueError:
    """The error for the first sentence that holds this value in a token that is present."""
    error = _tokens(sentences).error_about([value], message)
    if not isinstance(sentences, RaggedArgument):
        return error
    is_bad = np.zeros(sentences.shape, bool)
    is_bad.flat[sentences.ragged(sentences.items.parts.values).row_of_item[error.row]] = True
    return sentences.error_at(is_bad, message)


def _tags_in(sentences: Argument) -> list[str]:
    """The distinct tags that are present, which must be text."""
    tokens = _tokens(sentences)
    if tokens.parts.values.size and not tokens.is_text:
        raise ValueError(_NEEDS_TAGS)
    if tokens.missing is not None:
        message = f"{sentences.name} holds a missing tag (NaN or None). For no entity, pass 'O'."
        raise _error_about(sentences, None, message)
    tags, _ = tokens.distinct
    for tag in tags:
        if not bio.is_tag(tag):
            raise _error_about(sentences, tag, bio.refusal(sentences.name, tag))
    return tags


def _require_listed(sentences: Argument, tags: tuple[str, ...]) -> None:
    if not sentences.is_text:
        return
    for tag in _tags_in(sentences):
        if tag not in tags:
            raise _error_about(sentences, tag, f"{sentences.name} holds {tag!r}, which tags lacks.")


def _tables(y_true: Argument, y_pred: Argument, id_of: Mapping[str, int]) -> tuple[Any, Any]:
    """Two tables of ids, in which O fills up the short sentences."""
    truth = _table(y_true, id_of)
    guess = _table(y_pred, id_of)
    # A masked sentence may be the longest in only one of them.
    if isinstance(y_true, RaggedArgument):
        truth = _widened(truth, guess.shape[y_true.ndim], id_of["O"])
    if isinstance(y_pred, RaggedArgument):
        guess = _widened(guess, truth.shape[y_pred.ndim], id_of["O"])
    return truth, guess


def _table(sentences: Argument, id_of: Mapping[str, int]) -> np.ndarray:
    if not sentences.is_text:
        return as_table(sentences, id_of["O"])
    tokens = _tokens(sentences)
    tags, place_of_token = tokens.distinct
    ids = np.array([id_of[tag] for tag in [*tags, "O"]], np.int32)[place_of_token]
    if isinstance(sentences, RaggedArgument):
        return sentences.ragged(ids).padded(id_of["O"])
    return ids


def _widened(table: np.ndarray, width: int, filler: int) -> np.ndarray:
    if table.shape[-1] >= width:
        return table
    padding = np.full((*table.shape[:-1], width - table.shape[-1]), filler, table.dtype)
    return np.concatenate([table, padding], axis=-1)
