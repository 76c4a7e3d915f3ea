"""Refusing a batch that goes by position, where a stream's names leave the positions in doubt."""

from math import prod

import jax

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.boxes import Boxes
from jaxmetrics.inputs.call_data import Arguments, has_jax
from jaxmetrics.inputs.kinds.kind import ClassKind
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.types import Names
from jaxmetrics.streaming.settings import Settings


def require_clear_positions(settings: Settings, batch: Arguments) -> None:
    """Refuse a JAX array in which a number could be either a label or the position of another."""
    if settings.has_unclear_groups and isinstance(batch.groups, jax.Array):
        raise _unclear_numbers_error("groups", "groups", settings.options.groups)
    if not settings.has_unclear_classes:
        return
    for name, value in ("y_true", batch.y_true), ("y_pred", batch.y_pred):
        if isinstance(value, Boxes) and value.names is None and not value.on_host:
            raise _unclear_numbers_error(name, "classes", settings.options.classes)
    if _holds_one_number_a_sample(batch.y_true, batch.sample_ndim):
        raise _unclear_numbers_error("y_true", "classes", settings.options.classes)
    predicts_labels = batch.form is None and _takes_predicted_labels(settings)
    if predicts_labels and _holds_one_number_a_sample(batch.y_pred, batch.sample_ndim):
        raise _unclear_numbers_error("y_pred", "classes", settings.options.classes)


def require_clear_outputs(settings: Settings, batch: Arguments) -> None:
    """Refuse outputs that have no names, if those of an option are numbered out of order."""
    error = settings.options.unnamed_batch_error
    if error and not (_has_named_columns(batch.y_true) or _has_named_columns(batch.y_pred)):
        raise ValueError(error)


def _takes_predicted_labels(settings: Settings) -> bool:
    kinds = [leaf.definition.kind for leaf in settings.metric_leaves]
    return any(isinstance(kind, ClassKind) and not kind.takes_scores for kind in kinds)


def _has_named_columns(value: object) -> bool:
    if value is None or isinstance(value, tuple | dict) or has_jax(value):
        return False
    return bool(Argument("", value).columns)


def _holds_one_number_a_sample(value: object, sample_ndim: int) -> bool:
    return isinstance(value, jax.Array) and prod(value.shape[sample_ndim:]) == 1


def _unclear_numbers_error(argument: str, option: str, labels: Names | None) -> ValueError:
    as_text = preview([str(label) for label in labels or ()])
    return ValueError(
        f"{argument} is a JAX array, whose numbers could be the stream's {option} "
        f"{preview(labels or ())} or positions among them. Pass the {option} themselves as NumPy "
        f"arrays, outside jit. Or pass positions from 0, to a stream whose {option} are text, as "
        f"in {option}={as_text}."
    )
