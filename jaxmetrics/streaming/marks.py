"""The hashes by which a state checks that all its batches have the same names.

There are three: of the columns' names, and of the ordered categories of the truth and of the
prediction. They live in the state's flags, because nothing else outlasts `jit` and a checkpoint.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from jax import Array

from jaxmetrics.core.diagnostics import Note, fail_if
from jaxmetrics.inputs.schema.names import bare
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.streaming import format

DIFFERENT_COLUMNS = (
    "The stream's batches name their columns differently, or have them in different orders. Give "
    "the stream columns=[...] or classes=[...], and it will match them by name."
)
DIFFERENT_CATEGORIES = (
    "The stream's batches rank different categories. Give every batch the same ones."
)
CLASH_MESSAGES = (DIFFERENT_COLUMNS, DIFFERENT_CATEGORIES, DIFFERENT_CATEGORIES)  # By hash.


def of_names(schemas: Sequence[Schema]) -> np.ndarray | None:
    """The packed hashes of a batch's names, or None if it has no names."""
    columns = None
    for schema in schemas:
        if schema.columns:
            columns = bare(schema.columns)
            break
    name_lists = (columns, *schemas[0].orders)
    if not any(name_lists):
        return None
    return format.pack_hashes([_hash_names(names) for names in name_lists])


def _hash_names(names: object) -> int:
    """Hash names to a number between `NO_HASH` and `CLASH`. Stored states hold these numbers."""
    if not names:
        return format.NO_HASH
    return zlib.crc32(repr(names).encode()) % (format.CLASH - 1) + 1


def require_no_clash(flags_a: np.ndarray, flags_b: np.ndarray) -> None:
    """Raise on the host if two states, or two stacks of them, have met different names."""
    hashes_a = format.hashes_in(flags_a)
    hashes_b = format.hashes_in(flags_b)
    for i, message in enumerate(CLASH_MESSAGES):
        distinct = {*hashes_a[..., i].flat, *hashes_b[..., i].flat} - {format.NO_HASH}
        if len(distinct) > 1:
            raise ValueError(message)


def clash_notes(flags: Array) -> list[Note]:
    """The errors by which a finish reports a clash that arose under a trace."""
    hashes = format.hashes_in(flags)
    return [
        fail_if(name_hash == format.CLASH, message)
        for name_hash, message in zip(hashes, CLASH_MESSAGES, strict=True)
    ]
