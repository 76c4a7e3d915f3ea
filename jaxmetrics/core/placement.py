"""`place`: the one function that chooses a program's device, its precision and its padding.

| the inputs | device | precision | rows |
|---|---|---|---|
| all on the host | the host's CPU | float64 | padded to a size class |
| JAX arrays | theirs, or the caller's trace | the caller's | as they are |
| both | theirs | float64 if float32 would round them, unless in a trace | as they are |
| a stream's batch on the host | the state's, unless it needs float64 | its own | padded |

`runner.py`, `narrowing.py` and `padding.py` carry the choice out.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from functools import lru_cache
from itertools import count
from math import inf
from typing import NamedTuple

import jax

from jaxmetrics.core import devices
from jaxmetrics.core.diagnostics import checking
from jaxmetrics.core.narrowing import float32_would_round, rounding_of
from jaxmetrics.core.padding import SIZE_CLASSES, SMALL_CELLS, Padding, padded_sizes
from jaxmetrics.inputs.call_data import Arrays, Precision, first_array, is_traced
from jaxmetrics.statistics.base import PyTree

# A program that was compiled quickly loses up to a millisecond a call, and optimising it takes up
# to half a second. So that is done once so many calls were of about one size.
HOT_AFTER = 512
HOT_CELLS = 128  # The least size class of such calls.
# Up to so many cells, a program of resamples is compiled briskly. It then runs a little slower.
BRISK_CELLS = 2**15


class Device(IntEnum):
    CALLERS = auto()  # As any JAX function: in the caller's trace, or on the inputs' device.
    # The other two run at once, outside any trace. There large work is waited for, and so may
    # call NumPy.
    ARRAYS_CPU = auto()  # The one CPU that holds the JAX arrays.
    HOST_CPU = auto()


class Effort(IntEnum):
    """How a program is compiled."""

    FULL = auto()
    QUICK = auto()  # For inputs so small that compiling would take all the time.
    HOT = auto()  # For those, once it pays to optimise. NumPy's sort would not repay its thread.
    # For small inputs that are resampled. Unoptimised, their loops would take six times as long.
    BRISK = auto()


class Placement(NamedTuple):
    """Where a program runs, in which precision, and at which padded size."""

    device: Device = Device.CALLERS
    precision: Precision = None
    effort: Effort = Effort.FULL
    rows: tuple[int, ...] | None = None  # For each of the host's `Arrays`. None adds no rows.

    @property
    def is_in_float64(self) -> bool:
        """Whether the program computes in float64 whatever the caller has set."""
        return self.precision in ("float64", "widened")

    def with_effort(self, effort: Effort) -> "Placement":
        """A program that may join the caller's trace is compiled as the caller's are."""
        return self if self.device is Device.CALLERS else self._replace(effort=effort)


AS_CALLED = Placement()


def place(
    sources: Sequence[Arrays] = (),
    *,
    on_host: bool = False,
    others: PyTree = (),
    padding: Padding = SIZE_CLASSES,
    size: float | None = None,
    precision: Precision = None,
    has_host_arrays: bool = False,
    may_widen: bool = True,
    updates_state: bool = False,
    name: str | None = None,
) -> Placement:
    """Choose how to run a program.

    Args:
        sources: The rows that it takes, if any.
        on_host: Whether none of the caller's inputs is a JAX array.
        others: Its further inputs, which may be JAX arrays on some device, or traced.
        padding: The size classes to which the host's rows may be padded.
        size: The size of the work, in cells, if the sources do not show it.
        precision: The precision to which the sources were brought as they were read.
        has_host_arrays: Whether they are still to be brought to one, because some are NumPy's.
        may_widen: False if they will run beside further arrays that are traced.
        updates_state: Whether it adds them to a stream's state, which has the caller's precision.
        name: The metric's. Small calls of one name are counted, and optimised once they are many.
    """
    if not on_host:
        if has_host_arrays:
            precision = _precision_beside_jax(sources, may_widen)
        if updates_state and precision != "widened":  # The state's own place then decides.
            return AS_CALLED
        return _beside_jax(sources, others, size, precision)
    if updates_state and not _needs_float64(sources):
        rows, _ = padded_sizes(sources, padding)
        return Placement(rows=rows)
    if devices.has_float64():
        precision = "float64"
    elif has_host_arrays:
        precision = _precision_beside_jax(sources, may_widen=False)
    return _on_host_cpu(sources, padding, size, precision, name)


def place_resamples(cells: float, *, on_host: bool, others: PyTree = ()) -> Placement:
    """The placement of a program that resamples arrays of up to so many cells. See `place`."""
    placement = place(on_host=on_host, others=others, size=inf)
    return placement.with_effort(Effort.BRISK) if cells <= BRISK_CELLS else placement


def _on_host_cpu(
    sources: Sequence[Arrays],
    padding: Padding,
    size: float | None,
    precision: Precision,
    name: str | None,
) -> Placement:
    """Small work is compiled quickly at one size, until it is so frequent that optimising pays."""
    is_hot = name is not None and _count_call(name, sources)
    if is_hot:
        padding = _for_hot_calls(padding)
    rows, cells = padded_sizes(sources, padding) if sources else (None, 0)
    if size is None:
        size = cells
    if size > SMALL_CELLS:
        effort = Effort.FULL
    elif is_hot:
        effort = Effort.HOT
    else:
        effort = Effort.QUICK
    return Placement(Device.HOST_CPU, precision, effort, rows)


@lru_cache(maxsize=64)
def _for_hot_calls(padding: Padding) -> Padding:
    return padding._replace(least_cells=HOT_CELLS)


def _beside_jax(
    sources: Sequence[Arrays], others: PyTree, size: float | None, precision: Precision
) -> Placement:
    """Large work on one CPU is run at once, because only then may it use NumPy's sort."""
    if precision == "widened":
        runs_at_once = devices.is_on_one_cpu((sources, others))
    elif _is_large(sources, size):  # Looking would cost a small call more than it saves.
        runs_at_once = devices.is_on_one_cpu((sources, others)) and not devices.is_tracing()
    else:
        runs_at_once = False
    if not runs_at_once and precision is None:
        return AS_CALLED
    return Placement(Device.ARRAYS_CPU if runs_at_once else Device.CALLERS, precision)


def _is_large(sources: Sequence[Arrays], size: float | None) -> bool:
    if size is not None:
        return size > SMALL_CELLS
    if not sources:
        return False
    shape = first_array(sources[0].y_pred).shape
    # The length is no int if it is symbolic, as in `jax.export`.
    return bool(shape) and isinstance(shape[0], int) and shape[0] > SMALL_CELLS


def _precision_beside_jax(sources: Sequence[Arrays], may_widen: bool) -> Precision:
    """Where JAX's types would round the host's arrays, the program is widened if it can be."""
    rounding = rounding_of(sources)
    if not (rounding.changes_values or rounding.makes_subnormals):
        return None
    # A trace has one precision, `checked` is a trace, and a TPU has no float64.
    is_in_a_trace = is_traced(sources) or checking.value
    if may_widen and not is_in_a_trace and jax.default_backend() != "tpu":
        return "widened"
    return "rounded" if rounding.changes_values else None


def _needs_float64(sources: Sequence[Arrays]) -> bool:
    """Whether a state of float32 would round some of the batch, and float64 is at hand."""
    return not jax.enable_x64.value and devices.has_float64() and float32_would_round(sources)


def _count_call(name: str, sources: Sequence[Arrays]) -> bool:
    """Count a host call, and say whether such calls are so many that optimising them pays."""
    length = len(first_array(sources[0].y_pred))
    magnitude = (max(length, HOT_CELLS) - 1).bit_length()
    return next(_counter(name, magnitude)) >= HOT_AFTER


@lru_cache(maxsize=4096)
def _counter(name: str, magnitude: int) -> Iterator[int]:
    return count()
