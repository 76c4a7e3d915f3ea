"""One argument, which a metric may want as numbers or, if it is on the host, as class labels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inputs.containers import take_apart
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.faults import FILL_IN, Fault
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.inputs.parts import Parts, are_rounded, as_numbers, if_any
from jaxmetrics.inputs.types import Form, Label, Names, Shape, Vector
from jaxmetrics.statistics.base import PyTree

TABLE_LIMIT = 2**20  # Integer labels within this range of each other are looked up, not sorted.
ANY_ENTRY = np.ones((), bool)  # In place of a mask that cannot be looked at.


class Argument:
    """`where` is the call's mask, if that is known: absent entries may hold anything."""

    def __init__(self, name: str, x: object, where: np.ndarray | None = None) -> None:
        self.name, self.parts = name, x if isinstance(x, Parts) else take_apart(name, x)
        values, missing, categories, _, ordered, _, columns, title = self.parts
        self.has_default_names = columns is not None and are_default(columns)
        self.columns = None if self.has_default_names else columns
        if columns is not None:
            title = columns[0] if len(self.columns or ()) == 1 else None
        self.title = None if title == "" else title  # That of a series, or of a lone column.
        self.shape: Shape = values.shape
        self.ndim: int = values.ndim
        self.on_host = isinstance(values, np.ndarray) or (is_linear(values) and values.on_host)
        self.is_text = categories is not None and as_numbers(categories) is None
        self.order = categories if ordered else None  # From the least category up.
        self.present = None if where is None or not self.on_host else aligned(where, self.shape)
        if missing is not None and self.present is not None:
            missing = if_any(missing & self.present)
        self.missing = missing  # The nulls that are present.
        if missing is not None and isinstance(x, np.ma.MaskedArray) and where is None:
            raise self.error_at(
                missing,
                f"{name} is a NumPy masked array, whose mask is not applied by itself, so its "
                f"hidden entries would count as NaN. Pass where=~{name}.mask to leave them out.",
            )

    def error_at(self, is_bad: np.ndarray, message: str) -> DataError:
        """The error for the first of these entries that is present."""
        if self.present is not None:
            is_bad = is_bad & self.present
        places = np.argwhere(np.atleast_1d(is_bad))
        return DataError(message, self.name, int(places[0, 0]) if len(places) else None)

    def error_about(self, bad_values: Iterable[object], message: str) -> DataError:
        """The error for the first entry that holds one of these values."""
        bad_values = set(bad_values)
        values, codes = self.distinct
        is_bad = np.array([value in bad_values for value in values], bool)[codes]
        if self.parts.missing is not None:
            is_bad = np.where(self.parts.missing, None in bad_values, is_bad)
        return self.error_at(is_bad, message)

    @property
    def is_prediction(self) -> bool:
        return self.name in ("y_pred", "y2", "labels_pred")

    @property
    def is_boolean(self) -> bool:
        if (categories := self.parts.categories) is None:
            return self.parts.values.dtype == bool
        return set(map(type, categories)) == {bool}

    @cached_property
    def has_own_order(self) -> bool:
        """Whether it holds ordered categories other than numbers in ascending order."""
        table = as_numbers(self.order or ())
        return table is None or bool((table[1:] < table[:-1]).any())

    def with_columns(self, places: Sequence[int]) -> "Argument":
        """A data frame's columns in another order, which is that of the mask."""
        parts = self.parts
        missing, ranks = (x if x is None else x[..., places] for x in (parts.missing, parts.ranks))
        columns = tuple((self.columns or ())[i] for i in places)
        moved = parts._replace(
            values=parts.values[..., places], missing=missing, columns=columns, ranks=ranks
        )
        frame = Argument(self.name, moved, self.present)
        frame.columns = columns  # They are still names if they now count from 0.
        return frame

    def numbers(self, ranked: bool = False) -> np.ndarray:
        """Real numbers, with NaN for a null that is not masked.

        If they are only to be `ranked`, ordered categories become their positions.
        """
        values, categories = self.parts.values, self.parts.categories
        if ranked and self.parts.ranks is not None:
            values = self.parts.ranks
        elif categories and not (ranked and self.has_own_order):
            table = as_numbers(categories)
            if table is not None and are_rounded(categories, table):
                raise ValueError(
                    f"{self.name} holds integers beyond 64 bits, or huge ones among floats, which "
                    "float64 would round. Subtract an offset first."
                )
            values = (self._present_numbers() if table is None else table)[values]
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def _present_numbers(self) -> np.ndarray:
        """The categories as numbers, where only absent entries hold anything else."""
        categories = self.parts.categories or ()
        used = set(np.unique(self.kept(self.parts.values)).tolist())
        table = as_numbers([x if i in used else 0 for i, x in enumerate(categories)])
        if table is None:
            odd = next(x for i, x in enumerate(categories) if i in used and as_numbers([x]) is None)
            kind = type(odd).__name__
            advice = " Divide durations by a unit, such as a day." * ("timedelta" in kind.lower())
            raise self.error_about(
                [odd], f"{self.name} must hold numbers here, not {kind}.{advice}"
            )
        return table

    def kept(self, x: np.ndarray) -> np.ndarray:
        """The entries that are present and not null, as a vector."""
        keep = self.present
        if self.parts.missing is not None:
            keep = ~self.parts.missing if keep is None else keep & ~self.parts.missing
        return x.ravel() if keep is None else x[keep]

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct values that are present, and each entry's position among them."""
        values, categories = self.parts.values, self.parts.categories
        if self.present is None and self.parts.missing is None:
            found, codes = _factorise(values.ravel())
        else:
            (found, kept), codes = _factorise(self.kept(values)), np.zeros(values.size, np.int32)
            codes[self.kept(np.arange(values.size).reshape(self.shape))] = kept
        return found if categories is None else [categories[i] for i in found], codes.reshape(
            self.shape
        )

    @cached_property
    def classes(self) -> list[Label]:
        """The class labels that are present, sorted."""
        values = self.parts.values
        has_categories = self.parts.categories is not None
        if not has_categories and values.dtype.kind not in "biu":
            self._require_whole(self.kept(values).astype(float, copy=False))
        if self.missing is not None:
            advice = FILL_IN if self.is_prediction else "Leave such rows out with where=."
            message = f"{self.name} holds a missing label (NaN or None). {advice}"
            raise self.error_at(self.missing, message)
        labels = self.distinct[0]
        if not has_categories:
            return labels
        self._require_labels([label for label in labels if not isinstance(label, str | bytes)])
        return union(labels)

    def _require_labels(self, categories: Sequence[object]) -> None:
        """Those that are no text must be whole numbers."""
        if not categories:
            return
        numbers = as_numbers(categories)
        if numbers is None:
            odd = next(value for value in categories if as_numbers([value]) is None)
            message = f"{self.name} must hold numbers or strings, not {type(odd).__name__}."
            raise self.error_about([odd], message)
        self._require_whole(numbers.astype(float))

    def _require_whole(self, labels: np.ndarray) -> None:
        if not np.isfinite(labels).all():
            fault = Fault.PRED_NOT_FINITE if self.is_prediction else Fault.TRUE_NOT_FINITE
            raise self.error_at(~np.isfinite(self._floats()), fault.message(self.name, self.name))
        if (labels != np.rint(labels)).any():
            message = f"{self.name} must hold class labels, not continuous values such as scores."
            if self.name == "y_pred":
                message += (
                    " Threshold them, or pass them as logits= or y_proba=, or where there are "
                    "models, as in evaluate, say what they are with form=."
                )
            floats = self._floats()
            raise self.error_at(floats != np.rint(floats), message)

    def _floats(self) -> np.ndarray:
        """Each entry as a float, and 0 for text, for finding the one that an error is about."""
        if self.parts.categories is None:
            return self.parts.values.astype(float)
        table = [0 if as_numbers([value]) is None else value for value in self.parts.categories]
        return np.array(table, float)[self.parts.values]

    def encoded(self, code_of: Mapping[Any, int]) -> np.ndarray:
        """Each entry's code, as int32. Absent entries get any."""
        found, codes = self.distinct
        table = [code_of[label] for label in found]
        return codes if table == list(range(len(table))) else np.array(table, np.int32).take(codes)


class Converted(NamedTuple):
    """A call's data, each an `Argument`. The mask is booleans, unless it is a JAX array."""

    y_true: Argument | tuple[Argument, ...] | None
    y_pred: PyTree  # One `Argument`, or a tuple or a dict of them.
    sample_weight: Argument | None
    where: Vector | None
    groups: Argument | None
    form: Form
    sample_ndim: int
    truths: list[Argument]  # The arrays of `y_true`.
    predictions: list[Argument]  # The arrays of `y_pred`.
    has_jax: bool

    @property
    def truth(self) -> Argument | None:
        """The truth, or its first array."""
        return self.truths[0] if self.truths else None

    @property
    def prediction(self) -> Argument:
        """The prediction, or its first array."""
        return self.predictions[0]

    @property
    def prediction_tail(self) -> Shape:
        """The prediction's axes after those of the samples."""
        return self.prediction.shape[self.sample_ndim :]

    @property
    def prediction_columns(self) -> Names | None:
        return self.prediction.columns

    @property
    def titled_predictions(self) -> list[Argument]:
        return [prediction for prediction in self.predictions if prediction.title is not None]

    @property
    def has_names(self) -> bool:
        """Whether the truth or the prediction has named columns or ordered categories."""
        for argument in (*self.truths, *self.predictions):
            if argument.columns or argument.order:
                return True
        return False


def are_default(names: Sequence[object]) -> bool:
    """Whether they only count the columns, as pandas, Polars and a CSV file's header do."""
    if names and type(names[0]) is int:
        return tuple(names) == tuple(range(len(names)))
    return any(
        all(str(name) == f"{prefix}{i}" for i, name in enumerate(names, first))
        for prefix, first in (("", 0), ("column_", 0), ("column_", 1))
    )


def aligned(where: np.ndarray, shape: Shape) -> np.ndarray | None:
    """The mask for each entry of an array, or None if the shapes do not fit."""
    if where.ndim > len(shape):
        where = np.asarray(where.any(tuple(range(len(shape), where.ndim))))
    try:
        return np.broadcast_to(where.reshape(where.shape + (1,) * (len(shape) - where.ndim)), shape)
    except ValueError:
        return None


def _factorise(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if not values.size:
        return [], np.zeros(0, np.int32)
    kind = {"b": bool, "i": int, "u": int}.get(values.dtype.kind, float)
    values = values.astype(float, copy=False) if kind is float else values
    low, high = values[values.argmin()].item(), values[values.argmax()].item()
    narrow = high - low < min(TABLE_LIMIT, 64 * len(values)) and max(-low, high) < 2**31
    offsets = values.astype(np.int32) if narrow else None
    if offsets is None or (kind is float and np.count_nonzero(offsets != values)):
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.tolist(), codes.astype(np.int32)
    if low:
        offsets -= int(low)
    found = range(int(low), int(high) + 1)
    if len(found) > 2:
        seen = np.zeros(len(found), bool)
        seen[offsets] = True
        if np.count_nonzero(seen) < len(found):
            ranks = np.cumsum(seen, dtype=np.int32) - 1
            return [kind(found[i]) for i in np.flatnonzero(seen).tolist()], ranks.take(offsets)
    return list(map(kind, found)), offsets


def union(*groups: Sequence[Any]) -> list[Any]:
    """The distinct labels of all groups, sorted, and of one type."""
    labels = list({label for group in groups for label in group})
    texts = {(isinstance(label, str), isinstance(label, bytes)) for label in labels}
    if len(texts) > 1 and (False, False) in texts:
        raise ValueError("The labels are a mix of strings and numbers.")
    if len(texts) > 1:
        raise ValueError(
            "The labels are a mix of bytes and str, which are never equal. Decode the bytes, as "
            "with labels.astype(str)."
        )
    kinds = {type(label) for group in groups for label in group[:1]}
    if len(kinds) > 1 and kinds <= {bool, int, float}:
        kind = float if float in kinds else int
        labels = [kind(x) if kind(x) == x else x for x in labels]
    return sorted(labels)


def preview(labels: Sequence[object]) -> str:
    """The first few labels, for a message."""
    return f"[{', '.join(map(repr, labels[:6]))}{', ...' if len(labels) > 6 else ''}]"
