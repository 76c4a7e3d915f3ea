"""Images, sound, and the features that a network gives them."""

from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch
from jaxmetrics.inputs.kinds.values import Vectors
from jaxmetrics.inputs.types import ArrayLike, Number, Shape
from jaxmetrics.kernels.reductions import least
from jaxmetrics.kernels.window import WINDOW
from jaxmetrics.statistics.arithmetic import difference, is_float, real, real_unless_wide
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.rows import Rows

# Values are refused if they lie so many times `data_range` apart. Noise and normalisation take
# floats some way beyond their range, and the least wrong scale is that of 12 bits for 8.
FLOAT_SLACK = 16
INTEGER_SLACK = 2
MOST_COLOURS = 4  # Red, green, blue and alpha.
# A last axis is taken for channels if it has the size of mono, stereo, 2.1, quadraphonic, 5.1 or
# 7.1, and the axis before it is over so many times as long.
CHANNELS = (1, 2, 3, 4, 6, 8)
STEPS_FOR_A_CHANNEL = 10


class Ranged(Vectors):
    """Values that lie within `data_range` of each other in every row."""

    data_range: Number = 1.0

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = super().read(y_true, y_pred, rows)
        checks = [Check(Fault.TRUE_BEYOND_RANGE, self._beyond_range(y_true, rows))]
        if not is_float(y_pred):  # A model's floats may be as wrong as they like.
            checks.append(Check(Fault.PRED_BEYOND_RANGE, self._beyond_range(y_pred, rows)))
        return clean.with_checks(checks)

    def _beyond_range(self, values: Array, rows: Rows) -> Array:
        """The range may start anywhere, so each entry is measured from its row's first."""
        cells = Cells.of(rows.map_cells(lambda y: y.reshape(len(y), -1)))
        flat = values.reshape(len(values), -1)
        if cells.mask is None:
            origin = flat[:, :1]
        else:
            origin = jnp.take_along_axis(flat, cells.mask.argmax(1, keepdims=True), 1)
        slack = FLOAT_SLACK
        if not is_float(values):
            slack = INTEGER_SLACK
            # Integers within a range of 1 can only be 0 and 1, so they are measured from 0.
            origin = jnp.where(self.data_range <= 1, jnp.zeros_like(origin), origin)
        return cells.keep(abs(difference(flat, origin)) > slack * self.data_range)


class Pixels(Ranged):
    """Images or other arrays in any layout, whose errors are pooled or taken row by row."""

    mismatch_message = (
        "A stream cannot pool the pixels of images of several sizes. Make each pixel a row, as "
        "with x.reshape(-1), or for the mean of the images' own scores pass "
        'average="samples".'
    )

    average: str = "micro"

    def outputs(self, shape: Shape) -> Shape:
        is_line = len(shape) == 2 and shape[1] <= MOST_COLOURS < shape[0]
        if self.average == "samples" and is_line:
            raise ValueError(
                f"Each sample has the shape {shape}, as a line of a colour image has. For a single "
                "image, pass sample_ndim=0. For images that are this narrow, add an axis of "
                "channels, as with x[..., None]."
            )
        return shape

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = super().read(y_true, y_pred, rows)
        if self.stream is None or self.average == "samples":
            return clean
        # A stream's sums count each image alike, so all its images must have one size.
        num_pixels = jnp.full(rows.size, real(prod(y_true.shape[1:]))).astype(jnp.int32)
        every_row = jnp.ones(rows.size, bool)
        return clean._replace(negatives=[(num_pixels, every_row)])


class Images(Ranged):
    """Gives arrays of shape (rows, height, width, channels)."""

    docs = ArgumentDocs(
        "The true images, of shape (n, height, width) or (n, height, width, channels).",
        "The predicted images, in the same shape.",
    )

    def outputs(self, shape: Shape) -> Shape:
        if len(shape) not in (2, 3):
            raise ShapeMismatch(
                "images have the shape (n, height, width) or (n, height, width, channels); for a "
                "single one, pass sample_ndim=0"
            )
        if len(shape) == 3 and shape[0] < WINDOW <= min(shape[1:]):
            raise ShapeMismatch(
                "the channels seem to come first; move them last, as with jnp.moveaxis(x, -3, -1)"
            )
        height, width = shape[:2]
        if min(height, width) < WINDOW:
            objection = (
                f"an image of {height} × {width} pixels is smaller than the window of "
                f"{WINDOW} × {WINDOW}"
            )
            if len(shape) == 2 and width <= MOST_COLOURS:
                objection += "; for a single colour image, pass sample_ndim=0"
            raise ShapeMismatch(objection)
        return shape

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        """Outside a stream, a mask of pixels gets as far as `read`, which explains the refusal."""
        return None if self.stream else truth

    def example(self) -> tuple[Shape, Shape]:
        return (WINDOW, WINDOW), (WINDOW, WINDOW)

    def sharing_key(self) -> object:
        return Images

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if rows.columns:
            raise ValueError(
                "A window covers many pixels, so where= and sample_weight= need one entry for each "
                "image, not for each pixel. Crop the images instead."
            )
        return super().read(_with_channels(y_true), _with_channels(y_pred), rows)


def _with_channels(images: Array) -> Array:
    return images.reshape(*images.shape[:3], -1)


class Signals(Vectors):
    """Sound and other signals, with time on the last axis."""

    docs = ArgumentDocs(
        "The true signals, of shape (n, time) or (n, channels, time). A vector is one signal.",
        "The estimated signals, in the same shape.",
        "steps, such as padding",
    )
    scale_invariant: bool = False

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        if len(pred) > 1 and _ends_in_channels(*pred[-2:]):
            raise ValueError(
                f"{self.pred_name} has shape {pred}, so the channels seem to come last. Put time "
                "there, as with x.swapaxes(-1, -2). For signals that are this short, add an axis "
                "of one channel, as with x[..., None, :]."
            )
        is_one_signal = len(pred) == sample_ndim == 1 and not self.num_groups
        return 0 if is_one_signal else sample_ndim

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if truth[-1:] in ((), (1,)):
            raise ShapeMismatch(
                "each row must be a signal, with at least two steps of time on the last axis"
            )
        return super().tails(truth, pred)

    def example(self) -> tuple[Shape, Shape]:
        return (2,), (2,)

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = super().read(y_true, y_pred, rows)
        signal = clean.y_true
        has_steps = Cells.of(rows).number(y_true.shape) > 0
        greatest = rows.hide(signal, least(signal.dtype)).max(-1)
        smallest = -rows.hide(-signal, least(signal.dtype)).max(-1)
        is_constant = (greatest == smallest) & has_steps
        # A scale-invariant ratio removes the mean, so there any constant signal is silent.
        is_silent = is_constant & ((greatest == 0) | self.scale_invariant)
        return clean.with_checks([Check(Fault.TRUE_SILENT, is_silent)])


def _ends_in_channels(steps: int, channels: int) -> bool:
    if jax.export.is_symbolic_dim(steps) or jax.export.is_symbolic_dim(channels):
        return False
    return channels in CHANNELS and steps > STEPS_FOR_A_CHANNEL * channels


class Gaussian(NamedTuple):
    """A reference that is given by its moments, and not by its rows."""

    mean: ArrayLike
    covariance: ArrayLike


class Features(InputKind):
    """One array, whose rows are compared as a whole with a `reference`."""

    docs = ArgumentDocs("", "A vector for each sample, of shape (n, size).")
    favours_cpu = True  # There its covariance is found in float64.
    reference: Array | Gaussian | None = None

    @property
    def _size(self) -> int:
        """The number of the reference's features."""
        if isinstance(self.reference, Gaussian):
            return np.shape(self.reference.mean)[-1]
        assert self.reference is not None
        return self.reference.shape[-1]

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if pred != (self._size,):
            raise ShapeMismatch(f"each sample needs {self._size} features, as the reference has")
        return pred, pred

    def example(self) -> tuple[Shape, Shape]:
        return (self._size,), (self._size,)

    def read(self, y_true: None, y_pred: Array, rows: Rows) -> Clean:
        return Clean(None, real_unless_wide(y_pred), faults.finite(y_pred, Fault.PRED_NOT_FINITE))

    @property
    def prediction_is_table(self) -> bool:
        return True
