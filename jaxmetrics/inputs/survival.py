"""Times to an event, some of which are censored."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.arguments import arrays_in
from jaxmetrics.inputs.containers import columns_of, names_of_parts
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.host import ANY_ENTRY, Argument, preview
from jaxmetrics.inputs.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch, squeezed
from jaxmetrics.inputs.schema.roles import Roles
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import Rows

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

    def truth_parts(self, y_true: PyTree) -> tuple[PyTree, ...] | None:
        if isinstance(y_true, tuple) and len(arrays_in(y_true)) == 2:
            names, parts = names_of_parts(y_true), y_true
        elif len(columns := columns_of(y_true) or {}) == 2:
            names, parts = tuple(columns), tuple(columns.values())
        else:
            return None
        # In scikit-survival's arrays True is always an event.
        flag = "unclear" if isinstance(y_true, np.ndarray) else "censored"
        starts_with_flag = not isinstance(y_true, tuple) and _is_boolean(parts[0])
        order = ("event", "time") if starts_with_flag else ("time", "event")
        if (roles := Roles(order, _WORDS, {flag: "event"}).of(names)) is None:
            raise ValueError(
                f"The parts of y_true are called {preview(names)}, which leaves unclear what they "
                "hold. Call them 'time' and 'event', where an event is True if it was observed."
            )
        time, event = parts if roles[0] == "time" else parts[::-1]
        if "censored" in roles:
            event = 1 - 1.0 * Argument("y_true", event, ANY_ENTRY).numbers()
        return time, event

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if squeezed(truth) not in ((), (2,)) or squeezed(pred):
            raise ShapeMismatch("this takes a time and an event, and one risk, for each sample")
        return squeezed(truth), ()

    def read(self, y_true: PyTree, y_pred: Array, rows: Rows) -> Clean:
        if not isinstance(y_true, tuple):
            y_true = tuple(y_true.T) if y_true.ndim == 2 else (y_true, jnp.ones(rows.size, bool))
        elif y_true[0].dtype == bool:
            raise ValueError("y_true is (time, event), but its first array is boolean.")
        time, event = y_true
        event, checks = faults.as_indicator(event, Fault.TRUE_BAD_EVENT)
        checks += faults.finite(time, Fault.TRUE_NOT_FINITE) + faults.rankable(y_pred)
        return Clean((time, event), y_pred, checks)


def _is_boolean(column: PyTree) -> bool:
    return Argument("y_true", column).is_boolean
