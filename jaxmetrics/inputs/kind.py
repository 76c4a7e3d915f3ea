"""A kind of input: the rules that a family of metrics has for its two arguments."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

from jax import Array

from jaxmetrics.inputs.faults import Check
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering, Schema
from jaxmetrics.inputs.types import Form, Label, Listed, Names, Shape, Vector
from jaxmetrics.statistics.base import PyTree, missing_step
from jaxmetrics.statistics.rows import Rows

GROUPS_FROM_DATA = -1


class Batches(NamedTuple):
    """What a stream was told about the batches to come."""

    num_classes: int | None = None
    num_outputs: Shape = (1,)
    multilabel: bool | None = None
    long_table: bool = False  # Whether a stream of lists keeps the items, and not their scores.
    has_room: bool = False  # Whether it has a capacity for rows.


class Shapes(NamedTuple):
    """The sample axes, and the clean form of the axes after them."""

    samples: Shape
    truth: Shape
    predictions: tuple[Shape, ...]  # One for each array of the prediction.


class Labelled(Enum):
    """Which of a metric's two arguments hold class labels that the reader may number."""

    NEITHER = auto()
    TRUTH = auto()  # The prediction then holds scores.
    BOTH = auto()


class Arrangement(NamedTuple):
    """How a prediction's named columns or parts become those that a metric takes."""

    places: tuple[int, ...]
    has_variance: bool = False  # Whether the last is the square of the scale that it takes.


class Recoded(NamedTuple):
    """Arrays of numbers in place of two arguments that only one kind of input can read."""

    y_true: Vector
    y_pred: Vector
    is_final: bool = False  # Whether `read` is to be told so, by `is_encoded`.


class Clean(NamedTuple):
    """Arguments ready for a metric's terms, and the checks on what they were made from.

    A binary metric needs all labels but the positive one to be the same, which no single row can
    show. `negatives` lists the arrays of labels, each with the rows that are not positive.
    """

    y_true: PyTree
    y_pred: PyTree
    checks: Sequence[Check] = ()
    negatives: Sequence[tuple[Array, Array]] = ()

    def with_checks(self, checks: Sequence[Check]) -> "Clean":
        return self._replace(checks=[*self.checks, *checks])


class ShapeMismatch(Exception):
    """An objection to the axes after the samples. The caller adds the shapes to it."""


class ArgumentDocs(NamedTuple):
    truth: str
    prediction: str
    cells: str = ""  # What a mask of the prediction's shape leaves out, if one is allowed.


class InputKind:
    """A subclass declares the options that it reads as attributes, which a call then sets."""

    docs: ClassVar[ArgumentDocs]
    takes_tree: ClassVar[bool] = False  # Whether the prediction may be a tuple or dict of arrays.
    takes_ragged: ClassVar[bool] = False  # Whether rows may be lists of several lengths.
    smooth_form: ClassVar[Form] = None  # A form that its metrics take once they are smooth.
    ranks_truth: ClassVar[bool] = False  # Whether only the order of the truth's values counts.
    ranks_prediction: ClassVar[bool] = False  # The same for the prediction.
    may_pad: ClassVar[bool] = True
    favours_cpu: ClassVar[bool] = False  # Whether a CPU should run even a small call at once.
    mixes_forms: ClassVar[bool] = True  # Whether a stream may take both logits and probabilities.
    groups_are_lists: ClassVar[bool] = False  # Whether a group of single rows is one sample.
    masks_members: ClassVar[bool] = False  # Whether the prediction's own last axis may be masked.
    has_unit: ClassVar[bool] = True  # Whether its numbers may be of any size, as lengths are.
    has_fixed_columns: ClassVar[bool] = True  # Whether a column means the same in every row.
    keeps_precision: ClassVar[bool] = False  # Whether float32 on the host gives float32 arrays.
    maps_dicts: ClassVar[bool] = False  # Whether a dict of arrays gives a dict of results.
    counts_rows: ClassVar[bool] = False  # Whether a weight must be a whole number of rows.
    has_own_labels: ClassVar[bool] = False  # Whether each argument's labels are its own.

    true_name: str = "y_true"  # Empty for a metric of one array.
    pred_name: str = "y_pred"
    offered: frozenset[str] = frozenset()  # The metric's options, for advice in messages.
    is_shared: bool = True  # Whether it holds no numbers of one call, which may be traced.
    form: Form = None
    is_encoded: bool = False  # Whether the host has numbered the labels, or done the kind's work.
    num_arrays: int = 1  # In the prediction.
    num_groups: int | None = None
    stream: Batches | None = None

    def but_with(self, **attributes: object) -> Self:
        """A copy with these attributes."""
        kind = object.__new__(type(self))
        kind.__dict__ = self.__dict__ | attributes
        return kind

    @property
    def needs_num_classes(self) -> bool:
        """Whether labels in JAX arrays must be looked at, to size the counts."""
        return False

    @property
    def uses_true_values(self) -> bool:
        """Whether the size of the truth's values counts, however small they are."""
        return self.has_unit

    @property
    def uses_predicted_values(self) -> bool:
        """The same for the prediction."""
        return self.has_unit

    def truth_parts(self, y_true: PyTree) -> tuple[PyTree, ...] | None:
        """The arrays of a truth that has several, for a family that takes that."""
        return None

    def split_row(self, row: object) -> Sequence[object] | None:
        """If it `takes_ragged`: the items of a row that is no list. None makes the row a null."""
        return None

    def recoded(self, y_true: PyTree, y_pred: PyTree, declared: Schema | None) -> Recoded | None:
        """On the host: arrays in place of the `Argument`s, if only this kind can read those.

        If it `takes_ragged`, an argument that came as lists of several lengths is a
        `RaggedArgument`, and this step must turn it into an array.
        """
        return None

    def arrangement(self, names: Names) -> Arrangement | None:
        """What the names of a prediction's columns or parts say, if they say anything."""
        return None

    def sample_axes(self, truth: Shape, pred: Shape, given: int) -> int:
        """The number of leading axes that are samples, from the arguments' whole shapes."""
        return given

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        """The clean form of the axes after the samples, or `ShapeMismatch`."""
        raise missing_step(self, "tails", "says which shapes may follow the sample axes")

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        """From clean tails, the axes whose entries may be masked one by one, if there are any."""
        return None

    def read(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Clean:
        """Check and convert JAX arrays that have one axis of rows."""
        raise missing_step(self, "read", "checks and converts the arrays inside the trace")

    def example(self) -> tuple[Shape, Shape]:
        """The tails of the batches that a stream expects."""
        return (), ()

    def sharing_key(self) -> object:
        """Metrics with equal keys get the same arrays from `read`, and so can share statistics.

        What a stream's metrics share is part of its stored format, so that must never change.
        """
        return type(self)

    @property
    def prediction_is_table(self) -> bool | None:
        """Whether one prediction has several columns. None if that depends on the truth."""
        return None


class ClassKind(InputKind):
    """For metrics of classes, whose labels the reader numbers.

    While the schema is resolved, the options hold the user's own labels. In `read` they hold the
    classes' numbers.
    """

    has_unit = False

    labels: Listed = None
    pos_label: Label | None = None
    num_classes: int | None = None
    multilabel: bool | None = None
    column_class: Label | None = None  # What a single column of logits or y_proba is for.
    cut_class: Label | None = None  # Which of two columns a threshold is for, if not the second.

    compares_spelling = True  # Whether labels that differ only in case are taken for a slip.
    chooses_positive = False  # Whether the user gave `pos_label` or `labels`.

    @property
    def uses_class_order(self) -> bool:
        """Whether the result depends on an order of the classes that no option gives."""
        return False

    @property
    def takes_scores(self) -> bool:
        """Whether the prediction has a column for each class, or a single one for two."""
        return True

    def orders_columns(self, width: int) -> bool:
        """Whether `labels` could be taken for the order of so many columns."""
        return True

    @property
    def named_positive(self) -> Label | None:
        """The class that the metric's options, or their defaults, make the positive one."""
        return self.pos_label

    @property
    def two_labels(self) -> Listed:
        """The only two labels that binary data may hold, if the metric lists them."""
        return self.labels

    @property
    def threshold_option(self) -> object:
        """The threshold of a metric that decides labels, or None."""
        return None

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        """Which arguments to number, given whether any text or column in the call names a class."""
        return Labelled.NEITHER

    def options_for(self, numbering: Numbering) -> ClassOptions:
        """The options that follow from the classes, or an error if they do not suit the metric."""
        return {}

    def require_all_columns(self, numbering: Numbering) -> None:
        if len(numbering.classes) != numbering.score_width or None in numbering.classes:
            raise ValueError(
                f"{self.pred_name} is for {numbering.score_width} classes, but {self.true_name} "
                f"holds {preview(numbering.known)}. Number the classes from 0, or name a frame's "
                "columns."
            )

    def is_multilabel(self) -> bool:
        """Whether a table of truth is multilabel, which logits and probabilities cannot show."""
        if self.multilabel is None:
            raise ValueError(
                f"{self.true_name} has a class axis, as {self.pred_name} has. Pass multilabel=True "
                "for independent labels (sigmoid), or multilabel=False for one class a sample "
                "(softmax). If both axes hold samples, pass sample_ndim=2."
            )
        return self.multilabel

    def require_classes(self, width: int) -> None:
        """Refuse a class axis, or a single score's two classes, that contradict `num_classes`."""
        if self.num_classes is not None and width != self.num_classes:
            raise ValueError(
                f"{self.pred_name} gives {width} classes, but num_classes is {self.num_classes}."
            )


def squeezed(tail: Shape) -> Shape:
    """A single column is a vector."""
    return () if tail == (1,) else tail


def width_of(tail: Shape) -> int:
    """The number of classes that scores of this tail are for. A single column serves two."""
    return tail[0] if tail else 2
