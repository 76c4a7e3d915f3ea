"""The reader of scores and probabilities, against binary, multiclass or multilabel truth."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.classes import Column, preview, union
from jaxmetrics.definition.faults import Check, Fault, finite
from jaxmetrics.definition.layout import Data, Shape, ShapeMismatch
from jaxmetrics.definition.readers.base import (
    Batch,
    Context,
    Logits,
    Reader,
    as_indicator,
    as_labels,
    default_positive,
    device_label,
    logit_checks,
    most_likely,
    off_simplex,
    position_in,
    probability_checks,
    require_told,
    require_width,
    squeezed,
)
from jaxmetrics.statistics.arithmetic import others, real
from jaxmetrics.statistics.rows import Rows

BINARY, MULTICLASS, MULTILABEL = (
    "one score a sample",
    "a column of scores for each class",
    "two tables of one shape",
)
Negatives = list[tuple[Array, Array]]


@dataclass(frozen=True)
class Scores(Reader):
    """Gives the truth as a boolean vector, int32 column numbers, or a boolean table.

    `kind` says what the metric takes, and so what becomes of logits:

    - "rank": scores compared down each column. Logits become log-odds, which do not saturate.
    - "decision": scores compared along each row. Logits are such scores.
    - "probability": logits pass through a sigmoid or a softmax.
    - "likelihood": probabilities, or `Logits` for the term to use as they are.
    """

    kind: Literal["rank", "decision", "probability", "likelihood"]
    layouts: tuple[str, ...] = (BINARY, MULTICLASS, MULTILABEL)
    greater_is_positive: bool = False  # Any two labels will do, without `pos_label`.
    against_rest: bool = False  # With `pos_label`, there may be any number of other labels.
    normalised: bool = False  # Multiclass scores must sum to 1.
    graded: bool = False  # A table of truth holds gains, not 0 and 1.
    sorts_labels: bool = False  # Unsorted `labels` draw a warning, not an error.
    marks_logits: bool = False  # A "decision" term must know a single logit for one.

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(pred) > 1 or (truth and truth != pred):
            raise ShapeMismatch(f"this metric takes {', or '.join(self.layouts)}")
        layout = MULTILABEL if truth else MULTICLASS if pred else BINARY
        if layout == MULTILABEL and self._one_class_a_row(context):
            layout = MULTICLASS
        if layout == MULTICLASS and pred == (2,) and self._wants_one_score:
            if not context.form:
                raise ShapeMismatch("for two classes, pass the positive class's column alone")
            layout = BINARY
        if layout not in self.layouts:
            raise ShapeMismatch(f"this metric takes {', or '.join(self.layouts)}")
        return truth, pred

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        checks: list[Check] = []
        if y_pred.ndim == 2 or context.form:
            require_width(2 if y_pred.ndim == 1 else y_pred.shape[1], context)
        if y_true.ndim == 2 and self._one_class_a_row(context):
            if self.kind != "rank":
                checks += as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)[1]
            y_true, more = most_likely(y_true)
            checks += more
        if context.form and y_true.ndim == 1 and self._first_is_positive(context):
            y_pred = self._for_first_class(y_pred, context)
        y_pred, more = self.prediction(y_pred, y_true.ndim == 1 and y_pred.ndim == 2, context)
        checks += more
        scores = y_pred.values if isinstance(y_pred, Logits) else y_pred
        negatives: Negatives = []
        if y_true.ndim == 2 and self.graded:
            y_true, more = real(y_true), finite(y_true, Fault.TRUE_NOT_FINITE)
        elif y_true.ndim == 2:
            y_true, more = as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)
        elif scores.ndim == 2:
            y_true, more = self._columns(y_true, scores.shape[1], context)
        else:
            y_true, more, negatives = self._positives(y_true, rows, context)
        if self.kind == "rank" and scores.ndim == 2 and context.options.get("pos_label", 1) != 1:
            raise ValueError("pos_label applies to binary data only.")
        return Batch(y_true, y_pred, checks + more, negatives)

    def template(self, context: Context) -> tuple[Shape, Shape]:
        width = context.num_classes or len(context.options.get("labels") or ())
        tables = context.multilabel or context.options.get("average") == "samples"
        if MULTILABEL in self.layouts and (tables or self.layouts == (MULTILABEL,)):
            if context.multilabel and self.kind == "rank" and not width:
                raise ValueError("A multilabel stream needs num_classes, the number of labels.")
            return (width or 2,), (width or 2,)
        if MULTICLASS in self.layouts and (width > 2 or BINARY not in self.layouts):
            return (), (width or 3,)
        return (), ()

    def conversion(self, context: Context) -> Hashable:
        positive, listed = context.options.get("pos_label"), context.options.get("labels")
        named = 1 if positive is None and listed is None else positive, listed
        return Scores, self.kind, self.graded, self._wants_one_score, self.marks_logits, named

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        if data.y_true.ndim == 2:
            return data, None
        options, (name, scores_name) = context.options, context.names
        column = Column(name, data.y_true, data.where)
        seen, listed = column.classes, self._listed(context, warn=True)
        width = 2 if data.y_pred.ndim == 1 else data.y_pred.shape[1]
        if listed is not None and not set(union(seen, listed)) <= set(listed):
            raise ValueError(f"{name} holds {preview(seen)}, not all among labels={list(listed)}.")
        if listed is not None:
            options["labels"] = None
        one_score = data.y_pred.ndim == 1 or (width == 2 and self._wants_one_score)
        if one_score and (listed is None or options.get("pos_label") is not None):
            positive = self._host_positive(seen, context)
            found = column.encoded([positive, *(x for x in seen if x != positive)]) == 0
            known = seen if listed is None else listed
            is_first = positive == known[0] if len(known) == 2 else positive in (0, -1)
            if "pos_label" in options:
                options["pos_label"] = 0 if context.form and is_first else 1
            return data._replace(y_true=found == options.get("pos_label", 1)), None
        classes = seen if listed is None else list(listed)
        if len(classes) != width and seen:
            if "labels" not in options and set(seen) <= set(range(width)):
                return data._replace(y_true=column.encoded(range(width))), None
            raise ValueError(
                f"{scores_name} has scores for {width} classes, but "
                f"{name if listed is None else 'labels'} holds {len(classes)}: {preview(classes)}."
                + (" List the classes of all columns in labels=." if "labels" in options else "")
            )
        return data._replace(y_true=column.encoded(classes)), classes

    @property
    def _wants_one_score(self) -> bool:
        return self.kind == "rank" or self.layouts == (BINARY,)

    @property
    def ranks(self) -> bool:
        return self.kind == "rank"

    def _first_is_positive(self, context: Context) -> bool:
        listed = self._listed(context)
        return context.options.get("pos_label") in ((0, -1) if listed is None else listed[:1])

    def _for_first_class(self, x: Array, context: Context) -> Array:
        """A model's output has the classes in sorted order, whichever `pos_label` is."""
        if x.ndim == 2:
            return x[:, ::-1] if x.shape[1] == 2 and self._wants_one_score else x
        return -real(x) if context.form == "logits" else 1 - real(x)

    def _one_class_a_row(self, context: Context) -> bool:
        """Whether a table of truth is to be read as one-hot."""
        if self.layouts == (MULTILABEL,) or (
            self.kind == "decision" and MULTILABEL in self.layouts
        ):
            return False
        return not require_told(context) if context.form else context.multilabel is False

    def _listed(self, context: Context, warn: bool = False) -> tuple[Any, ...] | None:
        listed = context.options.get("labels")
        if listed is None or list(listed) == union(listed):
            return listed
        problem = f"labels={list(listed)} is not sorted, as the columns of scores are taken to be."
        if not self.sorts_labels:
            raise ValueError(problem)
        if warn:
            warnings.warn(problem, stacklevel=2)
        return tuple(sorted(listed))

    def _host_positive(self, seen: list[Any], context: Context) -> Any:
        name, options = context.names[0], context.options
        positive = options.get("pos_label")
        if len(seen) > 2 and not (self.against_rest and positive is not None):
            raise ValueError(
                f"{name} is multiclass, with labels {preview(seen)}, but {context.names[1]} has "
                "one score a sample, which is for binary data."
            )
        if positive is not None:
            if len(seen) > 1 and positive not in seen:
                raise ValueError(f"pos_label={positive!r} is not among the labels {preview(seen)}.")
            return positive
        if set(seen) <= {0, 1} or set(seen) <= {-1, 1}:
            return 1
        named = "pos_label" in options and isinstance(seen[0], str | bytes)
        if self.greater_is_positive and not named and (len(seen) == 2 or self.kind == "rank"):
            return seen[-1]
        advice = "pos_label" if "pos_label" in options else "labels"
        raise ValueError(f"{name} holds {preview(seen)}. Say which is positive with {advice}=.")

    def _positives(
        self, y_true: Array, rows: Rows, context: Context
    ) -> tuple[Array, list[Check], Negatives]:
        positive, listed = context.options.get("pos_label"), self._listed(context)
        if y_true.dtype == bool and positive in (None, 1) and listed is None:
            return y_true, [], []
        if positive is None and listed is not None:
            places, checks = self._columns(y_true, 2, context)
            return places == 1, checks, []
        labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        if context.form:
            checks.append(Check(Fault.TRUE_OUT_OF_RANGE, (labels < -1) | (labels > 1)))
        if positive is not None:
            found = labels == device_label("pos_label", positive)
            return found, checks, [] if self.against_rest else [(labels, ~found)]
        greater = self.greater_is_positive and context.stream is None
        (found,), more, negatives = default_positive([labels], rows, greater)
        return found, checks + more, negatives

    def _columns(self, y_true: Array, width: int, context: Context) -> tuple[Array, list[Check]]:
        labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        listed = self._listed(context) or range(width)
        if len(listed) != width:
            raise ValueError(
                f"{context.names[1]} has scores for {width} classes, but labels has {len(listed)}."
            )
        places = position_in(labels, listed)
        return jnp.minimum(places, width - 1), [
            *checks,
            Check(Fault.TRUE_OUT_OF_RANGE, places == width),
        ]

    def prediction(self, x: Array, softmax: bool, context: Context) -> tuple[Any, list[Check]]:
        """The scores in the form that this kind of metric takes, and their checks."""
        collapse = softmax and x.shape[1] == 2 and self._wants_one_score
        if context.form == "logits":
            return self._from_logits(real(x), softmax, collapse), logit_checks(x, softmax)
        if context.form or self.kind in ("probability", "likelihood"):
            checks = probability_checks(x)
        else:
            checks = finite(x, Fault.PRED_NOT_FINITE)
        if collapse:
            x = x[:, 1]
        elif softmax and self.normalised:
            checks.append(Check(Fault.PRED_NOT_NORMALISED, off_simplex(x)))
        if context.stream and self.kind == "rank":
            if jnp.issubdtype(x.dtype, jnp.integer):
                checks.append(Check(Fault.PRED_TOO_WIDE, real(x).astype(x.dtype) != x))
            x = real(x)
        return x, checks

    def _from_logits(self, z: Array, softmax: bool, collapse: bool) -> Any:
        if collapse:
            z, softmax = z[:, 1] - z[:, 0], False
        if self.kind == "likelihood" and z.ndim == 2 and not softmax:
            raise TypeError("For multilabel logits use cross_entropy, not a multiclass log loss.")
        if self.kind == "likelihood" or self.marks_logits:
            return Logits(z)
        if self.kind == "probability":
            return jax.nn.softmax(z) if softmax else jax.nn.sigmoid(z)
        if self.kind == "rank" and softmax:
            z = _log_odds(z)
        return jnp.clip(z, jnp.finfo(z.dtype).min, jnp.finfo(z.dtype).max)


def _log_odds(z: Array) -> Array:
    """log(p / (1 - p)) of each class. The leader's rivals are summed on a scale of their own."""
    leads = jax.nn.one_hot(jnp.argmax(z, 1), z.shape[1], dtype=bool)
    top = z.max(1, keepdims=True)
    rivals = jax.nn.logsumexp(jnp.where(leads, -jnp.inf, z), 1, keepdims=True)
    return jnp.where(leads, top - rivals, (z - top) - jnp.log(others(jnp.exp(z - top))))
