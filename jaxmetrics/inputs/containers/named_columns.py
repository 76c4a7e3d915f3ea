"""`NamedColumns`: what several columns of a dict are handed on as, in place of a data frame."""

from collections.abc import Hashable
from typing import Any

import numpy as np


class NamedColumns:
    """Equally long arrays side by side. Each keeps its name and its type."""

    def __init__(self, arrays: dict[Hashable, np.ndarray]) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.arrays)

    def __getitem__(self, rows: np.ndarray | slice) -> "NamedColumns":
        return NamedColumns({name: array[rows] for name, array in self.arrays.items()})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(np.stack(list(self.arrays.values()), axis=1), dtype)
