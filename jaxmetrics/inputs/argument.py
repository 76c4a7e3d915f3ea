"""`Argument`: one array of a call, which gives its entries as numbers or as class labels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jaxmetrics.inputs.compound import is_compound
from jaxmetrics.inputs.containers.numpy_parts import Parts, are_rounded, as_numbers, if_any
from jaxmetrics.inputs.containers.take_apart import take_apart
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.faults import FILL_IN, Fault
from jaxmetrics.inputs.schema.label_lists import are_default, union
from jaxmetrics.inputs.types import Label, Names, Shape

# Whole numbers are looked up in a table, and not sorted, if their range is below both of these.
TABLE_LIMIT = 2**20
TABLE_SLOTS_FOR_A_VALUE = 64
# Stands in for a mask that cannot be looked at. Every entry counts as present, but unlike with no
# mask at all, a NumPy masked array is not refused.
ANY_ENTRY = np.ones((), bool)


class Argument:
    """One array of a call, taken out of its container, with the names that came with it.

    A metric asks it for `numbers`, or if it is on the host, for its `classes`.

    Args:
        name: What messages call it, such as "y_true".
        value: Any array-like, or its `Parts`.
        where: The call's mask, if that is known. Absent entries may hold anything.

    Attributes:
        columns: The names along the last axis, unless it `has_default_names`, which are none.
        title: The name of a series, or of a lone column.
        is_text: Whether it holds anything but numbers.
        order: Its categories from the least up, if they are ordered.
        present: For each entry, whether the mask keeps it. None if no mask applies.
        missing: The nulls that are present. None if there are none.
    """

    columns: Names | None = None
    has_default_names: bool = False
    title: object = None
    is_text: bool = False
    order: Names | None = None
    present: np.ndarray | None = None
    missing: np.ndarray | None = None

    def __init__(self, name: str, value: object, where: np.ndarray | None = None) -> None:
        parts = value if isinstance(value, Parts) else take_apart(name, value)
        values = parts.values
        self.name = name
        self.parts = parts
        self.shape: Shape = values.shape
        self.ndim: int = values.ndim
        self.on_host = isinstance(values, np.ndarray) or _is_host_compound(values)
        if parts.columns is not None:
            self._note_columns(parts.columns)
        elif parts.title != "":
            self.title = parts.title
        if parts.categories is not None:
            self.is_text = as_numbers(parts.categories) is None
            self.order = parts.categories if parts.ordered else None
        if where is not None or parts.missing is not None:
            self._note_absent_entries(value, where)

    def _note_columns(self, names: Names) -> None:
        self.has_default_names = are_default(names)
        if self.has_default_names:
            return
        self.columns = names
        if len(names) == 1 and names[0] != "":
            self.title = names[0]

    def _note_absent_entries(self, value: object, where: np.ndarray | None) -> None:
        if where is not None and self.on_host:
            self.present = aligned(where, self.shape)
        nulls = self.parts.missing
        if nulls is None:
            return
        self.missing = nulls if self.present is None else if_any(nulls & self.present)
        if where is None and isinstance(value, np.ma.MaskedArray):
            name = self.name
            raise self.error_at(
                nulls,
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
        # If every entry is null or masked there are no values, but the codes are still 0.
        is_bad = np.array([value in bad_values for value in values] or [False])[codes]
        if self.parts.missing is not None:
            is_bad = np.where(self.parts.missing, None in bad_values, is_bad)
        return self.error_at(is_bad, message)

    @property
    def is_prediction(self) -> bool:
        return self.name in ("y_pred", "y2", "labels_pred")

    @property
    def is_boolean(self) -> bool:
        if self.parts.categories is None:
            return self.parts.values.dtype == bool
        return set(map(type, self.parts.categories)) == {bool}

    @cached_property
    def has_own_order(self) -> bool:
        """Whether it holds ordered categories other than numbers in ascending order."""
        table = as_numbers(self.order or ())
        return table is None or bool((table[1:] < table[:-1]).any())

    def with_columns(self, places: Sequence[int]) -> "Argument":
        """The frame with these of its columns. The mask is in their order already, and stays."""
        parts = self.parts
        old_names = self.columns or ()
        names = tuple(old_names[place] for place in places)
        moved = parts._replace(
            values=parts.values[..., places],
            missing=None if parts.missing is None else parts.missing[..., places],
            ranks=None if parts.ranks is None else parts.ranks[..., places],
            columns=names,
        )
        frame = Argument(self.name, moved, self.present)
        frame.columns = names  # They are still names, even if in this order they count from 0.
        return frame

    def numbers(self, ranked: bool = False) -> np.ndarray:
        """The entries as real numbers, with NaN for a null that is not masked.

        If they are only to be `ranked`, ordered categories become their positions.
        """
        parts = self.parts
        if ranked and parts.ranks is not None:
            values = parts.ranks
        elif not parts.categories or (ranked and self.has_own_order):
            values = parts.values
        else:
            values = self._categories_as_numbers(parts.categories)[parts.values]
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def _categories_as_numbers(self, categories: Names) -> np.ndarray:
        numbers = as_numbers(categories)
        if numbers is None:
            return self._used_categories_as_numbers(categories)
        if are_rounded(categories, numbers):
            raise ValueError(
                f"{self.name} holds integers beyond 64 bits, or huge ones among floats, which "
                "float64 would round. Subtract an offset first."
            )
        return numbers

    def _used_categories_as_numbers(self, categories: Names) -> np.ndarray:
        """A category that only absent entries hold need be no number, and becomes 0."""
        used_codes = set(np.unique(self.kept(self.parts.values)).tolist())
        used = [value if code in used_codes else 0 for code, value in enumerate(categories)]
        numbers = as_numbers(used)
        if numbers is not None:
            return numbers
        strays = _that_are_no_numbers(used)
        type_name = type(strays[0]).__name__
        message = f"{self.name} must hold numbers here, not {type_name}."
        if "timedelta" in type_name.lower():
            message += " Divide durations by a unit, such as a day."
        raise self.error_about(strays, message)

    def kept(self, entries: np.ndarray) -> np.ndarray:
        """Of an array in this shape, the entries that are present and not null, as a vector."""
        is_kept = self.present
        if self.parts.missing is not None:
            is_value = ~self.parts.missing
            is_kept = is_value if is_kept is None else is_kept & is_value
        return entries.ravel() if is_kept is None else entries[is_kept]

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct values that are present, and each entry's position among them.

        An entry that is absent or null gets the position 0.
        """
        values = self.parts.values
        distinct, codes = _factorise(self.kept(values))
        if self.present is not None or self.parts.missing is not None:
            kept_places = self.kept(np.arange(values.size).reshape(self.shape))
            kept_codes = codes
            codes = np.zeros(values.size, np.int32)
            codes[kept_places] = kept_codes
        categories = self.parts.categories
        if categories is not None:
            distinct = [categories[code] for code in distinct]
        return distinct, codes.reshape(self.shape)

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
        labels, _ = self.distinct
        if not has_categories:
            return labels
        self._require_labels([label for label in labels if not isinstance(label, str | bytes)])
        return union(labels)

    def _require_labels(self, categories: Sequence[object]) -> None:
        """Categories that are not text are labels only if they are whole numbers."""
        if not categories:
            return
        numbers = as_numbers(categories)
        if numbers is None:
            strays = _that_are_no_numbers(categories)
            message = f"{self.name} must hold numbers or strings, not {type(strays[0]).__name__}."
            raise self.error_about(strays, message)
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
        """Each entry's code, as int32. An absent entry's code is arbitrary."""
        labels, positions = self.distinct
        codes = [code_of[label] for label in labels]
        if codes == list(range(len(codes))):
            return positions
        return np.array(codes, np.int32).take(positions)


def _is_host_compound(values: Any) -> bool:
    return is_compound(values) and values.on_host


def _that_are_no_numbers(values: Sequence[object]) -> list[object]:
    one_of_each_type = {type(value): value for value in values}
    other_types = {kind for kind, value in one_of_each_type.items() if as_numbers([value]) is None}
    return [value for value in values if type(value) in other_types]


def aligned(where: np.ndarray, shape: Shape) -> np.ndarray | None:
    """The mask for each entry of an array, or None if the shapes do not fit.

    If the mask has more axes than the array, an entry is present if any of its cells is.
    """
    if where.ndim > len(shape):
        where = np.asarray(where.any(tuple(range(len(shape), where.ndim))))
    new_axes = (1,) * (len(shape) - where.ndim)
    try:
        return np.broadcast_to(where.reshape(where.shape + new_axes), shape)
    except ValueError:
        return None


def _factorise(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct numbers of a vector, sorted, and each entry's position among them."""
    if not values.size:
        return [], np.zeros(0, np.int32)
    python_type = {"b": bool, "i": int, "u": int}.get(values.dtype.kind, float)
    if python_type is float:
        values = values.astype(float, copy=False)
    least = values[values.argmin()].item()
    greatest = values[values.argmax()].item()
    is_narrow = greatest - least < min(TABLE_LIMIT, TABLE_SLOTS_FOR_A_VALUE * len(values))
    if is_narrow and max(-least, greatest) < 2**31:
        integers = values.astype(np.int32)
        if python_type is not float or not np.count_nonzero(integers != values):
            distinct, codes = _factorise_by_table(integers, range(int(least), int(greatest) + 1))
            return list(map(python_type, distinct)), codes
    sorted_values, codes = np.unique(values, return_inverse=True)
    return sorted_values.tolist(), codes.astype(np.int32)


def _factorise_by_table(integers: np.ndarray, span: range) -> tuple[Sequence[int], np.ndarray]:
    """`span` runs from the least of the integers to the greatest. They are overwritten."""
    offsets = integers
    if span.start:
        offsets -= span.start
    if len(span) <= 2:  # Both ends occur.
        return span, offsets
    occurs = np.zeros(len(span), bool)
    occurs[offsets] = True
    if np.count_nonzero(occurs) == len(span):
        return span, offsets
    code_of_offset = np.cumsum(occurs, dtype=np.int32) - 1
    distinct = [span[offset] for offset in np.flatnonzero(occurs).tolist()]
    return distinct, code_of_offset.take(offsets)
