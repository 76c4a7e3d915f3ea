"""How many digits the numbers of a table get."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

SIGNIFICANT, MOST = 4, 12


class Precision(NamedTuple):
    decimals: int
    is_scientific: bool = False

    def text(self, x: float) -> str:
        if math.isnan(x):
            return "NaN"
        return f"{x:z.{self.decimals}{'e' if self.is_scientific or abs(x) >= 1e9 else 'f'}}"


class Figure(NamedTuple):
    """A value, perhaps with an interval and with its standard deviation over runs."""

    value: float
    low: float = math.nan
    high: float = math.nan
    spread: float = math.nan
    kind: Hashable = None  # Figures of one kind share a precision. By default a column's do.
    decimals: int | None = None  # For what needs no more, whatever its size.

    @property
    def interval_size(self) -> float:
        return max((abs(x) for x in self[:3] if math.isfinite(x)), default=0)

    @property
    def size(self) -> float:
        return abs(self.value) or self.interval_size

    @property
    def significant(self) -> int:
        """The digits that it needs, which are more if its interval is narrow."""
        fineness = abs(self.value) / (self.high - self.low) if self.high > self.low else 0
        needed = 2 + math.ceil(math.log10(fineness)) if 0 < fineness < math.inf else 0
        return min(max(SIGNIFICANT, needed), MOST)

    def interval(self, precision: Precision) -> str:
        low, high = map(precision.text, self[1:3])
        return "" if math.isnan(self.low) else f" [{low}, {high}]"

    def text(self, precision: Precision) -> str:
        spread = "" if math.isnan(self.spread) else f" ± {precision.text(self.spread)}"
        return precision.text(self.value) + spread + self.interval(precision)


def precision_of(figures: Sequence[Figure]) -> Precision:
    """The greatest gets four significant digits, and the least or any narrow interval two."""
    if figures[0].decimals is not None:
        return Precision(figures[0].decimals)
    if not (sized := [x for x in figures if 0 < x.size < math.inf]):
        return Precision(SIGNIFICANT - 1)
    top = max(_power(x.size, x.significant) for x in sized)
    decimals = max(
        SIGNIFICANT - 1 - top,
        *(1 - _power(x.interval_size, 2) for x in sized),
        *(
            x.significant - 1 - _power(x.size, x.significant)
            for x in sized
            if x.significant > SIGNIFICANT
        ),
    )
    if -5 < top < 9 and top + decimals < MOST:
        return Precision(max(decimals, 0))
    return Precision(max(x.significant for x in sized) - 1, is_scientific=True)


def _power(x: float, digits: int) -> int:
    """Of ten, after rounding to so many digits."""
    return int(f"{x:.{digits - 1}e}".split("e")[1])
