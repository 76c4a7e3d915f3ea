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

    def of_names(self, names: Names) -> list[str] | None:
        """The role of each name, which is that of its position if neither says one.

        It gives None if the names conflict with themselves, with each other or with the metric.
        """
        mentions = list(map(self._roles_of_words, without_shared_words(names), names))
        stated = list(map(_stated_role, mentions))
        first, second = map(self._part_for, stated)
        is_swapped = first == self.parts[1] or second == self.parts[0]
        parts = self.parts[::-1] if is_swapped else self.parts
        roles = [role or part for role, part in zip(stated, parts, strict=True)]
        for role, part, mentioned in zip(roles, parts, mentions, strict=True):
            mentions_another_role = bool(set(mentioned) - {role, None})
            if self._part_for(role) != part or mentions_another_role:
                return None
        return roles

    def _part_for(self, role: str) -> str:
        return self.stand_ins.get(role, role)

    def _roles_of_words(self, unshared: object, name: object) -> list[str | None]:
        """The role of each word of a name, or a single role if the whole name has one.

        The words that both names share are ignored, unless the `unshared` ones say nothing.
        """
        for words in (words_of(unshared), words_of(name)):
            role_of_whole = self._role_of.get("_".join(words))
            if role_of_whole:
                return [role_of_whole]
            roles = [self._role_of.get(word) for word in words]
            if any(roles):
                return roles
        return []


def _stated_role(roles_of_words: list[str | None]) -> str:
    """The role of a name's first word, or else of its last. It is empty if neither has one."""
    if not roles_of_words:
        return ""
    return roles_of_words[0] or roles_of_words[-1] or ""
