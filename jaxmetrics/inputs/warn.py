"""Warnings that point at the user's own line of code."""

import inspect
import warnings


class UndefinedMetricWarning(UserWarning):
    """The data leave a metric undefined, so it gave NaN or scikit-learn's stand-in value.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=jm.UndefinedMetricWarning):
        ...     jm.precision_score([0, 1], [0, 0])
        0.0
    """


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the nearest caller that is outside this library."""
    frame = inspect.currentframe()
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("jaxmetrics."):
        frame = frame.f_back
        depth += 1
    warnings.warn(text, category, stacklevel=depth)
