"""The `Schema`: what the numbers in a call's arrays stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from jaxmetrics.inputs.types import Label, Listed, Names


class ClassOptions(TypedDict, total=False):
    """Those options of a metric that follow from the classes. An absent one stays as it is."""

    pos_label: Label | None
    labels: Listed
    num_classes: int | None
    tags: tuple[str, ...]


class Numbering(NamedTuple):
    """How the labels become numbers, and how the columns of scores belong to those."""

    # The label that each number stands for. None is a class that has a column and no name.
    classes: Sequence[Label | None]
    # Those of the classes that occur in the data, or that the user has named.
    known: Sequence[Label]
    # The order of ordered categories, for a metric whose result depends on it.
    order: Names | None = None
    # If the prediction holds scores: how many classes they are for. A single column serves two.
    score_width: int | None = None
    has_column_for_each: bool = False
    has_named_columns: bool = False
    # False for an argument that holds the numbers already, or that holds scores.
    encodes_truth: bool = False
    encodes_prediction: bool = False


class Positions(NamedTuple):
    """All that traced code is told about the classes. Each is given by its number in the arrays."""

    options: ClassOptions
    column_class: Label | None = None
    cut_class: Label | None = None
    are_in_range: bool = False  # Whether the labels were numbered here, and so need no check.


NO_POSITIONS = Positions({})


@dataclass(frozen=True, kw_only=True, slots=True)
class Schema:
    """What one metric's arrays stand for. None means that nothing is known but the numbers.

    A call finds its schema in the data. A stream declares the classes, columns and groups
    beforehand, and each batch is resolved against those.

    Attributes:
        classes: The classes that the metric scores, in the order of a result by class.
        positive: The positive class of a binary metric.
        column_class: The class that a single column of scores is for, if a name or an option
            says so. Otherwise it is for the positive class.
        columns: The names of the outputs, or of columns of scores that match no class.
        groups: The label of each group.
        orders: For the truth and for the prediction, the ordered categories that it is ranked by.
        numbering: How `encode` turns labels into numbers, and puts columns in their order.
        positions: What traced code gets in place of all these names.
    """

    classes: Names | None = None
    positive: Label | None = None
    column_class: Label | None = None
    columns: Names | None = None
    groups: Names | None = None
    orders: tuple[Names | None, Names | None] = (None, None)
    numbering: Numbering | None = None
    positions: Positions = NO_POSITIONS

    def key(self) -> str:
        """Equal for schemas with the same names. It is text, because 0 and False are equal keys."""
        return repr((self.classes, self.columns, self.groups, self.orders))


NO_NAMES = Schema()
