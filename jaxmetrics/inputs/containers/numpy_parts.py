"""`Parts`: any data as NumPy numbers and what describes them, and how arrays and lists become that.

Other libraries' containers are taken apart in `take_apart.py`, which builds on these functions.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.types import Names, Shape

EXACT_IN_FLOAT64 = 2**53  # From here on, float64 no longer tells every integer from the next.


class Parts(NamedTuple):
    """A container that has been taken apart.

    Attributes:
        values: The numbers, or with `categories`, positions in that list. A JAX array or a
            `Compound` stands here as it came.
        missing: The nulls, where `values` holds a zero in their place. None if there are none.
        categories: The distinct values, if they are text, categories or other objects.
        declared: Whether the user listed the categories, as in a Categorical or an Enum.
        ordered: Whether that list runs from the least to the greatest.
        ranks: Numbers in the same order as the values, if those are no numbers but have an order.
        columns: The names along the last axis.
        title: The name of a series.
    """

    values: np.ndarray
    missing: np.ndarray | None = None
    categories: Names | None = None
    declared: bool = False
    ordered: bool = False
    ranks: np.ndarray | None = None
    columns: Names | None = None
    title: object = None

    def as_objects(self) -> np.ndarray:
        """The values as the user wrote them, with None for a null."""
        if self.categories is None:
            objects = self.values.astype(object)
        else:
            objects = np.fromiter([*self.categories, None], object)[self.values]
        return objects if self.missing is None else np.where(self.missing, np.array(None), objects)


def if_any(missing: np.ndarray) -> np.ndarray | None:
    """The mask, or None if it marks nothing."""
    return missing if missing.any() else None


def reshaped(parts: Parts, shape: Shape) -> Parts:
    return parts._replace(
        values=parts.values.reshape(shape),
        missing=None if parts.missing is None else parts.missing.reshape(shape),
        ranks=None if parts.ranks is None else parts.ranks.reshape(shape),
    )


def from_codes(codes: np.ndarray, categories: Iterable[object]) -> Parts:
    """Each code is a position among the categories, and a negative one is a null."""
    return Parts(np.maximum(codes, 0), missing=if_any(codes < 0), categories=tuple(categories))


def from_numpy(name: str, array: np.ndarray) -> Parts:
    """Integers stay integers, with nulls or without, and text is numbered."""
    dtype = array.dtype
    if dtype.kind in "OUST":  # Objects, and NumPy's three kinds of string.
        return from_objects(name, array.ravel().tolist(), array.shape)
    if dtype.kind in "mM":
        return _from_times(array)
    if dtype.kind not in "biuf" and not jnp.issubdtype(dtype, jnp.floating):
        raise ValueError(f"{name} must hold real numbers here, not {dtype}.")
    if dtype.itemsize > 8:  # JAX has no float that is wider than float64.
        return Parts(array.astype(float))
    if not dtype.isnative:
        return Parts(array.astype(dtype.newbyteorder("=")))
    return Parts(array)


def _from_times(times: np.ndarray) -> Parts:
    """Dates and durations are categories, which can be ranked."""
    distinct, codes = np.unique(times, return_inverse=True)
    parts = from_codes(np.where(np.isnat(times), -1, codes), distinct)
    return parts._replace(ranks=_ranks_of_times(times))


def _ranks_of_times(times: np.ndarray) -> np.ndarray:
    """Seconds, so that all batches have one unit, unless float64 would make two times equal."""
    ticks = np.where(np.isnat(times), 0, times.astype(np.int64))
    one_tick = np.ones((), times.dtype.str.replace("M8", "m8"))
    seconds = ticks * (one_tick.astype("m8[ns]").astype(float) / 1e9)
    return seconds if len(np.unique(seconds)) == len(np.unique(ticks)) else ticks


def from_objects(name: str, objects: list[Any], shape: Shape) -> Parts:
    """Python objects become numbers if all of them are, and categories otherwise."""
    try:
        distinct = dict.fromkeys(objects)
    except TypeError:  # Some are lists, which cannot be hashed.
        return _from_rows(name, objects, shape)
    categories = _without_nulls(distinct)
    code_of = dict.fromkeys(distinct, -1) | {value: i for i, value in enumerate(categories)}
    codes = np.fromiter(map(code_of.__getitem__, objects), np.int32, len(objects)).reshape(shape)
    if len(categories) == len(distinct):
        parts = Parts(codes, categories=tuple(categories))
    else:
        parts = from_codes(codes, categories)
    numbers = as_numbers(categories)
    if numbers is None or are_rounded(categories, numbers):
        return parts  # As categories, huge integers stay apart.
    zero_for_nulls = numbers.dtype.type()  # It comes last, where the code -1 points.
    values = np.append(numbers, zero_for_nulls)[codes]
    return Parts(values.reshape(shape), missing=parts.missing)


def _without_nulls(values: Iterable[Any]) -> list[Any]:
    return [x for x in values if not is_null(x)]


def is_null(value: object) -> bool:
    """None, pandas' NA and NaN are nulls. NA is known by its name, as it cannot be compared."""
    return value is None or type(value).__name__ == "NAType" or value != value


def _from_rows(name: str, rows: list[Any], shape: Shape) -> Parts:
    """A column of equally long lists is a table. A null stands for a whole row of nulls."""
    lists = [row for row in rows if _is_list(row)]
    has_one_length = len(set(map(len, lists))) == 1
    if not has_one_length or not all(map(_is_list_or_null, rows)):
        raise ValueError(
            f"{name} is not a rectangular array: it holds sets, dicts or lists of several lengths. "
            "Give one label a row, or a table of 0 and 1 with a column for each label."
        )
    row_of_nulls = np.full(np.shape(lists[0]), None).tolist()
    table = from_sequence(name, [row if _is_list(row) else row_of_nulls for row in rows])
    return reshaped(table, shape + table.values.shape[1:])


def _is_list(row: object) -> bool:
    return isinstance(row, list | tuple | np.ndarray)


def _is_list_or_null(row: object) -> bool:
    return _is_list(row) or row is None or row != row


def from_sequence(name: str, sequence: Any) -> Parts:
    """Takes a list, or anything else that NumPy can convert."""
    try:
        array = exact_array(sequence)
    except ValueError as error:
        raise ValueError(
            f"{name} is not a rectangular array. Pad its rows to one length, and leave out the "
            f"padding with where=. NumPy says: {error}"
        ) from None
    return from_numpy(name, array)


def exact_array(sequence: Any) -> np.ndarray:
    """NumPy spells a number among strings as text, and rounds a huge integer among floats."""
    array = np.asarray(sequence)
    may_be_rounded = array.dtype == float and (abs(array) >= EXACT_IN_FLOAT64).any()
    if array.dtype.kind in "US" or may_be_rounded:
        return np.asarray(sequence, object)
    return array


def side_by_side(name: str, columns: list[Parts]) -> Parts:
    """The columns as one table. Each keeps its own order, and its integers keep their digits."""
    if len({column.values.shape for column in columns}) > 1:
        raise ValueError(f"{name} is not a rectangular array: only some of its columns hold lists.")
    have_same_categories = len({column.categories for column in columns}) == 1
    if have_same_categories and not would_round_integers(columns):
        return _stacked(columns)
    table = from_numpy(name, np.stack([column.as_objects() for column in columns], axis=1))
    has_categories = any(column.categories for column in columns)
    return table._replace(ranks=_stacked_ranks(columns) if has_categories else None)


def _stacked(columns: list[Parts]) -> Parts:
    """Joins columns whose values mean the same, so that the first one describes them all."""
    first = columns[0]
    nulls = [
        np.zeros(column.values.shape, bool) if column.missing is None else column.missing
        for column in columns
    ]
    return first._replace(
        values=np.stack([column.values for column in columns], axis=1),
        missing=if_any(np.stack(nulls, axis=1)),
        ranks=None if first.ranks is None else _stacked_ranks(columns),
        title=None,
    )


def _stacked_ranks(columns: list[Parts]) -> np.ndarray | None:
    """A table in the order of each column's values, or None if some column has no order."""
    ranks = []
    for column in columns:
        if column.ranks is not None:
            ranks.append(column.ranks)
        elif column.ordered or not column.categories:
            ranks.append(column.values)
        else:
            return None
    return np.stack(ranks, axis=1)


def would_round_integers(columns: list[Parts]) -> bool:
    """Whether the columns' common type is float64, and one holds integers too large for that."""
    arrays = [column.values for column in columns]
    if np.result_type(*arrays) != np.float64:
        return False
    integers = (array for array in arrays if array.dtype.kind in "iu")
    return any((abs(array.astype(float)) >= EXACT_IN_FLOAT64).any() for array in integers)


def as_numbers(values: Sequence[object]) -> np.ndarray | None:
    """A list of Python objects as an array of numbers, or None if they are something else."""
    if not all(map(_is_type_of_number, set(map(type, values)))):
        return None
    array = np.array(values)
    return array.astype(float) if array.dtype == object else array


def _is_type_of_number(cls: type) -> bool:
    """NumPy counts its durations among the integers, but they are no numbers."""
    return issubclass(cls, Real | Decimal | np.bool_) and cls is not np.timedelta64


def are_rounded(values: Sequence[object], numbers: np.ndarray) -> bool:
    """Whether `as_numbers` lost digits of an integer, beyond 64 bits or among floats."""
    if numbers.dtype != float:
        return False
    is_huge = (abs(numbers) >= EXACT_IN_FLOAT64) & np.isfinite(numbers)
    for place in np.flatnonzero(is_huge).tolist():
        value = values[place]
        if isinstance(value, Integral | Decimal) and int(value) != numbers[place].item():
            return True
    return False
