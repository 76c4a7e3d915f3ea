"""`Slack`: how far the exact value of a metric may lie from the one that its bins give.

It is no matter of chance, so it adds to an interval's reach at any level.
"""

from typing import NamedTuple

import numpy as np

Ends = tuple[np.ndarray, np.ndarray]  # The lower and the upper.


class Slack(NamedTuple):
    """On the host, the distance from each value to its two bounds. It is 0 for an exact value."""

    down: np.ndarray
    up: np.ndarray

    @classmethod
    def of(cls, value: np.ndarray, low: np.ndarray, high: np.ndarray) -> "Slack":
        """A bound of NaN stands for none."""
        return cls(down=np.fmax(value - low, 0), up=np.fmax(high - value, 0))

    def take(self, index: object) -> "Slack":
        return Slack._make(side[index] for side in self)  # type: ignore[call-overload]

    def negated(self) -> "Slack":
        return Slack(down=self.up, up=self.down)

    def less(self, other: "Slack") -> "Slack":
        """That of these values less the other's."""
        return Slack(down=self.down + other.up, up=self.up + other.down)

    def towards(self, sign: np.ndarray) -> np.ndarray:
        """The distance up where the sign is positive, and otherwise down."""
        return np.where(sign > 0, self.up, self.down)

    def nearest_zero(self, gap: np.ndarray) -> np.ndarray:
        """As much of a gap as its slack cannot account for."""
        return np.clip(0, gap - self.down, gap + self.up)

    def widen(self, ends: Ends, limits: Ends) -> Ends:
        """An interval with each end moved out, but not past its limit."""
        low, high = ends
        least, greatest = limits
        wider_low = np.maximum(low - self.down, np.minimum(least, low))
        wider_high = np.minimum(high + self.up, np.maximum(greatest, high))
        return wider_low, wider_high
