"""The only code that knows other libraries' containers: data frames, tensors and xarray's arrays.

None of them is imported here: whoever holds such an object has done that. Frames and series of any
library go through narwhals, which is loaded on first use.
"""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.linear import LinearLogits
from jaxmetrics.inputs.parts import (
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

# These have no names and no index, so there is nothing to look for.
PLAIN = frozenset({type(None), bool, int, float, str, list, tuple, np.ndarray})


def _is(x: object, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(x, tuple(getattr(loaded, name) for name in names))


def take_apart(name: str, x: Any) -> Parts:
    """Any array-like, as NumPy arrays."""
    if type(x) is np.ndarray and x.dtype.names is None:
        return from_numpy(name, x)
    if isinstance(x, jax.Array | LinearLogits):
        return Parts(x)  # type: ignore[arg-type]
    if isinstance(x, list | tuple) and x and type(x[0]) is not str and _has_rows_of_objects(x):
        return _stacked_rows(name, x)
    if isinstance(x, list | tuple | int | float | np.generic):
        return from_sequence(name, x)
    if isinstance(x, Mapping):
        raise TypeError(
            f"{name} is a dict, but one array is needed. Pass one of its entries, or for a dict "
            "of models use evaluate or leaderboard."
        )
    if _is(x, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if isinstance(x, np.ma.MaskedArray):
        kept = from_numpy(name, np.ma.filled(x, x.dtype.type()))
        return kept._replace(missing=if_any(np.ma.getmaskarray(x)))
    if _is(x, "torch", "Tensor"):
        return from_numpy(name, _from_tensor(x))
    if _is(x, "xarray", "DataArray"):
        last = x.indexes.get(x.dims[-1]) if x.ndim > 1 else None
        return from_numpy(name, x.values)._replace(columns=_names(last), title=x.name)
    if _is(x, "pandas", "DataFrame") and [type(t).__module__ for t in set(x.dtypes)] == [
        "numpy.dtypes"
    ]:  # Splitting a wide table of one type into columns would be slow.
        return from_numpy(name, x.to_numpy())._replace(columns=_names(x.columns))
    if _is_float_series(x):  # narwhals takes 0.2 ms, which adds up over a frame of models.
        return from_numpy(name, x.to_numpy())._replace(title=x.name)
    if (columns := _columns(x)) is not None:
        parts = [take_apart(name, column) for _, column in columns]
        if len(parts) == 1 and parts[0].values.ndim > 1:  # A lone column of lists is that table.
            return parts[0]
        table = side_by_side(name, parts) if parts else Parts(np.zeros((len(x), 0)))
        return table._replace(columns=tuple(key for key, _ in columns))
    if (series := _narwhals(x)) is None:
        return from_sequence(name, x)
    if not hasattr(series, "dtype"):
        raise TypeError(f"{name} is a lazy frame. Pass its collected values.")
    return _from_series(name, series)._replace(title=series.name)


def table_entries(name: str, table: Any) -> tuple[Any, ...]:
    """The row, the column and the value of each entry of a dense or a sparse matrix."""
    if _is(table, "scipy.sparse", "sparray", "spmatrix"):
        return (own := table.tocoo()).row, own.col, own.data
    parts = take_apart(name, table)
    if parts.values.ndim != 2 or parts.categories is not None or parts.missing is not None:
        raise ValueError(f"{name} must be a matrix of counts.")
    return *np.indices(parts.values.shape, np.int32).reshape(2, -1), parts.values.ravel()


def _is_float_series(x: Any) -> bool:
    if _is(x, "pandas", "Series"):
        return isinstance(x.dtype, np.dtype) and x.dtype.kind == "f"
    return _is(x, "polars", "Series") and x.dtype.is_float()


def _has_rows_of_objects(rows: list[Any] | tuple[Any, ...]) -> bool:
    """Whether NumPy would fail on the rows, or lose their masks or names."""
    if type(rows[0]) in PLAIN and not isinstance(rows[0], np.ndarray):
        return False
    return any(np.ma.isMA(x) or _is(x, "torch", "Tensor") for x in rows)


def _stacked_rows(name: str, rows: list[Any] | tuple[Any, ...]) -> Parts:
    arrays = [_from_tensor(x) if _is(x, "torch", "Tensor") else x for x in rows]
    return take_apart(name, np.ma.stack(arrays) if any(map(np.ma.isMA, rows)) else arrays)


def _from_tensor(x: Any) -> np.ndarray:
    x, torch = x.detach().cpu(), sys.modules["torch"]
    if x.dtype == torch.bfloat16:  # NumPy's DLPack has no such type.
        return np.from_dlpack(x.view(torch.int16)).view(jnp.bfloat16)
    return np.from_dlpack(x.resolve_neg())


def _narwhals(x: Any) -> Any:
    """A narwhals frame or series, or None if `x` is neither."""
    if type(x) in PLAIN or isinstance(x, jax.Array | LinearLogits | Mapping | str | np.ndarray):
        return None
    import narwhals

    if _is(x, "pandas", "Index") or _is(x, "pandas.api.extensions", "ExtensionArray"):
        x = sys.modules["pandas"].Series(x)
    if _is(x, "pandas", "Series") and _is(x.dtype, "pandas", "ArrowDtype"):
        return _narwhals(sys.modules["pyarrow"].array(x.array)).alias(x.name)
    if _is(x, "pyarrow", "Array"):
        x = sys.modules["pyarrow"].chunked_array([x])
    if _is(x, "pyarrow", "RecordBatch"):
        x = sys.modules["pyarrow"].table(x)
    wrapped = narwhals.from_native(x, allow_series=True, pass_through=True)
    return (
        wrapped
        if isinstance(wrapped, narwhals.Series | narwhals.DataFrame | narwhals.LazyFrame)
        else None
    )


def as_frame(x: Any) -> Any:
    """A narwhals frame, or None if `x` is no data frame in memory."""
    return frame if hasattr(frame := _narwhals(x), "iter_columns") else None


def without_views(frame: Any) -> Any:
    """Arrow cannot take rows from a column of string views, which is what Polars gives it."""
    if not _is(table := frame.to_native(), "pyarrow", "Table"):
        return frame
    arrow = sys.modules["pyarrow"]
    fields = (
        x.with_type(arrow.large_string()) if x.type == "string_view" else x for x in table.schema
    )
    return as_frame(table.cast(arrow.schema(fields)))


def batches_of(source: Any, columns: Sequence[Hashable]) -> Iterable[Any]:
    """The frames of a lazy frame, which then reads only these columns, or of any iterable."""
    if _is(source, "polars", "LazyFrame"):
        known = source.collect_schema().names()
        wanted = known if set(columns) - set(known) else columns  # The first batch says which.
        return source.select(wanted).collect_batches()
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise TypeError(
            "data takes a data frame, a Polars lazy frame, an Arrow reader or an iterable of "
            f"frames, not {type(source).__name__}. For a file, pass polars.scan_parquet(path) or "
            "the like."
        )
    return source


def _names(index: Any) -> Names | None:
    """Of a pandas index. A level of a MultiIndex that never changes names nothing."""
    if index is None:
        return None
    constant = [i for i in range(index.nlevels) if index.get_level_values(i).nunique() == 1]
    return tuple(index.droplevel(constant[: index.nlevels - 1]).tolist())


def _columns(x: Any) -> list[tuple[Any, Any]] | None:
    """Each name and column of a frame, a struct or a structured array."""
    if isinstance(x, np.ndarray):
        return None if x.dtype.names is None else [(name, x[name]) for name in x.dtype.names]
    if _is(x, "pandas", "DataFrame"):  # Its names may repeat, which narwhals refuses.
        return list(zip(_names(x.columns) or (), (column for _, column in x.items()), strict=True))
    if _is(x, "pandas", "MultiIndex"):
        return _columns(x.to_frame(index=False, allow_duplicates=True))
    if (wrapped := _narwhals(x)) is None:
        return None
    if hasattr(wrapped, "iter_columns"):
        return [(column.name, column.to_native()) for column in wrapped.iter_columns()]
    fields = getattr(getattr(wrapped, "dtype", None), "fields", None)
    return fields and [(x.name, wrapped.struct.field(x.name).to_native()) for x in fields]


def columns_of(x: object) -> dict[Any, Any] | None:
    """A data frame's columns by name, and None for anything else."""
    if (columns := _columns(x)) is not None and len(dict(columns)) < len(columns):
        raise ValueError("The data frame has two columns of the same name.")
    return None if columns is None else dict(columns)


def _from_series(name: str, series: Any) -> Parts:
    import narwhals as nw

    dtype, native = series.dtype, series.to_native()
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_labels(name, series)
    if dtype in (nw.List, nw.Array) and len(series):
        return _from_lists(name, series)
    if dtype == nw.Datetime and dtype.time_zone:  # NumPy has no such type.
        parts = from_objects(name, series.to_list(), series.shape)
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return parts._replace(ranks=from_numpy(name, in_utc.to_numpy()).ranks)
    if dtype in (nw.Int128, nw.UInt128, nw.Decimal):
        return from_objects(name, series.to_list(), series.shape)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(0 if dtype.is_integer() else False)
        return Parts(filled.to_numpy(), series.is_null().to_numpy())
    return from_numpy(name, series.to_numpy() if dtype != nw.Unknown else np.asarray(native))


def _from_labels(name: str, series: Any) -> Parts:
    """Text or categories, which each library numbers fastest by itself."""
    native = series.to_native()
    if _is(native, "pandas", "Series"):
        if _is(array := native.array, "pandas", "Categorical"):
            parts = from_codes(array.codes, array.categories.tolist())
            return parts._replace(declared=True, ordered=bool(array.ordered))
        try:
            codes, labels = array.factorize()
            return from_codes(codes, np.asarray(labels, object).tolist())  # Iterating is slow.
        except TypeError:  # Some entry is a list.
            return from_numpy(name, native.to_numpy())
    if _is(native, "pyarrow", "ChunkedArray"):
        coded = native.dictionary_encode().unify_dictionaries().combine_chunks()
        labels = coded.dictionary.to_pylist()  # A null may be among these, or among the indices.
        known = {x: i for i, x in enumerate(x for x in labels if x is not None)}
        place = np.array([known.get(x, -1) for x in (*labels, None)])
        parts = from_codes(place[coded.indices.cast("int64").fill_null(-1).to_numpy()], known)
        return parts._replace(declared=coded.type.ordered, ordered=coded.type.ordered)
    import narwhals as nw

    is_enum = series.dtype == nw.Enum
    if not is_enum:
        series = series.cast(nw.String)
        series = series.cast(nw.Enum(series.unique().drop_nulls().to_list()))
    codes = series.to_native().to_physical().cast(int).fill_null(-1)  # Only Polars is left.
    parts = from_codes(codes.to_numpy(), series.dtype.categories)
    return parts._replace(declared=is_enum, ordered=is_enum)


def _from_lists(name: str, series: Any) -> Parts:
    """Equally long lists of numbers are cut from one buffer, and any others go row by row."""
    native = series.to_native()
    is_arrow = _is(native, "pyarrow", "ChunkedArray")
    is_whole = (is_arrow or _is(native, "polars", "Series")) and not series.null_count()
    if is_whole and (hasattr(series.dtype, "size") or series.list.len().n_unique() == 1):
        flat = take_apart(name, native.combine_chunks().flatten() if is_arrow else native.explode())
        return reshaped(flat, (len(series), -1, *flat.values.shape[1:]))
    return from_objects(name, series.to_list(), series.shape)


def labelled_axes(x: Any) -> list[tuple[object, Any]]:
    """For each axis that a container labels: xarray's name for it, and its pandas index."""
    if _is(x, "pandas", "Series", "DataFrame"):
        return [(None, x.index)]
    if _is(x, "xarray", "DataArray"):
        return [(name, x.indexes.get(name)) for name in x.dims]
    return []


def title_of(x: Any) -> object:
    """The name of a series."""
    return getattr(x, "name", None) if type(x) not in PLAIN else None


def untitled(column: Any) -> Any:
    return (
        column.rename(None if _is(column, "pandas", "Series") else "")
        if title_of(column)
        else column
    )


def names_of_parts(parts: tuple[Any, ...]) -> Names:
    """The fields of a named tuple, or else the names of the series in a tuple."""
    return getattr(parts, "_fields", None) or tuple(title_of(x) or "" for x in parts)


def take_rows(x: Any, rows: Any) -> Any:
    """Entries of axis 0, in the kind of container in which they came."""
    if _is(x, "pandas", "Series", "DataFrame") or _is(
        x, "pyarrow", "Array", "ChunkedArray", "Table", "RecordBatch"
    ):
        return x.take(rows)
    return (x if hasattr(x, "shape") else np.asarray(x))[rows]
