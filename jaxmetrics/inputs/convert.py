"""Each argument as an `Argument`, with data frames matched by name."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.axes import require_layout
from jaxmetrics.inputs.boxes import ONLY_FOR_DETECTION, Boxes
from jaxmetrics.inputs.call_data import Arguments, is_one_array, is_traced
from jaxmetrics.inputs.compound import Compound, is_compound
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.containers.take_apart import PLAIN, names_of_parts
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.kinds.kind import Arrangement, InputKind
from jaxmetrics.inputs.ragged import RaggedArgument, ragged_rows
from jaxmetrics.inputs.schema.groups import as_one_column
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names, Vector
from jaxmetrics.statistics.base import PyTree


def convert(kinds: Sequence[InputKind], arguments: Arguments, declared: Schema | None) -> Converted:
    """Take each container apart, and give all data frames one order of columns."""
    _require_boxes_if_taken(kinds, arguments)
    if _may_have_labelled_axes(arguments):
        require_aligned(arguments.data)
        require_layout(kinds, arguments)
    converter = _Converter(kinds, arguments, declared)
    y_true = arguments.y_true
    y_pred = arguments.y_pred
    if takes_ragged(kinds):
        y_true = converter.if_ragged(kinds[0].true_name, y_true, arguments.sample_ndim)
        y_pred = converter.if_ragged(kinds[0].pred_name, y_pred, arguments.sample_ndim)
    y_true = converter.truth(y_true)
    y_pred = converter.prediction(y_pred)
    weight = converter.argument("sample_weight", arguments.sample_weight)
    groups = converter.groups(arguments.groups, arguments.sample_ndim)
    converter.require_default_names_in_order()
    return Converted(
        y_true=y_true,
        y_pred=y_pred,
        sample_weight=weight,
        where=converter.where,
        groups=groups,
        form=arguments.form,
        sample_ndim=arguments.sample_ndim,
        truths=converter.truths,
        predictions=converter.predictions,
        has_jax=converter.has_jax,
    )


def takes_ragged(kinds: Sequence[InputKind]) -> bool:
    """Rows of several lengths are an error, unless every metric of the call takes them."""
    return kinds[0].takes_ragged and all(kind.takes_ragged for kind in kinds)


def _require_boxes_if_taken(kinds: Sequence[InputKind], arguments: Arguments) -> None:
    for name, value in ("y_true", arguments.y_true), ("y_pred", arguments.y_pred):
        are_boxes = type(value) is Boxes
        if all(kind.takes_boxes == are_boxes for kind in kinds):
            continue
        if are_boxes:
            raise TypeError(ONLY_FOR_DETECTION)
        raise TypeError(f"{name} must be made by boxes(coordinates, labels, ..., format=...).")


def _may_have_labelled_axes(arguments: Arguments) -> bool:
    if type(arguments.y_true) is tuple or type(arguments.y_pred) is tuple:
        return True
    return not PLAIN.issuperset(map(type, arguments))


class _Converter:
    """Converts one call's arguments in turn. The first frame gives the order of the columns."""

    def __init__(
        self, kinds: Sequence[InputKind], arguments: Arguments, declared: Schema | None
    ) -> None:
        self._kinds = kinds
        self._kind = _kind_with_truth(kinds)  # It gives the arguments their names.
        self._converted: list[Argument] = []
        self._columns_by_ndim: dict[int, Names] = {}
        self.truths: list[Argument] = []
        self.predictions: list[Argument] = []

        declared_columns = None if declared is None else declared.columns or declared.classes
        if declared_columns:
            self._columns_by_ndim[arguments.sample_ndim + 1] = declared_columns
        self.where: Vector | None = arguments.where
        self._present: np.ndarray | None = None
        if isinstance(self.where, jax.Array):
            self._present = _fetched_mask(self.where, arguments)
        elif self.where is not None:
            self.where = host_mask(self.where, declared_columns, arguments.y_true, arguments.y_pred)
            self._present = self.where

    @property
    def has_jax(self) -> bool:
        for argument in self._converted:
            if not argument.on_host:
                return True
        return isinstance(self.where, jax.Array)

    def if_ragged(self, name: str, value: object, sample_ndim: int) -> object:
        """A `RaggedArgument` if the value holds a list for each row, and else the value."""
        rows = ragged_rows(name, value, sample_ndim)
        if rows is None:
            return value
        return RaggedArgument(name, rows, self._kind.split_row, self._present)

    def argument(self, name: str, value: object) -> Argument | None:
        return None if value is None else self._in_shared_order(name, value)

    def _in_shared_order(self, name: str, value: object) -> Argument:
        argument = value if isinstance(value, Argument) else Argument(name, value, self._present)
        self._converted.append(argument)
        if not argument.columns:
            return argument
        order = self._columns_by_ndim.setdefault(argument.ndim, argument.columns)
        return in_order_of(order, argument)

    def truth(self, y_true: PyTree) -> Argument | tuple[Argument, ...] | None:
        name = self._kind.true_name
        parts = self._kind.truth_parts(y_true)
        if parts is not None:
            self.truths = [self._in_shared_order(name, part) for part in parts]
            return tuple(self.truths)
        if y_true is None:
            return None
        self.truths = [self._in_shared_order(name, y_true)]
        return self.truths[0]

    def prediction(self, y_pred: PyTree) -> PyTree:
        """One `Argument`, or for kinds that take several arrays, a tuple or a dict of them."""
        truth = self.truths[0] if self.truths else None
        if any(kind.takes_tree for kind in self._kinds) and _holds_several_arrays(y_pred, truth):
            several = self._several_arrays(y_pred)
            self.predictions = jax.tree.leaves(several)
            return several
        prediction = self._in_shared_order(self._kind.pred_name, y_pred)
        if prediction.columns or prediction.title is not None:
            prediction = _with_columns_arranged(self._kinds, prediction, truth)
        self.predictions = [prediction]
        return prediction

    def _several_arrays(self, y_pred: PyTree) -> PyTree:
        if isinstance(y_pred, list):
            y_pred = tuple(y_pred)
        convert_part = partial(self._in_shared_order, self._kind.pred_name)
        parts = jax.tree.map(convert_part, y_pred, is_leaf=is_one_array)
        if not isinstance(y_pred, tuple):
            return parts
        arrangement = _arrangement(self._kinds, names_of_parts(y_pred))
        if arrangement is None:
            return parts
        arranged = [parts[place] for place in arrangement.places]
        if arrangement.has_variance:
            variance = arranged[-1]
            arranged[-1] = Argument(variance.name, _signed_root(variance.numbers()))
        return tuple(arranged)

    def groups(self, groups: object, sample_ndim: int) -> Argument | None:
        if groups is None:
            return None
        prediction_shape = self.predictions[0].shape
        truth_shape = self.truths[0].shape if self.truths else prediction_shape
        sample_axes = self._kind.sample_axes(truth_shape, prediction_shape, sample_ndim)
        if self._kind.groups_by_token:
            sample_axes = sample_ndim
        column = as_one_column(groups, sample_axes, self._present)
        self._converted.append(column)
        return column

    def require_default_names_in_order(self) -> None:
        """Default names are none, but beside the same ones shuffled they may be meant."""
        for frame in self._converted:
            if not frame.has_default_names:
                continue
            order = self._columns_by_ndim.get(frame.ndim, ())
            default_names = list(map(str, frame.parts.columns or ()))
            other_names = list(map(str, order))
            is_in_order = other_names in (default_names, sorted(default_names))
            if set(other_names) == set(default_names) and not is_in_order:
                raise ValueError(
                    f"The columns of {frame.name} have default names, and go by position, but "
                    f"beside them are the same names as {preview(order)}. Name the columns, or put "
                    "them in one order."
                )


def _kind_with_truth(kinds: Sequence[InputKind]) -> InputKind:
    for kind in kinds:
        if kind.true_name:
            return kind
    return kinds[0]


def _fetched_mask(where: jax.Array, arguments: Arguments) -> np.ndarray:
    """Only arguments that can hold nulls or text are worth the wait for a mask on a device."""
    are_plain_numbers = _holds_only_numbers(arguments.y_true) and _holds_only_numbers(
        arguments.y_pred
    )
    if are_plain_numbers or is_traced(where):
        return ANY_ENTRY
    return jax.device_get(where) != 0


def _holds_only_numbers(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "biuf"
    return isinstance(value, jax.Array | Compound | None)


def host_mask(where: object, order: Names | None = None, *beside: object) -> np.ndarray | None:
    """A copy of the mask as booleans, if it is on the host.

    Its named columns come in the given `order`, or else in that of the first frame `beside` it.
    """
    if where is None or isinstance(where, jax.Array):
        return None
    mask = Argument("where", where, ANY_ENTRY)
    if mask.columns:
        mask = in_order_of(order or _first_column_names(beside), mask)
    numbers = mask.numbers()
    if numbers.dtype != bool:
        is_neither = (numbers != 0) & (numbers != 1)
        if is_neither.any():
            raise mask.error_at(is_neither, Fault.BAD_MASK.message("", ""))
    return numbers.astype(bool)


def _first_column_names(values: Sequence[object]) -> Names | None:
    for value in values:
        if type(value) in PLAIN:
            continue
        frame = value if isinstance(value, Argument) else Argument("", value, ANY_ENTRY)
        if frame.columns:
            return frame.columns
    return None


def _with_columns_arranged(
    kinds: Sequence[InputKind], prediction: Argument, truth: Argument | None
) -> Argument:
    """For a forecast whose columns are named for its parts, such as "scale" and "mean"."""
    if truth is not None:
        shares_its_title = truth.title is not None and truth.title == prediction.title
        if truth.columns or shares_its_title:  # The names are those of the outputs.
            return prediction
    names = prediction.columns or (prediction.title,)
    arrangement = _arrangement(kinds, names)
    if arrangement is None or len(names) == 1:
        return prediction
    prediction = prediction.with_columns(arrangement.places)
    if not arrangement.has_variance:
        return prediction
    table = prediction.numbers()
    with_scale = np.stack([table[..., 0], _signed_root(table[..., 1])], axis=-1)
    return Argument(prediction.name, with_scale)


def _arrangement(kinds: Sequence[InputKind], names: Names) -> Arrangement | None:
    if all(name == "" for name in names):
        return None
    arrangements = {kind.arrangement(names) for kind in kinds} - {None}
    if len(arrangements) > 1:
        raise ValueError("The metrics take the prediction's columns in different orders.")
    return arrangements.pop() if arrangements else None


def _signed_root(variance: np.ndarray) -> np.ndarray:
    """A negative variance gives a negative scale, which is refused as such."""
    sign = 1 - 2 * (variance < 0)
    return abs(variance) ** 0.5 * sign


def _holds_several_arrays(y_pred: object, truth: Argument | None) -> bool:
    """A sequence of arrays is one array of rows if it has their number, unless each has too."""
    is_plain_sequence = isinstance(y_pred, list | tuple) and not hasattr(y_pred, "_fields")
    if not is_plain_sequence:
        return not jax.tree_util.all_leaves([y_pred], is_compound)
    assert isinstance(y_pred, list | tuple)
    if is_one_array(tuple(y_pred)):
        return False
    num_rows = truth.shape[0] if truth is not None and truth.shape else 1
    if len(y_pred) != num_rows:
        return True
    lengths = {len(part) for part in y_pred if _has_length(part)}
    return isinstance(y_pred, tuple) and lengths <= {num_rows}


def _has_length(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
