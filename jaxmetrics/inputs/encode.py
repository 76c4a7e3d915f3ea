"""From converted arguments and their schema to arrays of numbers."""

from collections.abc import Callable

import jax
import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arrays, Format
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.schema.schema import Numbering
from jaxmetrics.statistics.base import PyTree


def encode(
    kind: InputKind, arguments: Converted, numbering: Numbering | None, format: Format
) -> Arrays:
    """With numbers for labels, and the columns of scores in the order of the classes."""

    def encode_truth(truth: Argument) -> np.ndarray:
        if numbering is not None and numbering.encodes_truth:
            return _class_numbers(truth, numbering)
        return truth.numbers(kind.ranks_truth)

    def encode_prediction(prediction: Argument) -> np.ndarray:
        if numbering is not None and numbering.encodes_prediction:
            return _class_numbers(prediction, numbering)
        if numbering is not None and numbering.score_width is not None:
            prediction = in_order_of(numbering.classes, prediction)
        return prediction.numbers(kind.ranks_prediction)

    weight = arguments.sample_weight
    groups = arguments.groups if kind.num_groups else None
    return Arrays(
        y_true=_map_arguments(encode_truth, arguments.y_true) if kind.true_name else None,
        y_pred=_map_arguments(encode_prediction, arguments.y_pred),
        sample_weight=None if weight is None else weight.numbers(),
        where=arguments.where,
        groups=None if groups is None else groups.numbers(),
        format=format,
    )


def _map_arguments(fn: Callable[[Argument], np.ndarray], arguments: PyTree) -> PyTree:
    if isinstance(arguments, Argument):
        return fn(arguments)
    return jax.tree.map(fn, arguments)


def _class_numbers(labels: Argument, numbering: Numbering) -> np.ndarray:
    """Two classes become booleans, which need no checks."""
    numbers = {label: number for number, label in enumerate(numbering.classes)}
    return labels.encoded(numbers).astype(bool if len(numbers) == 2 else np.int32, copy=False)
