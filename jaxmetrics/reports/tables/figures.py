"""`Figure`: a number in a table, with its interval, and how many digits they get."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

SIGNIFICANT = 4  # The digits of a column's greatest number.
LEAST_SIGNIFICANT = 2  # The digits of its least number, and of the width of a narrow interval.
MOST_DIGITS = 12
# A column is written without an exponent if its greatest power of ten lies between these.
TINY_POWER = -5
HUGE_POWER = 9


class Notation(NamedTuple):
    """How to write the numbers of a column: all with an exponent, or none."""

    decimals: int
    is_scientific: bool = False

    def text(self, number: float) -> str:
        if math.isnan(number):
            return "NaN"
        style = "e" if self.is_scientific else "f"
        return f"{number:z.{self.decimals}{style}}"


class Figure(NamedTuple):
    """A value, perhaps with an interval and with its standard deviation over runs."""

    value: float
    low: float = math.nan
    high: float = math.nan
    spread: float = math.nan
    kind: Hashable = None  # Figures of one kind share a notation. By default a column's do.
    decimals: int | None = None  # A fixed number, for what needs no more whatever its size.

    @property
    def interval_size(self) -> float:
        """The greatest finite magnitude among the value and the ends of its interval."""
        return _greatest_finite([self.value, self.low, self.high])

    @property
    def size(self) -> float:
        """The magnitude of the value, or that of the interval if the value is 0 or not finite."""
        return _greatest_finite([self.value]) or self.interval_size

    @property
    def significant(self) -> int:
        """The digits that it needs, which are more if its interval is narrow."""
        fineness = abs(self.value) / (self.high - self.low) if self.high > self.low else 0
        if not 0 < fineness < math.inf:
            return SIGNIFICANT
        needed = LEAST_SIGNIFICANT + math.ceil(math.log10(fineness))
        return min(max(SIGNIFICANT, needed), MOST_DIGITS)

    def interval(self, notation: Notation) -> str:
        if math.isnan(self.low):
            return ""
        return f" [{notation.text(self.low)}, {notation.text(self.high)}]"

    def text(self, notation: Notation) -> str:
        spread = "" if math.isnan(self.spread) else f" ± {notation.text(self.spread)}"
        return notation.text(self.value) + spread + self.interval(notation)


def notation_for(figures: Sequence[Figure]) -> Notation:
    """The greatest figure gets four significant digits, and the least or a narrow interval two."""
    if figures[0].decimals is not None:
        return Notation(figures[0].decimals)
    sized = [figure for figure in figures if figure.size > 0]
    if not sized:
        return Notation(SIGNIFICANT - 1)
    top_power = max(_power_of_ten(figure.size, figure.significant) for figure in sized)
    decimals = max(SIGNIFICANT - 1 - top_power, *map(_least_decimals, sized))
    longest_power = _longest_power(sized)
    is_moderate = top_power > TINY_POWER and longest_power < HUGE_POWER
    if is_moderate and longest_power + decimals < MOST_DIGITS:
        return Notation(max(decimals, 0))
    return Notation(max(figure.significant for figure in sized) - 1, is_scientific=True)


def notation_with(decimals: int, figures: Sequence[Figure]) -> Notation:
    """So many decimals, and an exponent if any number of the figures is huge."""
    return Notation(decimals, is_scientific=_longest_power(figures) >= HUGE_POWER)


def about_intervals(confidence_level: float) -> str:
    """The note that says what the brackets in a table are."""
    return f"{100 * confidence_level:g}% intervals."


def _longest_power(figures: Sequence[Figure]) -> int:
    """The power of ten of the greatest number that is written: a value, an end or a spread."""
    sizes = [_greatest_finite([figure.interval_size, figure.spread]) for figure in figures]
    return _power_of_ten(max(sizes), SIGNIFICANT)


def _greatest_finite(numbers: Sequence[float]) -> float:
    return max((abs(x) for x in numbers if math.isfinite(x)), default=0)


def _least_decimals(figure: Figure) -> int:
    """The decimals that a figure needs, however great the others in its column are."""
    decimals = _decimals_for(figure.interval_size, LEAST_SIGNIFICANT)
    if figure.significant > SIGNIFICANT:
        return max(decimals, _decimals_for(figure.size, figure.significant))
    return decimals


def _decimals_for(number: float, digits: int) -> int:
    return digits - 1 - _power_of_ten(number, digits)


def _power_of_ten(number: float, digits: int) -> int:
    """The exponent of a number in scientific notation, after rounding to so many digits."""
    _, exponent = f"{number:.{digits - 1}e}".split("e")
    return int(exponent)
