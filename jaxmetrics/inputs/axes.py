"""An index or named axes that contradict the layout which a metric takes are an error."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Any

from jaxmetrics.inputs.arguments import Arguments, arrays_in
from jaxmetrics.inputs.containers import labelled_axes
from jaxmetrics.inputs.forecasts import Members, Quantiles
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.kind import InputKind
from jaxmetrics.inputs.schema.names import words_of
from jaxmetrics.inputs.signals import Images, Pixels, Signals
from jaxmetrics.inputs.types import Names

_TIME = "time times t timestamp timestep step steps date datetime ds period"
_CALENDAR = f"{_TIME} year quarter month week day hour minute"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_CHANNELS = "channel channels chan ch c band bands color colour rgb"
_PIXELS = "height width h w x y lat lon latitude longitude"
# For a kind of input: the names of an axis that must be the last one.
_LAST_AXES: dict[type[InputKind], str] = {
    Images: _CHANNELS,
    Signals: _TIME,
    Members: "member members ensemble realization realisation",
    Quantiles: "quantile quantiles",
}


def _is_called(name: object, words: str) -> bool:
    return not set(words.split()).isdisjoint(words_of(name))


def _is_date(label: object) -> bool:
    if isinstance(label, str):
        return bool(re.match(r"\d{4}-\d\d\b", label))
    return isinstance(label, datetime.date) or type(label).__name__ == "Period"


def _name_of(dimension: object, index: Any) -> object:
    """An axis that holds dates or durations is time, unless xarray calls it something else."""
    if dimension is not None:
        return dimension
    return "time" if index.dtype.kind in "mM" else index.name


def require_layout(kinds: Sequence[InputKind], given: Arguments) -> None:
    """Refuse named axes of images, sound or forecasts that are not where the metric takes them."""
    for kind in (x for x in kinds if isinstance(x, (*_LAST_AXES, Pixels))):
        for argument, value in (kind.true_name, given.y_true), (kind.pred_name, given.y_pred):
            for array in arrays_in(value):
                names = [_name_of(*axis) for axis in labelled_axes(array)]
                if isinstance(kind, Pixels):
                    _require_whole_images(kind, argument, names[: given.sample_ndim + 1])
                elif names:
                    _require_last(kind, argument, names + [None] * (array.ndim - len(names)))
                if isinstance(kind, Images):
                    _require_samples_first(argument, names, given.sample_ndim)


def _require_last(kind: InputKind, argument: str, names: list[object]) -> None:
    words = next(x for family, x in _LAST_AXES.items() if isinstance(kind, family))
    misplaced = [x for x in names[:-1] if _is_called(x, words)]
    ends_in_channels = isinstance(kind, Signals) and _is_called(names[-1], _CHANNELS)
    if ends_in_channels or (misplaced and not _is_called(names[-1], words)):
        raise ValueError(
            f"{argument} has the axes {preview(names)}, but this metric takes "
            f"{[*misplaced, 'time'][0]!r} last. Move it there, as with .transpose(), or pass "
            ".to_numpy() if the positions are right."
        )


def _require_whole_images(kind: Pixels, argument: str, names: list[object]) -> None:
    """`names` are those of the sample axes and the next, so two of pixels cut an image up."""
    if kind.average == "samples" and sum(_is_called(x, _PIXELS) for x in names) > 1:
        raise ValueError(
            f"{argument} starts with the axes {preview(names)}, so each sample is only part of an "
            "image. Put the images' own axes first, and set sample_ndim to their number, which is "
            "0 for a single image."
        )


def _require_samples_first(argument: str, names: list[object], sample_ndim: int) -> None:
    pixels = [i for i, x in enumerate(names) if _is_called(x, _PIXELS)]
    if len(pixels) == 2 and pixels != [sample_ndim, sample_ndim + 1]:
        raise ValueError(
            f"{argument} has the axes {preview(names)}, but with sample_ndim={sample_ndim} an "
            f"image's height and width are axes {sample_ndim} and {sample_ndim + 1}. Put the "
            "samples first, and set sample_ndim to the number of their axes."
        )


def require_one_past(name: str, past: object, columns: Names | None, in_panel: bool) -> None:
    """Refuse a past unless its labels allow that it is one series, in time order on axis 0.

    The pasts of a panel are cut from a long table, so there a plain index only numbers its rows.
    """
    axes = labelled_axes(past)
    is_time = [_is_called(_name_of(*axis), _CALENDAR) for axis in axes] or [False]
    has_time_later = any(is_time[1:]) or bool(columns and _is_date(columns[0]))
    if has_time_later and not is_time[0]:
        raise ValueError(f"{name} needs time on axis 0, but has it on a later one. Transpose it.")
    index = axes[0][1] if axes else None
    if index is not None and not is_time[0] and _holds_names(index):
        raise ValueError(
            f"The index of {name} holds names, such as {index[0]!r}, where time should be. Use "
            "grouped, with a dict from each group to its own past, or pass .to_numpy() if it is "
            "one series in time order."
        )
    if index is None or (index.nlevels == 1 and index.is_monotonic_increasing and index.is_unique):
        return
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    varying = [x for x in levels if x.nunique() > 1]
    are_times = all(_is_called(x.name, _CALENDAR) or _holds_times(x) for x in varying)
    are_numbers = all(x.dtype.kind in "iuf" for x in varying)
    if not varying or (in_panel and len(varying) == 1 and are_numbers and not are_times):
        return
    if not index.is_unique or (len(varying) > 1 and not are_times):
        raise ValueError(
            f"{name} seems to hold several series, because its index repeats labels or has a level "
            "besides time. Use grouped, with a dict from each group to its own past, or pass "
            ".to_numpy() if it is one series in time order."
        )
    if _can_be_compared(varying) and not index.is_monotonic_increasing:
        raise ValueError(
            f"The index of {name} is not in ascending order, as time is. Sort it, as with "
            ".sort_index(), or pass .to_numpy() if the rows are in time order."
        )


def _holds_names(index: Any) -> bool:
    """Whether each row has a text of its own, unlike "1/2/2024", "Q1 2024", "week 1" or "March"."""
    if len(index) < 2 or not isinstance(label := index[0], str):
        return False
    is_time = _is_called(label, _CALENDAR) or _is_called(label[:3], _MONTHS)
    return not is_time and not re.search(r"^\d|\d{4}", label) and index.is_unique


def _holds_times(level: Any) -> bool:
    return level.dtype.kind in "mM" or _is_date(level[0])


def _can_be_compared(levels: Iterable[Any]) -> bool:
    """Other text, such as "Jan" or "1/2/2024", does not sort by time."""
    return all(x.dtype.kind in "iuf" or _holds_times(x) for x in levels)
