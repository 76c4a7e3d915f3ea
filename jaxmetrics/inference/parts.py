"""A result for each class, output or group, as single numbers that are named by the schema."""

from dataclasses import replace
from itertools import product

import jax
import numpy as np

from jaxmetrics.core.estimate import Estimate
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inference.entries import Part
from jaxmetrics.inference.foreign import Foreign
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names

ABSENT = Estimate.alone(
    np.float64("nan"), reason="The class is neither in the truth nor among the model's predictions."
)


def parts_of(
    name: str, metric: BoundMetric | Foreign, estimate: Estimate, schema: Schema
) -> dict[Part, Estimate]:
    shape = getattr(estimate.value, "shape", None)
    if shape == () or (isinstance(metric, Foreign) and shape and estimate.value.size == 1):
        return {(): estimate}
    if isinstance(metric, Foreign):
        raise ValueError(
            f"A table needs one number from {name!r}, which is no jaxmetrics metric, and so does "
            "not say what the entries of its result stand for."
        )
    is_grouped = bool(metric.num_groups)
    if shape is None or len(shape) > 1 + is_grouped:
        raise ValueError(
            f"A table needs one number from {name!r}, or one for each class, output or group, not "
            "a matrix or several arrays."
        )
    axes = [schema.groups or range(shape[0])] if is_grouped else []
    axes += [_names(metric, schema, size) for size in shape[is_grouped:]]
    named = tuple(map(len, axes))
    # A call adds empty groups at the end, so that few numbers of them are compiled for.
    filled = (min(shape[0], named[0]), *shape[1:]) if is_grouped else shape
    if named != filled:
        raise ValueError(
            f"{name!r} has a result of shape {shape}, but its classes, outputs or groups make "
            f"{named}. Fix them with labels=, or pass the groups as by=."
        )
    estimate = Estimate._make([*jax.device_get(estimate[:-1]), estimate.reason])
    return {
        part: _entry(estimate, place)
        for part, place in zip(product(*axes), np.ndindex(named), strict=True)
    }


def _names(metric: BoundMetric, schema: Schema, size: int) -> Names:
    """A formula of the user's may put its entries in any order, so they have only their places."""
    options = {} if metric.parts else metric.options
    if options.get("average", "") is None:
        if schema.classes is not None:
            return schema.classes
        listed = range(size) if options.get("labels") is None else options["labels"]
        return tuple(schema.columns[i] if schema.columns else i for i in listed)
    if isinstance(how := options.get("multioutput"), str) and how == "raw_values":
        return schema.columns if schema.columns and len(schema.columns) == size else (*range(size),)
    return tuple(f"[{i}]" for i in range(size))


def _entry(whole: Estimate, place: tuple[int, ...]) -> Estimate:
    def of(x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, whole.value.shape)[place]

    return Estimate(
        of(whole.value),
        of(whole.defined),
        None if whole.replicates is None else whole.replicates[:, *place],
        jax.tree.map(of, whole.bases),
        tuple(
            replace(x, codes=x.codes[place[0]], grouped=False)
            if x.grouped and len(x.codes) == len(whole.value)
            else x
            for x in whole.diagnostics
        ),
    )
