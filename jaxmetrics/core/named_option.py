"""`Named`: an option that came with names, and is matched by them to the classes or outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import places_of, require_unrelated, spelt
from jaxmetrics.inputs.types import Names


class Named(NamedTuple):
    """An option that came as a data frame or a series, with the names along its last axis."""

    values: np.ndarray
    names: Names

    def in_order(self, option: str, *orders: Sequence[object] | None) -> np.ndarray:
        """The values in the first of these orders that has exactly their names.

        If none has, the values stay as they are, unless the names cast doubt on that.
        """
        known_orders = [order for order in orders if order]
        places = self._places_in(option, known_orders)
        if places is not None:
            values = self.values[..., places]
            return values[places] if option == "cost_matrix" else values
        if known_orders:
            require_unrelated(known_orders[0], self.names, option)
        elif self.has_numbers_out_of_order:
            raise self.beside_unnamed_outputs(option)
        return self.values

    def _places_in(self, option: str, orders: list[Sequence[object]]) -> Sequence[int] | None:
        """Where among the names each entry of the first matching order is. 0, 1, ... comes last."""
        if option == "cost_matrix" or self.are_plain_numbers:
            orders = [*orders, range(len(self.names))]
        for order in orders:
            if order and len(order) == len(self.names):
                places = places_of(order, self.names)
                if places:
                    return places
        return None

    @property
    def are_plain_numbers(self) -> bool:
        """Whether the names are 0, 1, ... in some order."""
        return set(map(spelt, self.names)) == set(range(len(self.names)))

    @property
    def has_numbers_out_of_order(self) -> bool:
        """Whether the names are such as "h1" and "h0", whose numbers may or may not be places."""
        numbers = range(len(self.names))
        is_reordered = places_of(numbers, self.names) not in (None, list(numbers))
        return is_reordered and not self.are_plain_numbers

    def beside_unnamed_outputs(self, option: str) -> ValueError:
        return ValueError(
            f"{option} is named {preview(self.names)}, but the outputs have no names, so their "
            "order is unclear. Put it in the order of the outputs, and pass .to_numpy()."
        )


class NamedByClass(Named):
    """An option whose names must be exactly those of the classes."""

    def in_order(self, option: str, *orders: Sequence[object] | None) -> np.ndarray:
        count = len(self.names)
        candidates = [order for order in (*orders, range(count)) if order and len(order) == count]
        if not any(places_of(order, self.names) for order in candidates):
            raise ValueError(
                f"{option} is given for {preview(self.names)}, which are not the classes. Give a "
                "weight for every class, under its label, or as a list: in the order of a stream's "
                "classes=, and otherwise in sorted order."
            )
        return super().in_order(option, *candidates)
