"""How other libraries' containers are taken apart: data frames, tensors and xarray's arrays.

None of those libraries is imported here: whoever holds such an object has imported it. Frames and
series of any library go through narwhals, which is loaded on first use.

To support another container, add a row to `_CONTAINERS`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.compound import Compound
from jaxmetrics.inputs.containers.named_columns import NamedColumns
from jaxmetrics.inputs.containers.numpy_parts import (
    Parts,
    from_codes,
    from_numpy,
    from_objects,
    from_sequence,
    if_any,
    reshaped,
    side_by_side,
)
from jaxmetrics.inputs.types import Names

# Values of these types have no names and no index, so there is nothing to look for in them.
PLAIN = frozenset({type(None), bool, int, float, str, list, tuple, np.ndarray})
EARLY_ROWS = 4096
MOST_EARLY_LABELS = 256


def take_apart(name: str, value: Any) -> Parts:
    """Any array-like as NumPy arrays and their names. Messages call the argument `name`."""
    if type(value) is np.ndarray and value.dtype.names is None:
        return from_numpy(name, value)
    for recognises, to_parts in _CONTAINERS:
        if recognises(value):
            return to_parts(name, value)
    columns = _named_columns(value)
    if columns is not None:
        return _from_columns(name, value, columns)
    wrapped = _as_narwhals(value)
    if wrapped is None:
        return from_sequence(name, value)
    if not hasattr(wrapped, "dtype"):
        raise TypeError(f"{name} is a lazy frame. Pass its collected values.")
    return _from_series(name, wrapped)._replace(title=wrapped.name)


# Recognising a container.


def _is(value: object, module: str, *class_names: str) -> bool:
    """`isinstance` for the classes of a module that may not have been imported."""
    loaded = sys.modules.get(module)
    if loaded is None:
        return False
    return isinstance(value, tuple(getattr(loaded, name) for name in class_names))


def _is_for_jax(value: object) -> bool:
    return isinstance(value, jax.Array | Compound)


def _is_list_of_tensors(rows: object) -> bool:
    """Whether the rows are tensors, on which NumPy would fail, or have masks that it would lose."""
    if not isinstance(rows, list | tuple) or not rows:
        return False
    if type(rows[0]) in PLAIN and not isinstance(rows[0], np.ndarray):
        return False
    return any(np.ma.isMA(row) or _is_tensor(row) for row in rows)


def _is_list_or_number(value: object) -> bool:
    return isinstance(value, list | tuple | int | float | np.generic)


def _is_dict(value: object) -> bool:
    return isinstance(value, Mapping)


def _is_sparse(value: object) -> bool:
    return _is(value, "scipy.sparse", "sparray", "spmatrix")


def _is_tensor(value: object) -> bool:
    return _is(value, "torch", "Tensor")


def _is_xarray(value: object) -> bool:
    return _is(value, "xarray", "DataArray")


def _is_frame_of_one_type(value: Any) -> bool:
    """Whether it is a pandas frame whose columns all have the same NumPy type."""
    if not _is(value, "pandas", "DataFrame"):
        return False
    return [type(dtype).__module__ for dtype in set(value.dtypes)] == ["numpy.dtypes"]


def _is_float_series(value: Any) -> bool:
    if _is(value, "pandas", "Series"):
        return isinstance(value.dtype, np.dtype) and value.dtype.kind == "f"
    return _is(value, "polars", "Series") and value.dtype.is_float()


# Taking a container apart.


def _as_it_is(name: str, array: Any) -> Parts:
    return Parts(array)


def _from_list_of_tensors(name: str, rows: Sequence[Any]) -> Parts:
    arrays = [_tensor_to_numpy(row) if _is_tensor(row) else row for row in rows]
    has_masks = any(map(np.ma.isMA, rows))
    return take_apart(name, np.ma.stack(arrays) if has_masks else arrays)


def _refuse_dict(name: str, value: object) -> NoReturn:
    raise TypeError(
        f"{name} is a dict, but one array is needed. Pass one of its entries, or for a dict "
        "of models use evaluate or leaderboard."
    )


def _refuse_sparse(name: str, value: object) -> NoReturn:
    raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray().")


def _from_masked_array(name: str, array: np.ma.MaskedArray) -> Parts:
    zero = array.dtype.type()
    parts = from_numpy(name, np.ma.filled(array, zero))
    return parts._replace(missing=if_any(np.ma.getmaskarray(array)))


def _from_tensor(name: str, tensor: Any) -> Parts:
    return from_numpy(name, _tensor_to_numpy(tensor))


def _tensor_to_numpy(tensor: Any) -> np.ndarray:
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:  # NumPy's DLPack has no such type.
        return np.from_dlpack(tensor.view(torch.int16)).view(jnp.bfloat16)
    return np.from_dlpack(tensor.resolve_neg())


def _from_xarray(name: str, array: Any) -> Parts:
    last_index = array.indexes.get(array.dims[-1]) if array.ndim > 1 else None
    parts = from_numpy(name, array.values)
    columns = None if last_index is None else _labels_of(last_index)
    return parts._replace(columns=columns, title=array.name)


def _from_frame_of_one_type(name: str, frame: Any) -> Parts:
    """Splitting a wide table into columns would be slow."""
    return from_numpy(name, frame.to_numpy())._replace(columns=_labels_of(frame.columns))


def _from_float_series(name: str, series: Any) -> Parts:
    """Going through narwhals takes 0.2 ms, which adds up over a frame of many models."""
    return from_numpy(name, series.to_numpy())._replace(title=series.name)


# How each container is recognised, and how it is taken apart. The first row that fits is used.
# What fits none is a frame or a series for narwhals, or else is left to NumPy.
_CONTAINERS: tuple[tuple[Callable[[Any], bool], Callable[[str, Any], Parts]], ...] = (
    (_is_for_jax, _as_it_is),
    (_is_list_of_tensors, _from_list_of_tensors),
    (_is_list_or_number, from_sequence),
    (_is_dict, _refuse_dict),
    (_is_sparse, _refuse_sparse),
    (np.ma.isMA, _from_masked_array),
    (_is_tensor, _from_tensor),
    (_is_xarray, _from_xarray),
    (_is_frame_of_one_type, _from_frame_of_one_type),
    (_is_float_series, _from_float_series),
)


# Frames and series of any library.


def _as_narwhals(value: Any) -> Any:
    """A narwhals frame or series, or None if the value is neither."""
    if type(value) in PLAIN:
        return None
    if isinstance(value, jax.Array | Compound | Mapping | str | np.ndarray):
        return None
    import narwhals

    if _is(value, "pandas", "Index") or _is(value, "pandas.api.extensions", "ExtensionArray"):
        value = sys.modules["pandas"].Series(value)
    if _is(value, "pandas", "Series") and _is(value.dtype, "pandas", "ArrowDtype"):
        return _as_narwhals(sys.modules["pyarrow"].array(value.array)).alias(value.name)
    wrapped = narwhals.from_native(_in_arrow_chunks(value), allow_series=True, pass_through=True)
    if isinstance(wrapped, narwhals.Series | narwhals.DataFrame | narwhals.LazyFrame):
        return wrapped
    return None


def _in_arrow_chunks(value: Any) -> Any:
    """Narwhals takes only those of Arrow's types that have chunks. Any other value is unchanged."""
    if _is(value, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([value])
    if _is(value, "pyarrow", "RecordBatch"):
        return sys.modules["pyarrow"].table(value)
    return value


def _labels_of(index: Any) -> Names:
    """The labels of a pandas index. A level of a MultiIndex that never changes names nothing."""
    levels = range(index.nlevels)
    constant = [level for level in levels if index.get_level_values(level).nunique() == 1]
    return tuple(index.droplevel(constant[: index.nlevels - 1]).tolist())


def _named_columns(table: Any) -> list[tuple[Any, Any]] | None:
    """Each name and column of a frame, a struct or a structured array. None for anything else."""
    if isinstance(table, np.ndarray):
        names = table.dtype.names
        return None if names is None else [(name, table[name]) for name in names]
    if isinstance(table, NamedColumns):
        return list(table.arrays.items())
    if _is(table, "pandas", "DataFrame"):  # Its names may repeat, which narwhals refuses.
        columns = (column for _, column in table.items())
        return list(zip(_labels_of(table.columns), columns, strict=True))
    if _is(table, "pandas", "MultiIndex"):
        return _named_columns(table.to_frame(index=False, allow_duplicates=True))
    wrapped = _as_narwhals(table)
    if hasattr(wrapped, "iter_columns"):
        return [(column.name, column.to_native()) for column in wrapped.iter_columns()]
    return _fields_of_struct(wrapped)


def _fields_of_struct(series: Any) -> list[tuple[Any, Any]] | None:
    dtype = getattr(series, "dtype", None)
    fields = getattr(dtype, "fields", None)
    if fields is None:
        return None
    return [(field.name, series.struct.field(field.name).to_native()) for field in fields]


def _from_columns(name: str, frame: Any, named_columns: list[tuple[Any, Any]]) -> Parts:
    columns = [take_apart(name, column) for _, column in named_columns]
    if len(columns) == 1 and columns[0].values.ndim > 1:  # A lone column of lists is that table.
        return columns[0]
    table = side_by_side(name, columns) if columns else Parts(np.zeros((len(frame), 0)))
    return table._replace(columns=tuple(column_name for column_name, _ in named_columns))


def _from_series(name: str, series: Any) -> Parts:
    """Takes a narwhals series apart, in the way that suits its type."""
    import narwhals as nw

    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_labels(name, series)
    if dtype in (nw.List, nw.Array) and len(series):
        return _from_lists(name, series)
    if dtype == nw.Datetime and dtype.time_zone:
        return _from_times_with_zone(name, series)
    if dtype in (nw.Int128, nw.UInt128, nw.Decimal):
        return from_objects(name, series.to_list(), series.shape)
    if dtype == nw.Unknown:
        return from_numpy(name, np.asarray(series.to_native()))
    return _from_numbers(name, series)


def _from_numbers(name: str, series: Any) -> Parts:
    """Integers and booleans keep their type even with nulls, which `to_numpy` would change."""
    import narwhals as nw

    is_integer = series.dtype.is_integer()
    if (is_integer or series.dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(0 if is_integer else False)
        return Parts(filled.to_numpy(), missing=series.is_null().to_numpy())
    return from_numpy(name, series.to_numpy())


def _from_times_with_zone(name: str, series: Any) -> Parts:
    """NumPy has no such type, so they stay objects, and are ranked by their time in UTC."""
    parts = from_objects(name, series.to_list(), series.shape)
    in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return parts._replace(ranks=from_numpy(name, in_utc.to_numpy()).ranks)


def _from_labels(name: str, series: Any) -> Parts:
    """Numbers text or categories, which each library does fastest by itself."""
    native = series.to_native()
    if _is(native, "pandas", "Series"):
        return _from_pandas_labels(name, native)
    if _is(native, "pyarrow", "ChunkedArray"):
        return _from_arrow_labels(native)
    return _from_polars_labels(native)


def _from_pandas_labels(name: str, series: Any) -> Parts:
    array = series.array
    if _is(array, "pandas", "Categorical"):
        parts = from_codes(array.codes, array.categories.tolist())
        return parts._replace(declared=True, ordered=bool(array.ordered))
    try:
        codes, labels = array.factorize()
        return from_codes(codes, np.asarray(labels, object).tolist())  # Iterating is slow.
    except TypeError:  # Some entry is a list.
        return from_numpy(name, series.to_numpy())


def _from_arrow_labels(array: Any) -> Parts:
    """A null may be among the dictionary's labels, or among the indices into it."""
    encoded = array.dictionary_encode().unify_dictionaries().combine_chunks()
    dictionary = encoded.dictionary.to_pylist()
    labels = [label for label in dictionary if label is not None]
    code_of = {label: code for code, label in enumerate(labels)}
    code_of_index = np.array([code_of.get(label, -1) for label in (*dictionary, None)])
    indices = encoded.indices.cast("int64").fill_null(-1).to_numpy()
    parts = from_codes(code_of_index[indices], code_of)
    return parts._replace(declared=encoded.type.ordered, ordered=encoded.type.ordered)


def _from_polars_labels(series: Any) -> Parts:
    is_enum = isinstance(series.dtype, sys.modules["polars"].Enum)
    numbered = series if is_enum else _as_polars_enum(series.cast(str))
    codes = numbered.to_physical().cast(int).fill_null(-1)
    parts = from_codes(codes.to_numpy(), numbered.dtype.categories.to_list())
    return parts._replace(declared=is_enum, ordered=is_enum)


def _as_polars_enum(texts: Any) -> Any:
    """Finding the labels takes longer than numbering them, and often the first rows have all."""
    enum_of = sys.modules["polars"].Enum
    early_labels = texts.head(EARLY_ROWS).unique().drop_nulls()
    if len(early_labels) <= MOST_EARLY_LABELS:
        numbered = texts.cast(enum_of(early_labels), strict=False)
        if numbered.null_count() == texts.null_count():
            return numbered
    return texts.cast(enum_of(texts.unique().drop_nulls()))


def _from_lists(name: str, series: Any) -> Parts:
    """Equally long lists are cut from one buffer, and any others go row by row."""
    native = series.to_native()
    is_arrow = _is(native, "pyarrow", "ChunkedArray")
    has_one_buffer = is_arrow or _is(native, "polars", "Series")
    if not has_one_buffer or series.null_count() or not _are_equally_long(series):
        return from_objects(name, series.to_list(), series.shape)
    items = take_apart(name, native.combine_chunks().flatten() if is_arrow else native.explode())
    return reshaped(items, (len(series), -1, *items.values.shape[1:]))


def _are_equally_long(lists: Any) -> bool:
    return hasattr(lists.dtype, "size") or lists.list.len().n_unique() == 1


# Other questions about a container.


def as_plain_array(value: Any) -> np.ndarray | None:
    """A NumPy array, a JAX array or a tensor of real numbers, as NumPy's. Otherwise None."""
    if type(value) is np.ndarray:
        return value if value.dtype.kind in "biuf" or value.dtype == jnp.bfloat16 else None
    if isinstance(value, jax.Array):
        return as_plain_array(np.asarray(value))
    return as_plain_array(_tensor_to_numpy(value)) if _is_tensor(value) else None


def as_frame(value: Any) -> Any:
    """A narwhals frame, or None if the value is no data frame in memory."""
    wrapped = _as_narwhals(value)
    return wrapped if hasattr(wrapped, "iter_columns") else None


def as_lazy_frame(value: Any) -> Any:
    """A narwhals lazy frame, or None if the value is no query that has yet to run."""
    wrapped = _as_narwhals(value)
    return wrapped if hasattr(wrapped, "collect") else None


def as_categorical_series(value: Any) -> Any:
    """A narwhals series, or None if the value is no series whose categories the user listed."""
    wrapped = _as_narwhals(value)
    is_series = hasattr(wrapped, "dtype")
    return wrapped if is_series and take_apart("A column", value).declared else None


def columns_of(table: object) -> dict[Any, Any] | None:
    """A data frame's columns by name, and None for anything else."""
    named_columns = _named_columns(table)
    if named_columns is None:
        return None
    by_name = dict(named_columns)
    if len(by_name) < len(named_columns):
        raise ValueError("The data frame has two columns of the same name.")
    return by_name


def table_entries(name: str, table: Any) -> tuple[Any, ...]:
    """The row, the column and the value of each entry of a dense or a sparse matrix."""
    if _is_sparse(table):
        entries = table.tocoo()
        return entries.row, entries.col, entries.data
    parts = take_apart(name, table)
    if parts.values.ndim != 2 or parts.categories is not None or parts.missing is not None:
        raise ValueError(f"{name} must be a matrix of counts.")
    rows, columns = np.indices(parts.values.shape, np.int32).reshape(2, -1)
    return rows, columns, parts.values.ravel()


def without_views(frame: Any) -> Any:
    """Arrow cannot take rows from a column of string views, which is what Polars gives it."""
    table = frame.to_native()
    if not _is(table, "pyarrow", "Table"):
        return frame
    if "string_view" not in table.schema.types:
        return frame
    arrow = sys.modules["pyarrow"]
    fields = [
        field.with_type(arrow.large_string()) if field.type == "string_view" else field
        for field in table.schema
    ]
    return as_frame(table.cast(arrow.schema(fields)))


def labelled_axes(value: Any) -> list[tuple[object, Any]]:
    """For each axis that a container labels: xarray's name for it, and its pandas index."""
    if _is(value, "pandas", "Series", "DataFrame"):
        return [(None, value.index)]
    if _is_xarray(value):
        return [(dimension, value.indexes.get(dimension)) for dimension in value.dims]
    return []


def title_of(value: Any) -> object:
    """The name of a series, and None for anything else."""
    return None if type(value) in PLAIN else getattr(value, "name", None)


def untitled(column: Any) -> Any:
    """The series without its name."""
    if not title_of(column):
        return column
    return column.rename(None if _is(column, "pandas", "Series") else "")


def names_of_parts(parts: tuple[Any, ...]) -> Names:
    """The fields of a named tuple, or else the names of the series in a tuple."""
    return getattr(parts, "_fields", None) or tuple(title_of(part) or "" for part in parts)


def take_rows(value: Any, rows: Any) -> Any:
    """These entries of axis 0, in the kind of container in which they came."""
    is_pandas = _is(value, "pandas", "Series", "DataFrame")
    if is_pandas or _is(value, "pyarrow", "Array", "ChunkedArray", "Table", "RecordBatch"):
        return value.take(rows)
    array = value if hasattr(value, "shape") else np.asarray(value)
    return array[rows]
