"""What the names of two parts say that they hold, such as "mean" and "std", or "time" and "event".

A role is a whole name, or its first or last word. Any word that conflicts with it is an error.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from jaxmetrics.inputs.schema.names import without_shared_words, words_of
from jaxmetrics.inputs.types import Names


@dataclass(frozen=True)
class Roles:
    """The two parts that a metric takes, and the words for those and for what it does not take."""

    parts: tuple[str, str]
    words: Mapping[str, str]  # For each role, the words and whole names that stand for it.
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # Other roles for those parts.

    @cached_property
    def _role_of(self) -> dict[str, str]:
        return {word: role for role, words in self.words.items() for word in words.split()}

    def of(self, names: Names) -> list[str] | None:
        """The role of each name, which is that of its position if neither says one.

        None if the names conflict with themselves, with each other or with the metric.
        """
        by_word = list(map(self._by_word, without_shared_words(names), names))
        stated = [next(filter(None, (*x[:1], *x[-1:])), "") for x in by_word]
        first, second = (self.stand_ins.get(x, x) for x in stated)
        is_swapped = first == self.parts[1] or second == self.parts[0]
        parts = self.parts[::-1] if is_swapped else self.parts
        roles = [role or part for role, part in zip(stated, parts, strict=True)]
        for role, part, mentioned in zip(roles, parts, by_word, strict=True):
            if self.stand_ins.get(role, role) != part or set(mentioned) - {role, None}:
                return None
        return roles

    def _by_word(self, core: object, name: object) -> list[str | None]:
        """What both names share is ignored, unless the rest says nothing."""
        for words in words_of(core), words_of(name):
            if role := self._role_of.get("_".join(words)):
                return [role]
            if any(roles := list(map(self._role_of.get, words))):
                return roles
        return []
