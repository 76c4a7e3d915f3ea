"""The rules of input, asked of the reader alone. Nothing is compiled, so such a test is quick."""

from typing import NamedTuple

from jaxmetrics.core.prepare import one_prediction
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.call_data import Arguments, Arrays, Format
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.reader import read
from jaxmetrics.inputs.schema.schema import Schema


class Resolved(NamedTuple):
    schema: Schema
    arrays: Arrays
    kind: InputKind  # As traced code gets it, with numbers for labels.


def resolved_together(metrics, y_true, y_pred=None, *, logits=None, y_proba=None, **rows):
    """What each of several metrics that share their data makes of them."""
    prediction, form = one_prediction(y_pred, logits, y_proba)
    leaves = [resolve(metric) for metric in metrics]
    kinds = [leaf.kind(Format(form)) for leaf in leaves]
    reading = read(kinds, Arguments(y_true, prediction, form=form, **rows), None, on_device=False)
    results = []
    for leaf, source, schema in zip(leaves, reading.sources, reading.schemas, strict=True):
        arrays = reading.arrays[source]
        kind = leaf.setting(schema.positions.options).kind(arrays.format)
        results.append(Resolved(schema, arrays, kind))
    return results


def resolved(metric, *data, **keywords):
    """What one metric makes of the data. Bind its options with `functools.partial`."""
    return resolved_together([metric], *data, **keywords)[0]
