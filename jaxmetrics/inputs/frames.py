"""Lists, NumPy, pandas and Polars, taken apart into NumPy arrays and what describes them."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.faults import UnusableValuesError

Names = tuple[Any, ...]
EXACT_IN_FLOAT64 = 2**53


class Parts(NamedTuple):
    """Any array-like as numbers. With `categories`, the numbers are positions in that list."""

    values: np.ndarray
    missing: np.ndarray | None = None  # Nulls, where `values` holds a zero in their place.
    categories: Names | None = None
    declared: bool = False  # Whether the user listed the categories, as a Categorical or an Enum.
    ordered: bool = False  # Whether that list runs from the least to the greatest.
    columns: Names | None = None
    index: Any = None
    ranks: np.ndarray | None = None  # For a frame whose columns are ordered in different ways.
    title: object = None  # The name of a series.

    def as_objects(self) -> np.ndarray:
        """The values as the user wrote them, with None for a null."""
        if self.categories is None:
            objects = self.values.astype(object)
        else:
            objects = np.fromiter([*self.categories, None], object)[self.values]
        return objects if self.missing is None else np.where(self.missing, np.array(None), objects)


def take_apart(name: str, x: Any) -> Parts:
    """Integers stay integers, with nulls or without, and text is numbered."""
    if type(x) is np.ndarray:
        return _from_numpy(name, x)
    if hasattr(x, "tocsr"):
        raise UnusableValuesError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if isinstance(x, np.ma.MaskedArray):
        kept = np.ma.filled(x, x.dtype.type())
        return _from_numpy(name, kept)._replace(missing=_if_any(np.ma.getmaskarray(x)))
    modules = {kind.__module__.partition(".")[0] for kind in type(x).__mro__}
    if "pandas" in modules:
        parts = _from_pandas_frame(name, x) if x.ndim == 2 else _from_pandas(name, x)
        return parts._replace(
            index=getattr(x, "index", None), title=x.ndim == 1 and getattr(x, "name", None)
        )
    if "polars" in modules and not hasattr(x, "shape"):
        raise UnusableValuesError(f"{name} is a lazy Polars object. Pass its collected values.")
    if "polars" in modules and hasattr(x, "get_columns"):
        return _side_by_side(name, x, [_from_polars(name, c) for c in x.get_columns()])
    if "polars" in modules:
        return _from_polars(name, x)._replace(title=x.name)
    return _from_anything(name, x)


def _if_any(missing: np.ndarray) -> np.ndarray | None:
    return missing if missing.any() else None


def _from_codes(codes: np.ndarray, categories: Iterable[object]) -> Parts:
    """A negative code is a null."""
    return Parts(np.maximum(codes, 0), _if_any(codes < 0), tuple(categories))


def _from_pandas(name: str, x: Any) -> Parts:
    array = getattr(x, "array", x)
    if hasattr(array, "categories"):
        parts = _from_codes(array.codes, array.categories.tolist())
        return parts._replace(declared=True, ordered=bool(array.ordered))
    if x.dtype.kind in "OUM" and (x.dtype != object or (len(x) and isinstance(array[0], str))):
        try:
            codes, distinct = array.factorize()
        except TypeError:
            return _from_numpy(name, np.asarray(x))
        return (
            _from_numpy(name, np.asarray(x))
            if _are_numbers(distinct[:1])
            else _from_codes(codes, distinct)
        )
    if x.dtype.kind in "biuf" and hasattr(x.dtype, "numpy_dtype"):
        dtype = x.dtype.numpy_dtype
        return Parts(
            array.to_numpy(dtype, na_value=dtype.type()), _if_any(np.asarray(array.isna()))
        )
    return _from_numpy(name, np.asarray(x))


def _from_pandas_frame(name: str, x: Any) -> Parts:
    dtypes = set(x.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return _from_numpy(name, x.to_numpy())._replace(columns=tuple(x.columns.tolist()))
    return _side_by_side(name, x, [_from_pandas(name, column) for _, column in x.items()])


def _from_polars(name: str, x: Any) -> Parts:
    import polars

    is_enum = isinstance(x.dtype, polars.Enum)
    if x.dtype in (polars.String, polars.Categorical):
        text = x.cast(polars.String)
        x = text.cast(polars.Enum(text.unique().drop_nulls()))
    if isinstance(x.dtype, polars.Enum):
        codes = x.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return _from_codes(codes, x.dtype.categories)._replace(declared=is_enum, ordered=is_enum)
    is_wide = x.dtype.is_integer() and "128" in str(x.dtype)
    if is_wide or getattr(x.dtype, "time_zone", None):  # NumPy has no such types.
        return _from_objects(name, x.to_list(), x.shape)
    if x.null_count() and (x.dtype.is_integer() or x.dtype == polars.Boolean):
        return Parts(x.fill_null(strategy="zero").to_numpy(), x.is_null().to_numpy())
    return _from_numpy(name, x.to_numpy())


def _side_by_side(name: str, frame: Any, columns: list[Parts]) -> Parts:
    names = tuple(frame.columns)
    if not columns:
        return Parts(np.zeros(frame.shape), columns=names)
    mixed = np.result_type(*(column.values for column in columns)) == np.float64
    if len({column.categories for column in columns}) > 1 or (
        mixed and any(map(_is_huge, columns))
    ):
        objects = np.stack([column.as_objects() for column in columns], axis=1)
        return _from_numpy(name, objects)._replace(columns=names, ranks=_ranks(columns))
    missing = [np.zeros(len(c.values), bool) if c.missing is None else c.missing for c in columns]
    return columns[0]._replace(
        values=np.stack([column.values for column in columns], axis=1),
        missing=_if_any(np.stack(missing, axis=1)),
        columns=names,
    )


def _ranks(columns: list[Parts]) -> np.ndarray | None:
    """If each column holds numbers or ordered categories, and some the latter: those positions."""
    if any(x.ordered for x in columns) and all(x.ordered or x.categories is None for x in columns):
        return np.stack([x.values for x in columns], axis=1)
    return None


def _is_huge(column: Parts) -> bool:
    """Whether it holds integers that float64 may round."""
    values = column.values
    return values.dtype.kind in "iu" and bool((abs(values * 1.0) >= EXACT_IN_FLOAT64).any())


def _from_anything(name: str, x: Any) -> Parts:
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise UnusableValuesError(f"{name} is not a rectangular array: {error}") from None
    if array.ndim > 1 and isinstance(x, list | tuple) and any(map(np.ma.isMA, x)):
        return take_apart(name, np.ma.stack(x))
    # NumPy spells a number among strings as text, and rounds a huge integer among floats or nulls.
    rounded = array.dtype == float and (abs(array) >= EXACT_IN_FLOAT64).any()
    if array.dtype.kind in "US" or rounded:
        array = np.asarray(x.to_pylist() if hasattr(x, "to_pylist") else x, object)
    return _from_numpy(name, array)


def _from_numpy(name: str, x: np.ndarray) -> Parts:
    kind = x.dtype.kind
    if kind in "OUST":
        return _from_objects(name, x.ravel().tolist(), x.shape)
    if kind in "mM":
        distinct, codes = np.unique(x, return_inverse=True)
        return _from_codes(np.where(np.isnat(x), -1, codes), distinct)
    if kind not in "biuf" and not jnp.issubdtype(x.dtype, jnp.floating):
        raise UnusableValuesError(f"{name} must hold real numbers here, not {x.dtype}.")
    if x.dtype.itemsize > 8:
        return Parts(x.astype(float))
    return Parts(x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("=")))


def _from_objects(name: str, objects: list[Any], shape: tuple[int, ...]) -> Parts:
    try:
        distinct = dict.fromkeys(objects)
    except TypeError:
        raise UnusableValuesError(
            f"{name} is not a rectangular array: it holds lists or sets. Give one label a row, or "
            "a table of 0 and 1 with a column for each label."
        ) from None
    kept = [value for value in distinct if not _is_missing(value)]
    position = dict.fromkeys(distinct, -1) | {value: i for i, value in enumerate(kept)}
    codes = np.fromiter(map(position.__getitem__, objects), np.int32, len(objects))
    parts = _from_codes(codes.reshape(shape), kept)
    numbers = as_numbers(kept)
    if numbers is None or are_rounded(kept, numbers):
        return parts  # As labels they stay apart.
    return Parts(np.append(numbers, numbers.dtype.type())[codes].reshape(shape), parts.missing)


def as_numbers(values: Sequence[object]) -> np.ndarray | None:
    """A list of Python objects as an array of numbers, or None if they are something else."""
    if not _are_numbers(values):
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


def _are_numbers(values: Sequence[object]) -> bool:
    kinds = set(map(type, values))  # NumPy counts its durations among the integers.
    return all(issubclass(x, Real | Decimal | np.bool_) and x is not np.timedelta64 for x in kinds)


def _is_missing(value: object) -> bool:
    """None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or value != value
