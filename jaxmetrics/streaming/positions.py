"""Batches that go by position, where a stream's names leave the positions in doubt."""

from math import prod

import jax

from jaxmetrics.inputs.arguments import Arguments, has_jax
from jaxmetrics.inputs.host import Argument, preview
from jaxmetrics.inputs.kind import ClassKind
from jaxmetrics.inputs.types import Names
from jaxmetrics.streaming.settings import Settings


def require_clear_positions(settings: Settings, batch: Arguments) -> None:
    """Refuse a JAX array in which a number could be either a label or the position of another."""
    if settings.has_unclear_groups and isinstance(batch.groups, jax.Array):
        raise _unclear("groups", "groups", settings.options.groups)
    if not settings.has_unclear_classes:
        return
    if _holds_one_number_a_sample(batch.y_true, batch.sample_ndim):
        raise _unclear("y_true", "classes", settings.options.classes)
    kinds = [leaf.definition.kind for leaf in settings.leaves]
    takes_labels = any(isinstance(x, ClassKind) and not x.takes_scores for x in kinds)
    is_labels = takes_labels and batch.form is None
    if is_labels and _holds_one_number_a_sample(batch.y_pred, batch.sample_ndim):
        raise _unclear("y_pred", "classes", settings.options.classes)


def require_clear_outputs(settings: Settings, batch: Arguments) -> None:
    """Refuse outputs that have no names, if those of an option are numbered out of order."""
    error = settings.options.unnamed_batch_error
    if error and not any(map(_has_named_columns, (batch.y_true, batch.y_pred))):
        raise ValueError(error)


def _has_named_columns(x: object) -> bool:
    if x is None or isinstance(x, tuple | dict) or has_jax(x):
        return False
    return bool(Argument("", x).columns)


def _holds_one_number_a_sample(x: object, sample_ndim: int) -> bool:
    return isinstance(x, jax.Array) and prod(x.shape[sample_ndim:]) == 1


def _unclear(argument: str, option: str, labels: Names | None) -> ValueError:
    as_text = preview([str(label) for label in labels or ()])
    return ValueError(
        f"{argument} is a JAX array, whose numbers could be the stream's {option} "
        f"{preview(labels or ())} or positions among them. Pass the {option} themselves as NumPy "
        f"arrays, outside jit. Or pass positions from 0, to a stream whose {option} are text, as "
        f"in {option}={as_text}."
    )
