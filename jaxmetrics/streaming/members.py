"""`state.at[name]`, which changes one member of a stream of streams."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.inputs.types import Number

if TYPE_CHECKING:
    from jaxmetrics.streaming.stream import Stream


class MemberAt:
    """`state.at[name]`: a member of a stream of streams. For a deeper one, `state.at[a][b]`."""

    def __init__(self, whole: Stream, path: tuple[str, ...]) -> None:
        self._whole = whole
        self._path = path

    def __getitem__(self, name: str) -> MemberAt:
        members = self.get()._members
        if name not in members:
            raise KeyError(f"This stream has no member {name!r}, but {list(members)}.")
        return MemberAt(self._whole, (*self._path, name))

    def get(self) -> Stream:
        """The member."""
        member = self._whole
        for name in self._path:
            member = member._members[name]
        return member

    def update(self, *args: Any, **kwargs: Any) -> Stream:
        """The whole state, after the member's `Stream.update` with these arguments."""
        return self.apply(lambda member: member.update(*args, **kwargs))

    def decay(self, factor: Number) -> Stream:
        """The whole state, after the member's `Stream.decay`."""
        return self.apply(lambda member: member.decay(factor))

    def reset(self) -> Stream:
        """The whole state, with the member empty."""
        return self.apply(lambda member: member.reset())

    def apply(self, change: Callable[[Stream], Stream]) -> Stream:
        """The whole state, with `change` applied to the member."""
        return _change_member(self._whole, self._path, change)


def _change_member(
    state: Stream, path: tuple[str, ...], change: Callable[[Stream], Stream]
) -> Stream:
    if not path:
        return change(state)
    name = path[0]
    with naming(prefix_of(name)):
        member = _change_member(state._members[name], path[1:], change)
    return type(state)._nest({**state._members, name: member})
