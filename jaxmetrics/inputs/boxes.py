"""`Boxes`: the boxes of some images, in padded tables or end to end."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.compound import ArrayFunction, Compound
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.types import Names, Shape, Vector
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.statistics.box_overlap import BoxFormat

ONLY_FOR_DETECTION = (
    "boxes() is for detection_average_precision, detection_average_recall and coco_summary, as "
    "y_true and y_pred. It is no array, and no column of data=."
)
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Boxes(Compound):
    """What `boxes` gives. Its length is the number of images, and it can be indexed by image.

    Without `lengths` each array is a table, whose last sample axis is followed by one of boxes.
    With them it has the boxes of all images end to end, and any further ones are padding.
    """

    coordinates: Any
    labels: Any
    scores: Any = None
    crowd: Any = None
    area: Any = None
    lengths: Any = None  # The number of boxes in each image.
    format: BoxFormat = field(default="xyxy", metadata=_STATIC)
    names: Names | None = field(default=None, metadata=_STATIC)  # What labels that were text say.
    # The numbers of images and of boxes that lists came with. If the leaves no longer have those,
    # they were split or sliced one by one, which parts the boxes from their images.
    sizes_of_lists: tuple[int, int] | None = field(default=None, metadata=_STATIC)

    @property
    def images(self) -> Shape:
        """The sample axes."""
        return self.labels.shape[:-1] if self.lengths is None else self.lengths.shape

    @property
    def shape(self) -> Shape:
        """The last axis has the boxes of an average image, by which the work is sized."""
        if self.lengths is None:
            return *self.images, max(self.labels.shape[-1], 1)
        return *self.images, max(math.ceil(self.labels.size / max(self.lengths.size, 1)), 1)

    @property
    def num_items(self) -> int:
        return self.labels.size

    @property
    def dtype(self) -> NoReturn:
        raise TypeError(ONLY_FOR_DETECTION)

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(ONLY_FOR_DETECTION)

    def map_boxes(self, fn: ArrayFunction) -> "Boxes":
        """With the function applied to each array that has an entry for each box."""
        return replace(jax.tree.map(fn, replace(self, lengths=None)), lengths=self.lengths)

    def map_arrays(self, of_rows: ArrayFunction, of_items: ArrayFunction) -> "Boxes":
        if self.lengths is None:
            return self.map_boxes(of_rows)
        return replace(self.map_boxes(of_items), lengths=of_rows(self.lengths))

    def __getitem__(self, index: Any) -> "Boxes":
        """The boxes of some images."""
        if self.lengths is None:
            return self.map_boxes(lambda x: x[index])
        lengths = np.asarray(self.unsealed("This").lengths)
        images = np.arange(lengths.size).reshape(lengths.shape)[index]
        chosen = Ragged(values=np.arange(len(self.labels)), lengths=lengths).take(images)
        boxes = replace(self.map_boxes(lambda x: x[chosen.values]), lengths=chosen.lengths)
        return boxes if self.sizes_of_lists is None else boxes.sealed()

    def sealed(self) -> "Boxes":
        """Boxes that are end to end, which remember their sizes."""
        return replace(self, sizes_of_lists=(self.lengths.size, self.labels.size))

    def unsealed(self, name: str) -> "Boxes":
        """Without those sizes, so that they can be padded. They must still hold."""
        if self.sizes_of_lists is None:
            return self
        if self.sizes_of_lists != self.sealed().sizes_of_lists:
            raise ValueError(
                f"{name} was made from lists, and its leaves were then sliced or split. To take "
                "some images, index what boxes() gave. To split it among devices or steps, give "
                "boxes() padded arrays."
            )
        return replace(self, sizes_of_lists=None)

    def reshape(self, *images: int) -> "Boxes":
        """With other sample axes."""
        num_axes = len(self.images)
        return self.map_arrays(lambda x: x.reshape(*images, *x.shape[num_axes:]), lambda x: x)

    def end_to_end(self) -> "Boxes":
        """The same boxes, padding and all, with `lengths`."""
        if self.lengths is not None:
            return self
        *images, width = self.labels.shape
        num_boxes = self.labels.size
        flat = self.map_boxes(lambda x: x.reshape(num_boxes, *x.shape[len(images) + 1 :]))
        return replace(flat, lengths=np.full(images, width, np.int32))

    def ragged(self, values: Vector) -> Ragged:
        """On the host, for boxes that are end to end: a value for each, by image."""
        return Ragged(values=np.asarray(values), lengths=self.lengths)

    def only(self, is_kept: np.ndarray) -> "Boxes":
        """On the host, for boxes that are end to end: without the others."""
        if is_kept.all():
            return self
        kept = self.ragged(np.arange(len(is_kept))).only(is_kept)
        lengths = kept.lengths.astype(np.int32)
        return replace(self.map_boxes(lambda x: x.take(kept.values, axis=0)), lengths=lengths)

    def image_of_each(self) -> Array:
        """In a trace, with one sample axis: each box's image. Padding at the end is in none."""
        num_images = len(self)
        num_boxes = self.labels.size
        if self.lengths is None:
            return jax.lax.broadcasted_iota(jnp.int32, self.labels.shape, 0).ravel()
        ends = running_sum(self.lengths.astype(jnp.int32))
        images_ending_at = jnp.zeros(num_boxes, jnp.int32).at[ends].add(1, mode="drop")
        return jnp.minimum(running_sum(images_ending_at), num_images)
