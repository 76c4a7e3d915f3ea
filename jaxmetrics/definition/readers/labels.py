"""The reader of predicted labels: vectors of classes, or tables of 0 and 1."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.classes import Column, preview, union
from jaxmetrics.definition.faults import Check, Fault
from jaxmetrics.definition.layout import Data, Shape, ShapeMismatch, per_row
from jaxmetrics.definition.options import MAX_CLASSES
from jaxmetrics.definition.readers.base import (
    Batch,
    Context,
    Reader,
    as_indicator,
    as_labels,
    default_positive,
    device_label,
    logit_checks,
    most_likely,
    position_in,
    probability_checks,
    require_told,
    require_width,
    squeezed,
    within,
)
from jaxmetrics.kernels.softmax import argmax_rows
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.rows import Rows


@dataclass(frozen=True)
class Labels(Reader):
    """Gives int32 vectors or boolean tables. A binary problem becomes a table of one column.

    `sized` metrics keep counts by class, so they need `num_classes`. `binary` ones have no
    `average`, and take `labels` as the negative and the positive one.
    """

    tables: bool = True
    sized: bool = True
    binary: bool = False

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(truth) > 1 or len(pred) > 1:
            raise ShapeMismatch("there may be one axis of labels after the sample_ndim axes")
        if truth != pred and (truth or not context.form):
            raise ShapeMismatch("they must be the same; take the argmax of scores first")
        if truth and not self.tables and (not context.form or context.multilabel):
            raise ShapeMismatch("this metric takes one label a sample, not multilabel tables")
        return truth, pred

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        checks: list[Check] = []
        size = context.num_classes
        if context.form:
            width = 2 if y_pred.ndim == 1 else y_pred.shape[1]
            require_width(width, context)
            y_true, y_pred, checks = _decide(y_true, y_pred, context)
            size = width
        if y_true.ndim == 2:
            if self._is_binary(context.options):
                raise ValueError(
                    "average='binary' does not apply to multilabel data. Choose 'micro', 'macro', "
                    "'weighted', 'samples' or None."
                )
            require_width(y_true.shape[1], context)
            y_true, bad_truth = as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)
            y_pred, bad_guess = as_indicator(y_pred, Fault.PRED_NOT_INDICATOR)
            return Batch(y_true, y_pred, checks + bad_truth + bad_guess)

        truth, bad_truth = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        guess, bad_guess = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        checks += bad_truth + bad_guess
        if size is not None:
            truth, bad_truth = within(truth, size, Fault.TRUE_OUT_OF_RANGE)
            guess, bad_guess = within(guess, size, Fault.PRED_OUT_OF_RANGE)
            checks += bad_truth + bad_guess
        if not self._is_binary(context.options):
            return Batch(truth, guess, checks)
        if context.form and size != 2:
            raise ValueError(f"A binary metric cannot score {size} classes. Choose an average=.")
        (truth, guess), more, negatives = self._positives((truth, guess), rows, context)
        return Batch(truth[:, None], guess[:, None], checks + more, negatives)

    def template(self, context: Context) -> tuple[Shape, Shape]:
        options = context.options
        if context.multilabel or options.get("average") == "samples":
            if context.num_classes is None and self.sized and options.get("average") != "samples":
                raise ValueError("A multilabel stream needs num_classes, the number of labels.")
            width = context.num_classes or max(2, 1 + max(options.get("labels") or [0]))
            return (width,), (width,)
        return (), ()

    def conversion(self, context: Context) -> Hashable:
        options = context.options
        positive = options.get("pos_label"), options.get("labels")
        return Labels, context.num_classes, self._is_binary(options) and (self.binary, positive)

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        options, names = context.options, context.names
        numeric = data.y_true.dtype.kind not in "OUST"
        if data.y_true.ndim == 2 or (numeric and (context.form or context.num_classes)):
            return data, None
        columns = [Column(names[0], data.y_true, data.where)]
        if not context.form:
            columns.append(Column(names[1], data.y_pred, data.where))
        seen = union(*(column.classes for column in columns))
        listed = options.get("labels")
        union(seen, listed or ())
        if context.form:
            classes = self._name_columns(seen, data.y_pred, options)
        elif self._is_binary(options):
            classes = self._negative_and_positive(seen, options)
        elif listed is not None:
            classes = [*listed, *sorted(set(seen).difference(listed))]
            options["labels"] = tuple(range(len(listed)))
        else:
            classes = seen
            if self.sized and options.get("average") != "samples":
                options["num_classes"] = context.num_classes or max(len(seen), 1)
        codes = [column.encoded(classes) for column in columns]
        guess = data.y_pred if context.form else codes[1]
        return data._replace(y_true=codes[0], y_pred=guess), classes

    def count_classes(self, data: Data, sample_ndim: int, options: dict[str, Any]) -> int | None:
        if (
            not self.sized
            or options.get("num_classes") is not None
            or options.get("labels") is not None
            or options.get("average") in ("binary", "samples")
            or squeezed(data.y_true.shape[sample_ndim:])
            or squeezed(data.y_pred.shape[sample_ndim:])
            or data.y_true.size != data.y_pred.size
        ):
            return None
        if data.y_true.dtype == data.y_pred.dtype == bool:
            return 2
        if any(isinstance(x, jax.core.Tracer) for x in (data.y_true, data.y_pred, data.where)):
            return None
        with jax.core.eval_context():
            greatest = int(_greatest_label(data.y_true, data.y_pred, data.where, sample_ndim))
        if greatest >= MAX_CLASSES:
            raise ValueError(
                f"A label of {greatest:,} needs more than the limit of {MAX_CLASSES:,} classes. "
                "Number the classes from 0, or choose some with labels=."
            )
        return greatest + 1

    def _is_binary(self, options: dict[str, Any]) -> bool:
        return self.binary or options.get("average") == "binary"

    def _positives(
        self, arrays: tuple[Array, Array], rows: Rows, context: Context
    ) -> tuple[list[Array], list[Check], list[tuple[Array, Array]]]:
        options = context.options
        if not self.binary and options["pos_label"] is not None:
            positive = device_label("pos_label", options["pos_label"])
            return [x == positive for x in arrays], [], [(x, x != positive) for x in arrays]
        if not self.binary or options["labels"] is None:
            return default_positive(arrays, rows, greater=context.stream is None)
        places = [position_in(x, _two(options["labels"])) for x in arrays]
        return [x == 1 for x in places], [Check(Fault.TRUE_NOT_BINARY, x == 2) for x in places], []

    def _negative_and_positive(self, seen: list[Any], options: dict[str, Any]) -> list[Any]:
        if len(seen) > 2:
            advice = "" if self.binary else " Choose average='micro', 'macro', 'weighted' or None."
            raise ValueError(
                f"This takes binary labels, but they are multiclass: {preview(seen)}.{advice}"
            )
        if self.binary and options["labels"] is not None:
            classes, options["labels"] = list(_two(options["labels"])), (0, 1)
            if not set(seen) <= set(classes):
                raise ValueError(f"The data hold {preview(seen)}, but labels is {classes}.")
            return classes
        positive = options.get("pos_label")
        if positive is None:
            positive = seen[-1] if len(seen) == 2 else 1
        elif len(seen) == 2 and positive not in seen:
            raise ValueError(f"pos_label={positive!r} is not among the labels {preview(seen)}.")
        options.update({"labels": None} if self.binary else {"pos_label": 1, "labels": None})
        return [next((label for label in seen if label != positive), None), positive]

    def _name_columns(self, seen: list[Any], scores: np.ndarray, options: dict[str, Any]) -> Any:
        """Scores against named classes: the columns are the classes in sorted order."""
        width = 2 if scores.ndim == 1 else scores.shape[1]
        if len(seen) != width:
            raise ValueError(f"There are scores for {width} classes, but labels {preview(seen)}.")
        for name in "labels", "pos_label":
            if options.get(name) is not None and (name == "labels" or self._is_binary(options)):
                named = options[name] if name == "labels" else (options[name],)
                if not set(named) <= set(seen):
                    raise ValueError(f"{name}={options[name]!r} is not among {preview(seen)}.")
                places = tuple(map(seen.index, named))
                options[name] = places if name == "labels" else places[0]
        return seen


def _two(labels: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(labels) != 2:
        raise ValueError(f"labels must be the negative and the positive label, not {labels}.")
    return labels


@jax.jit(static_argnums=3)
def _greatest_label(y_true: Array, y_pred: Array, where: Array | None, sample_ndim: int) -> Array:
    present = per_row("where", where, y_true.shape[:sample_ndim])
    labels = [as_labels(x.ravel(), Fault.TRUE_NOT_LABEL) for x in (y_true, y_pred)]
    sound = [jnp.where(checks[0].bad, 0, x) if checks else x for x, checks in labels]
    greater = jnp.maximum(*sound)
    return jnp.max(greater if present is None else jnp.where(present, greater, 0), initial=0)


def _decide(y_true: Array, scores: Array, context: Context) -> tuple[Array, Array, list[Check]]:
    """Labels from logits or probabilities: the first greatest, or those above the threshold."""
    threshold = context.stream.threshold if context.stream else 0.5
    independent = scores.ndim == 1 or (y_true.ndim == 2 and require_told(context))
    if context.form == "logits":
        checks, cut = logit_checks(scores, not independent), math.log(threshold / (1 - threshold))
    else:
        checks, cut = probability_checks(scores), threshold
    if independent:
        return y_true, real(scores) > cut, checks
    if y_true.ndim == 2:
        y_true, more = most_likely(y_true)
        checks += more
    if threshold == 0.5:
        return y_true, argmax_rows(scores), checks
    if scores.shape[1] > 2:
        raise ValueError(
            "threshold= applies to binary and multilabel data, not to several classes."
        )
    first, second = real(scores).T
    return y_true, (second - first if context.form == "logits" else second) > cut, checks
