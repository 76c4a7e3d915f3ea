"""`resolve_schemas`: the one place where a call's classes, columns and orders are put together."""

from collections.abc import Sequence

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind, Shapes
from jaxmetrics.inputs.schema.classes import number_classes
from jaxmetrics.inputs.schema.declared import number_of
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import places_of
from jaxmetrics.inputs.schema.positive import class_to_cut, numbered_options
from jaxmetrics.inputs.schema.schema import NO_NAMES, Numbering, Positions, Schema
from jaxmetrics.inputs.schema.single_column import UnnamedScores, class_of_single_column
from jaxmetrics.inputs.types import Form, Label, Names, Shape


def resolve_schemas(
    kinds: Sequence[InputKind],
    arguments: Converted,
    shapes: Sequence[Shapes],
    groups: Names | None,
    declared: Schema | None,
    on_host: bool,
) -> list[Schema]:
    """A schema for each metric of a call. They are resolved together, as they share a prediction.

    Args:
        kinds: Each metric's kind of input, which holds its options, such as `pos_label`.
        arguments: The call's data.
        shapes: The shapes in which each kind takes the data.
        groups: The labels of the groups, if they were numbered.
        declared: A stream's schema. Any other call has none.
        on_host: Whether the call has no JAX array, and so may number any labels as it likes.
    """
    class_kinds = _class_kinds(kinds)
    if not class_kinds and groups is None and not arguments.has_names:
        return [NO_NAMES] * len(kinds)

    column_class = class_of_single_column(class_kinds, arguments, declared, on_host)
    if column_class is not None:
        kinds = [kind.but_with(column_class=column_class) for kind in kinds]
        class_kinds = _class_kinds(kinds)
    orders = (_ranking_order(arguments.truth), _ranking_order(arguments.prediction))

    schemas = []
    for kind, kind_shapes in zip(kinds, shapes, strict=True):
        numbering = number_classes(kind, class_kinds, arguments, kind_shapes, declared, on_host)
        cut_class = class_to_cut(class_kinds, arguments.form, kind_shapes.predictions[0])
        classes, positive, positions = _settle_classes(
            kind, numbering, column_class, cut_class, declared
        )
        schema = Schema(
            classes=classes,
            positive=positive,
            column_class=column_class,
            columns=_column_names(kind, arguments, numbering, declared),
            groups=groups,
            orders=orders,
            numbering=numbering,
            positions=positions,
        )
        schemas.append(schema)
    return schemas


def _class_kinds(kinds: Sequence[InputKind]) -> list[ClassKind]:
    return [kind for kind in kinds if isinstance(kind, ClassKind)]


def _settle_classes(
    kind: InputKind,
    numbering: Numbering | None,
    column_class: Label | None,
    cut_class: Label | None,
    declared: Schema | None,
) -> tuple[Names | None, Label | None, Positions]:
    """The classes that a metric scores, its positive one, and what traced code is told of them."""
    if declared is not None or numbering is None or not numbering.encodes_truth:
        return None, None, _positions_as_they_stand(column_class, cut_class, declared)
    assert isinstance(kind, ClassKind)
    options = kind.options_for(numbering)
    classes = tuple(options.get("labels") or numbering.classes)
    positions = Positions(
        options=numbered_options(options, numbering.classes, kind.offered),
        column_class=number_of(column_class, numbering.classes),
        cut_class=number_of(cut_class, numbering.classes),
        are_in_range=True,
    )
    return classes, options.get("pos_label"), positions


def resolve_positions(
    kinds: Sequence[InputKind], form: Form, prediction_tail: Shape, declared: Schema | None
) -> Positions | None:
    """The positions for a call of JAX arrays alone, or None if there is nothing to decide.

    Their labels are their numbers, so only the options can say what a column is for.
    """
    class_kinds = _class_kinds(kinds)
    if not class_kinds:
        return None
    scores = UnnamedScores(form, prediction_tail)
    column_class = class_of_single_column(class_kinds, scores, declared, on_host=False)
    cut_class = class_to_cut(class_kinds, form, prediction_tail)
    if column_class is None and cut_class is None:
        return None
    return _positions_as_they_stand(column_class, cut_class, declared)


def _positions_as_they_stand(
    column_class: Label | None, cut_class: Label | None, declared: Schema | None
) -> Positions:
    """For labels that are numbers already. A stream's metrics were given numbers as it was made."""
    if declared is not None and declared.classes is not None:
        column_class = number_of(column_class, declared.classes)
    return Positions(options={}, column_class=column_class, cut_class=cut_class)


def _ranking_order(argument: Argument | None) -> Names | None:
    """Its ordered categories, unless they are numbers in ascending order."""
    if argument is None or not argument.order or not argument.has_own_order:
        return None
    return argument.order


def _column_names(
    kind: InputKind, arguments: Converted, numbering: Numbering | None, declared: Schema | None
) -> Names | None:
    """The names of the outputs, or of columns of scores that match no class."""
    truth = arguments.truth
    names = None if truth is None else truth.columns
    are_for_classes = numbering is not None and numbering.has_named_columns
    are_parts_of_one_output = bool(kind.prediction_is_table and kind.true_name)
    if not (names or are_for_classes or are_parts_of_one_output):
        names = arguments.prediction.columns
    if not names:
        return None
    if declared is None:
        return names
    return _names_to_watch(kind, truth, names, declared)


def _names_to_watch(
    kind: InputKind, truth: Argument | None, names: Names, declared: Schema
) -> Names | None:
    """A batch's names that its stream was not told, and that later batches must then share."""
    # A stored state has the hash of the truth's names, and not of the prediction's.
    if truth is not None and truth.has_default_names:
        return None
    declared_names = declared.columns or declared.classes
    if declared_names and places_of(declared_names, names):
        return None
    if declared.columns and truth is not None and truth.columns:
        raise ValueError(
            f"The columns of {truth.name} are {preview(names)}, but the stream's are "
            f"{preview(declared.columns)}."
        )
    return names if len(names) > 1 and kind.has_fixed_columns else None
