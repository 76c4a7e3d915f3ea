"""Lists of labels or names: joining them, showing them, and telling whether they only count."""

from collections.abc import Callable, Sequence
from typing import Any

PREVIEW_LENGTH = 6
# The prefix and the first number with which pandas, Polars and CSV readers name unnamed columns.
_DEFAULT_NAMINGS = (("", 0), ("column_", 0), ("column_", 1))


def quoted_label(label: object) -> str:
    """A label for a message. One that several columns make is written as `'north' / 3`."""
    if isinstance(label, tuple) and label:
        return " / ".join(map(quoted_label, label))
    return repr(label)


def preview(labels: Sequence[object], spell: Callable[[object], str] = quoted_label) -> str:
    """The first few labels, for a message."""
    shown = [spell(label) for label in labels[:PREVIEW_LENGTH]]
    if len(labels) > PREVIEW_LENGTH:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def union(*label_lists: Sequence[Any]) -> list[Any]:
    """The distinct labels of all the lists, sorted, and of one type."""
    labels = list({label for label_list in label_lists for label in label_list})
    _require_comparable(labels)
    types = {type(label_list[0]) for label_list in label_lists if len(label_list)}
    if len(types) > 1 and types <= {bool, int, float}:
        labels = _converted(labels, float if float in types else int)
    return sorted(labels)


def _require_comparable(labels: Sequence[object]) -> None:
    types = set(map(type, labels))
    if len(types) < 2:
        return
    has_str = any(issubclass(cls, str) for cls in types)
    has_bytes = any(issubclass(cls, bytes) for cls in types)
    has_numbers = not all(issubclass(cls, str | bytes) for cls in types)
    if has_numbers and (has_str or has_bytes):
        raise ValueError("The labels are a mix of strings and numbers.")
    if has_str and has_bytes:
        raise ValueError(
            "The labels are a mix of bytes and str, which are never equal. Decode the bytes, as "
            "with labels.astype(str)."
        )


def _converted(labels: Sequence[Any], to_type: type) -> list[Any]:
    """A label that the type cannot hold exactly stays as it is."""
    return [to_type(label) if to_type(label) == label else label for label in labels]


def is_numbering(names: Sequence[object], first: int = 0) -> bool:
    """Whether the names are the whole numbers from `first` on, in order."""
    return tuple(names) == tuple(range(first, first + len(names)))


def are_default(names: Sequence[object]) -> bool:
    """Whether the names only count the columns, as those of a frame that was given none do."""
    if names and type(names[0]) is int:
        return is_numbering(names)
    for prefix, first in _DEFAULT_NAMINGS:
        if all(str(name) == f"{prefix}{i}" for i, name in enumerate(names, first)):
            return True
    return False
