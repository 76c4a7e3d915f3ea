"""Labels on the host, strings too, turned into the integers that the kernels count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxmetrics.definition.arrays import as_numbers, is_missing

TABLE_LIMIT = 2**20  # Integer labels within this range of each other are looked up, not sorted.


class Column:
    """One argument's labels. `classes` lists, sorted, those in the rows that are present."""

    def __init__(self, name: str, labels: np.ndarray, present: np.ndarray | None) -> None:
        self.present, self.size = present, len(labels)
        labels = labels if present is None else labels[present]
        if labels.dtype.kind in "OUST":
            self.classes, self.codes = _factorise_objects(name, labels.tolist())
        else:
            self.classes, self.codes = _factorise_numbers(name, as_numbers(name, labels))

    def encoded(self, classes: Sequence[Any]) -> np.ndarray:
        """Each row's position in `classes`, and 0 in absent rows."""
        position = {label: i for i, label in enumerate(classes)}
        table = np.array([position[label] for label in self.classes], np.int32)
        unchanged = np.array_equal(table, np.arange(len(table)))
        codes = self.codes if unchanged else table.take(self.codes)
        if self.present is None:
            return codes
        every_row = np.zeros(self.size, np.int32)
        every_row[self.present] = codes
        return every_row


def union(*groups: Sequence[Any]) -> list[Any]:
    """The distinct labels of all groups, sorted, and of one type."""
    labels = list({label for group in groups for label in group})
    if len({isinstance(label, str | bytes) for label in labels}) > 1:
        raise ValueError("The labels are a mix of strings and numbers.")
    kinds = {type(label) for group in groups for label in group[:1]}
    if len(kinds) > 1 and kinds <= {bool, int, float}:
        labels = list(map(float if float in kinds else int, labels))
    return sorted(labels)


def preview(labels: Sequence[Any]) -> str:
    """The first few labels, for a message."""
    return f"[{', '.join(map(repr, labels[:6]))}{', ...' if len(labels) > 6 else ''}]"


def _factorise_objects(name: str, labels: list[Any]) -> tuple[list[Any], np.ndarray]:
    distinct = list(dict.fromkeys(labels))
    if any(map(is_missing, distinct)):
        raise ValueError(f"{name} holds a missing label (NaN or None).")
    if not any(isinstance(label, str | bytes) for label in distinct):
        return _factorise_numbers(name, as_numbers(name, np.array(labels, object)))
    classes = union(distinct)
    position = {label: i for i, label in enumerate(classes)}
    return classes, np.fromiter(map(position.__getitem__, labels), np.int32, len(labels))


def _factorise_numbers(name: str, labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if not labels.size:
        return [], np.zeros(0, np.int32)
    kind = {"b": bool, "i": int, "u": int}.get(labels.dtype.kind, float)
    if kind is float:
        labels = labels.astype(float, copy=False)
        if not np.isfinite(labels).all():
            raise ValueError(f"{name} holds NaN or infinity.")
        if (labels != np.rint(labels)).any():
            raise ValueError(
                f"{name} must hold class labels, not continuous values such as scores."
            )
    low, high = int(labels.min()), int(labels.max())
    if high - low >= min(TABLE_LIMIT, 64 * len(labels)) or max(-low, high) >= 2**31:
        classes, codes = np.unique(labels, return_inverse=True)
        return classes.tolist(), codes.astype(np.int32)
    offsets = labels.astype(np.int32)
    if low:
        offsets -= low
    seen = np.ones(high - low + 1, bool)
    if high - low > 1:
        seen[:] = False
        seen[offsets] = True
    if not seen.all():
        offsets = (np.cumsum(seen, dtype=np.int32) - 1).take(offsets)
    return list(map(kind, (np.flatnonzero(seen) + low).tolist())), offsets
