"""Any data as NumPy numbers and what describes them, and how arrays and lists become that."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.types import Names

EXACT_IN_FLOAT64 = 2**53


class Parts(NamedTuple):
    """With `categories`, the values are positions in that list."""

    values: np.ndarray
    missing: np.ndarray | None = None  # Nulls, where `values` holds a zero in their place.
    categories: Names | None = None
    declared: bool = False  # Whether the user listed the categories, as a Categorical or an Enum.
    ordered: bool = False  # Whether that list runs from the least to the greatest.
    ranks: np.ndarray | None = None  # Numbers in the same order, for values that are none.
    columns: Names | None = None  # The names along the last axis.
    title: object = None  # The name of a series.

    def as_objects(self) -> np.ndarray:
        """The values as the user wrote them, with None for a null."""
        if self.categories is None:
            objects = self.values.astype(object)
        else:
            objects = np.fromiter([*self.categories, None], object)[self.values]
        return objects if self.missing is None else np.where(self.missing, np.array(None), objects)


def if_any(missing: np.ndarray) -> np.ndarray | None:
    return missing if missing.any() else None


def from_codes(codes: np.ndarray, categories: Iterable[object]) -> Parts:
    """A negative code is a null."""
    return Parts(np.maximum(codes, 0), if_any(codes < 0), tuple(categories))


def from_numpy(name: str, x: np.ndarray) -> Parts:
    """Integers stay integers, with nulls or without, and text is numbered."""
    kind = x.dtype.kind
    if kind in "OUST":
        return from_objects(name, x.ravel().tolist(), x.shape)
    if kind in "mM":
        distinct, codes = np.unique(x, return_inverse=True)
        return from_codes(np.where(np.isnat(x), -1, codes), distinct)._replace(ranks=_seconds(x))
    if kind not in "biuf" and not jnp.issubdtype(x.dtype, jnp.floating):
        raise ValueError(f"{name} must hold real numbers here, not {x.dtype}.")
    if x.dtype.itemsize > 8:
        return Parts(x.astype(float))
    return Parts(x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("=")))


def _seconds(times: np.ndarray) -> np.ndarray:
    """One unit for every batch, unless float64 would then make two of the times equal."""
    ticks = np.where(np.isnat(times), 0, times.astype(np.int64))
    unit = np.ones((), times.dtype.str.replace("M8", "m8"))
    seconds = ticks * (unit.astype("m8[ns]").astype(float) / 1e9)
    return seconds if len(np.unique(seconds)) == len(np.unique(ticks)) else ticks


def from_objects(name: str, objects: list[Any], shape: tuple[int, ...]) -> Parts:
    try:
        distinct = dict.fromkeys(objects)
    except TypeError:
        return _from_rows(name, objects, shape)
    kept = [x for x in distinct if x is not None and type(x).__name__ != "NAType" and x == x]
    position = dict.fromkeys(distinct, -1) | {value: i for i, value in enumerate(kept)}
    codes = np.fromiter(map(position.__getitem__, objects), np.int32, len(objects)).reshape(shape)
    parts = (
        Parts(codes, None, tuple(kept)) if len(kept) == len(distinct) else from_codes(codes, kept)
    )
    numbers = as_numbers(kept)
    if numbers is None or are_rounded(kept, numbers):
        return parts  # As labels they stay apart.
    return Parts(np.append(numbers, numbers.dtype.type())[codes].reshape(shape), parts.missing)


def _from_rows(name: str, rows: list[Any], shape: tuple[int, ...]) -> Parts:
    """A column of equally long lists is a table. A null stands for a whole row of them."""
    is_row = [isinstance(x, list | tuple | np.ndarray) for x in rows]
    lengths = {len(x) for x, whole in zip(rows, is_row, strict=True) if whole}
    others = [x for x, whole in zip(rows, is_row, strict=True) if not whole]
    if len(lengths) != 1 or any(x is not None and x == x for x in others):
        raise ValueError(
            f"{name} is not a rectangular array: it holds sets, dicts or lists of several lengths. "
            "Give one label a row, or a table of 0 and 1 with a column for each label."
        )
    blank = np.full(np.shape(rows[is_row.index(True)]), None).tolist()
    table = [x if whole else blank for x, whole in zip(rows, is_row, strict=True)]
    return reshaped(parts := from_sequence(name, table), shape + parts.values.shape[1:])


def reshaped(parts: Parts, shape: tuple[int, ...]) -> Parts:
    missing, ranks = (x if x is None else x.reshape(shape) for x in (parts.missing, parts.ranks))
    return parts._replace(values=parts.values.reshape(shape), missing=missing, ranks=ranks)


def from_sequence(name: str, x: Any) -> Parts:
    """From a list, or anything else that NumPy can convert."""
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError(
            f"{name} is not a rectangular array. Pad its rows to one length, and leave out the "
            f"padding with where=. NumPy says: {error}"
        ) from None
    # NumPy spells a number among strings as text, and rounds a huge integer among floats or nulls.
    rounded = array.dtype == float and (abs(array) >= EXACT_IN_FLOAT64).any()
    return from_numpy(name, np.asarray(x, object) if array.dtype.kind in "US" or rounded else array)


def side_by_side(name: str, columns: list[Parts]) -> Parts:
    """One table. Each column keeps its own order, and its integers keep their digits."""
    if len({x.values.shape for x in columns}) > 1:
        raise ValueError(f"{name} is not a rectangular array: only some of its columns hold lists.")
    mixed = np.result_type(*(column.values for column in columns)) == np.float64
    ranks = [
        x.values if x.ranks is None and (x.ordered or not x.categories) else x.ranks
        for x in columns
    ]
    has_ranks = any(x.categories for x in columns) and all(x is not None for x in ranks)
    if len({x.categories for x in columns}) > 1 or (mixed and any(map(_is_huge, columns))):
        table = from_numpy(name, np.stack([x.as_objects() for x in columns], axis=1))
        return table._replace(ranks=np.stack(ranks, axis=1) if has_ranks else None)  # type: ignore[arg-type]
    missing = [np.zeros(x.values.shape, bool) if x.missing is None else x.missing for x in columns]
    return columns[0]._replace(
        values=np.stack([x.values for x in columns], axis=1),
        missing=if_any(np.stack(missing, axis=1)),
        ranks=None if columns[0].ranks is None else np.stack(ranks, axis=1),  # type: ignore[arg-type]
        title=None,
    )


def _is_huge(column: Parts) -> bool:
    """Whether it holds integers that float64 may round."""
    values = column.values
    return values.dtype.kind in "iu" and bool((abs(values * 1.0) >= EXACT_IN_FLOAT64).any())


def as_numbers(values: Sequence[object]) -> np.ndarray | None:
    """A list of Python objects as an array of numbers, or None if they are something else."""
    kinds = set(map(type, values))  # NumPy counts its durations among the integers.
    if not all(issubclass(x, Real | Decimal | np.bool_) and x is not np.timedelta64 for x in kinds):
        return None
    array = np.array(values)
    return array.astype(float) if array.dtype == object else array


def are_rounded(values: Sequence[object], numbers: np.ndarray) -> bool:
    """Whether `as_numbers` lost digits of an integer, beyond 64 bits or among floats."""
    if numbers.dtype != float:
        return False
    is_huge = (abs(numbers) >= EXACT_IN_FLOAT64) & np.isfinite(numbers)
    huge = ((values[i], numbers[i].item()) for i in np.flatnonzero(is_huge).tolist())
    return any(isinstance(x, Integral | Decimal) and int(x) != number for x, number in huge)
