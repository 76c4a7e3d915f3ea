"""How well predicted boxes cover the true ones."""

from typing import Unpack

from jaxmetrics.core.define import metric
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import UNIT_RANGE, Scale
from jaxmetrics.inputs.kinds.paired_boxes import PairedBoxes
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.box_overlap import BoxFormat, generalized_iou, iou


@metric(PairedBoxes(), higher_is_better=True, smooth="already", scale=UNIT_RANGE)
def mean_box_iou(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    format: BoxFormat,
    generalized: bool = False,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """The mean over pairs of boxes of the area of their intersection, over that of their union.

    A box from 0 to 1 is 1 wide. One with no area has an IoU of 0, even with itself, and one that
    ends before it starts is an error. The gradient is finite for boxes that are apart, equal or
    empty, so 1 minus this is a loss.

    Args:
        format: What a box's four numbers are. "xyxy" is the least x and y, and then the greatest,
            and "yxyx" has y first. "xywh" is the least x and y, the width and the height, and
            "cxcywh" has the centre in place of that corner.
        generalized: Whether to subtract the share of the least box around both that neither covers,
            if it has an area. That is the GIoU of Rezatofighi et al. (2019), from −1 to 1, whose
            gradient also draws together boxes that are apart.

    >>> jm.mean_box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1]], format="xyxy")
    0.5
    >>> jm.mean_box_iou([[0, 0, 1, 1]], [[3, 0, 1, 1]], format="xywh", generalized=True)
    -0.5
    """
    if generalized:
        return mean_of(generalized_iou).on(Scale(low=-1, high=1))
    return mean_of(iou)
