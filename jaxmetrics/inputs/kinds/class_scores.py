"""Scores and probabilities, against binary, multiclass or multilabel truth.

Each subclass says which layouts its metrics take, and what becomes of logits.
"""

from enum import Enum
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_indicator, as_labels
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    ClassKind,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.kinds.labels import most_likely
from jaxmetrics.inputs.kinds.loss_targets import Head
from jaxmetrics.inputs.kinds.two_classes import (
    one_of_two_columns,
    position_in,
    positive_rows,
    turned_round,
    unclear_labels,
)
from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.positive import (
    BinaryColumn,
    Default,
    column_for_positive,
    positive_class,
    positive_number,
)
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import Label, Shape
from jaxmetrics.statistics.arithmetic import is_wide, others, real, shifted_rows
from jaxmetrics.statistics.base import missing_step
from jaxmetrics.statistics.rows import Rows


class Layout(Enum):
    BINARY = "one score a sample"
    MULTICLASS = "a column of scores for each class"
    MULTILABEL = "two tables of one shape"


BINARY = Layout.BINARY
MULTICLASS = Layout.MULTICLASS
MULTILABEL = Layout.MULTILABEL

ROUNDED_SUM_TOLERANCE = 0.05  # This leaves room for probabilities that were rounded to two digits.


class Logits(NamedTuple):
    """Marks a prediction as logits, for a term that takes probabilities otherwise."""

    values: Array


def values_of(scores: Array | Logits) -> Array:
    return scores.values if isinstance(scores, Logits) else scores


class Scores(ClassKind):
    """Gives the truth as a boolean vector, int32 column numbers, or a boolean table.

    A subclass gives its `family` and writes `from_logits`. In the methods, `softmax` says that the
    scores have a column for each of several classes, of which a row has exactly one.
    """

    family: ClassVar[str]  # Equal for the subclasses whose `prediction` gives the same.
    layouts: ClassVar[tuple[Layout, ...]] = tuple(Layout)
    default_positive: ClassVar[Default] = Default.REFUSE

    average: str | None = None

    def from_logits(self, z: Array, softmax: bool) -> Array | Logits:
        raise missing_step(self, "from_logits", "turns logits into the scores that it takes")

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        """The checks on a prediction that was passed by position."""
        return faults.rankable(x)

    def read_table(self, y_true: Array) -> Checked:
        """Converts and checks a multilabel table of truth."""
        return as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)

    def is_one_hot(self) -> bool:
        """Whether a table of truth gives one class a row."""
        return not self.is_multilabel() if self.form else self.multilabel is False

    def read_one_hot(self, y_true: Array) -> Checked:
        labels, checks = most_likely(y_true)
        _, indicator_checks = as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)
        return labels, checks + indicator_checks

    def takes_other_labels(self) -> bool:
        """Whether there may be several labels besides the positive one."""
        return False

    @property
    def keeps_one_column(self) -> bool:
        """Whether of a binary model's two columns only the positive class's is used."""
        return self.layouts == (BINARY,)

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        truth = squeezed(truth)
        pred = squeezed(pred)
        if (
            len(pred) > 1
            or truth not in ((), pred)
            or self._layout(truth, pred) not in self.layouts
        ):
            choices = ", or ".join(layout.value for layout in self.layouts)
            raise ShapeMismatch(f"this metric takes {choices}")
        return truth, pred

    def _layout(self, truth: Shape, pred: Shape) -> Layout:
        if truth and not self.is_one_hot():
            return MULTILABEL
        return BINARY if self._is_one_score(pred) else MULTICLASS

    def example(self) -> tuple[Shape, Shape]:
        width = self.num_classes or len(self.labels or ())
        if self._expects_tables:
            table = (width or 2,)
            return table, table
        if MULTICLASS in self.layouts and (width > 2 or BINARY not in self.layouts):
            return (), (width or 3,)
        return (), ()

    @property
    def _expects_tables(self) -> bool:
        """Whether a stream's batches are multilabel."""
        if MULTILABEL not in self.layouts:
            return False
        return bool(self.multilabel) or self.average == "samples" or self.layouts == (MULTILABEL,)

    def sharing_key(self) -> object:
        positive = 1 if self.pos_label is None and self.labels is None else self.pos_label
        return self.family, self.keeps_one_column, positive, self.labels

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        return Labelled.NEITHER if shapes.truth else Labelled.TRUTH

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        checks: list[Check] = []
        if y_pred.ndim == 2 or self.form:
            self.require_classes(width_of(y_pred.shape[1:]))
        if y_true.ndim == 2 and self.is_one_hot():
            y_true, checks = self.read_one_hot(y_true)
        if y_true.ndim == 1 and self._is_one_score(y_pred.shape[1:]):
            return self._read_binary(y_true, y_pred, rows).with_checks(checks)
        scores, score_checks = self.prediction(y_pred, softmax=y_true.ndim == 1)
        if y_true.ndim == 2:
            y_true, truth_checks = self.read_table(y_true)
        else:
            y_true, truth_checks = self._column_numbers(y_true, width=y_pred.shape[1])
        return Clean(y_true, scores, checks + score_checks + truth_checks)

    def prediction(self, x: Array, softmax: bool) -> tuple[Array | Logits, list[Check]]:
        """The scores in the form that this family takes, and their checks."""
        if self.form == "logits":
            return self.from_logits(x, softmax), faults.logits(x, softmax)
        checks = faults.probabilities(x) if self.form == "y_proba" else []
        return x, checks + self.check_scores(x, softmax)

    def _column_numbers(self, y_true: Array, width: int) -> Checked:
        """The column of each row's class. The columns are in the sorted order of the classes."""
        labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        classes = sorted(self.labels or range(width))
        if len(classes) != width:
            raise ValueError(
                f"{self.pred_name} has scores for {width} classes, but labels has {len(classes)}."
            )
        places = position_in(labels, classes)
        columns = jnp.minimum(places, width - 1)
        return columns, [*checks, Check(Fault.TRUE_OUT_OF_RANGE, places == width)]

    def _is_one_score(self, tail: Shape) -> bool:
        return not tail or (tail == (2,) and self.keeps_one_column)

    def _read_binary(self, y_true: Array, scores: Array, rows: Rows) -> Clean:
        if self.labels is not None and len(self.labels) != 2:
            raise ValueError(
                f"{self.pred_name} has scores for 2 classes, but labels has {len(self.labels)}."
            )
        positive = positive_number(self, self.default_positive)
        if y_true.dtype == bool and positive.is_true:
            score, checks = self._score_of_positive(scores, BinaryColumn())
            return Clean(y_true, score, checks)
        labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        positives = positive_rows([labels], rows, positive)
        column = column_for_positive(self, has_two_columns=scores.ndim == 2)
        score, score_checks = self._score_of_positive(scores, column)
        checks += positives.checks + unclear_labels(labels, column) + score_checks
        negatives = () if self.takes_other_labels() else positives.negatives
        (is_positive,) = positives.flags
        return Clean(is_positive, score, checks, negatives)

    def _score_of_positive(
        self, scores: Array, column: BinaryColumn
    ) -> tuple[Array | Logits, list[Check]]:
        are_logits = self.form == "logits"
        checks: list[Check] = []
        if scores.ndim == 2:
            checks = self._check_two_columns(scores)
            scores = one_of_two_columns(scores, column, are_logits)
        scores = turned_round(scores, column, "logits" if are_logits else "probabilities")
        score, score_checks = self.prediction(scores, softmax=False)
        return score, checks + score_checks

    def _check_two_columns(self, scores: Array) -> list[Check]:
        if self.form == "logits":
            return faults.logits(scores, softmax=True)
        if self.form == "y_proba":
            return faults.probabilities(scores)
        # One of two logits says nothing, so unless they were named they must be probabilities.
        return [*faults.probabilities(scores), faults.normalised(scores)]

    def options_for(self, numbering: Numbering) -> ClassOptions:
        seen = numbering.known
        listed = self.labels
        if listed is not None and not set(union(seen, listed)) <= set(listed):
            raise ValueError(
                f"{self.true_name} holds {preview(seen)}, not all among labels={list(listed)}."
            )
        keeps_one_of_two = numbering.score_width == 2 and self.keeps_one_column
        has_one_score = keeps_one_of_two or not numbering.has_column_for_each
        if has_one_score and (listed is None or len(listed) == 2):
            return {"labels": None, "pos_label": self._positive_class(numbering)}
        self._require_class_for_each_column(numbering)
        return {"labels": None}

    def _positive_class(self, numbering: Numbering) -> Label | None:
        seen = numbering.known
        is_one_against_rest = self.takes_other_labels() and not numbering.has_column_for_each
        if len(seen) > 2 and not is_one_against_rest:
            raise ValueError(
                f"{self.true_name} is multiclass, with labels {preview(seen)}, but "
                f"{self.pred_name} has one score a sample, which is for binary data."
            )
        default = self.default_positive if len(seen) == 2 else self.default_for_lone_class
        return positive_class(self, default, seen)

    @property
    def default_for_lone_class(self) -> Default:
        """One class alone does not show whether it is the greater of two."""
        return Default.REFUSE

    def _require_class_for_each_column(self, numbering: Numbering) -> None:
        """As in scikit-learn, a class that does not occur must be listed, where it can be."""
        seen = numbering.known
        takes_labels = "labels" in self.offered
        classes = self.labels or (seen if takes_labels else numbering.classes)
        if not seen or (len(classes) == numbering.score_width and None not in classes):
            return
        holder = self.true_name if self.labels is None else "labels"
        labels = self.labels or seen
        advice = " List the classes of all columns in labels=." if takes_labels else ""
        raise ValueError(
            f"{self.pred_name} has scores for {numbering.score_width} classes, but {holder} holds "
            f"{len(labels)}: {preview(labels)}.{advice}"
        )


class RankScores(Scores):
    """Scores that are compared down each column. Logits become log-odds, which do not saturate."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,), or a multilabel table of 0 and 1, of shape (n, labels).",
        "For binary data, a score of the positive class, of shape (n,), or both columns of "
        "`predict_proba`. Otherwise a column for each class or label. ±inf is the highest or "
        "lowest score.",
        "labels",
    )
    family = "rank"
    mixes_forms = False
    ranks_prediction = True

    @property
    def keeps_one_column(self) -> bool:
        return True

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth if truth and not self.is_one_hot() else None

    def example(self) -> tuple[Shape, Shape]:
        if self.multilabel and MULTILABEL in self.layouts and not (self.num_classes or self.labels):
            raise ValueError("A multilabel stream needs num_classes, the number of labels.")
        return super().example()

    def read_one_hot(self, y_true: Array) -> Checked:
        return most_likely(y_true)

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = super().read(y_true, y_pred, rows)
        if clean.y_pred.ndim == 2 and self.pos_label not in (None, 1):
            raise ValueError("pos_label applies to binary data only.")
        return clean

    def from_logits(self, z: Array, softmax: bool) -> Array:
        if is_wide(z) and not softmax:
            return z
        z = _log_odds(shifted_rows(z)) if softmax else real(z)
        return jnp.clip(z, jnp.finfo(z.dtype).min, jnp.finfo(z.dtype).max)

    @property
    def default_for_lone_class(self) -> Default:
        """With one class the result is undefined, whichever it is taken for."""
        return self.default_positive


def _log_odds(z: Array) -> Array:
    """Each class's log(p / (1 - p)), from softmax logits.

    The leader's rivals are summed on a scale of their own, as beside it they could underflow.
    """
    leads = jax.nn.one_hot(jnp.argmax(z, 1), z.shape[1], dtype=bool)
    top = z.max(1, keepdims=True)
    rivals = jax.nn.logsumexp(jnp.where(leads, -jnp.inf, z), 1, keepdims=True)
    return jnp.where(leads, top - rivals, (z - top) - jnp.log(others(jnp.exp(z - top))))


class AucScores(RankScores):
    """Any two labels will do, and multiclass scores must be probabilities."""

    default_positive = Default.GREATER

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        return [*faults.rankable(x), faults.normalised(x)] if softmax else faults.rankable(x)


class BinaryScores(RankScores):
    """One score a sample, for exactly two classes."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,).",
        "A score of the positive class, of shape (n,), or both columns of `predict_proba`. ±inf is "
        "the highest or lowest score.",
    )
    layouts = (BINARY,)
    uses_predicted_values = True  # A score may become a threshold.


class BinaryAucScores(BinaryScores):
    """One score a sample, for any two labels, of which the greater is positive."""

    default_positive = Default.GREATER


class CurveScores(BinaryScores):
    """One score a sample, for the class `pos_label` against all others."""

    def takes_other_labels(self) -> bool:
        return self.pos_label is not None


class Probabilities(Scores):
    """Logits pass through a sigmoid or a softmax."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,), or one-hot, of shape (n, classes).",
        "The probability of the positive class, of shape (n,), or a column for each class, in "
        "sorted order unless a data frame names them.",
    )
    family = "probability"
    default_positive = Default.GREATER_NUMBER

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        checks = faults.probabilities(x)
        if softmax:
            checks.append(faults.normalised(x, ROUNDED_SUM_TOLERANCE))
        return checks

    def from_logits(self, z: Array, softmax: bool) -> Array | Logits:
        return jax.nn.softmax(shifted_rows(z)) if softmax else jax.nn.sigmoid(real(z))


class Forecasts(Probabilities):
    """Probabilities for calibration, where the result depends on which class is positive."""

    docs = Probabilities.docs._replace(truth="The true classes, of shape (n,).")
    layouts: ClassVar[tuple[Layout, ...]] = BINARY, MULTICLASS
    default_positive = Default.REFUSE


class BinaryForecasts(Forecasts):
    """Probabilities for the calibration of exactly two classes."""

    docs = Forecasts.docs._replace(
        prediction="The probability of the positive class, of shape (n,), or both columns of "
        "`predict_proba`."
    )
    layouts = (BINARY,)


class Likelihoods(Probabilities):
    """Probabilities, or `Logits` for the term to use as they are."""

    family = "likelihood"
    default_positive = Default.GREATER

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        return super().check_scores(x, x.ndim == 2)

    def from_logits(self, z: Array, softmax: bool) -> Logits:
        if z.ndim == 2 and not softmax:
            raise TypeError("For multilabel logits use cross_entropy, not a multiclass log loss.")
        return Logits(shifted_rows(z) if softmax else real(z))


class RowScores(Scores):
    """Scores that are compared along each row. Logits are such scores."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,).",
        "A score for each class, of shape (n, classes), in sorted order unless a data frame names "
        "them. For two classes it may be the greater one's alone, of shape (n,).",
    )
    family = "decision"
    layouts: ClassVar[tuple[Layout, ...]] = BINARY, MULTICLASS
    default_positive = Default.GREATER

    def from_logits(self, z: Array, softmax: bool) -> Array | Logits:
        return z if is_wide(z) else real(z)


class Margins(RowScores):
    """Such scores whose sizes count. A model's probabilities stand for its logits."""

    has_unit = True

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        return faults.finite_or_ruled_out(x)

    def prediction(self, x: Array, softmax: bool) -> tuple[Array | Logits, list[Check]]:
        _, checks = super().prediction(x, softmax)
        x = Head(x, softmax, is_probability=True).logits if self.form == "y_proba" else x
        return shifted_rows(x) if softmax else real(x), checks


class TopScores(RowScores):
    """Such scores for a term that must know a single logit for one, because it is cut at zero."""

    family = "top"
    ranks_prediction = True

    def from_logits(self, z: Array, softmax: bool) -> Logits:
        return Logits(z if is_wide(z) else real(z))


class LabelScores(RowScores):
    """A table of true labels, and a score for each."""

    docs = ArgumentDocs(
        "A multilabel table of 0 and 1, of shape (n, labels).",
        "A score for each label, in the same shape. ±inf is the highest or lowest score.",
        "labels",
    )
    layouts: ClassVar[tuple[Layout, ...]] = (MULTILABEL,)
    takes_scores = False
    has_fixed_columns = False
    ranks_prediction = True

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        return (truth, pred) if truth == pred == (1,) else super().tails(truth, pred)

    def is_one_hot(self) -> bool:
        return False

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return pred
