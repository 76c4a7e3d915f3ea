"""Matching the names of columns with each other, and with the classes.

Names match without regard to case, to spaces against underscores, and to a prefix or a suffix that
all columns share. Names that match only in part are an error.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product, takewhile
from typing import Any

from jaxmetrics.inputs.host import Argument, preview, union
from jaxmetrics.inputs.types import Label, Names

# Where one word of a name ends: at a separator, between letters and digits, and in camelCase.
_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=\D)(?=\d)|(?<=\d)(?=\D)|(?<=[a-z])(?=[A-Z])")


def folded(name: object) -> object:
    """Text without its case and outer spaces."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return name.strip().casefold() if isinstance(name, str) else name


def _parsed(name: object) -> object:
    """Polars and CSV files have only text for numbers and booleans."""
    if not isinstance(name := folded(name), str):
        return name
    if whole := re.fullmatch(r"(-?[0-9]{1,40})(\.0*)?", name):
        return int(whole[1])
    return {"true": True, "false": False}.get(name, name)


def spelt(name: object) -> object:
    """The form in which names are compared."""
    value = _parsed(str(name) if isinstance(name, float) else name)
    return value.replace(" ", "_") if isinstance(value, str) else value


def pieces_of(name: object) -> list[str]:
    """Its words, and what separates them."""
    return [x for x in _BOUNDARY.split(str(name).strip()) if x]


def words_of(name: object) -> list[str]:
    return [x.casefold() for x in pieces_of(name) if x.isalnum()]


def _trimmed(names: Sequence[Any], split: Callable[[str], list[str]]) -> list[Names]:
    """The names with less and less of the first and last pieces that all of them share."""
    if len(names) < 2 or not all(isinstance(x, str) for x in names):
        return [tuple(names)]
    pieces = list(map(split, names))
    cuts = product(_shared_lengths(pieces), _shared_lengths([x[::-1] for x in pieces]))
    return [tuple("".join(x[start : len(x) - end]) for x in pieces) for start, end in cuts]


def _trimmings(names: Names) -> Iterator[Names]:
    """The names, then without words that all share, and then without letters, as in "probacat"."""
    yield names
    by_word = _trimmed(names, pieces_of)
    yield from by_word[1:]
    yield from _trimmed(by_word[-1], re.compile(r"(?s)\d+|.").findall)[1:]


def _shared_lengths(pieces: list[list[str]]) -> range:
    columns = islice(zip(*pieces, strict=False), 16)
    return lengths_of_run(len(set(map(str.casefold, x))) == 1 for x in columns)


def lengths_of_run(flags: Iterable[bool]) -> range:
    """From 0 up to the number of leading flags that are true."""
    return range(sum(takewhile(bool, flags)) + 1)


def without_shared_words(names: Sequence[object]) -> Names:
    return _trimmed(names, pieces_of)[-1]


def bare(names: Sequence[object]) -> Names:
    """Stored streams hold a hash of this form of the names, so it must never change."""
    return tuple(map(_parsed, without_shared_words(names)))


def is_numbering(names: Sequence[object], first: int = 0) -> bool:
    return tuple(names) == tuple(range(first, first + len(names)))


def places_of(wanted: Sequence[object], names: Names | None) -> list[int] | None:
    """Where each wanted name stands, if all are there."""
    if names is None:
        return None
    for trimmed in _trimmings(names):
        if (places := _places(wanted, trimmed)) is not None:
            return places
    places = _places(bare(wanted), bare(names)) if len(wanted) == len(names) else None
    if places and not is_numbering(places) and _are_numbered_apart(wanted, names):
        return None
    return places


def _places(wanted: Sequence[object], names: Names) -> list[int] | None:
    """Names are compared as they are first, because two of them may differ only in case."""
    for form in (lambda x: x), spelt:
        place = {form(name): i for i, name in enumerate(names)}
        places = [place.get(form(x), -1) for x in wanted]
        if len(place) == len(names) and len(set(places) - {-1}) == len(places):
            return places
    return None


def _are_numbered_apart(wanted: Sequence[object], names: Names) -> bool:
    """Whether both have the same numbers, after different words: "lag_1" need not be "out_1"."""
    cores = bare(names)
    if any(re.search(r"[^\W\d_]", str(x)) for x in cores) or set(cores) != set(bare(wanted)):
        return False
    prefixes = (words_of(re.sub(r"[\d.]+\D*$", "", str(x[0]))) for x in (wanted, names))
    return len({words[-1] for words in prefixes if words}) > 1


def numbers_named(names: Names | None) -> list[int] | None:
    """The whole numbers that the names spell, if all do."""
    for trimmed in _trimmings(names or ()):
        numbers = list(takewhile(lambda x: isinstance(x, int), map(spelt, trimmed)))
        if names and len(set(numbers)) == len(names):
            return [int(x) for x in numbers]  # type: ignore[call-overload]
    return None


def classes_named(seen: Sequence[Label], names: Names | None) -> list[Label] | None:
    """The sorted classes of a frame's columns, if those `seen` are among its names."""
    if names is None or (places := places_of(seen, names)) is None:
        return None
    if len(seen) == len(names):
        return list(seen)
    if seen and not isinstance(seen[0], str | bytes):
        numbers = numbers_named(names)
        return union(seen, numbers) if numbers and set(seen) <= set(numbers) else None
    trimmed = next(x for x in _trimmings(names) if _places(seen, x) is not None)
    others = [trimmed[i] for i in set(range(len(names))).difference(places)]
    are_alike = not seen or all(isinstance(x, type(seen[0])) for x in others)
    return union(seen, others) if are_alike else None


def in_order_of(wanted: Sequence[object] | None, frame: Argument) -> Argument:
    """The frame with its columns in the wanted order, if those are its names."""
    names = frame.columns
    if wanted is None or names is None or len(wanted) != len(names) or tuple(wanted) == names:
        return frame
    if (places := places_of(wanted, names)) is None and not is_numbering(wanted):
        require_unrelated(wanted, names, frame.name)
    return frame if places is None or is_numbering(places) else frame.with_columns(places)


def require_unrelated(wanted: Sequence[object], names: Names, argument: str) -> None:
    """Columns whose names are not the wanted ones go by position, if no name says otherwise."""
    hints = _are_numbered_apart, _shares_a_name, _has_a_word_elsewhere
    if len(names) > 1 and any(hint(wanted, names) for hint in hints):
        raise ValueError(
            f"The columns of {argument} are {preview(names)}, which match {preview(wanted)} only "
            "in part. Give them those names, or pass .to_numpy() if their positions are right."
        )


def _shares_a_name(wanted: Sequence[object], names: Names) -> bool:
    """Numbers that count the columns in order, from 0 or 1, are no names."""
    cores = [x for x in bare(wanted) if x and isinstance(x, str)]
    shared = set(map(spelt, (*wanted, *cores))).intersection(map(spelt, (*names, *bare(names))))
    numbers = numbers_named(names)
    if numbers and (is_numbering(numbers) or is_numbering(numbers, 1)):
        return any(isinstance(x, str) for x in shared)
    return bool(shared)


def _has_a_word_elsewhere(wanted: Sequence[object], names: Names) -> bool:
    """Whether a wanted name is one or all of the words of a column that has another place."""
    texts = ((i, x) for i, x in enumerate(map(spelt, wanted)) if isinstance(x, str) and len(x) > 1)
    place = {"_".join(words_of(x)): i for i, x in texts}
    phrases = ([*words, "_".join(words)] for words in map(words_of, names))
    mentioned = ({place[x] for x in each if x in place} for each in phrases)
    return any(places and i not in places for i, places in enumerate(mentioned))


def require_same_spelling(known: Sequence[Label], others: Iterable[Label | None]) -> None:
    """A label that is all but one of the `known` is more likely a slip than a class of its own."""
    if not known or not isinstance(known[0], str | bytes):
        return
    others = set(others)
    if strays := others.difference(known, [None]):
        by_spelling = {folded(x): x for x in known}
        for label in strays:
            if type(near := by_spelling.get(folded(label))) is type(label):
                raise ValueError(
                    f"The labels {near!r} and {label!r} differ only in case or spaces. Spell them "
                    "alike. If they are two classes, list both among the truth's categories, or in "
                    "labels= if the metric has that."
                )
