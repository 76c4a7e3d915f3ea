"""From a model's logits or probabilities to the labels that it predicts."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault
from jaxmetrics.inputs.kinds.kind import ClassKind
from jaxmetrics.inputs.kinds.loss_targets import Head
from jaxmetrics.inputs.kinds.two_classes import one_of_two_columns, turned_round
from jaxmetrics.inputs.schema.positive import BinaryColumn, is_lesser
from jaxmetrics.inputs.types import Number
from jaxmetrics.kernels.softmax import top_class
from jaxmetrics.statistics.arithmetic import is_float, real


class Cut(NamedTuple):
    """A threshold, with its logit. In float32 that could not be found exactly enough."""

    probability: Number
    logit: Number

    @classmethod
    def at(cls, p: float) -> "Cut":
        if not 0 < p < 1:
            return cls(p, math.inf if p else -math.inf)
        return cls(p, math.log(p) - math.log1p(-p))

    def __repr__(self) -> str:
        return repr(self.probability)


class Decided(ClassKind):
    """For metrics of predicted labels, which may have to be decided from a model's output."""

    smooth_form = "logits"
    threshold: Cut | Number | None = None
    temperature: Number | None = None  # That of a smooth metric.

    @property
    def takes_scores(self) -> bool:
        return self.form is not None

    @property
    def threshold_option(self) -> object:
        return self.threshold

    def orders_columns(self, width: int) -> bool:
        """Classes that are numbered from 0 are their columns' numbers, in whatever order."""
        listed = self.labels or ()
        return len(listed) == width and set(listed) != set(range(width))

    def require_form(self) -> None:
        if self.form is None and self.temperature is not None:
            raise TypeError("A smooth metric of labels takes logits= or y_proba=, not labels.")
        if not (self.form or self.stream or self._is_even):
            raise ValueError(
                "threshold= applies to logits and probabilities, but these are labels. Pass the "
                "prediction as logits= or y_proba=, or where there are models, as in evaluate, say "
                "what it is with form=."
            )

    @property
    def _is_even(self) -> bool:
        """Whether the threshold favours neither class, and so suits any prediction."""
        return self.threshold is None or (type(self.threshold) is float and self.threshold == 0.5)

    @property
    def cut(self) -> Cut:
        if isinstance(self.threshold, Cut):
            return self.threshold
        if self._is_even:
            return Cut(0.5, 0.0)
        p = real(self.threshold)
        return Cut(p, jnp.log(p) - jnp.log1p(-jnp.minimum(p, 1)))

    def decide_class(self, scores: Array, column: BinaryColumn) -> Checked:
        """Each row's class, from a single score or from a column for each class.

        Of two classes, it gives whether the row is of the one that `column` wants.
        """
        if scores.ndim == 1:
            decisions, checks = self.decide_each(scores)
            return turned_round(decisions, column, "decisions"), checks
        are_logits = self.form == "logits"
        checks = faults.logits(scores, softmax=True) if are_logits else faults.probabilities(scores)
        is_binary = scores.shape[1] == 2
        if is_binary and self.threshold is not None:
            decisions = self._passes_cut(one_of_two_columns(scores, column, are_logits))
            return turned_round(decisions, column, "decisions"), checks
        if not self._is_even:
            raise ValueError(
                "threshold= applies to binary and multilabel data, not to several classes."
            )
        best, is_usable = top_class(scores)
        if are_logits:
            checks = [Check(Fault.BAD_LOGITS, ~is_usable)]
        if column.is_turned:
            return turned_round(best.astype(bool), column, "decisions"), checks
        return best, checks

    def decide_each(self, scores: Array) -> Checked:
        """Whether each entry passes the cut, for scores that are independent of each other."""
        if self.form == "logits":
            return self._passes_cut(scores), faults.logits(scores, softmax=False)
        return self._passes_cut(scores), faults.probabilities(scores)

    def _passes_cut(self, scores: Array) -> Array:
        probability = real(self.cut.probability)
        if self.form == "logits":
            threshold = real(self.cut.logit)
        elif is_float(scores):  # In no type is 0.3 below a threshold of 0.3.
            threshold = real(probability.astype(scores.dtype))
        else:
            threshold = probability
        # Without a threshold, a tie goes to the first class.
        if self.threshold is None and not is_lesser(self.column_class):
            return real(scores) > threshold
        return (real(scores) >= threshold) & (probability <= 1)

    def class_chances(self, scores: Array, column: BinaryColumn) -> Array:
        """The smooth form of `decide_class`: each class's probability at the temperature.

        The logits are shifted by the threshold, so that a low temperature gives the same decisions.
        Of two classes, the one that `column` wants comes second.
        """
        has_columns = scores.ndim == 2
        logits = real(Head(scores, has_columns, is_probability=self.form == "y_proba").logits)
        if has_columns and logits.shape[1] != 2:
            greatest = lax.stop_gradient(logits.max(1, keepdims=True))
            return jax.nn.softmax(self._cooled(logits - greatest))
        if has_columns:
            logits = one_of_two_columns(logits, column, are_logits=True)
        lead = turned_round(self._cooled(logits - real(self.cut.logit)), column, "logits")
        return jax.nn.sigmoid(jnp.stack([-lead, lead], axis=1))

    def label_chances(self, scores: Array) -> Array:
        """The smooth form of `decide_each`."""
        logits = real(Head(scores, softmax=False, is_probability=self.form == "y_proba").logits)
        return jax.nn.sigmoid(self._cooled(logits - real(self.cut.logit)))

    def _cooled(self, z: Array) -> Array:
        """Divided by the temperature, in which an infinite logit has no gradient."""
        finite = jnp.isfinite(z)
        return jnp.where(finite, jnp.where(finite, z, 0) / real(self.temperature), z)
