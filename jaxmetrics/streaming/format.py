"""The stored format of a stream. Nothing here may change: it may only be added to.

A state dict has these entries, and no name from elsewhere in the code enters it:

- `format_version`, and `fingerprint`, the SHA-256 of `describe`'s text.
- `marks`: the three integers of the flags, below. Then for each metric its fault code (one for each
  group), its greatest negative label, and the bitwise complement of its least. The codes are
  `FAULT_CODES`.
- `tally_i_j`: for the i-th distinct number of groups, ascending from none, the pair of the rows
  and the pair of their weight.
- `statistic_i_j`: the j-th of the `fields` of the i-th statistic.
- `draws_i_j` and `resampled_i_j`, in a stream that has a key: the arrays of `Resampled`.

Metrics are in the order of their names, and one that is made of others stands for those. Each adds
its statistics in the order of `NEEDS`, less those that an earlier one shares with it, as
`InputKind.sharing_key` and the statistics' equality decide. Adaptive bins are found by `bin_key`,
whose values `BIN_KEYS` pins. A stream of streams puts `stream_i_` before the entries of its i-th.

A state's flags are packed into three int32, in memory as in a state dict, so that one operation
updates them all. Only this file knows the bits. Other code names a `Flag`, or a hash:

| bits | first integer | second | third |
|---|---|---|---|
| 0 | `WEIGHTED` | `LOGITS` | `Y_PROBA` |
| 1 | `ROUNDED` | `HARMED` | `UNDERFLOWED` |
| 2 to 30 | hash of the columns' names | of the truth's categories | of the prediction's |
| 31 | `DECAYED` | `HAS_OWN_ROWS` | `HAS_COPIED_ROWS` |

Version 1 has only bit 0, so a state that has no other bit set is written as version 1.
"""

import enum
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.types import Vector
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import AnyArray
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.binned import Bins
from jaxmetrics.statistics.counts import ConfusionTable, Counts
from jaxmetrics.statistics.kept import Buffers
from jaxmetrics.statistics.moments import Centred
from jaxmetrics.statistics.sums import Total

VERSION = 2
# The keywords by which plans take statistics, in the order in which those are stored.
NEEDS = (
    "main",
    "precision",
    "recall",
    "fscore",
    "unlisted",
    "listed",
    "certain",
    "hits_at_zero",
    "outside",
    "strays",
    "classes",
    "short",
    "size",
    "truth",
    "baseline",
    "count",
    "detections",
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
    51: "PRED_BAD_AREA",
    52: "TRUE_BAD_AREA",
    53: "PRED_BACKWARD_BOX",
    54: "TRUE_BACKWARD_BOX",
    55: "PRED_BAD_BOX",
    56: "TRUE_BAD_BOX",
    57: "TRUE_BAD_CROWD",
    58: "PRED_NOT_TAG",
    59: "TRUE_NOT_TAG",
    60: "BAD_LOGITS",
    61: "PRED_NOT_FINITE",
    62: "TRUE_NOT_FINITE",
    63: "PRED_BAD_BOX_LABEL",
    64: "TRUE_BAD_BOX_LABEL",
    65: "PRED_BOX_NOT_FINITE",
    66: "TRUE_BOX_NOT_FINITE",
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
# This choice does not enter the fingerprint, because it differs from the default only in a tie.
UNWRITTEN = ("threshold", 0.5)
# A metric's options enter the fingerprint unless they have their default. These enter it always.
ALWAYS_WRITTEN = {"precision_recall_fscore_support": "average"}


class Flag(enum.Flag):
    """What a state remembers of its past. Several flags are named together with `|`."""

    WEIGHTED = enum.auto()  # Some row had a weight other than 1.
    LOGITS = enum.auto()  # Some batch was given as `logits=`.
    Y_PROBA = enum.auto()  # Some batch was given as `y_proba=`.
    ROUNDED = enum.auto()  # Values that are kept for sorting were rounded to float32.
    HARMED = enum.auto()  # That rounding made false ties.
    UNDERFLOWED = enum.auto()  # A sum was too small for float32. See `underflow.py`.
    DECAYED = enum.auto()  # The state was decayed.
    HAS_OWN_ROWS = enum.auto()  # `copies.py` explains this flag and the next.
    HAS_COPIED_ROWS = enum.auto()


class LedgerFlag(enum.IntEnum):
    """What the ledger of a stream with a key remembers. Each value is that flag's bit."""

    CLUSTERED = 1  # Some batch was resampled by cluster.
    MIXED_KEYS = 2  # Streams with different keys were merged.


FLAG_WORDS = 3  # The number of integers in `State.flags`.
NO_FLAG = Flag(0)
UNSTORED_FLAGS = Flag.DECAYED | Flag.HAS_OWN_ROWS
# For each flag, the integer that holds it, and its bit there.
_FLAG_PLACES = {
    Flag.WEIGHTED: (0, 0),
    Flag.LOGITS: (1, 0),
    Flag.Y_PROBA: (2, 0),
    Flag.ROUNDED: (0, 1),
    Flag.HARMED: (1, 1),
    Flag.UNDERFLOWED: (2, 1),
    Flag.DECAYED: (0, 31),
    Flag.HAS_OWN_ROWS: (1, 31),
    Flag.HAS_COPIED_ROWS: (2, 31),
}
NO_HASH = 0  # No batch has had such names.
CLASH = 2**29 - 1  # Two batches had different names. A real hash lies between these two values.
_HASH_SHIFT = 2
_FLAG_BITS = ~(CLASH << _HASH_SHIFT)


class BatchFlags(NamedTuple):
    """The flags `WEIGHTED`, `LOGITS` and `Y_PROBA`, which every batch sets, as booleans."""

    weighted: Array | bool
    logits: Array | bool
    y_proba: Array | bool


class Amount(NamedTuple):
    """How many rows there have been, and their weight, in each group or in all."""

    rows: Pair
    weight: Pair


class Ledger(NamedTuple):
    """What a stream with a key records of its draws: four uint32, which wrap around."""

    seed: Array
    units: Array  # The entries of axis 0 so far that had a row present.
    checksum: Array  # Of the truth and the units' ids, by which two streams are paired.
    flags: Array  # The bits of `LedgerFlag`.


class Resampled(NamedTuple):
    """The further state of a stream that has a key. See `poisson_bootstrap.py`."""

    ledger: Ledger
    fractions: Array  # For each metric that may be a rate, whether it met a term besides 0 and 1.
    units: Pair  # The decayed number of units in the sample, and then in each resample.
    weights: tuple[Pair, ...]  # As in `amounts`, for each resample.
    ends: tuple[Array | None, ...]  # For each group, its greatest id and its least's complement.
    statistics: tuple[PyTree, ...]  # A stack of states, or for kept rows their ids and shifts.

    @property
    def size(self) -> int:
        """The number of resamples of a single state."""
        return len(self.units.high) - 1


class State(NamedTuple):
    """A stream in memory. Faults and negatives merge by their maximum."""

    flags: Array  # Packed, as the top of this file shows. It is the first leaf.
    faults: Array  # The codes of all metric leaves and their groups, end to end.
    negatives: Array  # A row for each metric leaf, as in its `Tally`.
    amounts: tuple[Amount, ...]  # One for each distinct number of groups.
    statistics: tuple[PyTree, ...]
    resampled: Resampled | None = None

    @property
    def row_counts(self) -> Array:
        """The number of rows so far, roughly, in each group or in all. It has the state's dtype."""
        return self.amounts[0].rows.high


class MarkPlaces(NamedTuple):
    """Where the first three fields of a `State` stand in the entry `marks`."""

    flags: np.ndarray
    faults: np.ndarray
    negatives: np.ndarray


def flags_of(leaves: Sequence[Vector]) -> Vector:
    """The packed flags among a state's flat leaves."""
    return leaves[0]


def replace_flags(leaves: Sequence[Vector], flags: Vector) -> list[Vector]:
    """A state's flat leaves, with other packed flags."""
    return [flags, *leaves[1:]]


def stack_shape(flags: Vector) -> tuple[int, ...]:
    """The leading axes that `vmap` put on the state that has these packed flags."""
    return flags.shape[:-1]


@cache
def pack(named: Flag) -> np.ndarray:
    """The packed flags in which only these are set. The array is shared, so never write to it."""
    words = np.zeros(FLAG_WORDS, np.uint32)
    for flag in named:
        word, bit = _FLAG_PLACES[flag]
        words[word] |= 1 << bit
    return words.view(np.int32)


def has_flag(flags: AnyArray, flag: Flag) -> AnyArray:
    """Whether the flag is set, for each state of a stack."""
    return ((flags & _in_rank_of(flags, pack(flag))) != 0).any(-1)


def with_flags(flags: AnyArray, named: Flag) -> AnyArray:
    return flags | _in_rank_of(flags, pack(named))


def with_flag_where(flags: AnyArray, flag: Flag, condition: AnyArray) -> AnyArray:
    """Set the flag in each state for which the condition holds."""
    factor = condition.astype(np.int32)[..., None]
    return flags | (_in_rank_of(flags, pack(flag)) * _in_rank_of(flags, factor))


def without_flags(flags: AnyArray, named: Flag) -> AnyArray:
    return flags & ~_in_rank_of(flags, pack(named))


def with_packed(flags: AnyArray, packed: Vector) -> AnyArray:
    """Add other packed flags or hashes to flags that hold no hash yet."""
    return flags | packed


def _in_rank_of(flags: Vector, array: AnyArray) -> AnyArray:
    """Add leading axes, because a user may have forbidden JAX to promote ranks."""
    return array.reshape((1,) * (flags.ndim - array.ndim) + array.shape)


def pack_batch_flags(batch: BatchFlags, further: Flag, row_count: Array) -> Array:
    """The packed flags of one batch. A batch without rows sets none."""
    flags = with_flags(jnp.asarray(list(batch), jnp.int32), further)
    return flags * jnp.minimum(row_count, 1)


def batch_flags_in(flags: Array) -> BatchFlags:
    """Unpack those flags from a single state."""
    return BatchFlags(*((flags & 1) > 0))


def pack_hashes(hashes: Sequence[int]) -> np.ndarray:
    """The packed flags that hold these three hashes of names, and no flag."""
    return np.array(hashes, np.int32) << _HASH_SHIFT


def hashes_in(flags: AnyArray) -> AnyArray:
    """The three hashes of names, on the last axis."""
    return (flags >> _HASH_SHIFT) & CLASH


def merge_flags(a: Array, b: Array) -> Array:
    """A flag is set if either state has it. Two different hashes make a `CLASH`."""
    hashes_a = hashes_in(a)
    hashes_b = hashes_in(b)
    agree = (hashes_a == NO_HASH) | (hashes_b == NO_HASH) | (hashes_a == hashes_b)
    either = (a | b) & _FLAG_BITS
    hashes = jnp.where(agree, jnp.maximum(hashes_a, hashes_b), CLASH)
    return either | (hashes << _HASH_SHIFT)


def version_for(flags: Vector) -> int:
    """The oldest version that can hold these flags. Only NumPy's can be looked at."""
    fits_version_1 = isinstance(flags, np.ndarray) and not (flags >> 1).any()
    return 1 if fits_version_1 else 2


def has_ledger_flag(flags: Array, flag: LedgerFlag) -> Array:
    return (flags & np.uint32(flag)) > 0


def pack_ledger_flags(is_clustered: Array) -> Array:
    """The ledger's flags for one batch. `CLUSTERED` is the lowest bit."""
    return is_clustered.astype(jnp.uint32)


def with_ledger_flag_where(flags: Array, flag: LedgerFlag, condition: Array) -> Array:
    return flags | np.uint32(flag) * condition


def merge_ledger_flags(a: Array, b: Array) -> Array:
    return a | b


def place_of_need(name: str) -> int:
    """Where the statistic that a plan takes by this keyword stands among the plan's others."""
    if name not in NEEDS:
        raise NotImplementedError(
            f"A plan takes a statistic as {name}=, which has no place in a stream's stored format "
            "yet. Add that name at the end of `NEEDS` in streaming/format.py."
        )
    return NEEDS.index(name)


def pairs(*numbers: Pair) -> list[Array]:
    """The two floats of each pair, end to end. Their sum is the number."""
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
        case ConfusionTable():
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
    if jax.tree_util.all_leaves([state]):  # A maximum.
        return [state]
    raise NotImplementedError(
        f"A state of the type {type(state).__name__} cannot be stored yet. Add a case for it to "
        "`fields` in streaming/format.py, which fixes the order of its arrays."
    )


def entries(state: State) -> dict[str, Array]:
    """All entries of a state dict but the header and the marks."""
    sections = {
        "tally": [pairs(amount.rows, amount.weight) for amount in state.amounts],
        "statistic": [fields(statistic) for statistic in state.statistics],
    }
    if state.resampled is not None:
        sections |= _resampled_sections(state.resampled)
    named = {}
    for section, parts in sections.items():
        for i, arrays in enumerate(parts):
            for j, array in enumerate(arrays):
                named[f"{section}_{i}_{j}"] = array
    return named


def _resampled_sections(resampled: Resampled) -> dict[str, list[list[Array]]]:
    return {
        "draws": [
            [*resampled.ledger, resampled.fractions],
            pairs(resampled.units, *resampled.weights),
            [ends for ends in resampled.ends if ends is not None],
        ],
        "resampled": [fields(statistic) for statistic in resampled.statistics],
    }


def mark_places(group_counts: list[int]) -> MarkPlaces:
    """The places in `marks`, for metric leaves that have these numbers of groups."""
    faults: list[int] = []
    negatives = []
    start = FLAG_WORDS
    for num_groups in group_counts:
        faults_end = start + num_groups
        faults += range(start, faults_end)
        negatives.append([faults_end, faults_end + 1])
        start = faults_end + 2
    return MarkPlaces(np.arange(FLAG_WORDS), np.array(faults), np.array(negatives))


def member_prefix(position: int) -> str:
    return f"stream_{position}_"


def describe(
    names: Sequence[str | None],
    metrics: Sequence[BoundMetric],
    stream_options: Mapping[str, object],
) -> str:
    """The text that identifies a stream's settings.

    An example is `'f1': f1_score(average='macro'), 'loss': cross_entropy(), num_classes=10`.
    """
    parts = []
    for name, metric in zip(names, metrics, strict=True):
        label = "" if name is None else f"{name!r}: "
        parts.append(label + _describe_metric(metric))
    for key, default in STREAM_DEFAULTS.items():
        value = stream_options[key]
        if value != default and (key, value) != UNWRITTEN:
            parts.append(f"{key}={value!r}")
    return ", ".join(parts)


def _describe_metric(metric: BoundMetric) -> str:
    chosen = dict(choice for choice in metric.choices if choice != UNWRITTEN)
    if metric.name in ALWAYS_WRITTEN:
        option = ALWAYS_WRITTEN[metric.name]
        chosen[option] = metric.options[option]
    if "y_train" in chosen:  # It may be long.
        chosen["y_train"] = fingerprint(repr(chosen["y_train"])).tobytes().hex()
    arguments = [_describe_metric(part) for part in metric.parts]
    arguments += [f"{key}={chosen[key]!r}" for key in sorted(chosen)]
    if metric.num_groups:
        arguments.append(f"num_groups={metric.num_groups}")
    return f"{metric.name}({', '.join(arguments)})"


def describe_members(names: list[str]) -> str:
    """The text for a stream of streams, each of which has a fingerprint of its own."""
    return f"streams {', '.join(map(repr, names))}"


def fingerprint(text: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8).copy()
