"""The shapes that `clusters=` may have: an id for each entry of axis 0, or for each sample."""

from math import prod

from jaxmetrics.core.call import Call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import first_array
from jaxmetrics.inputs.types import Shape


def is_by_entry(shape: Shape, num_entries: int) -> bool:
    """Whether ids of this shape are one for each entry of axis 0."""
    return shape in ((num_entries,), (num_entries, 1))


def not_by_entry(name: str, shape: Shape, num_entries: int) -> str:
    """The start of the error for ids that are not."""
    return (
        f"{name} has shape {shape}, but it needs one id for each of the {num_entries} entries of "
        "axis 0"
    )


def require_cluster_for_each_sample(shape: Shape, num_entries: int, call: Call) -> None:
    """Refuse clusters of this shape, unless it is that of every metric's samples."""
    leaves = [leaf for metric in call.metrics for leaf in metric.leaves()]
    for leaf in leaves:
        if not _has_samples_of_shape(shape, leaf, call):
            raise ValueError(
                f"{not_by_entry('clusters', shape, num_entries)}, or for each sample of "
                f"{leaf.name}. An id for each token needs sample_ndim=2, and metrics of single "
                "tokens: one that scores a whole sequence cannot split it between clusters."
            )


def _has_samples_of_shape(shape: Shape, leaf: BoundMetric, call: Call) -> bool:
    arrays = call.arrays[leaf.source]
    prediction = first_array(arrays.y_pred).shape
    sample_ndim = arrays.format.sample_ndim
    if sample_ndim is None:  # The host has joined the sample axes.
        return shape == call.samples and prediction[0] == prod(shape)
    truth = prediction if arrays.y_true is None else first_array(arrays.y_true).shape
    sample_axes = leaf.kind(arrays.format).sample_axes(truth, prediction, sample_ndim)
    return shape == truth[:sample_axes]
