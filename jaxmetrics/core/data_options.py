"""Options that are really data, and so must be padded, masked and resampled with the rows.

Such an option joins the truth, so no route needs to know of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.options import NumberOption, Option, OptionContext, Rule
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Arrays
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.containers.take_apart import table_entries
from jaxmetrics.inputs.types import Vector


class Unconverted:
    """A host container, kept whole so that its index can be checked beside the data's."""

    def __init__(self, value: object) -> None:
        self.value = value


class ColumnName(NamedTuple):
    """The column of a report's `data=` that holds an option's numbers."""

    name: str


class ByRow(NamedTuple):
    """The value of a `RowOption` that has an entry for each row."""

    values: Unconverted | ColumnName | jax.Array


def column_named_by(value: Option) -> str | None:
    """The name of the column, if that is what a `RowOption` was given."""
    if isinstance(value, ByRow) and isinstance(value.values, ColumnName):
        return value.values.name
    return None


def counts_of(value: Option) -> np.ndarray:
    """On the host: a `RowOption`'s one number, or its number for each row."""
    if isinstance(value, ByRow) and isinstance(value.values, Unconverted):
        return Argument("num_relevant", value.values.value).numbers().ravel()
    return np.asarray(value)


def require_none_by_row(options: Mapping[str, Option], remedy: str) -> None:
    for name, value in options.items():
        if isinstance(value, ByRow):
            raise TypeError(
                f"{name} has an entry for each row, so it cannot serve batches. {remedy}"
            )


@dataclass(frozen=True)
class RowOption(NumberOption):
    """A number, or one for each row. It travels beside the truth, as `(y_true, numbers)`."""

    def read(self, name: str, value: Option) -> Option:
        if isinstance(value, str):
            return ByRow(ColumnName(value))
        if not np.ndim(value):
            return super().read(name, value)
        return ByRow(value if isinstance(value, jax.Array) else Unconverted(value))

    def resolve(self, name: str, value: Option, context: OptionContext) -> tuple[None, Arrays]:
        """The numbers join the truth, in its shape, so no rule of shape needs to know of them."""
        numbers = _as_array(name, value, context.arguments)
        arrays = context.arrays
        truth = arrays.y_true
        numbers = _along_rows_of(truth, name, numbers, context)
        broadcast_to = jnp.broadcast_to if isinstance(numbers, jax.Array) else np.broadcast_to
        return None, arrays._replace(y_true=(truth, broadcast_to(numbers, truth.shape)))


def _as_array(name: str, value: Option, arguments: Arguments) -> Vector:
    if isinstance(value, ByRow):
        value = value.values
    if isinstance(value, ColumnName):
        raise TypeError(
            f"{name} is {value.name!r}, but only a call with data= takes the name of a column. "
            "Pass the numbers."
        )
    if isinstance(value, Unconverted):
        require_aligned(arguments.data | {name: value.value})
        value = Argument(name, value.value).numbers()
    return value if isinstance(value, jax.Array) else np.array(value, np.float32)


def _along_rows_of(truth: Vector, name: str, numbers: Vector, context: OptionContext) -> Vector:
    """The numbers, in a shape that broadcasts to the truth's."""
    samples = context.samples
    is_for_one_row = numbers.shape == (1,) and prod(samples) == 1
    if not numbers.ndim or is_for_one_row:
        return numbers.reshape(())
    if numbers.shape in (samples, (*samples, 1)):
        is_flat = context.arrays.format.sample_ndim is None
        rows = (prod(samples),) if is_flat else samples
        item_axes = (1,) * (truth.ndim - len(rows))
        return numbers.reshape(rows + item_axes)
    is_beside_each_item = truth.ndim <= 1 and numbers.shape == truth.shape
    if not is_beside_each_item:
        raise ValueError(
            f"{name} has shape {numbers.shape}, but it needs one number, or one for each row, "
            f"{samples}. In a long table, repeat a list's number in each of its rows."
        )
    return numbers


class CountsOption(Rule):
    """A table that stands for two arguments of labels, with a weighted row for each cell."""

    def read(self, name: str, value: Option) -> None:
        if value is not None:
            raise TypeError(f"{name}= is for a direct call. Pass the labels here.")

    def in_place_of(self, name: str, table: Option, arguments: Arguments) -> Arguments:
        """The labels and weights that the table stands for, which replace the call's data."""
        if arguments.sample_weight is not None or arguments.where is not None:
            raise TypeError(f"{name} holds counts already, so it takes no weights or mask.")
        return Arguments(*table_entries(name, table))
