"""The combinations of labels that occur in some columns, and the rows of each."""

from collections.abc import Container, Mapping

import numpy as np

from jaxmetrics.inference.entries import COLUMNS, OVERALL, By, Categories, Segment
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments
from jaxmetrics.inputs.containers import columns_of, title_of
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.schema.groups import number_groups
from jaxmetrics.statistics.base import PyTree

MAX_SEGMENTS = 10**5
TOO_MANY = f"by makes more than the limit of {MAX_SEGMENTS:,} segments. Use grouped."


def segments_of(
    by: PyTree, present: np.ndarray, beside: Arguments, overall: bool = False
) -> tuple[By, dict[Segment, np.ndarray]]:
    """The columns, and the entries of axis 0 in each combination that occurs."""
    columns = columns_of(by) or by
    if by is None:
        return {}, {(): np.flatnonzero(present)}
    if isinstance(by, str):
        raise TypeError(
            f"by takes the column itself, as in by=frame[{by!r}], or with data= its name."
        )
    if (
        isinstance(by, list | tuple)
        and by
        and all(hasattr(x, "__array__") and np.ndim(x) for x in by)
    ):
        columns = {title_of(x) or f"group {i}": x for i, x in enumerate(by, start=1)}
        if len(columns) < len(by):
            raise ValueError("Each column in by needs a name of its own. Pass a dict of them.")
    if not isinstance(columns, Mapping):
        name = title_of(by)
        columns = {name if name not in (None, "", "model", *COLUMNS) else "group": by}
    if len(set(map(str, columns))) < len(columns):
        raise ValueError(f"Each column in by needs a name of its own, not {list(columns)}.")
    require_aligned(beside.data | {f"by[{name!r}]": x for name, x in columns.items()})
    where, codes = None if present.all() else present, np.zeros(len(present), np.int64)
    segments: list[Segment] = [()]
    names: By = {}
    for name, column in columns.items():
        array = Argument(f"by[{name!r}]", column, where)
        if array.shape not in (present.shape, (*present.shape, 1)):
            raise ValueError(
                f"{array.name} has shape {array.shape}, but there are {len(present)} rows."
            )
        labels, own = number_groups(array)
        categories = Categories(tuple(x for x in labels if x is not None), bool(array.order))
        names[str(name)] = categories if array.parts.declared else None
        if len(segments) > 1:
            found, codes = Argument("by", codes * len(labels) + own.ravel(), where).distinct
        else:
            found, codes = list(range(len(labels))), own.ravel()
        segments = [(*segments[x // len(labels)], labels[x % len(labels)]) for x in found]
        if len(segments) > MAX_SEGMENTS:
            raise ValueError(TOO_MANY)
        codes = codes.astype(np.int64)
    codes = np.where(present, codes, len(segments)).astype(np.min_scalar_type(len(segments)))
    parts = np.split(
        np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=len(segments)))
    )
    first = {all_rows(len(columns), segments): np.flatnonzero(present)} if overall else {}
    return names, first | dict(zip(segments, parts, strict=False))


def all_rows(columns: int, others: Container[Segment]) -> Segment:
    """The label of the segment that `overall=True` adds."""
    if (label := (OVERALL,) * columns) in others:
        raise ValueError(f"by holds the label {OVERALL!r}, which overall=True needs. Rename it.")
    return label
