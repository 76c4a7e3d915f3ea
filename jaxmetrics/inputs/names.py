"""Data frames say what their columns and rows are. This matches them by those names."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from jaxmetrics.inputs.frames import Names
from jaxmetrics.inputs.host import HostArray, preview
from jaxmetrics.inputs.warn import warn


def places_of(wanted: Sequence[object], names: Names | None) -> list[int] | None:
    """Where each wanted name stands, if all are there. Polars can only spell a number as text."""
    if names is None or len(set(names)) < len(names):
        return None
    place = {name: i for i, name in enumerate(names)}
    found = [place.get(x, place.get(str(x), place.get(_whole(x), -1))) for x in wanted]
    return None if -1 in found or len(set(found)) < len(found) else found


def _whole(x: object) -> str | None:
    return str(int(x)) if isinstance(x, float) and x.is_integer() else None


def in_order_of(wanted: Sequence[object] | None, frame: HostArray) -> HostArray:
    """The frame with its columns in the wanted order, if those are exactly its names."""
    names = frame.parts.columns
    if wanted is None or names is None or len(wanted) != len(names):
        return frame
    places = places_of(wanted, names)
    if places is None:
        _warn_of_near_miss(wanted, names, frame.name)
    return frame if places in (None, sorted(places or ())) else frame.with_columns(places or ())


def _warn_of_near_miss(wanted: Sequence[object], names: Names, argument: str) -> None:
    place = {name: i for i, name in enumerate(names) if isinstance(name, str)}
    if any(place.get(x, i) != i for i, x in enumerate(wanted) if isinstance(x, str)):
        warn(
            f"The columns of {argument} are {preview(names)}, which are not exactly "
            f"{preview(wanted)}. They are taken by position, although some share a name."
        )


def require_same_order(known: Names | None, names: Names | None) -> None:
    """A stream's state has no names, so it cannot follow columns that change their places."""
    if known and names and known != names and set(known) == set(names):
        raise ValueError(
            f"The stream has its columns in the order {preview(known)}, but these are "
            f"{preview(names)}. Select them in the stream's order."
        )


def warn_of_shuffled_indexes(indexes: Mapping[str, Any]) -> None:
    """Rows are matched by position, which is hardly meant if two indexes differ only in order."""
    for (first, a), (second, b) in pairwise(indexes.items()):
        if len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            warn(
                f"The pandas indexes of {first} and {second} hold the same labels in another "
                "order, but rows are matched by position. Align them with .reindex(), or pass "
                ".to_numpy() if the positions are right."
            )


def one_line(text: str) -> str:
    """A name for a table, with its newlines and other control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
