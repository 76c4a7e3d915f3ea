"""Each argument as an `Argument`, with data frames matched by name."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments, Schema, first_array, is_one_array, is_traced
from jaxmetrics.inputs.axes import require_layout
from jaxmetrics.inputs.containers import PLAIN, names_of_parts
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.groups import as_one_column
from jaxmetrics.inputs.host import ANY_ENTRY, Argument, preview
from jaxmetrics.inputs.kind import Arrangement, InputKind
from jaxmetrics.inputs.linear import LinearLogits, is_linear
from jaxmetrics.inputs.names import in_order_of
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import PyTree


def converted(
    kinds: Sequence[InputKind], given: Arguments, declared: Schema | None
) -> tuple[Arguments, bool]:
    """With `Argument`s and a mask of booleans, and whether any of them is a JAX array."""
    y_true, y_pred, weight, where, groups, form, sample_ndim = given
    kind = next((x for x in kinds if x.true_name), kinds[0])
    if not PLAIN.issuperset(map(type, given)) or type(y_true) is tuple or type(y_pred) is tuple:
        require_aligned(given.data)
        require_layout(kinds, given)
    arguments, columns, present = [], dict[int, Names](), None
    if listed := declared and (declared.columns or declared.classes):
        columns[sample_ndim + 1] = listed
    if isinstance(where, jax.Array):  # Only what can hold nulls or text is worth a wait.
        is_plain = all(
            isinstance(x, jax.Array | LinearLogits | None) or _is_numeric(x)
            for x in (y_true, y_pred)
        )
        present = ANY_ENTRY if is_plain or is_traced(where) else jax.device_get(where) != 0
    elif where is not None:
        where = present = host_mask(where, listed, y_true, y_pred)

    def convert(name: str, x: object) -> PyTree:
        if x is None:
            return None
        arguments.append(own := x if isinstance(x, Argument) else Argument(name, x, present))
        return in_order_of(columns.setdefault(own.ndim, own.columns), own) if own.columns else own

    parts, as_truth = kind.truth_parts(y_true), partial(convert, kind.true_name)
    y_true = as_truth(y_true) if parts is None else tuple(map(as_truth, parts))
    truth = first_array(y_true)
    if any(x.takes_tree for x in kinds) and _holds_several_arrays(y_pred, truth):
        several = tuple(y_pred) if isinstance(y_pred, list) else y_pred
        y_pred = jax.tree.map(partial(convert, kind.pred_name), several, is_leaf=is_one_array)
        if isinstance(several, tuple) and (order := _arrangement(kinds, names_of_parts(several))):
            *first, last = (y_pred[i] for i in order.places)
            y_pred = *first, Argument(last.name, _root(last.numbers())) if order[1] else last
    elif (y_pred := convert(kind.pred_name, y_pred)).columns or y_pred.title is not None:
        y_pred = _arranged(kinds, y_pred, truth)
    weight = convert("sample_weight", weight)
    if groups is not None:
        shape = first_array(y_pred).shape
        axes = kind.sample_axes(truth.shape if truth else shape, shape, sample_ndim)
        arguments.append(groups := as_one_column(groups, axes, present))
    for frame in arguments:
        if frame.has_default_names:
            _require_no_other_order(frame, columns.get(frame.ndim, ()))
    has_device = isinstance(where, jax.Array) or not all(x.on_host for x in arguments)
    return Arguments(y_true, y_pred, weight, where, groups, form, sample_ndim), has_device


def _require_no_other_order(frame: Argument, order: Names) -> None:
    """Default names are none, but beside the same ones in a shuffled order they may be meant."""
    default = list(map(str, frame.parts.columns or ()))
    others = list(map(str, order))
    if set(others) == set(default) and others not in (default, sorted(default)):
        raise ValueError(
            f"The columns of {frame.name} have default names, and go by position, but beside them "
            f"are the same names as {preview(order)}. Name the columns, or put them in one order."
        )


def _is_numeric(x: object) -> bool:
    return type(x) is np.ndarray and x.dtype.kind in "biuf"


def host_mask(where: object, order: Names | None = None, *like: object) -> np.ndarray | None:
    """A copy as booleans, if it is on the host. Named columns come in `order`, or in `like`'s."""
    if where is None or isinstance(where, jax.Array):
        return None
    if (mask := Argument("where", where, ANY_ENTRY)).columns:
        frames = (
            x if isinstance(x, Argument) else Argument("", x, ANY_ENTRY)
            for x in like
            if type(x) not in PLAIN
        )
        mask = in_order_of(order or next((x.columns for x in frames if x.columns), None), mask)
    if (numbers := mask.numbers()).dtype != bool and ((numbers != 0) & (numbers != 1)).any():
        raise ValueError(Fault.BAD_MASK.message("", ""))
    return numbers.astype(bool)


def _arranged(kinds: Sequence[InputKind], pred: Argument, truth: Argument | None) -> Argument:
    """A forecast whose columns are named for its parts, such as "scale" and "mean"."""
    names = pred.columns or (pred.title,)
    if truth and (truth.columns or truth.title == pred.title is not None):
        return pred
    if (order := _arrangement(kinds, names)) is None or len(names) == 1:
        return pred
    pred = pred.with_columns(order.places)
    if not order.has_variance:
        return pred
    table = pred.numbers()
    return Argument(pred.name, np.stack([table[..., 0], _root(table[..., 1])], axis=-1))


def _arrangement(kinds: Sequence[InputKind], names: Names) -> Arrangement | None:
    found = {x.arrangement(names) for x in kinds} - {None} if any(x != "" for x in names) else set()
    if len(found) > 1:
        raise ValueError("The metrics take the prediction's columns in different orders.")
    return found.pop() if found else None


def _root(variance: PyTree) -> PyTree:
    """A negative variance gives a negative scale, which is refused as such."""
    return abs(variance) ** 0.5 * (1 - 2 * (variance < 0))


def _holds_several_arrays(y_pred: object, y_true: PyTree) -> bool:
    """A sequence of arrays is one array of rows if it has their number, unless each has too."""
    if not isinstance(y_pred, list | tuple) or hasattr(y_pred, "_fields"):
        return not jax.tree_util.all_leaves([y_pred], is_linear)
    rows = 1 if y_true is None else (y_true.shape or (1,))[0]
    if is_one_array(tuple(y_pred)):
        return False
    lengths = {len(x) for x in y_pred if hasattr(x, "__len__") and getattr(x, "ndim", None) != 0}
    return len(y_pred) != rows or (isinstance(y_pred, tuple) and lengths <= {rows})
