"""BIO tags: which texts are such tags, and which types of entity they name."""

import re
from collections.abc import Iterable, Sequence

from jaxmetrics.kernels.spans import OUTSIDE

_TAG = re.compile(r"O|[BI](-.+)?")
_NO_TYPE = "_"  # That of a plain B or I, as seqeval calls it.


def is_tag(value: object) -> bool:
    return isinstance(value, str) and _TAG.fullmatch(value) is not None


def refusal(name: str, value: object) -> str:
    """The message for a value that is no BIO tag."""
    start = f"{name} holds {value!r}, which is no BIO tag, such as 'O', 'B-PER' or 'I-PER'."
    if not isinstance(value, str):
        return start
    if re.match(r"[ES](-|$)", value):
        return f"{start} It is of the BIOES scheme: turn S into B, and E into I."
    if re.match(r"[LU](-|$)", value):
        return f"{start} It is of the BILOU scheme: turn U into B, and L into I."
    return f"{start} Put B- or I- before a bare type, and leave out padding with where=."


def types_of(tags: Iterable[str]) -> tuple[str, ...]:
    """The types of entity, sorted. There is always at least one."""
    return tuple(sorted({_type_of(tag) for tag in tags if tag != "O"})) or (_NO_TYPE,)


def tags_of(types: Iterable[str]) -> tuple[str, ...]:
    """All tags of these types, in the order of their codes."""
    return ("O", *(f"{prefix}-{name}" for name in types for prefix in "BI"))


def codes_of(tags: Sequence[str]) -> list[int]:
    """Each tag's code, as `kernels/spans.py` reads it."""
    code_of = {tag: code for code, tag in enumerate(tags_of(types_of(tags)))}
    return [OUTSIDE if tag == "O" else code_of[f"{tag[0]}-{_type_of(tag)}"] for tag in tags]


def _type_of(tag: str) -> str:
    return tag[2:] or _NO_TYPE
