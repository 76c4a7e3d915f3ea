"""The one way in: from a call's arguments to clean arrays, and to what their numbers stand for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmetrics.inputs import classes
from jaxmetrics.inputs.arguments import Arguments, Arrays, Format, Schema, first_array
from jaxmetrics.inputs.convert import converted
from jaxmetrics.inputs.groups import groups_of
from jaxmetrics.inputs.host import Argument, preview
from jaxmetrics.inputs.kind import Found, InputKind, Shapes
from jaxmetrics.inputs.names import in_order_of, places_of
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.single_column import column_class, cut_class
from jaxmetrics.inputs.types import Label, Names, Shape
from jaxmetrics.statistics.base import PyTree


class Use(NamedTuple):
    """How one metric takes a `Reading`."""

    source: int  # Which of the arrays are its own.
    options: dict[str, object]  # Those that follow from the classes, with numbers for labels.
    schema: Schema


class Reading(NamedTuple):
    """Metrics that read the arguments in the same way share their arrays."""

    arrays: list[Arrays]
    uses: list[Use]
    on_host: bool
    samples: Shape


def read(
    kinds: Sequence[InputKind], given: Arguments, declared: Schema | None, on_device: bool
) -> Reading:
    """The arguments as each of these kinds of input takes them.

    A stream has `declared` what its numbers stand for, and any other call finds that in the data.
    The arrays are for the host, with their sample axes joined, unless some argument is a JAX array
    or `on_device` says so. They are views, in the precision in which they came.
    """
    y_true, y_pred, weight, where, groups, form, ndim = given
    known = declared.classes if declared else None
    if all(x is None or isinstance(x, jax.Array) for x in (y_true, y_pred, weight, where, groups)):
        column = _place(column_class(kinds, given, declared, False), known)
        format = Format(form, ndim, column, False, form and cut_class(kinds, y_pred.shape[ndim:]))
        arrays = Arrays(y_true, y_pred, weight, where, groups, None, format)
        return Reading([arrays], [Use(0, {}, Schema())] * len(kinds), False, y_pred.shape[:ndim])

    held, has_device = converted(kinds, given, declared)
    on_host = not (on_device or has_device)
    truth, pred = first_array(held.y_true), first_array(held.y_pred)
    if (column := column_class(kinds, held, declared, on_host)) is not None:
        kinds = [x.but_with(column_class=column) for x in kinds]
    orders = tuple(x.order if x and x.order and x.has_own_order else None for x in (truth, pred))
    schema = Schema(None, (truth and truth.columns) or pred.columns, None, orders)
    if held.groups is not None and (by_group := groups_of(kinds, held.groups, declared)):
        held = held._replace(groups=Argument("groups", by_group[1]))
        schema = schema._replace(groups=by_group[0])

    readings, uses, sources = list[Arrays](), [], dict[tuple[Any, ...], int]()
    for kind in kinds:
        own = held
        if recoded := kind.recoded(held.y_true, held.y_pred, declared):
            pair = map(Argument, (kind.true_name, kind.pred_name), recoded)
            own, kind = Arguments(*pair, *held[2:]), kind.but_with(numbered=True, is_shared=False)  # type: ignore[call-arg, arg-type]
        shapes = check_shapes(kind, own.y_true, own.y_pred, ndim)
        found = classes.find(kind, kinds, held, shapes, declared, on_host)
        is_own = found is not None and declared is None and found.coded[0]
        options, listed = classes.in_numbers(kind, found) if found and is_own else ({}, None)
        takes = bool(kind.true_name), bool(kind.num_groups)
        key = (
            shapes,
            takes,
            kind.ranked,
            found and (found.width, found.coded),
            recoded and type(kind),
        )
        if (source := sources.setdefault(key, len(sources))) == len(readings):
            numbered, place, cut = found.classes if found and is_own else None, None, None
            if form or column is not None:
                place = _place(column, numbered or known)
                cut = _place(cut_class(kinds, shapes.predictions[0]), numbered)
            arrays = _encoded(
                kind, own, found, Format(form, ndim, place, is_own or bool(recoded), cut)
            )
            is_flat = on_host and (shapes.samples or not _is_one_list(arrays, shapes))
            readings.append(flatten(kind, arrays, shapes) if is_flat else arrays)
        columns = schema.columns and _columns(kind, truth, pred, found, declared)
        uses.append(Use(source, options, Schema(listed, columns, *schema[2:])))
    return Reading(readings, uses, on_host, next(iter(sources))[0].samples)


def _columns(
    kind: InputKind,
    truth: Argument | None,
    pred: Argument,
    found: Found | None,
    declared: Schema | None,
) -> Names | None:
    """The names of the outputs, or of unmatched scores. A stream gets those that it must watch."""
    names = truth and truth.columns
    if not (names or (kind.prediction_is_table and kind.true_name) or (found and found.has_names)):
        names = pred.columns
    if declared is None or not names:
        return names or None
    # A stored state has the hash of the truth's names, and not of the prediction's.
    if truth and truth.has_default_names:
        return None
    listed = declared.columns or declared.classes
    is_matched = listed and places_of(listed, names)
    if declared.columns and not is_matched and truth and truth.columns:
        raise ValueError(
            f"The columns of {truth.name} are {preview(names)}, but the stream's are "
            f"{preview(declared.columns)}."
        )
    return names if len(names) > 1 and kind.has_fixed_columns and not is_matched else None


def _place(label: Label | None, classes: Sequence[Label | None] | None) -> Label | None:
    """A label's number, if the classes are numbered. One that is none of them comes after."""
    return label if label is None or classes is None else [*classes, label].index(label)


def _is_one_list(arrays: Arrays, shapes: Shapes) -> bool:
    """Vectors that a stream takes for one row stay so: it is their items that are padded."""
    own = {x.shape for x in jax.tree.leaves(arrays)}
    return arrays.format.sample_ndim == 1 and own == {shapes.truth} != {()}


def _encoded(kind: InputKind, held: Arguments, found: Found | None, format: Format) -> Arrays:
    """With numbers for labels, and a column of scores for each class in turn."""
    code_of = {x: i for i, x in enumerate(found.classes)} if found else {}

    def numbers(
        x: PyTree, ranked: bool = False, labels: bool = False, scores: bool = False
    ) -> PyTree:
        if not isinstance(x, Argument):
            return x if x is None else jax.tree.map(lambda y: numbers(y, ranked, labels, scores), x)
        if labels:
            return x.encoded(code_of).astype(bool if len(code_of) == 2 else np.int32, copy=False)
        x = in_order_of(found.classes, x) if scores and found and x.columns else x
        return x.numbers(ranked)

    coded, has_scores = (found.coded, found.width is not None) if found else ((False, False), False)
    return Arrays(
        numbers(held.y_true, kind.ranked[0], coded[0]) if kind.true_name else None,
        numbers(held.y_pred, kind.ranked[1], coded[1], has_scores),
        numbers(held.sample_weight),
        held.where,
        numbers(held.groups) if kind.num_groups else None,
        None,
        format,
    )
