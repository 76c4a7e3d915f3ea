"""The one way in: from a call's arguments to clean arrays, and to what their numbers stand for.

`read` takes three steps:

1. `convert` takes each container apart, into an array and its names.
2. `resolve_schemas` decides what those mean: the classes, the columns and the groups.
3. `encode` numbers the labels and puts the columns in order, as the schema says.

JAX arrays need none of them, and neither do NumPy arrays of numbers that are no labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Arrays, Format
from jaxmetrics.inputs.convert import convert
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.encode import encode
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind, Recoded, Shapes
from jaxmetrics.inputs.ragged import RaggedArgument
from jaxmetrics.inputs.schema.groups import are_by_token, groups_of
from jaxmetrics.inputs.schema.resolve import resolve_positions, resolve_schemas
from jaxmetrics.inputs.schema.schema import NO_NAMES, Schema
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import missing_step

_USUAL_TYPES = frozenset(map(np.dtype, ("float32", "float64", "int32", "int64", "bool")))


class Reading(NamedTuple):
    """The data as some kinds of input take them. Kinds that take them alike share their arrays."""

    arrays: list[Arrays]
    sources: list[int]  # For each kind, which of the arrays are its own.
    schemas: list[Schema]  # One for each kind.
    on_host: bool
    samples: Shape
    has_host_arrays: bool


class _View(NamedTuple):
    """The arguments as one kind sees them, which is as they came unless it has recoded them."""

    kind: InputKind
    arguments: Converted
    shapes: Shapes
    recoded: Recoded | None


def read(
    kinds: Sequence[InputKind], arguments: Arguments, declared: Schema | None, on_device: bool
) -> Reading:
    """The arguments as each of these kinds of input takes them.

    A stream has `declared` what its numbers stand for, and any other call finds that in the data.
    The arrays are for the host, with their sample axes joined, unless some argument is a JAX array
    or `on_device` says so. They are views, in the precision in which they came.
    """
    kinds = _told_about_groups(kinds, arguments)
    if _are_bare_numbers(kinds, arguments, on_device):
        return _read_bare_numbers(kinds[0], arguments)
    if arguments.are_all_jax_arrays and not kinds[0].takes_boxes:
        return _read_jax_arrays(kinds, arguments, declared)

    converted = convert(kinds, arguments, declared)
    on_host = not (on_device or converted.has_jax)
    group_labels = None
    if converted.groups is not None:
        numbered_groups = groups_of(kinds, converted.groups, declared)
        if numbered_groups is not None:
            group_labels, group_numbers = numbered_groups
            converted = converted._replace(groups=Argument("groups", group_numbers))
    view_of_kind = {kind: _view_of(kind, converted, declared) for kind in dict.fromkeys(kinds)}
    views = [view_of_kind[kind] for kind in kinds]
    shapes = [view.shapes for view in views]
    schemas = resolve_schemas(kinds, converted, shapes, group_labels, declared, on_host)
    schemas = list(map(partial(_with_recoded_classes, declared), schemas, views))

    arrays, sources = _encode_views(views, schemas, on_host)
    has_host_arrays = on_host or not all(isinstance(x, jax.Array) for x in jax.tree.leaves(arrays))
    return Reading(arrays, sources, schemas, on_host, shapes[0].samples, has_host_arrays)


def _told_about_groups(kinds: Sequence[InputKind], arguments: Arguments) -> Sequence[InputKind]:
    """The kinds, which must know of a group for each token before they find their sample axes."""
    if arguments.groups is None or not are_by_token(kinds, arguments):
        return kinds
    return [kind.but_with(groups_by_token=True, is_shared=False) for kind in kinds]


def _encode_views(
    views: Sequence[_View], schemas: Sequence[Schema], on_host: bool
) -> tuple[list[Arrays], list[int]]:
    """The distinct arrays that the kinds take, and for each kind the position of its own."""
    if len(views) == 1:
        return [_arrays_of(views[0], schemas[0], on_host)], [0]
    arrays: list[Arrays] = []
    sources = []
    source_by_key: dict[tuple[object, ...], int] = {}
    for view, schema in zip(views, schemas, strict=True):
        source = source_by_key.setdefault(_encoding_key(view, schema), len(arrays))
        if source == len(arrays):
            arrays.append(_arrays_of(view, schema, on_host))
        sources.append(source)
    return arrays, sources


def _read_jax_arrays(
    kinds: Sequence[InputKind], arguments: Arguments, declared: Schema | None
) -> Reading:
    """There is nothing to convert or to encode, and the shapes are checked in the trace."""
    y_true, y_pred, weight, where, groups, form, sample_ndim = arguments
    shape = y_pred.shape
    format = Format(form, sample_ndim, groups_by_token=kinds[0].groups_by_token)
    positions = resolve_positions(kinds, form, shape[sample_ndim:], declared)
    if positions is not None:
        format = format._replace(column_class=positions.column_class, cut_class=positions.cut_class)
    arrays = Arrays(y_true, y_pred, weight, where, groups, format=format)
    return Reading(
        arrays=[arrays],
        sources=[0] * len(kinds),
        schemas=[NO_NAMES] * len(kinds),
        on_host=False,
        samples=shape[:sample_ndim],
        has_host_arrays=False,
    )


def _are_bare_numbers(kinds: Sequence[InputKind], arguments: Arguments, on_device: bool) -> bool:
    """Whether the data are two NumPy arrays alone, which one kind takes as they are."""
    y_true, y_pred, weight, where, groups, _, _ = arguments
    if on_device or type(y_true) is not np.ndarray or type(y_pred) is not np.ndarray:
        return False
    are_alone = weight is None and where is None and groups is None
    are_numbers = y_true.dtype in _USUAL_TYPES and y_pred.dtype in _USUAL_TYPES
    return are_alone and are_numbers and len(kinds) == 1 and _takes_bare_numbers(kinds[0])


def _takes_bare_numbers(kind: InputKind) -> bool:
    recodes = type(kind).recoded is not InputKind.recoded
    splits_truth = type(kind).truth_parts is not InputKind.truth_parts
    has_host_steps = isinstance(kind, ClassKind) or recodes or splits_truth
    return bool(kind.true_name) and not has_host_steps


def _read_bare_numbers(kind: InputKind, arguments: Arguments) -> Reading:
    """Only their shapes need a look."""
    y_true, y_pred, _, _, _, form, sample_ndim = arguments
    shapes = check_shapes(kind, y_true, y_pred, sample_ndim)
    arrays = Arrays(y_true, y_pred, format=Format(form, sample_ndim))
    return Reading(
        arrays=[_with_joined_samples(kind, arrays, shapes)],
        sources=[0],
        schemas=[NO_NAMES],
        on_host=True,
        samples=shapes.samples,
        has_host_arrays=True,
    )


def _view_of(kind: InputKind, arguments: Converted, declared: Schema | None) -> _View:
    recoded = kind.recoded(arguments.y_true, arguments.y_pred, declared)
    if recoded is not None:
        arguments = arguments._replace(
            y_true=Argument(kind.true_name, recoded.y_true),
            y_pred=Argument(kind.pred_name, recoded.y_pred),
        )
        if recoded.is_final:
            kind = kind.but_with(is_encoded=True, is_shared=False)
    elif kind.takes_ragged:
        _require_rectangular(kind, arguments)
    shapes = check_shapes(kind, arguments.y_true, arguments.y_pred, arguments.sample_ndim)
    return _View(kind, arguments, shapes, recoded)


def _with_recoded_classes(declared: Schema | None, schema: Schema, view: _View) -> Schema:
    """The schema, with the classes and options that a kind found as it recoded its arguments."""
    recoded = view.recoded
    if declared is not None or recoded is None or recoded.classes is None:
        return schema
    positions = schema.positions._replace(options=recoded.options or {})
    return replace(schema, classes=recoded.classes, positions=positions)


def _require_rectangular(kind: InputKind, arguments: Converted) -> None:
    if any(isinstance(x, RaggedArgument) for x in (arguments.y_true, arguments.y_pred)):
        purpose = "turns each RaggedArgument into an array, as ragged.as_table does"
        raise missing_step(kind, "recoded", purpose)


def _encoding_key(view: _View, schema: Schema) -> tuple[object, ...]:
    """Equal for the kinds that get the same arrays."""
    kind = view.kind
    numbering = schema.numbering
    encoding = None
    if numbering is not None:
        encoding = (
            tuple(numbering.classes) if numbering.encodes_prediction else None,
            numbering.score_width,
            numbering.encodes_truth,
            numbering.encodes_prediction,
        )
    return (
        view.shapes,
        bool(kind.true_name),
        bool(kind.num_groups),
        kind.ranks_truth,
        kind.ranks_prediction,
        encoding,
        None if view.recoded is None else (type(kind), kind.sharing_key()),
    )


def _arrays_of(view: _View, schema: Schema, on_host: bool) -> Arrays:
    kind = view.kind
    arguments = view.arguments
    positions = schema.positions
    format = Format(
        form=arguments.form,
        sample_ndim=arguments.sample_ndim,
        column_class=positions.column_class,
        is_encoded=positions.are_in_range or kind.is_encoded,
        cut_class=positions.cut_class,
        groups_by_token=kind.groups_by_token,
    )
    arrays = encode(kind, arguments, schema.numbering, format)
    return _with_joined_samples(kind, arrays, view.shapes) if on_host else arrays


def _with_joined_samples(kind: InputKind, arrays: Arrays, shapes: Shapes) -> Arrays:
    return arrays if _is_one_list(arrays, shapes) else flatten(kind, arrays, shapes)


def _is_one_list(arrays: Arrays, shapes: Shapes) -> bool:
    """A stream reads two vectors as one ranked list, so they are not flattened into one row.

    It is their items that are then padded, and lists of any length share a program.
    """
    if shapes.samples or not shapes.truth or arrays.format.sample_ndim != 1:
        return False
    return all(array.shape == shapes.truth for array in jax.tree.leaves(arrays))
