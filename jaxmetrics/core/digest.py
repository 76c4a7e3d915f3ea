"""`Digest`: lets a stream keep a large option, such as a vocabulary's sizes, as a static value."""

from collections.abc import Iterable
from hashlib import sha256

import jax
import numpy as np

from jaxmetrics.statistics.base import PyTree

_BLOCKS = 64  # An array is hashed in so many blocks, so that it is never copied whole.


class Digest:
    """Large arrays that are compared by the SHA-256 of their shapes and their float64 bytes."""

    def __init__(self, value: PyTree) -> None:
        self.value = jax.device_get(value)
        digest = sha256()
        for array in jax.tree.leaves(self.value):
            blocks = np.array_split(array, min(len(array), _BLOCKS))
            for part in (np.array(array.shape), *blocks):
                digest.update(np.ascontiguousarray(part, "<f8").data)
        self.text = digest.hexdigest()

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Digest) and self.text == other.text


def undigested(options: Iterable[tuple[str, PyTree]]) -> dict[str, PyTree]:
    """The options by name, with its arrays in the place of each `Digest`."""
    return {name: value.value if type(value) is Digest else value for name, value in options}
