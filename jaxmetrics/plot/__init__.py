"""Matplotlib pictures of metrics. Each function takes `ax=`, and returns its Axes."""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("jaxmetrics.plot needs Matplotlib: pip install 'jaxmetrics[plot]'") from error

from jaxmetrics.plot.charts import bias_variance, confusion_matrix, leaderboard, residuals
from jaxmetrics.plot.curves import calibration, cost_curve, precision_recall, roc

__all__ = [
    "bias_variance",
    "calibration",
    "confusion_matrix",
    "cost_curve",
    "leaderboard",
    "precision_recall",
    "residuals",
    "roc",
]
