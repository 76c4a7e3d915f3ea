"""`boxes`: from arrays, or from a list with an entry for each image, to `Boxes`."""

import re
from typing import Any, NamedTuple, get_args

import jax
import numpy as np

from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.boxes import Boxes
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.ragged import RaggedArgument, ragged_rows
from jaxmetrics.inputs.types import ArrayLike, Names, Shape
from jaxmetrics.statistics.box_overlap import BoxFormat

CORNERS = 4


def boxes(
    coordinates: ArrayLike,
    labels: ArrayLike,
    scores: ArrayLike | None = None,
    *,
    format: BoxFormat,
    crowd: ArrayLike | None = None,
    area: ArrayLike | None = None,
) -> Boxes:
    """The true or the predicted boxes of some images, as the detection metrics take them.

    Pass arrays that are padded to one number of boxes an image, with a negative label for the
    padding. Or, outside `jit`, pass lists with an array for each image. An image with no boxes
    still counts. The values are checked by the metric.

    Args:
        coordinates: Four numbers for each box, of shape (images, boxes, 4).
        labels: Each box's class, of shape (images, boxes). Outside `jit` they may be text,
            among which -1 is still padding.
        scores: Each predicted box's confidence, in the shape of `labels`. Only their order counts.
        format: What a box's four numbers are. "xyxy" is the least x and y, and then the greatest,
            and "yxyx" has y first. "xywh" is the least x and y, the width and the height, as in
            COCO's files, and "cxcywh" has the centre in place of that corner.
        crowd: Whether each true box is a crowd, which is COCO's `iscrowd`. A crowd need not be
            found, and detections inside it are not held against the model.
        area: What decides each box's range of area, if that is not its own. COCO's files give the
            area of the object's mask.

    Returns:
        A pytree. Its `len` is the number of images, and it can be indexed by image. Only padded
        arrays can be split among devices, or by `scan` and `vmap`.

    Examples:
        >>> truth = jm.boxes([[[0, 0, 40, 40]], []], [["cat"], []], format="xyxy")
        >>> len(truth), len(truth[:1])
        (2, 1)
    """
    if format not in get_args(BoxFormat):
        raise ValueError(f"format must be one of {get_args(BoxFormat)}, not {format!r}.")
    if coordinates is None or labels is None:
        raise TypeError("boxes() needs coordinates and labels. For a single class, pass zeros.")
    arguments = {
        "labels": labels,
        "coordinates": coordinates,
        "scores": scores,
        "crowd": crowd,
        "area": area,
    }
    require_aligned(arguments)
    fields = {name: _Field.of(name, x) for name, x in arguments.items() if x is not None}
    return _joined(fields, format)


class _Field(NamedTuple):
    """One argument of `boxes`, whether it came as a table or as lists."""

    entries: Argument  # A table, or the entries of all lists end to end.
    lengths: np.ndarray  # The number of boxes in each image.
    table_shape: Shape  # That of the images and their boxes, if all have equally many.

    @classmethod
    def of(cls, name: str, value: Any) -> "_Field":
        tail = (CORNERS,) if name == "coordinates" else ()
        rows = _rows_of(name, value)
        if rows is not None:
            return cls._of_lists(name, rows, tail)
        table = Argument(name, value, ANY_ENTRY)
        shape = table.shape[: table.ndim - len(tail)]
        if not shape or table.shape[len(shape) :] != tail:
            raise ValueError(f"{name} has shape {table.shape}, but {_shape_of(name)}.")
        return cls(table, np.broadcast_to(shape[-1], shape[:-1]), shape)

    @classmethod
    def _of_lists(cls, name: str, rows: np.ndarray, tail: Shape) -> "_Field":
        try:
            lists = RaggedArgument(name, rows, lambda row: None, None)
        except ValueError as error:
            raise ValueError(f"{name} cannot be read: {_shape_of(name)}. {error}") from None
        if lists.missing is not None:
            message = f"{name} holds a null for an image. For one without boxes, pass []."
            raise lists.error_at(lists.missing, message)
        lengths = lists.parts.values
        if lengths.any() and lists.items.shape[1:] != tail:
            raise ValueError(
                f"{name} has entries of shape {lists.items.shape[1:]} in an image's list, but "
                f"{_shape_of(name)}."
            )
        return cls(lists.items, lengths, (len(lengths), int(lengths.max(initial=0))))

    def numbers(self, layout: Shape) -> Any:
        tail = (CORNERS,) if self.entries.name == "coordinates" else ()
        return self.entries.numbers().reshape(layout + tail)


def _joined(fields: dict[str, _Field], format: BoxFormat) -> Boxes:
    """Tables if all images have equally many boxes, and otherwise the boxes end to end."""
    labels = fields.pop("labels")
    for field in fields.values():
        _require_entry_for_each_label(field, labels)
    lengths = labels.lengths
    is_table = not lengths.size or lengths.min() == lengths.max()
    layout = labels.table_shape if is_table else (int(lengths.sum()),)
    label_numbers, names = _numbered(labels)
    arrays = {name: field.numbers(layout) for name, field in fields.items()}
    if "scores" in arrays and arrays["scores"].dtype == bool:
        raise TypeError("scores must hold numbers, not booleans. Flags of crowds go in crowd=.")
    joined = Boxes(
        labels=label_numbers.reshape(layout),
        lengths=None if is_table else lengths.astype(np.int32),
        format=format,
        names=names,
        **arrays,
    )
    return joined if is_table else joined.sealed()


def _rows_of(name: str, value: Any) -> np.ndarray | None:
    """Each image's list, or None if the value is one array."""
    if isinstance(value, list | tuple):
        if any(issubclass(cls, jax.core.Tracer) for cls in set(map(type, value))):
            raise TypeError(
                f"Inside jit, {name} must be one array. Pad the images to one number of boxes, "
                "with a label of -1."
            )
        return np.fromiter(value, object, len(value))
    if isinstance(value, jax.Array) or len(getattr(value, "shape", ())) > 1:
        return None
    return ragged_rows(name, value, sample_ndim=1)


def _shape_of(name: str) -> str:
    if name == "coordinates":
        return "it needs the shape (images, boxes, 4), or a list of (boxes, 4) for each image"
    return "it needs the shape (images, boxes), or a list with a vector for each image"


def _require_entry_for_each_label(field: _Field, labels: _Field) -> None:
    name = field.entries.name
    if field.lengths.shape != labels.lengths.shape:
        raise ValueError(
            f"{name} is for images of shape {field.lengths.shape}, and labels for "
            f"{labels.lengths.shape}: they must have the same length."
        )
    differing = np.argwhere(field.lengths != labels.lengths)
    if len(differing):
        image = tuple(differing[0].tolist())
        row = image[0] if image else 0
        raise DataError(
            f"In image {row}, {name} has length {field.lengths[image]} and labels has length "
            f"{labels.lengths[image]}. Give each one entry for each box.",
            name,
            row,
        )


def _numbered(labels: _Field) -> tuple[Any, Names | None]:
    """The labels as numbers. Text and categories become positions among the names."""
    entries = labels.entries
    if entries.missing is not None:
        raise ValueError(
            "labels holds a missing label (NaN or None). Drop such boxes, or mark padding with -1."
        )
    names = entries.parts.categories
    is_beyond_arrays = names and not entries.is_text and max(map(abs, names)) >= 2**53
    if names is None or not (entries.is_text or is_beyond_arrays):
        return entries.numbers(), None
    classes = tuple(name for name in names if not _is_padding(name))
    if "" in classes:
        raise ValueError("labels holds an empty text. Drop such boxes, or mark padding with -1.")
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = np.array([number_of.get(name, -1) for name in names], np.int32)
    return numbers[entries.parts.values], classes


def _is_padding(label: object) -> bool:
    """Among text, NumPy spells the padding's -1 as text too."""
    return re.fullmatch(r"-\d+(\.0)?", str(label)) is not None
