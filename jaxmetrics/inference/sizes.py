"""How far to pad data sets or segments of many sizes, so that few programs are compiled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxmetrics.core.padding import size_class
from jaxmetrics.inference.draws import Resampling
from jaxmetrics.inputs.arguments import arrays_in
from jaxmetrics.statistics.base import PyTree

# One compilation takes as long as scoring about this many rows, over all models and resamples.
COMPILATION = 2**31
SCORING_ONCE = 100  # Beside its compilation, a plain call costs as much as this many resamples.


def scorings_per_row(num_models: int, resampling: Resampling | None) -> int:
    return num_models * (SCORING_ONCE if resampling is None else resampling.n_resamples)


def shared_sizes(lengths: Sequence[int], scorings: int) -> list[int]:
    """A power of two for each length, for the least sum of compiling and of scoring padding.

    Each row is scored `scorings` times. A length of 0 gets 0.
    """
    own = [n and size_class(n, small=1, coarse=True) for n in lengths]
    counts = Counter(filter(None, own))
    sizes = sorted(counts)
    # The cheapest plan for the i least sizes pads the last few of them to the greatest of those.
    plans: list[tuple[int, dict[int, int]]] = [(0, {})]
    for end, size in enumerate(sizes, start=1):
        choices = [
            (
                cost + COMPILATION + scorings * size * sum(counts[x] for x in sizes[start:end]),
                plan | dict.fromkeys(sizes[start:end], size),
            )
            for start, (cost, plan) in enumerate(plans)
        ]
        plans.append(min(choices, key=lambda choice: choice[0]))
    return [plans[-1][1].get(size, 0) for size in own]


def vector_length(prediction: PyTree) -> int:
    """Its length if it has one number a row, and else 0: tables are padded by their own width."""
    first = next(iter(arrays_in(prediction)), None)
    if isinstance(first, list | tuple):
        return len(first) if first and np.isscalar(first[0]) else 0
    shape: tuple[int, ...] = getattr(first, "shape", ())
    return shape[0] if len(shape) == 1 else 0
