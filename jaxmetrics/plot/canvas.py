"""What every picture needs: axes, names shown as plain text, and no more points than pixels."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

COLUMNS = 8192  # Finer than any screen or print.
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}


def axes(ax: Axes | None, **labels: Any) -> Axes:
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(**labels)
    return ax


def fetched(*values: Any) -> Any:
    """JAX arrays as NumPy's, so that bad input raises and curves come unpadded."""
    return [np.asarray(x) if isinstance(x, jax.Array) else x for x in values]


def fetched_options(options: dict[Any, Any]) -> dict[Any, Any]:
    return dict(zip(options, fetched(*options.values()), strict=True))


def by_model(predictions: Any) -> dict[Any, Any]:
    """A dict of predictions, or a lone one under the name None."""
    named = dict(predictions) if isinstance(predictions, Mapping) else {None: predictions}
    if not named:
        raise ValueError("The dict of models is empty.")
    return fetched_options(named)


def plain(name: Any) -> str:
    """Text in which Matplotlib finds no mathematics."""
    return str(name).replace("$", r"\$")


def legend(ax: Axes, place: Any) -> None:
    """A legend that also shows names with a leading underscore, which Matplotlib would hide."""
    named = [x for x in (*ax.lines, *ax.collections) if not str(x.get_label()).startswith("_child")]
    box = ax.legend(named, ["-"] * len(named), loc=place, fontsize="small")
    for text, artist in zip(box.get_texts(), named, strict=True):
        text.set_text(artist.get_label())


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `x` that rises or falls within [0, 1]: each column's first, last and extreme points."""
    if len(x) <= 4 * COLUMNS:
        return x, y
    starts = np.flatnonzero(np.diff(np.floor(x * COLUMNS), prepend=-1) != 0)
    sizes = np.diff(starts, append=len(x))
    keep = [starts, starts + sizes - 1]
    for extreme in np.minimum, np.maximum:
        reached = np.flatnonzero(y == extreme.reduceat(y, starts).repeat(sizes))
        keep.append(reached[np.searchsorted(reached, starts)])
    index = np.unique(np.concatenate(keep))
    return x[index], y[index]
