"""The stored format of a stream. Nothing here may change: it may only be added to.

A state dict has these entries, and no name from elsewhere in the code enters it:

- `format_version`, and `fingerprint`, the SHA-256 of `describe`'s text.
- `marks`: a flag for each of `SEEN`; then for each metric its fault code (one for each group), its
  greatest negative label, and the bitwise complement of its least. The codes are `FAULT_CODES`.
  Version 2 uses the higher bits of those flags, as `marks.py` says. A state that has none of them
  set is written as version 1.
- `tally_i_j`: for the i-th distinct number of groups, ascending from none, the pair of the rows
  and the pair of their weight.
- `statistic_i_j`: the j-th of the `fields` of the i-th statistic.
- `draws_i_j` and `resampled_i_j`, in a stream that has a key: the arrays of `Resampled`.

Metrics are in the order of their names, and one that is made of others stands for those. Each adds
its statistics in the order of `NEEDS`, less those that an earlier one shares with it, as
`InputKind.sharing_key` and the statistics' equality decide. Adaptive bins are found by `bin_key`,
whose values `BIN_KEYS` pins. A stream of streams puts `stream_i_` before the entries of its i-th.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.binned import Bins
from jaxmetrics.statistics.counts import Counts, Table
from jaxmetrics.statistics.kept import Buffers
from jaxmetrics.statistics.moments import Centred
from jaxmetrics.statistics.sums import Total

VERSION = 2
SEEN = "weights", "logits", "y_proba"  # Whether some batch had a weight other than 1, or that form.
NEEDS = (
    *("main", "precision", "recall", "fscore", "unlisted", "listed"),
    *("certain", "hits_at_zero", "outside", "strays", "classes", "short"),
    *("size", "truth", "baseline", "count"),
)
FAULT_CODES = {
    1: "UNDIAGNOSED",
    10: "PRED_NOT_NORMALISED",
    11: "TRUE_NOT_NORMALISED",
    20: "PRED_NOT_POSITIVE",
    21: "TRUE_NOT_POSITIVE",
    22: "TRUE_NEGATIVE",
    23: "PRED_NOT_ABOVE_MINUS_ONE",
    24: "TRUE_NOT_ABOVE_MINUS_ONE",
    25: "PRED_NOT_PROBABILITY",
    26: "TRUE_NOT_PROBABILITY",
    27: "TOO_WIDE",
    28: "PRED_BAD_SCALE",
    29: "PRED_BAD_INTERVAL",
    30: "TRUE_SILENT",
    31: "PRED_TOO_FEW",
    32: "TRUE_BAD_COUNT",
    33: "TRUE_GRADED",
    34: "TRUE_TOO_MANY",
    35: "PRED_BEYOND_RANGE",
    36: "TRUE_BEYOND_RANGE",
    37: "PRED_NOT_WORD",
    38: "TRUE_NOT_WORD",
    40: "PRED_OUT_OF_RANGE",
    41: "TRUE_OUT_OF_RANGE",
    42: "TRUE_NOT_BINARY",
    43: "PRED_NOT_INDICATOR",
    44: "TRUE_NOT_INDICATOR",
    45: "PRED_NOT_LABEL",
    46: "TRUE_NOT_LABEL",
    47: "TRUE_UNCLEAR_COLUMN",
    48: "TRUE_BAD_EVENT",
    49: "PRED_BAD_CLUSTER",
    50: "PRED_NOT_OUTCOME",
    60: "BAD_LOGITS",
    61: "PRED_NOT_FINITE",
    62: "TRUE_NOT_FINITE",
    69: "FRACTIONAL_WEIGHT",
    70: "BAD_WEIGHT",
    71: "BAD_MASK",
    72: "BAD_DECAY",
    73: "HAS_ROWS",
    74: "COUNTED_TWICE",
    80: "BAD_GROUP",
}
# Both ends of each stretch over which the key is linear in the float32's bits.
BIN_KEYS = {
    -np.inf: 0x2D900000,
    -1.0: 0x6D900000,
    -(2.0**-24): 0x79900000,
    0.0: 0x80000000,
    2.0**-24: 0x86700000,
    0.5: 0x91F00000,
    0.75: 0x92700000,
    1 - 2.0**-24: 0x9D700000,
    1.0: 0x9DF00000,
    np.inf: 0xDDF00000,
}
# The stream's own options that enter the fingerprint, unless they have these values.
STREAM_DEFAULTS = {
    "bins": None,
    "capacity": None,
    "multilabel": None,
    "num_classes": None,
    "num_outputs": (1,),
    "threshold": None,
    "classes": None,
    "columns": None,
    "groups": None,
    "n_resamples": None,
}
UNWRITTEN = "threshold", 0.5  # It differs from the default only in a tie.
# A metric's options enter it unless they have their default. These enter it always.
ALWAYS_WRITTEN = {"precision_recall_fscore_support": "average"}


class Amount(NamedTuple):
    rows: Pair
    weight: Pair


class Ledger(NamedTuple):
    """Four uint32, which wrap around."""

    seed: Array
    units: Array  # The entries of axis 0 so far that had a row present.
    checksum: Array
    flags: Array


class Resampled(NamedTuple):
    """The further state of a stream that has a key. See `resampled.py`."""

    ledger: Ledger
    fractions: Array  # For each metric that may be a rate, whether it met a term besides 0 and 1.
    units: Pair  # Their decayed number, and then that in each resample.
    weights: tuple[Pair, ...]  # As in `amounts`, for each resample.
    ends: tuple[Array | None, ...]  # For each group, its greatest id and its least's complement.
    statistics: tuple[PyTree, ...]  # A stack of states, or for kept rows their ids and shifts.


class State(NamedTuple):
    """A stream in memory. Faults and negatives merge by their maximum."""

    seen: Array
    faults: Array  # Those of all metrics, end to end.
    negatives: Array  # A row for each metric.
    amounts: tuple[Amount, ...]
    statistics: tuple[PyTree, ...]
    resampled: Resampled | None = None


def place_of_need(name: str) -> int:
    """Where the statistic that a plan takes by this keyword stands among the plan's others."""
    if name not in NEEDS:
        raise NotImplementedError(
            f"A plan takes a statistic as {name}=, which has no place in a stream's stored format "
            "yet. Add that name at the end of `NEEDS` in streaming/format.py."
        )
    return NEEDS.index(name)


def pairs(*numbers: Pair) -> list[Array]:
    """A pair is two floats whose sum is the number."""
    return [part for number in numbers for part in (number.high, number.low)]


def fields(state: PyTree) -> list[Array]:
    """The arrays of one statistic's state, in their stored order."""
    match state:
        case Total():
            return pairs(state.sum, state.weight)  # type: ignore[arg-type]
        case Centred():
            return pairs(state.weight, *state.means, *state.scatters)
        case Counts():
            return pairs(state.tp, state.fp, state.fn, state.tn, state.seen)  # type: ignore[arg-type]
        case Table():
            return pairs(state.matrix, state.seen)  # type: ignore[arg-type]
        case Buffers():
            groups = [] if state.groups is None else [state.groups]
            return [*state.terms, state.weight, *groups, state.used]
        case Bins():
            return [*pairs(*state.weights), state.least, state.greatest, state.first, state.last]
        case Pair():  # The number of rows.
            return pairs(state)
        case tuple() if all(isinstance(part, Pair) for part in state):
            return pairs(*state)  # A histogram of fixed bins: the weights, then each sum.
    if hasattr(state, "shape"):  # A maximum.
        return [state]
    raise NotImplementedError(
        f"A state of the type {type(state).__name__} cannot be stored yet. Add a case for it to "
        "`fields` in streaming/format.py, which fixes the order of its arrays."
    )


def entries(state: State) -> dict[str, Array]:
    """All but the header and the marks."""
    parts = {
        "tally": [pairs(amount.rows, amount.weight) for amount in state.amounts],
        "statistic": [fields(statistic) for statistic in state.statistics],
    }
    if (drawn := state.resampled) is not None:
        ends = [x for x in drawn.ends if x is not None]
        parts["draws"] = [
            [*drawn.ledger, drawn.fractions],
            pairs(drawn.units, *drawn.weights),
            ends,
        ]
        parts["resampled"] = [fields(statistic) for statistic in drawn.statistics]
    return {
        f"{kind}_{i}_{j}": array
        for kind, part in parts.items()
        for i, arrays in enumerate(part)
        for j, array in enumerate(arrays)
    }


def mark_places(group_counts: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where `seen`, `faults` and `negatives` stand in `marks`, given each metric's groups."""
    ends = len(SEEN) + np.cumsum(np.add(group_counts, 2))
    faults = [
        np.arange(end - 2 - count, end - 2) for end, count in zip(ends, group_counts, strict=True)
    ]
    return np.arange(len(SEEN)), np.concatenate(faults), np.stack([ends - 2, ends - 1], axis=1)


def member_prefix(position: int) -> str:
    return f"stream_{position}_"


def describe(
    names: Sequence[str | None], metrics: Sequence[BoundMetric], own: Mapping[str, object]
) -> str:
    """Such as `'f1': f1_score(average='macro'), 'loss': cross_entropy(), num_classes=10`."""
    named = zip(names, metrics, strict=True)
    parts = [("" if name is None else f"{name!r}: ") + _describe_metric(x) for name, x in named]
    chosen = [(key, own[key]) for key, usual in STREAM_DEFAULTS.items() if own[key] != usual]
    parts += [f"{key}={x!r}" for key, x in chosen if (key, x) != UNWRITTEN]
    return ", ".join(parts)


def _describe_metric(metric: BoundMetric) -> str:
    chosen = dict(x for x in metric.choices if x != UNWRITTEN)
    if always := ALWAYS_WRITTEN.get(metric.name):
        chosen[always] = metric.options[always]
    if "y_train" in chosen:  # It may be long.
        chosen["y_train"] = fingerprint(repr(chosen["y_train"])).tobytes().hex()
    options = [f"{key}={chosen[key]!r}" for key in sorted(chosen)]
    groups = [f"num_groups={metric.num_groups}"] if metric.num_groups else []
    return f"{metric.name}({', '.join([*map(_describe_metric, metric.parts), *options, *groups])})"


def describe_members(names: list[str]) -> str:
    """The text for a stream of streams, each of which has a fingerprint of its own."""
    return f"streams {', '.join(map(repr, names))}"


def fingerprint(text: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8).copy()
