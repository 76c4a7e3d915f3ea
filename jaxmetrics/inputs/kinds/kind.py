"""A kind of input: the rules that a family of metrics has for its two arguments.

A new kind subclasses `InputKind`, whose docstring lists the steps to write, or `ClassKind` if its
arguments hold class labels. An instance of it is passed to `@metric`.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs.compound import Compound
from jaxmetrics.inputs.faults import Check
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering, Schema
from jaxmetrics.inputs.types import Form, Label, Listed, Names, Shape, Vector
from jaxmetrics.statistics.base import PyTree, missing_step
from jaxmetrics.statistics.rows import Rows

GROUPS_FROM_DATA = -1  # As `num_groups`: there are as many groups as the data turn out to hold.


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

    y_true: Vector | Compound
    y_pred: Vector | Compound
    # Whether the host has done all the kind's work. `read` then finds `is_encoded` set.
    is_final: bool = False
    classes: Names | None = None  # The names of the entries of a result by class.
    options: ClassOptions | None = None  # Those that follow from the data. A stream keeps its own.


class Clean(NamedTuple):
    """Arguments ready for a metric's terms, and the checks on what they were made from.

    Attributes:
        y_true: The truth, in the form that the kind's metrics take, with the rows still on axis 0.
        y_pred: The prediction, likewise.
        checks: What may be wrong with single rows.
        negatives: Numbers that must be the same in all rows of all batches, which no single row can
            show. Each item is an int32 array, and the rows of it that count. A binary metric lists
            its labels with the rows that are not positive, which gives the field its name, and
            `Pixels` lists the size of its images. If they differ, the error is the kind's
            `mismatch_message`.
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
    """What the docstring of each of a kind's metrics says about its arguments."""

    truth: str
    prediction: str
    cells: str = ""  # What a mask of the prediction's shape leaves out, if one is allowed.


class InputKind:
    """The rules for a truth and a prediction: their shapes, their checks and their conversion.

    A new kind must give three things:

    - `docs`, the text about its arguments in its metrics' docstrings;
    - `tails`, which says which shapes may follow the sample axes;
    - `read`, which checks and converts the arrays inside the trace.

    Everything else is optional. These are the steps that a kind is most likely to need:

    - `example`, which streams need unless `tails` accepts its default of one number a row;
    - `cell_shape`, if single entries of a row may be masked or weighted;
    - `sharing_key`, if `read` depends on an option, or gives other arrays than its parent's;
    - `takes_ragged` and `recoded`, for rows of several lengths.

    A kind that needs one of its metric's options, such as `pos_label`, declares a class attribute
    of that name. Each call gets a copy of the kind in which that is set.
    """

    docs: ClassVar[ArgumentDocs]

    # What the arguments may be.

    # The prediction may be a tuple or a dict of arrays, such as (mean, scale).
    takes_tree: ClassVar[bool] = False
    # Rows may be lists of several lengths, which `recoded` must then turn into arrays.
    takes_ragged: ClassVar[bool] = False
    # Both arguments are what `boxes` gives.
    takes_boxes: ClassVar[bool] = False
    # A dict of arrays gives a dict of results, one for each.
    maps_dicts: ClassVar[bool] = False
    # A mask may leave out single entries of the prediction's own last axis, such as members.
    masks_members: ClassVar[bool] = False
    # A weight counts rows, and so must be a whole number.
    counts_rows: ClassVar[bool] = False

    # What the numbers mean.

    # Only the order of that argument's values counts, so ordered categories will do.
    ranks_truth: ClassVar[bool] = False
    ranks_prediction: ClassVar[bool] = False
    # The numbers may be of any size, as lengths are, so rounding and underflow must be watched.
    has_unit: ClassVar[bool] = True
    # A column means the same in every row, so a stream holds all its batches to the same names.
    has_fixed_columns: ClassVar[bool] = True
    # Each argument has labels of its own, as classes and clusters have.
    has_own_labels: ClassVar[bool] = False
    # Each row is a list of labels, such as tags, from which the result's classes follow.
    has_lists_of_labels: ClassVar[bool] = False
    # In a long table a group of rows is one sample, as the items of a query are.
    groups_are_lists: ClassVar[bool] = False
    # A row is a sequence, unless there is a group for each token, which is then its document.
    takes_documents: ClassVar[bool] = False

    # How a call runs.

    # Absent rows may be added, so that calls of similar lengths share one program.
    may_pad: ClassVar[bool] = True
    # A CPU should run even a small call at once.
    favours_cpu: ClassVar[bool] = False
    # On the host, float32 arguments give float32 arrays as results.
    keeps_precision: ClassVar[bool] = False

    # What a stream allows.

    # One stream may take logits in some batches and probabilities in others.
    mixes_forms: ClassVar[bool] = True
    # The form of prediction that a stream expects once its metric has been made smooth.
    smooth_form: ClassVar[Form] = None
    # The error if the numbers in `Clean.negatives` differ. None gives that for a third label.
    mismatch_message: ClassVar[str | None] = None

    # The library sets these for each call. A kind only reads them.

    true_name: str = "y_true"  # Empty for a metric of one array.
    pred_name: str = "y_pred"
    offered: frozenset[str] = frozenset()  # The metric's options, for advice in messages.
    is_shared: bool = True  # Whether it holds no numbers of one call, and so may be cached.
    form: Form = None
    is_encoded: bool = False  # Whether the host has numbered the labels, or done the kind's work.
    num_arrays: int = 1  # How many arrays the prediction has.
    num_groups: int | None = None
    groups_by_token: bool = False  # Only in a call in which some grouped kind `takes_documents`.
    stream: Batches | None = None

    def but_with(self, **attributes: object) -> Self:
        """A copy with these attributes."""
        kind = object.__new__(type(self))
        kind.__dict__ = self.__dict__ | attributes
        return kind

    # The steps that every kind writes.

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        """From the axes after the samples, the shapes in which `read` is to get them.

        It raises `ShapeMismatch` for shapes that the metric does not take.
        """
        raise missing_step(self, "tails", "says which shapes may follow the sample axes")

    def read(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Clean:
        """Check and convert JAX arrays that have one axis of rows, and then the clean tails."""
        raise missing_step(self, "read", "checks and converts the arrays inside the trace")

    # Optional steps about shapes and streams.

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        """The number of leading axes that are samples, from the arguments' whole shapes."""
        return sample_ndim

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        """From clean tails, the axes whose entries may be masked one by one, if there are any."""
        return None

    def size_in_words(self, shape: object) -> str:
        """What a message says that an argument has."""
        return f"shape {shape}"

    def example(self) -> tuple[Shape, Shape]:
        """The tails of the batches that a stream expects, from which it builds its empty state."""
        return (), ()

    def example_row(self) -> tuple[PyTree, PyTree]:
        """A truth and a prediction of one such row. Only their shapes and types count."""
        truth_tail, prediction_tail = self.example()
        return jnp.zeros((1, *truth_tail), float), jnp.zeros((1, *prediction_tail), float)

    def sharing_key(self) -> object:
        """Metrics with equal keys get the same arrays from `read`, and so can share statistics.

        What a stream's metrics share is part of its stored format, so that must never change.
        """
        return type(self)

    # Optional steps on the host, in the order in which the reader takes them.

    def split_row(self, row: object) -> Sequence[object] | None:
        """The items of a ragged row that is no list, such as a string. None makes it a null."""
        return None

    def truth_parts(self, y_true: PyTree) -> tuple[PyTree, ...] | None:
        """The arrays of a truth that has several, such as (time, event). None if it is one."""
        return None

    def arrangement(self, names: Names) -> Arrangement | None:
        """What the names of a prediction's columns or parts say, if they say anything."""
        return None

    def recoded(self, y_true: PyTree, y_pred: PyTree, declared: Schema | None) -> Recoded | None:
        """Arrays in place of the two `Argument`s, if only this kind can read those.

        If it `takes_ragged`, an argument that came as lists of several lengths is a
        `RaggedArgument`, and this step must turn it into an array, as `ragged.as_table` does. A
        call whose inputs are all JAX arrays skips this step.
        """
        return None

    # Optional facts that may depend on the metric's options.

    @property
    def needs_num_classes(self) -> bool:
        """Whether labels in JAX arrays must be looked at, to size the counts."""
        return False

    @property
    def has_documents(self) -> bool:
        """Whether each row is a token, and each group a document that is scored as a whole."""
        return self.takes_documents and self.groups_by_token and self.num_groups is not None

    @property
    def uses_true_values(self) -> bool:
        """Whether the size of the truth's values counts, however small they are."""
        return self.has_unit

    @property
    def uses_predicted_values(self) -> bool:
        """Whether the size of the prediction's values counts, however small they are."""
        return self.has_unit

    @property
    def prediction_is_table(self) -> bool | None:
        """Whether one prediction has several columns. None if that depends on the truth."""
        return None


class ClassKind(InputKind):
    """A kind of input for metrics of classes, whose labels the reader numbers.

    Beyond the steps of any kind, a subclass writes `labelled`, to have its labels numbered, and
    `options_for`, if its options name classes. `schema/` reads the other properties.

    While the schema is resolved, the options hold the user's own labels. In `read` they hold the
    classes' numbers.
    """

    has_unit = False

    labels: Listed = None
    pos_label: Label | None = None
    num_classes: int | None = None
    multilabel: bool | None = None
    column_class: Label | None = None  # That of a single column: see `schema/single_column.py`.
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
    def listed_classes(self) -> Names:
        """The classes that the metric is to score, whether or not they occur."""
        return ()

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
        """Refuse scores unless the class of every column is known."""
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


def alike(a: Shape, b: Shape) -> bool:
    """Whether the shapes are equal, or differ only as a vector's and a single column's do."""
    return a in (b, (*b, 1)) or b == (*a, 1)


def width_of(tail: Shape) -> int:
    """The number of classes that scores of this tail are for. A single column serves two."""
    return tail[0] if tail else 2
