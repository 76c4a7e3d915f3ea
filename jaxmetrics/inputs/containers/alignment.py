"""The check that arguments line up: rows and axes go by position, so their labels must agree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from jaxmetrics.inputs.containers.take_apart import PLAIN, labelled_axes

MOST_GROUP_COLUMNS = 8  # A list of groups may hold columns or rows, so only its start is looked at.


def require_aligned(arguments: Mapping[str, object]) -> None:
    """Refuse pandas indexes, or xarray's dimensions or coordinates, that differ only in order."""
    labels = _LabelsSoFar()
    for name, value in arguments.items():
        for array in _arrays_of(name, value):
            if type(array) not in PLAIN:
                labels.add(name, array)


def _arrays_of(name: str, value: object) -> Iterable[object]:
    """An argument may be a dict of arrays, a pair of them, or for groups a list of columns."""
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, tuple) and len(value) == 2:
        return value
    if name == "groups" and isinstance(value, list | tuple):
        return value[:MOST_GROUP_COLUMNS]
    return [value]


class _LabelsSoFar:
    """The dimensions and indexes of the arrays so far, each with the name of its argument."""

    def __init__(self) -> None:
        self._axis_of_dimension: dict[object, tuple[str, int]] = {}
        self._indexes_of_axis: dict[int, list[tuple[str, Any]]] = defaultdict(list)

    def add(self, name: str, array: object) -> None:
        """Note an array's labels, or raise an error if they contradict earlier ones."""
        axes = labelled_axes(array)
        for axis, (dimension, index) in enumerate(axes):
            if dimension is not None:
                self._add_dimension(name, axis, dimension)
            holds_columns = axis > 0 and axis == len(axes) - 1  # Those are matched by name.
            if index is not None and not holds_columns:
                self._add_index(name, axis, index)

    def _add_dimension(self, name: str, axis: int, dimension: object) -> None:
        first_name, first_axis = self._axis_of_dimension.setdefault(dimension, (name, axis))
        if first_axis != axis:
            raise ValueError(
                f"The dimension {dimension!r} is axis {first_axis} of {first_name}, but axis "
                f"{axis} of {name}. Put the dimensions in one order, as with .transpose()."
            )

    def _add_index(self, name: str, axis: int, index: Any) -> None:
        earlier = self._indexes_of_axis[axis]
        if any(index.equals(earlier_index) for _, earlier_index in earlier):
            return
        for earlier_name, earlier_index in earlier:
            if _is_shuffled(earlier_index, index):
                raise ValueError(
                    f"The indexes of {earlier_name} and {name} hold the same labels in another "
                    "order. Align them, as with .reindex(), or pass .to_numpy() if the positions "
                    "are right."
                )
        earlier.append((name, index))


def _is_shuffled(a: Any, b: Any) -> bool:
    """Whether two indexes hold the same labels in different orders."""
    if len(a) != len(b) or a.nlevels != b.nlevels:
        return False
    have_same_level_names = None not in a.names and set(a.names) == set(b.names)
    if a.nlevels > 1 and have_same_level_names:
        b = b.reorder_levels(a.names)
    return not a.equals(b) and bool(a.isin(b).all() and b.isin(a).all())
