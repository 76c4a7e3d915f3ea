"""Rows and axes are matched by position, so labels that say otherwise are an error."""

from collections.abc import Iterator, Mapping
from typing import Any

from jaxmetrics.inputs.containers import PLAIN, labelled_axes


def require_aligned(arguments: Mapping[str, object]) -> None:
    """Refuse pandas indexes, or xarray's dimensions or coordinates, that differ only in order."""
    indexes: dict[int, list[tuple[str, Any]]] = {}
    dimensions: dict[object, tuple[str, int]] = {}
    for name, x in _containers(arguments):
        axes = labelled_axes(x)
        for axis, (dimension, index) in enumerate(axes):
            first, place = dimensions.setdefault(dimension, (name, axis))
            if dimension is not None and place != axis:
                raise ValueError(
                    f"The dimension {dimension!r} is axis {place} of {first}, but axis {axis} of "
                    f"{name}. Put the dimensions in one order, as with .transpose()."
                )
            if index is None or 0 < axis == len(axes) - 1:  # Those are columns, and go by name.
                continue
            known = indexes.setdefault(axis, [])
            if any(index.equals(other) for _, other in known):
                continue
            for first, other in known:
                if _is_shuffled(other, index):
                    raise ValueError(
                        f"The indexes of {first} and {name} hold the same labels in another order. "
                        "Align them, as with .reindex(), or pass .to_numpy() if the positions are "
                        "right."
                    )
            known.append((name, index))


def _containers(arguments: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in arguments.items():
        parts: Any = [value]
        if isinstance(value, Mapping):
            parts = value.values()
        elif isinstance(value, tuple) and len(value) == 2:
            parts = value
        elif name == "groups" and isinstance(value, list | tuple):
            parts = value[:8]  # They may be columns.
        yield from ((name, x) for x in parts if type(x) not in PLAIN)


def _is_shuffled(a: Any, b: Any) -> bool:
    if len(a) != len(b) or a.nlevels != b.nlevels:
        return False
    if a.nlevels > 1 and None not in a.names and set(a.names) == set(b.names):
        b = b.reorder_levels(a.names)
    return not a.equals(b) and bool(a.isin(b).all() and b.isin(a).all())
