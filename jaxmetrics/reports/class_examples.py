"""`Examples`: a few rows that show every class and group so far.

Any other rows are read beside these, and so get the classes that one call on all rows would find.
"""

from collections.abc import Hashable, Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Format
from jaxmetrics.inputs.containers.chunks import Chunk, Selection, selected
from jaxmetrics.inputs.convert import host_mask, takes_ragged
from jaxmetrics.inputs.kinds.kind import ClassKind, squeezed
from jaxmetrics.inputs.ragged import ragged_rows
from jaxmetrics.inputs.schema.groups import as_one_column, number_groups
from jaxmetrics.inputs.types import Label, Shape
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.segments import first_of_each
from jaxmetrics.resampling.metric_set import foreign_metrics, leaves_of, library_metrics


class Examples(NamedTuple):
    """The very first row, and the first row of each label."""

    rows: Chunk
    labels: dict[Selection, frozenset[Label | None]]  # Those of each column that may hold any.
    tails: dict[Hashable, Shape]  # The shape of one row in each column, if all must have one.

    @classmethod
    def among(cls, recipe: Recipe, rows: Chunk) -> "Examples":
        """The examples in these rows, none of which is wholly masked."""
        chosen = [np.zeros(1, int)]
        labels = {}
        for names in _label_columns(recipe):
            column = _labels_in(recipe, rows, names)
            labels[names] = frozenset[Label | None]()
            if column is not None:
                distinct, first_rows = _first_row_of_each(column)
                labels[names] = frozenset(distinct)
                chosen.append(first_rows)
        for names in _columns_of_lists(recipe):
            first_row_of = _first_rows_in_lists(recipe, rows, names)
            labels[names] = frozenset(first_row_of)
            chosen.append(np.array(list(first_row_of.values()), int))
        # Joining gives compact columns their own types back.
        examples = Chunk.joined([rows.take(np.unique(np.concatenate(chosen)))])
        return cls(examples, labels, _tails_of(recipe, examples))

    @property
    def has_many_labels(self) -> bool:
        return any(len(labels) > 2 for labels in self.labels.values())

    def merged(self, other: "Examples", recipe: Recipe) -> "Examples":
        """The examples of both. It raises if their columns have different types or shapes."""
        for name, tail in self.tails.items():
            if other.tails[name] != tail:
                raise ValueError(
                    f"The column {name!r} has rows of shape {tail} in some of the data, and of "
                    f"shape {other.tails[name]} in {recipe.place_of(other.rows.numbers[0])}. Pad "
                    "all rows to one shape, and leave the padding out with where=."
                )
        rows = Chunk.joined([self.rows, other.rows])
        if all(other.labels[names] <= labels for names, labels in self.labels.items()):
            return self
        return Examples.among(recipe, rows)

    def num_true_classes(self, recipe: Recipe) -> int:
        """It is 0 if no metric takes the truth for classes."""
        return len(self.labels.get(recipe.columns.arguments.get("y_true", ()), ()))


def _tails_of(recipe: Recipe, examples: Chunk) -> dict[Hashable, Shape]:
    """Text, and what a user's function takes, may be lists of any lengths."""
    metrics = recipe.metrics
    kinds = [leaf.definition.kind for leaf in leaves_of(metrics)]
    if foreign_metrics(metrics) or takes_ragged(kinds):
        return {}
    columns = {name: selected(examples.frame, (name,)) for name in examples.frame.columns}
    return {name: _column_argument((name,), x, None).shape[1:] for name, x in columns.items()}


def _column_argument(names: Selection, values: object, mask: np.ndarray | None) -> Argument:
    return Argument(f"The column {' or '.join(map(repr, names))}", values, mask)


def _label_columns(recipe: Recipe) -> Iterator[Selection]:
    """The columns that may hold classes or groups, which name the entries of a result."""
    arguments = recipe.columns.arguments
    metrics = recipe.metrics
    kinds = [leaf.kind(Format(recipe.template.form)) for leaf in leaves_of(metrics)]
    class_kinds = [kind for kind in kinds if isinstance(kind, ClassKind)]
    if class_kinds and "y_true" in arguments:
        yield arguments["y_true"]
    if not all(kind.takes_scores for kind in class_kinds):
        yield from recipe.columns.models.values()
    is_by_group = any(metric.num_groups for metric in library_metrics(metrics).values())
    if is_by_group and "groups" in arguments:
        yield arguments["groups"]


def _columns_of_lists(recipe: Recipe) -> list[Selection]:
    if not any(leaf.definition.kind.has_lists_of_labels for leaf in leaves_of(recipe.metrics)):
        return []
    columns = recipe.columns
    return [names for names in (columns.arguments.get("y_true"), *columns.models.values()) if names]


def _first_rows_in_lists(recipe: Recipe, rows: Chunk, names: Selection) -> dict[Label | None, int]:
    """The first row whose list has each label that is text. Ids are named by an option."""
    lists = ragged_rows("", selected(rows.frame, names), sample_ndim=1)
    mask = host_mask(recipe.column("where", rows))
    first_row_of: dict[Label | None, int] = {}
    for row, items in enumerate(() if lists is None else lists):
        if not isinstance(items, Iterable):  # A null, which is reported once the row is read.
            continue
        if mask is not None and mask.size > rows.size:
            items = compress(items, mask[row])
        for label in items:
            if isinstance(label, str):
                first_row_of.setdefault(label, row)
    return first_row_of


def _labels_in(recipe: Recipe, rows: Chunk, names: Selection) -> Argument | None:
    """The column, if it may hold labels, which a table and a column of fractions do not."""
    sample_ndim = recipe.template.sample_ndim
    mask = host_mask(recipe.column("where", rows))
    values = selected(rows.frame, names)
    if names == recipe.columns.arguments.get("groups"):
        return as_one_column(values, sample_ndim, mask)
    column = _column_argument(names, values, mask)
    if squeezed(column.shape[sample_ndim:]):
        return None
    kept = column.kept(column.parts.values)
    has_fractions = kept.dtype.kind == "f" and (kept != np.rint(kept))[kept == kept].any()
    return None if has_fractions else column


def _first_row_of_each(column: Argument) -> tuple[tuple[Label | None, ...], np.ndarray]:
    labels, codes = number_groups(column)
    if column.present is None:
        first_cells = first_of_each(codes.ravel(), len(labels))
    else:
        cells = np.flatnonzero(np.broadcast_to(column.present, column.shape))
        first_cells = cells[first_of_each(codes.ravel()[cells], len(labels))]
    rows, *_ = np.unravel_index(first_cells, column.shape)
    return labels, rows
