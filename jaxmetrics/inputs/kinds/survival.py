"""Times to an event, some of which are censored."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.call_data import arrays_in
from jaxmetrics.inputs.containers.take_apart import columns_of, names_of_parts
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch, squeezed
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.roles import Roles
from jaxmetrics.inputs.types import Names, Shape
from jaxmetrics.statistics.rows import Rows

# For each role that a part of the truth may have, the words and whole names that stand for it.
_WORDS = {
    "time": "time futime duration tenure days weeks months years event_time time_to_event "
    "observed_time failure_time time_to_failure death_time time_to_death",
    "event": "event status observed uncensored dead death died failure",
    "censored": "censored",
    "unclear": "cens censor censoring alive survived",  # Data sets code these both ways.
    "negated": "no not",
}


class Survival(InputKind):
    """Gives the truth as a tuple of each row's time and whether its event was observed."""

    docs = ArgumentDocs(
        "The tuple `(time, event)` of two arrays of shape (n,), where `event` is False for a "
        "censored row; or those as two columns, or as a structured array of scikit-survival. Times "
        "alone mean that no row is censored.",
        "Each row's risk, of shape (n,): higher for an earlier event.",
    )
    prediction_is_table = False
    ranks_truth = True
    ranks_prediction = True

    def truth_parts(self, y_true: Any) -> tuple[Any, ...] | None:
        if isinstance(y_true, tuple) and len(arrays_in(y_true)) == 2:
            return _time_and_event(y_true, names_of_parts(y_true), _roles(starts_with_event=False))
        columns = columns_of(y_true) or {}
        if len(columns) != 2:
            return None
        parts = tuple(columns.values())
        roles = _roles(
            starts_with_event=Argument("y_true", parts[0]).is_boolean,
            is_structured_array=isinstance(y_true, np.ndarray),
        )
        return _time_and_event(parts, tuple(columns), roles)

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if squeezed(truth) not in ((), (2,)) or squeezed(pred):
            raise ShapeMismatch("this takes a time and an event, and one risk, for each sample")
        return squeezed(truth), ()

    def read(self, y_true: Array | tuple[Array, Array], y_pred: Array, rows: Rows) -> Clean:
        if isinstance(y_true, tuple):
            time, event = y_true
            if time.dtype == bool:
                raise ValueError("y_true is (time, event), but its first array is boolean.")
        elif y_true.ndim == 2:
            time, event = y_true.T
        else:
            time = y_true
            event = jnp.ones(rows.size, bool)
        event, checks = faults.as_indicator(event, Fault.TRUE_BAD_EVENT)
        checks += faults.finite(time, Fault.TRUE_NOT_FINITE) + faults.rankable(y_pred)
        return Clean((time, event), y_pred, checks)


def _roles(starts_with_event: bool, is_structured_array: bool = False) -> Roles:
    """The roles of the two parts, in the order that they have if their names say nothing."""
    order = ("event", "time") if starts_with_event else ("time", "event")
    # In scikit-survival's structured arrays True is always an event, whatever the field is called.
    stand_in = "unclear" if is_structured_array else "censored"
    return Roles(order, _WORDS, stand_ins={stand_in: "event"})


def _time_and_event(parts: tuple[Any, ...], names: Names, roles: Roles) -> tuple[Any, Any]:
    """The two parts in that order. A flag that marks the censored rows is turned round."""
    role_of_part = roles.of_names(names)
    if role_of_part is None:
        raise ValueError(
            f"The parts of y_true are called {preview(names)}, which leaves unclear what they "
            "hold. Call them 'time' and 'event', where an event is True if it was observed."
        )
    time, event = parts if role_of_part[0] == "time" else parts[::-1]
    if "censored" in role_of_part:
        is_censored = Argument("y_true", event, ANY_ENTRY).numbers()
        event = 1 - 1.0 * is_censored  # In floats, so that a null or a bad value is still found.
    return time, event
