"""How far to pad data sets or segments of many sizes, so that few programs are compiled."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.padding import size_class
from jaxmetrics.inputs.call_data import arrays_in
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.statistics.base import PyTree

# One compilation takes as long as scoring about this many rows, over all models and resamples.
COMPILATION = 2**31
SCORING_ONCE = 100  # Beside its compilation, a plain call costs as much as this many resamples.


def scorings_per_row(num_models: int, resampling: Resampling | None) -> int:
    return num_models * (SCORING_ONCE if resampling is None else resampling.n_resamples)


def shared_sizes(lengths: Sequence[int], scorings: int) -> list[int]:
    """A power of two for each length, for the least sum of compiling and of scoring padding.

    Each row is scored `scorings` times. A length of 0 gets 0.

    Against padding each length to its own size class, this saves a quarter of the time of a first
    `benchmark` of 12 models by AUC and AP, on 15 data sets of 200 to 50,000 rows.
    """
    size_classes = [size_class(n, small=1, coarse=True) if n else 0 for n in lengths]
    counts = Counter(size for size in size_classes if size)
    sizes = sorted(counts)
    # `plans[i]` is the cheapest plan for the i least sizes. It pads the last few of them to the
    # greatest of those, and follows an earlier plan for the others.
    plans = [_Choice(cost=0, padded_size={})]
    for end, size in enumerate(sizes, start=1):
        choices = []
        for start, earlier in enumerate(plans):
            sharing = sizes[start:end]
            cost = COMPILATION + scorings * size * sum(counts[x] for x in sharing)
            padded_size = earlier.padded_size | dict.fromkeys(sharing, size)
            choices.append(_Choice(earlier.cost + cost, padded_size))
        plans.append(min(choices, key=lambda plan: plan.cost))
    return [plans[-1].padded_size.get(size, 0) for size in size_classes]


class _Choice(NamedTuple):
    cost: int
    padded_size: dict[int, int]  # For each size class, the size that it is padded to.


def vector_length(prediction: PyTree) -> int:
    """A prediction's length if it has one number a row. A table gets 0, and is padded by itself."""
    first = next(iter(arrays_in(prediction)), None)
    if isinstance(first, list | tuple):
        return len(first) if first and np.isscalar(first[0]) else 0
    shape: tuple[int, ...] = getattr(first, "shape", ())
    return shape[0] if len(shape) == 1 else 0
