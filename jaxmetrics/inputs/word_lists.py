"""Sentences that come as lists: of words, which become strings, or of ids, which become a table."""

from collections.abc import Sized
from typing import Any

import jax
import numpy as np

from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments
from jaxmetrics.inputs.containers import take_apart
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.parts import Parts, if_any
from jaxmetrics.statistics.base import PyTree

NO_WORD = 128 - 2**31  # What fills up a table of ids. Even float32 holds it.


def without_word_lists(data: Arguments) -> Arguments:
    """With a truth and a prediction that the reader can take, whatever the sentences' lengths."""
    pair = {"y_true": data.y_true, "y_pred": data.y_pred}
    each = ((name, _as_lists(name, x, data.sample_ndim)) for name, x in pair.items())
    lists = {name: x for name, x in each if x is not None}
    if not lists:
        return data
    require_aligned(data.data)
    is_text = any(_holds_text(name, lists.get(name, x)) for name, x in pair.items())
    convert = _as_strings if is_text else _as_table
    pair |= {name: convert(name, x) for name, x in lists.items()}
    return data._replace(**pair)


def _as_lists(name: str, x: PyTree, sample_ndim: int) -> np.ndarray | None:
    """A list or a null for each sample. None if it is strings, or a table of numbers, already."""
    if isinstance(x, jax.Array | str | None) or (sample_ndim and _starts_with_string(x)):
        return None
    try:
        parts = x.parts if isinstance(x, Argument) else take_apart(name, x)
    except ValueError:  # The lists have several lengths.
        entries = np.asarray(x, object)
        is_column = entries.shape[sample_ndim:] == (1,)
        return _listed(entries[..., 0] if is_column else entries)
    return _lists_in(parts, sample_ndim)


def _starts_with_string(x: Any) -> bool:
    is_vector = isinstance(x, list | tuple) or len(getattr(x, "shape", ())) == 1
    return is_vector and isinstance(x, Sized) and isinstance(next(iter(x), None), str)  # type: ignore[call-overload]


def _lists_in(parts: Parts, sample_ndim: int) -> np.ndarray | None:
    samples, tail = parts.values.shape[:sample_ndim], parts.values.shape[sample_ndim:]
    categories = parts.categories or ()
    if not tail and any(isinstance(x, tuple) for x in categories):
        return _listed(parts.as_objects())
    is_table_of_words = len(tail) == 1 and tail[0] > 1 and any(map(_is_word, categories))
    if parts.columns and parts.values.dtype.kind == "f":  # In pandas a null is NaN.
        parts = parts._replace(missing=if_any(np.isnan(parts.values)))
    has_gaps = len(tail) == 1 and not categories and parts.missing is not None
    if not (is_table_of_words or has_gaps or tail == (0,)):
        return None
    table = parts.as_objects()
    rows = (_trimmed(table[i].tolist()) for i in np.ndindex(samples))
    return np.fromiter(rows, object).reshape(samples)


def _trimmed(row: list[Any]) -> list[Any] | None:
    """Nulls at the end are padding. A row of nothing else is a missing sentence."""
    length = len(row)
    while length and row[length - 1] is None:
        length -= 1
    return None if row and not length else row[:length]


def _listed(entries: np.ndarray) -> np.ndarray:
    def as_list(x: Any) -> object:
        return x.tolist() if hasattr(x, "tolist") else list(x) if isinstance(x, tuple) else x

    return np.fromiter(map(as_list, entries.ravel()), object).reshape(entries.shape)


def _is_word(x: object) -> bool:
    return isinstance(x, str)


def _holds_text(name: str, x: PyTree) -> bool:
    if isinstance(x, np.ndarray) and x.dtype == object:
        return any(any(map(_is_word, y)) if type(y) is list else _is_word(y) for y in x.ravel())
    return x is not None and (x if isinstance(x, Argument) else Argument(name, x)).is_text


def _as_strings(name: str, lists: np.ndarray) -> np.ndarray:
    sentences = (_joined(name, x) if type(x) is list else x for x in lists.ravel())
    return np.fromiter(sentences, object).reshape(lists.shape)


def _joined(name: str, words: list[Any]) -> str | None:
    """Empty strings are padding. With a null among its words, a sentence is missing."""
    if None in words:
        return None
    if not all(map(_is_word, words)):
        raise ValueError(f"{name} must hold only strings, if either argument holds text.")
    sentence = " ".join(words)
    if sentence.split() != [x for x in words if x]:
        raise ValueError(
            f"{name} has a list for each sentence, but some of its words hold white space. Pass "
            "one string for each sentence, or ids for its tokens."
        )
    return sentence


def _as_table(name: str, lists: np.ndarray) -> np.ndarray:
    width = max([1, *(len(x) for x in lists.ravel() if type(x) is list)])
    rows = [
        x + [NO_WORD] * (width - len(x)) if type(x) is list else [np.nan] * width
        for x in lists.ravel()
    ]
    return np.reshape(rows, (*lists.shape, width))
