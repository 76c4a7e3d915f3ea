"""What the entries of a metric's result stand for, if that result is a vector."""

from collections.abc import Iterable

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names


def labels_of_entries(metric: BoundMetric, schema: Schema, size: int) -> Names | None:
    """The classes or outputs of a vector of this size. None if its entries have only positions."""
    # A formula of the user's may put its entries in any order.
    options = {} if metric.parts else metric.options
    is_by_class = "average" in options and options["average"] is None
    if is_by_class:
        return _labels_of_classes(schema, options.get("labels"), size)
    multioutput = options.get("multioutput")
    is_by_output = isinstance(multioutput, str) and multioutput == "raw_values"
    if not is_by_output:
        return None
    if schema.columns and len(schema.columns) == size:
        return schema.columns
    return tuple(range(size))


def _labels_of_classes(schema: Schema, chosen: Iterable[int] | None, size: int) -> Names:
    """The classes, or for multilabel data the columns that `labels=` has `chosen`."""
    if schema.classes is not None:
        return schema.classes
    positions = range(size) if chosen is None else chosen
    return tuple(schema.columns[i] if schema.columns else i for i in positions)
