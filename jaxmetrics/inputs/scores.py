"""Scores and probabilities, against binary, multiclass or multilabel truth.

Each subclass says which layouts its metrics take, and what becomes of logits.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.classes import (
    Default,
    column_classes,
    find_positives,
    is_for_positive,
    position_in,
    positive_class,
    warn_of_declared_order,
    warn_of_misnamed_column,
)
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_indicator, as_labels
from jaxmetrics.inputs.host import HostArray, preview, union
from jaxmetrics.inputs.labels import most_likely
from jaxmetrics.inputs.task import (
    ArgumentDocs,
    Clean,
    Inputs,
    Numbering,
    ShapeMismatch,
    Task,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.types import Label, Shape
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.arithmetic import others, real
from jaxmetrics.statistics.rows import Rows


class Layout(Enum):
    BINARY = "one score a sample"
    MULTICLASS = "a column of scores for each class"
    MULTILABEL = "two tables of one shape"


BINARY, MULTICLASS, MULTILABEL = Layout


class Logits(NamedTuple):
    """Marks a prediction as logits, for a term that takes probabilities otherwise."""

    values: Array


def values_of(scores: Array | Logits) -> Array:
    return scores.values if isinstance(scores, Logits) else scores


@dataclass(frozen=True)
class Scores(Inputs):
    """Gives the truth as a boolean vector, int32 column numbers, or a boolean table."""

    has_class_axis = True
    family: ClassVar[str]  # Equal for the classes whose `prediction` is the same.
    layouts: ClassVar[tuple[Layout, ...]] = tuple(Layout)
    default_positive: ClassVar[Default] = Default.NEITHER

    def from_logits(self, z: Array, softmax: bool) -> Array | Logits:
        raise NotImplementedError

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        """The checks on a prediction that was passed by position."""
        return faults.rankable(x)

    def read_table(self, y_true: Array) -> Checked:
        return as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)

    def is_one_hot(self, task: Task) -> bool:
        """Whether a table of truth gives one class a row."""
        return not task.is_multilabel() if task.form else task.multilabel is False

    def read_one_hot(self, y_true: Array) -> Checked:
        labels, checks = most_likely(y_true)
        return labels, checks + as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)[1]

    def takes_other_labels(self, task: Task) -> bool:
        """Whether there may be several labels besides the positive one."""
        return False

    def on_unsorted_labels(self, problem: str) -> None:
        raise ValueError(problem)

    @property
    def keeps_one_column(self) -> bool:
        """Whether of a binary model's two columns only the positive class's is used."""
        return self.layouts == (BINARY,)

    def refine(self, task: Task) -> Task:
        if task.labels is None or list(task.labels) == union(task.labels):
            return task
        return task._replace(labels=tuple(sorted(task.labels)), given_labels=task.labels)

    def check_task(self, task: Task, columns_are_named: bool) -> None:
        if task.given_labels is not None and not columns_are_named:
            self.on_unsorted_labels(
                f"labels={list(task.given_labels)} is not sorted, as the columns of scores are "
                "taken to be. A data frame with a named column for each class may be in any order."
            )

    def tails(self, truth: Shape, pred: Shape, task: Task) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        layout = MULTILABEL if truth else MULTICLASS if pred else BINARY
        if len(pred) <= 1 and truth == pred != () and self.is_one_hot(task):
            layout = MULTICLASS
        if layout == MULTICLASS and pred == (2,) and self.keeps_one_column:
            layout = BINARY
        if len(pred) > 1 or truth not in ((), pred) or layout not in self.layouts:
            raise ShapeMismatch(f"this metric takes {', or '.join(x.value for x in self.layouts)}")
        return truth, pred

    def example(self, task: Task) -> tuple[Shape, Shape]:
        width = task.num_classes or len(task.labels or ())
        tables = task.multilabel or task.average == "samples" or self.layouts == (MULTILABEL,)
        if MULTILABEL in self.layouts and tables:
            return (width or 2,), (width or 2,)
        if MULTICLASS in self.layouts and (width > 2 or BINARY not in self.layouts):
            return (), (width or 3,)
        return (), ()

    def sharing_key(self, task: Task) -> Hashable:
        listed = task.given_labels or task.labels
        positive = 1 if task.pos_label is None and listed is None else task.pos_label
        return self.family, self.keeps_one_column, positive, listed

    def read(self, y_true: Array, y_pred: Array, rows: Rows, task: Task) -> Clean:
        checks: list[Check] = []
        if y_pred.ndim == 2 or task.form:
            task.require_classes(width_of(y_pred.shape[1:]))
        if y_true.ndim == 2 and self.is_one_hot(task):
            y_true, checks = self.read_one_hot(y_true)
        if y_true.ndim == 1 and self._is_one_score(y_pred.shape[1:]):
            clean = self._read_binary(y_true, y_pred, rows, task)
            return clean._replace(checks=[*checks, *clean.checks])
        scores, bad_scores = self.prediction(y_pred, y_true.ndim == 1, task)
        if y_true.ndim == 2:
            y_true, bad_truth = self.read_table(y_true)
        else:
            y_true, bad_truth = _columns(y_true, y_pred.shape[1], task)
        return Clean(y_true, scores, checks + bad_scores + bad_truth)

    def prediction(self, x: Array, softmax: bool, task: Task) -> tuple[Array | Logits, list[Check]]:
        """The scores in the form that this family takes, and their checks."""
        if task.form == "logits":
            return self.from_logits(real(x), softmax), faults.logits(x, softmax)
        return x, [*faults.probabilities(x) * bool(task.form), *self.check_scores(x, softmax)]

    def _is_one_score(self, tail: Shape) -> bool:
        return not tail or (tail == (2,) and self.keeps_one_column)

    def _read_binary(self, y_true: Array, x: Array, rows: Rows, task: Task) -> Clean:
        if task.labels is not None and len(task.labels) != 2:
            raise ValueError(
                f"{task.pred_name} has scores for 2 classes, but labels has {len(task.labels)}."
            )
        negatives: list[tuple[Array, Array]] = []
        if y_true.dtype == bool and positive_class(task, Default.NEITHER) == 1 and not task.labels:
            truth, direct, checks = y_true, True, []
        else:
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            (truth,), known, negatives = find_positives([labels], rows, task, self.default_positive)
            direct, clear = is_for_positive(labels, x.ndim, task)
            checks = whole + known + clear
        if x.ndim == 2 and task.form == "logits":
            checks += faults.logits(x, softmax=True)
            x = real(x[:, 1]) - real(x[:, 0])
        elif x.ndim == 2:
            # One of two logits says nothing, so unless they were named they must be probabilities.
            checks += [*faults.probabilities(x), *[faults.normalised(x)] * (not task.form)]
            x, direct = x[:, int(direct)], True
        if not direct:
            x = -real(x) if task.form == "logits" else 1 - real(x)
        scores, more = self.prediction(x, False, task)
        return Clean(
            truth, scores, checks + more, () if self.takes_other_labels(task) else negatives
        )

    def number_classes(
        self, truth: HostArray, pred: HostArray, tails: tuple[Shape, Shape], task: Task
    ) -> Numbering | None:
        if tails[0]:
            return None
        seen, listed, width = truth.classes, task.labels, width_of(tails[1])
        if listed is not None and not set(union(seen, listed)) <= set(listed):
            raise ValueError(
                f"{task.true_name} holds {preview(seen)}, not all among labels={list(listed)}."
            )
        numbered = task._replace(labels=None, column_class=None)
        if self._is_one_score(tails[1]) and len(listed or "ab") == 2:
            return self._number_binary(truth, pred, bool(tails[1]), task, numbered)
        classes = column_classes(truth, pred, width, listed)
        if (
            len(classes) != width
            and "labels" not in task.offered
            and set(seen) <= set(range(width))
        ):
            classes = list(range(width))
        if len(classes) != width and seen:
            raise ValueError(
                f"{task.pred_name} has scores for {width} classes, but "
                f"{task.true_name if listed is None else 'labels'} holds {len(classes)}: "
                f"{preview(classes)}."
                + " List the classes of all columns in labels=."
                * ("labels" in task.offered)
            )
        return Numbering(classes, numbered, columns=classes)

    def _number_binary(
        self, truth: HostArray, pred: HostArray, both: bool, task: Task, numbered: Task
    ) -> Numbering:
        """The positive class becomes 1, unless the model's output needs it to be the lesser."""
        seen = truth.classes
        if len(seen) > 2 and (both or not self.takes_other_labels(task)):
            raise ValueError(
                f"{task.true_name} is multiclass, with labels {preview(seen)}, but "
                f"{task.pred_name} has one score a sample, which is for binary data."
            )
        named = task.pos_label is not None or task.column_class is not None
        known = column_classes(truth, pred, 2, task.labels, named) if both else task.labels or seen
        if not (both or named or task.labels):
            warn_of_declared_order(truth)
        positive = self.host_positive(list(known), task)
        warn_of_misnamed_column(pred, known, positive)
        rest = [x for x in known if x != positive]
        if both:
            is_first = positive == known[0] if len(known) == 2 else positive in (0, -1)
        else:
            is_first = bool(task.form) and positive == 0 and set(known) <= {0, 1}
        classes = [rest[0] if rest else None, positive][:: -1 if is_first else 1]
        columns = known if both else None
        return Numbering(
            classes, numbered._replace(pos_label=int(not is_first)), False, columns, rest[1:]
        )

    def host_positive(self, known: list[Label], task: Task) -> Label | None:
        """One class alone does not show whether it is the greater of two."""
        default = self.default_positive if len(known) == 2 else Default.NEITHER
        return positive_class(task, default, known)


def _columns(y_true: Array, width: int, task: Task) -> Checked:
    labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
    listed = task.labels or range(width)
    if len(listed) != width:
        raise ValueError(
            f"{task.pred_name} has scores for {width} classes, but labels has {len(listed)}."
        )
    places = position_in(labels, listed)
    return jnp.minimum(places, width - 1), [
        *checks,
        Check(Fault.TRUE_OUT_OF_RANGE, places == width),
    ]


@dataclass(frozen=True)
class RankScores(Scores):
    """Scores that are compared down each column. Logits become log-odds, which do not saturate."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,), or a multilabel table of 0 and 1, of shape (n, labels).",
        "For binary data, a score of the positive class, of shape (n,), or both columns of "
        "`predict_proba`. Otherwise a column for each class or label. −inf is the lowest score.",
        "labels",
    )
    family = "rank"
    ranked = False, True

    @property
    def keeps_one_column(self) -> bool:
        return True

    def cell_shape(self, truth: Shape, pred: Shape, task: Task) -> Shape | None:
        return truth if truth and not self.is_one_hot(task) else None

    def example(self, task: Task) -> tuple[Shape, Shape]:
        if task.multilabel and MULTILABEL in self.layouts and not (task.num_classes or task.labels):
            raise ValueError("A multilabel stream needs num_classes, the number of labels.")
        return super().example(task)

    def read_one_hot(self, y_true: Array) -> Checked:
        return most_likely(y_true)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, task: Task) -> Clean:
        clean = super().read(y_true, y_pred, rows, task)
        if clean.y_pred.ndim == 2 and task.pos_label not in (None, 1):
            raise ValueError("pos_label applies to binary data only.")
        return clean

    def from_logits(self, z: Array, softmax: bool) -> Array:
        z = _log_odds(z) if softmax else z
        return jnp.clip(z, jnp.finfo(z.dtype).min, jnp.finfo(z.dtype).max)

    def host_positive(self, known: list[Label], task: Task) -> Label | None:
        """With one class the result is undefined, whichever it is taken for."""
        return positive_class(task, self.default_positive, known)


def _log_odds(z: Array) -> Array:
    """log(p / (1 - p)) of each class. The leader's rivals are summed on a scale of their own."""
    leads = jax.nn.one_hot(jnp.argmax(z, 1), z.shape[1], dtype=bool)
    top = z.max(1, keepdims=True)
    rivals = jax.nn.logsumexp(jnp.where(leads, -jnp.inf, z), 1, keepdims=True)
    return jnp.where(leads, top - rivals, (z - top) - jnp.log(others(jnp.exp(z - top))))


@dataclass(frozen=True)
class AucScores(RankScores):
    """Any two labels will do, and multiclass scores must be probabilities."""

    default_positive = Default.GREATER

    def check_scores(self, x: Array, softmax: bool) -> list[Check]:
        return [*faults.rankable(x), faults.normalised(x)] if softmax else faults.rankable(x)


@dataclass(frozen=True)
class BinaryScores(RankScores):
    """One score a sample, for exactly two classes."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,).",
        "A score of the positive class, of shape (n,), or both columns of `predict_proba`. −inf is "
        "the lowest score.",
    )
    layouts = (BINARY,)


@dataclass(frozen=True)
class BinaryAucScores(BinaryScores):
    """As `BinaryScores`, where the greater of any two labels is positive."""

    default_positive = Default.GREATER


@dataclass(frozen=True)
class CurveScores(BinaryScores):
    """One score a sample, for the class `pos_label` against all others."""

    def takes_other_labels(self, task: Task) -> bool:
        return task.pos_label is not None


@dataclass(frozen=True)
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
        return faults.probabilities(x)

    def from_logits(self, z: Array, softmax: bool) -> Array | Logits:
        return jax.nn.softmax(z) if softmax else jax.nn.sigmoid(z)

    def on_unsorted_labels(self, problem: str) -> None:
        warn(problem)


@dataclass(frozen=True)
class Forecasts(Probabilities):
    """For calibration, where the result depends on which class is positive."""

    docs = Probabilities.docs._replace(truth="The true classes, of shape (n,).")
    layouts: ClassVar[tuple[Layout, ...]] = BINARY, MULTICLASS
    default_positive = Default.NEITHER

    def on_unsorted_labels(self, problem: str) -> None:
        raise ValueError(problem)


@dataclass(frozen=True)
class BinaryForecasts(Forecasts):
    docs = Forecasts.docs._replace(
        prediction="The probability of the positive class, of shape (n,), or both columns of "
        "`predict_proba`."
    )
    layouts = (BINARY,)


@dataclass(frozen=True)
class Likelihoods(Probabilities):
    """Probabilities, or `Logits` for the term to use as they are."""

    family = "likelihood"
    default_positive = Default.GREATER

    def from_logits(self, z: Array, softmax: bool) -> Logits:
        if z.ndim == 2 and not softmax:
            raise TypeError("For multilabel logits use cross_entropy, not a multiclass log loss.")
        return Logits(z)


@dataclass(frozen=True)
class Decisions(Scores):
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
        return z

    def on_unsorted_labels(self, problem: str) -> None:
        warn(problem)


@dataclass(frozen=True)
class TopScores(Decisions):
    """Decisions for a term that must know a single logit for one, because it is cut at zero."""

    family = "top"
    ranked = False, True

    def from_logits(self, z: Array, softmax: bool) -> Logits:
        return Logits(z)

    def on_unsorted_labels(self, problem: str) -> None:
        raise ValueError(problem)


@dataclass(frozen=True)
class LabelScores(Decisions):
    """A table of true labels, and a score for each."""

    docs = ArgumentDocs(
        "A multilabel table of 0 and 1, of shape (n, labels).",
        "A score for each label, in the same shape. −inf is the lowest score.",
        "labels",
    )
    layouts: ClassVar[tuple[Layout, ...]] = (MULTILABEL,)
    ranked = False, True

    def tails(self, truth: Shape, pred: Shape, task: Task) -> tuple[Shape, Shape]:
        return (truth, pred) if truth == pred == (1,) else super().tails(truth, pred, task)

    def is_one_hot(self, task: Task) -> bool:
        return False

    def cell_shape(self, truth: Shape, pred: Shape, task: Task) -> Shape | None:
        return pred
