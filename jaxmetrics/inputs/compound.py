"""`Compound`: several arrays that stand for one argument, though not all go by row."""

from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import PyTree, missing_step

ArrayFunction = Callable[[Any], Any]


class Compound:
    """A pytree that the reader, the padding and the masks treat as a single array.

    A subclass has a `shape`, and its rows can be indexed and reshaped as an array's can. Beside
    arrays with an entry for each row, it may hold the *items* of all rows end to end.
    """

    __iter__ = None  # Python would index until an error comes, and JAX raises none.

    @property
    def shape(self) -> Shape:
        raise missing_step(self, "shape", "gives the sample axes, and then the width of a row")

    def __getitem__(self, index: Any) -> Any:
        raise missing_step(self, "__getitem__", "takes some rows")

    def map_arrays(self, of_rows: ArrayFunction, of_items: ArrayFunction) -> Self:
        """With a function applied to each array that goes by row, and another to each of items."""
        raise missing_step(self, "map_arrays", "says which of its arrays go by row")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def num_items(self) -> int:
        return 0

    @property
    def on_host(self) -> bool:
        return all(isinstance(x, np.ndarray) for x in jax.tree.leaves(self))


def is_compound(x: object) -> bool:
    return isinstance(x, Compound)


def most_items_in(tree: PyTree) -> int:
    compounds = filter(is_compound, jax.tree.leaves(tree, is_compound))
    return max((compound.num_items for compound in compounds), default=0)


def map_rows(fn: ArrayFunction, tree: PyTree, of_items: ArrayFunction = lambda x: x) -> PyTree:
    """Apply `fn` to each array of the tree that has an axis of rows."""

    def mapped(leaf: Any) -> Any:
        return leaf.map_arrays(fn, of_items) if is_compound(leaf) else fn(leaf)

    return jax.tree.map(mapped, tree, is_leaf=is_compound)
