"""`Converted`: a call's data between the reader's first step and its last."""

from typing import NamedTuple

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.types import Form, Names, Shape, Vector
from jaxmetrics.statistics.base import PyTree


class Converted(NamedTuple):
    """A call's data, each as an `Argument`. The mask is booleans, unless it is a JAX array."""

    y_true: Argument | tuple[Argument, ...] | None
    y_pred: PyTree  # One `Argument`, or a tuple or a dict of them.
    sample_weight: Argument | None
    where: Vector | None
    groups: Argument | None
    form: Form
    sample_ndim: int
    truths: list[Argument]  # The arrays of `y_true`.
    predictions: list[Argument]  # The arrays of `y_pred`.
    has_jax: bool

    @property
    def truth(self) -> Argument | None:
        """The truth, or its first array."""
        return self.truths[0] if self.truths else None

    @property
    def prediction(self) -> Argument:
        """The prediction, or its first array."""
        return self.predictions[0]

    @property
    def prediction_tail(self) -> Shape:
        """The prediction's axes after those of the samples."""
        return self.prediction.shape[self.sample_ndim :]

    @property
    def prediction_columns(self) -> Names | None:
        return self.prediction.columns

    @property
    def titled_predictions(self) -> list[Argument]:
        return [prediction for prediction in self.predictions if prediction.title is not None]

    @property
    def has_traced_mask(self) -> bool:
        return is_traced(self.where)

    @property
    def has_names(self) -> bool:
        """Whether the truth or the prediction has named columns or ordered categories."""
        for argument in (*self.truths, *self.predictions):
            if argument.columns or argument.order:
                return True
        return False
