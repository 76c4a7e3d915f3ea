"""From a model's logits or probabilities to the labels that it predicts."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault
from jaxmetrics.inputs.kind import ClassKind
from jaxmetrics.inputs.logits import Head
from jaxmetrics.inputs.types import Label, Number
from jaxmetrics.kernels.softmax import top_class
from jaxmetrics.statistics.arithmetic import difference, is_float, real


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
    cut_class: Label | None = None  # Which of two columns the threshold is for, if not the second.
    temperature: Number | None = None  # That of a smooth metric.

    @property
    def takes_scores(self) -> bool:
        return self.form is not None

    def orders_columns(self, width: int) -> bool:
        """Classes that are numbered from 0 are their columns' numbers, in whatever order."""
        return len(listed := self.labels or ()) == width and set(listed) != set(range(width))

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

    @property
    def cuts_first_column(self) -> bool:
        positive = self.cut_class if self.named_positive is None else self.named_positive
        return self.threshold is not None and _is_lesser(positive)

    def decide(self, scores: Array, softmax: bool) -> Checked:
        """Labels from logits or probabilities: the first greatest, or those that pass the cut."""
        from_logits = self.form == "logits"
        checks = faults.logits(scores, softmax) if from_logits else faults.probabilities(scores)
        if softmax and (self.threshold is None or (self._is_even and scores.shape[1] != 2)):
            best, usable = top_class(scores)
            return best, [Check(Fault.BAD_LOGITS, ~usable)] if from_logits else checks
        if softmax and scores.shape[1] != 2:
            raise ValueError(
                "threshold= applies to binary and multilabel data, not to several classes."
            )
        turned = softmax and self.cuts_first_column
        if softmax:
            other, own = scores.T[::-1] if turned else scores.T
            scores = difference(own, other) if from_logits else own
        probability, logit = map(real, self.cut)
        cut = logit if from_logits else probability
        if not from_logits and is_float(scores):  # In no type is 0.3 below a threshold of 0.3.
            cut = real(cut.astype(scores.dtype))
        if self.threshold is None and not _is_lesser(self.column_class):
            return real(scores) > cut, checks
        return ((real(scores) >= cut) & (probability <= 1)) != turned, checks

    def chances(self, y_true: Array, scores: Array) -> Array:
        """Each class's probability at the temperature, or in a multilabel table each label's.

        The logits are shifted by the threshold, so that a low temperature gives the same decisions.
        """
        independent = scores.ndim == 1 or (y_true.ndim == 2 and bool(self.multilabel))
        z = real(Head(scores, not independent, self.form == "y_proba").logits)
        if not independent and z.shape[1] != 2:
            return jax.nn.softmax(self._cooled(z - lax.stop_gradient(z.max(1, keepdims=True))))
        cut = real(self.cut.logit) * (-1 if self.cuts_first_column and not independent else 1)
        lead = self._cooled((z if independent else z[:, 1] - z[:, 0]) - cut)
        return jax.nn.sigmoid(lead if lead.ndim == 2 else jnp.stack([-lead, lead], axis=1))

    def _cooled(self, z: Array) -> Array:
        """Divided by the temperature, in which an infinite logit has no gradient."""
        finite = jnp.isfinite(z)
        return jnp.where(finite, jnp.where(finite, z, 0) / real(self.temperature), z)


def _is_lesser(label: Label | None) -> bool:
    return isinstance(label, int) and label <= 0
