"""Matching the names of columns with each other, and with the classes.

Names match without regard to case, to spaces against underscores, and to a prefix or a suffix that
all columns share. Names that match only in part are an error.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product, takewhile
from typing import Any

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.schema.label_lists import is_numbering, preview, union
from jaxmetrics.inputs.types import Label, Names

# Where one word of a name ends: at a separator, between letters and digits, and in camelCase.
_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=\D)(?=\d)|(?<=\d)(?=\D)|(?<=[a-z])(?=[A-Z])")
_NUMBER_OR_CHARACTER = re.compile(r"(?s)\d+|.")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,40})(\.0*)?")
_LETTER = re.compile(r"[^\W\d_]")
_LAST_NUMBER_ONWARDS = re.compile(r"[\d.]+\D*$")
MOST_SHARED_PIECES = 16  # No longer prefix or suffix is looked for. `bare` depends on this.


# The forms of one name.


def folded(name: object) -> object:
    """Text without its case and outer spaces. Any other name is unchanged."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return name.strip().casefold() if isinstance(name, str) else name


def _parsed(name: object) -> object:
    """The whole number or boolean that a name spells: Polars and CSV files have only text."""
    name = folded(name)
    if not isinstance(name, str):
        return name
    number = _WHOLE_NUMBER.fullmatch(name)
    if number:
        return int(number.group(1))
    return {"true": True, "false": False}.get(name, name)


def spelt(name: object) -> object:
    """The form in which names are compared."""
    value = _parsed(str(name) if isinstance(name, float) else name)
    return value.replace(" ", "_") if isinstance(value, str) else value


def pieces_of(name: object) -> list[str]:
    """A name's words, and what separates them."""
    return [piece for piece in _BOUNDARY.split(str(name).strip()) if piece]


def words_of(name: object) -> list[str]:
    """A name's words, without their case."""
    return [piece.casefold() for piece in pieces_of(name) if piece.isalnum()]


# Names without the prefix and the suffix that all of them share.


def _trimmed(names: Sequence[Any], split: Callable[[str], list[str]]) -> list[Names]:
    """The names with every amount of their shared first and last pieces cut off.

    The first item has lost none of those pieces, and the last has lost all.
    """
    if len(names) < 2 or not all(isinstance(name, str) for name in names):
        return [tuple(names)]
    split_names = list(map(split, names))
    prefix_lengths = _shared_prefix_lengths(split_names)
    suffix_lengths = _shared_prefix_lengths([pieces[::-1] for pieces in split_names])
    return [
        tuple("".join(pieces[prefix : len(pieces) - suffix]) for pieces in split_names)
        for prefix, suffix in product(prefix_lengths, suffix_lengths)
    ]


def _shared_prefix_lengths(split_names: list[list[str]]) -> range:
    by_position = islice(zip(*split_names, strict=False), MOST_SHARED_PIECES)
    return lengths_of_run(len(set(map(str.casefold, pieces))) == 1 for pieces in by_position)


def lengths_of_run(flags: Iterable[bool]) -> range:
    """The numbers from 0 up to and including that of the leading flags that are true."""
    return range(sum(takewhile(bool, flags)) + 1)


def _trimmings(names: Names) -> Iterator[Names]:
    """The names as they are, then less shared words, then less shared letters, for "probacat"."""
    yield names
    by_word = _trimmed(names, pieces_of)
    yield from by_word[1:]
    by_letter = _trimmed(by_word[-1], _NUMBER_OR_CHARACTER.findall)
    yield from by_letter[1:]


def without_shared_words(names: Sequence[object]) -> Names:
    return _trimmed(names, pieces_of)[-1]


def bare(names: Sequence[object]) -> Names:
    """The names without their case and the words that all share, and with numbers parsed.

    Stored streams hold a hash of this form, so neither it nor what it calls may ever change.
    """
    return tuple(map(_parsed, without_shared_words(names)))


# Matching.


def places_of(wanted: Sequence[object], names: Names | None) -> list[int] | None:
    """Where each wanted name stands among the `names`, or None unless all are there."""
    if names is None:
        return None
    for trimmed in _trimmings(names):
        places = _places(wanted, trimmed)
        if places is not None:
            return places
    if len(wanted) != len(names):
        return None
    # The wanted names may have a prefix of their own, as "true_a" has beside "pred_a".
    places = _places(bare(wanted), bare(names))
    if places and not is_numbering(places) and _are_numbered_apart(wanted, names):
        return None
    return places


def _places(wanted: Sequence[object], names: Names) -> list[int] | None:
    """Names are compared as they are first, because two of them may differ only in case."""
    places = _exact_places(wanted, names)
    if places is not None:
        return places
    return _exact_places(list(map(spelt, wanted)), list(map(spelt, names)))


def _exact_places(wanted: Sequence[object], names: Sequence[object]) -> list[int] | None:
    """It gives None if a name repeats, or unless each wanted name has a place of its own."""
    place_of = {name: place for place, name in enumerate(names)}
    places = [place_of.get(name, -1) for name in wanted]
    are_all_placed = len(set(places) - {-1}) == len(places)
    return places if are_all_placed and len(place_of) == len(names) else None


def _are_numbered_apart(wanted: Sequence[object], names: Names) -> bool:
    """Whether both have the same numbers, after different words: "lag_1" need not be "out_1"."""
    bare_names = bare(names)
    has_letters = any(_LETTER.search(str(name)) for name in bare_names)
    if has_letters or set(bare_names) != set(bare(wanted)):
        return False
    words = {_word_before_number(wanted[0]), _word_before_number(names[0])}
    return len(words - {None}) > 1


def _word_before_number(name: object) -> str | None:
    words = words_of(_LAST_NUMBER_ONWARDS.sub("", str(name)))
    return words[-1] if words else None


def numbers_named(names: Names | None) -> list[int] | None:
    """The distinct whole numbers that the names spell, or None unless all do."""
    if not names:
        return None
    for trimmed in _trimmings(names):
        numbers = _leading_integers(map(spelt, trimmed))
        if len(set(numbers)) == len(names):
            return numbers
    return None


def _leading_integers(values: Iterable[object]) -> list[int]:
    integers = []
    for value in values:
        if not isinstance(value, int):
            break
        integers.append(int(value))
    return integers


def classes_named(seen: Sequence[Label], names: Names | None) -> list[Label] | None:
    """The sorted classes of a frame's columns, if those `seen` are among its names."""
    places = places_of(seen, names)
    if names is None or places is None:
        return None
    if len(seen) == len(names):
        return list(seen)
    if seen and not isinstance(seen[0], str | bytes):
        numbers = numbers_named(names)
        return union(seen, numbers) if numbers and set(seen) <= set(numbers) else None
    return _with_unseen_classes(seen, names, places)


def _with_unseen_classes(
    seen: Sequence[Label], names: Names, places: list[int]
) -> list[Label] | None:
    """The other columns name classes too, once they are trimmed as those at `places` had to be."""
    trimmed = next(form for form in _trimmings(names) if _places(seen, form) is not None)
    unseen = [trimmed[place] for place in set(range(len(names))).difference(places)]
    are_of_one_type = not seen or all(isinstance(name, type(seen[0])) for name in unseen)
    return union(seen, unseen) if are_of_one_type else None


def in_order_of(wanted: Sequence[object] | None, frame: Argument) -> Argument:
    """The frame with its columns in the wanted order, if those are its names."""
    names = frame.columns
    if wanted is None or names is None:
        return frame
    if len(wanted) != len(names) or tuple(wanted) == names:
        return frame
    places = places_of(wanted, names)
    if places is not None:
        return frame if is_numbering(places) else frame.with_columns(places)
    if not is_numbering(wanted):
        require_unrelated(wanted, names, frame.name)
    return frame


# Refusing names that match only in part.


def require_unrelated(wanted: Sequence[object], names: Names, argument: str) -> None:
    """Columns whose names are not the wanted ones go by position, if no name says otherwise."""
    if len(names) < 2:
        return
    if (
        _are_numbered_apart(wanted, names)
        or _shares_a_name(wanted, names)
        or _has_a_word_elsewhere(wanted, names)
    ):
        raise ValueError(
            f"The columns of {argument} are {preview(names)}, which match {preview(wanted)} only "
            "in part. Give them those names, or pass .to_numpy() if their positions are right."
        )


def _shares_a_name(wanted: Sequence[object], names: Names) -> bool:
    """Whether any name is among both. Numbers that count the columns, from 0 or 1, are no names."""
    bare_wanted = [name for name in bare(wanted) if name and isinstance(name, str)]
    wanted_forms = set(map(spelt, (*wanted, *bare_wanted)))
    shared = wanted_forms.intersection(map(spelt, (*names, *bare(names))))
    numbers = numbers_named(names)
    if numbers and (is_numbering(numbers) or is_numbering(numbers, first=1)):
        return any(isinstance(name, str) for name in shared)
    return bool(shared)


def _has_a_word_elsewhere(wanted: Sequence[object], names: Names) -> bool:
    """Whether a wanted name is one or all of the words of a column that has another place."""
    wanted_place_of = {}
    for place, name in enumerate(map(spelt, wanted)):
        if isinstance(name, str) and len(name) > 1:  # A single letter is too likely by chance.
            wanted_place_of["_".join(words_of(name))] = place
    for place, words in enumerate(map(words_of, names)):
        phrases = [*words, "_".join(words)]
        mentioned = {wanted_place_of[phrase] for phrase in phrases if phrase in wanted_place_of}
        if mentioned and place not in mentioned:
            return True
    return False


def require_same_spelling(classes: Sequence[Label], labels: Iterable[Label | None]) -> None:
    """A label that is all but one of the classes is more likely a slip than a class of its own."""
    if not classes or not isinstance(classes[0], str | bytes):
        return
    strays = set(labels).difference(classes, [None])
    if not strays:
        return
    class_by_spelling = {folded(label): label for label in classes}
    for label in strays:
        similar = class_by_spelling.get(folded(label))
        if type(similar) is type(label):
            raise ValueError(
                f"The labels {similar!r} and {label!r} differ only in case or spaces. Spell them "
                "alike. If they are two classes, list both among the truth's categories, or in "
                "labels= if the metric has that."
            )
