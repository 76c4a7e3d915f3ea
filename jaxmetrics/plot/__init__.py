"""Matplotlib pictures of metrics. Each function takes `ax=`, and returns its Axes."""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("jaxmetrics.plot needs Matplotlib: pip install 'jaxmetrics[plot]'") from error

from jaxmetrics.plot.comparisons import critical_difference, leaderboard, report
from jaxmetrics.plot.loss_parts import bias_variance
from jaxmetrics.plot.reliability import calibration
from jaxmetrics.plot.residual_scatter import residuals
from jaxmetrics.plot.score_curves import cost_curve, gain, precision_recall, roc
from jaxmetrics.plot.shaded_matrix import confusion_matrix

__all__ = [
    "bias_variance",
    "calibration",
    "confusion_matrix",
    "cost_curve",
    "critical_difference",
    "gain",
    "leaderboard",
    "precision_recall",
    "report",
    "residuals",
    "roc",
]
