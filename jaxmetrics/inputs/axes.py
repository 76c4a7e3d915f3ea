"""Checks that an index or named axes do not contradict the layout which a metric takes.

`require_layout` is for images, sound and forecasts, and `require_one_past` for a series' past.
"""

import datetime
import re
from collections.abc import Sequence
from typing import Any

from jaxmetrics.inputs.call_data import Arguments, arrays_in
from jaxmetrics.inputs.containers.take_apart import labelled_axes
from jaxmetrics.inputs.kinds.forecast_parts import Members, Quantiles
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.kinds.signals import Images, Pixels, Signals
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import words_of
from jaxmetrics.inputs.types import Names

# The words, separated by spaces, by which an axis of each sort is known.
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


def require_layout(kinds: Sequence[InputKind], arguments: Arguments) -> None:
    """Refuse named axes of images, sound or forecasts that are not where the metric takes them."""
    for kind in kinds:
        if not isinstance(kind, (*_LAST_AXES, Pixels)):
            continue
        for array in arrays_in(arguments.y_true):
            _require_axes(kind, kind.true_name, array, arguments.sample_ndim)
        for array in arrays_in(arguments.y_pred):
            _require_axes(kind, kind.pred_name, array, arguments.sample_ndim)


def _require_axes(kind: InputKind, argument: str, array: Any, sample_ndim: int) -> None:
    names = _axis_names(array)
    if not names:
        return
    if isinstance(kind, Pixels):
        _require_whole_images(kind, argument, names[: sample_ndim + 1])
        return
    unnamed_axes = [None] * (array.ndim - len(names))
    _require_last_axis(kind, argument, names + unnamed_axes)
    if isinstance(kind, Images):
        _require_samples_first(argument, names, sample_ndim)


def _require_last_axis(kind: InputKind, argument: str, names: list[object]) -> None:
    words = next(words for family, words in _LAST_AXES.items() if isinstance(kind, family))
    *earlier, last = names
    misplaced = [name for name in earlier if _is_called(name, words)]
    ends_in_channels = isinstance(kind, Signals) and _is_called(last, _CHANNELS)
    if ends_in_channels or (misplaced and not _is_called(last, words)):
        wanted = misplaced[0] if misplaced else "time"
        raise ValueError(
            f"{argument} has the axes {preview(names)}, but this metric takes {wanted!r} last. "
            "Move it there, as with .transpose(), or pass .to_numpy() if the positions are right."
        )


def _require_whole_images(kind: Pixels, argument: str, names: list[object]) -> None:
    """`names` are those of the sample axes and the next. Two of pixels would cut an image up."""
    if kind.average == "samples" and len(_pixel_axes(names)) > 1:
        raise ValueError(
            f"{argument} starts with the axes {preview(names)}, so each sample is only part of an "
            "image. Put the images' own axes first, and set sample_ndim to their number, which is "
            "0 for a single image."
        )


def _require_samples_first(argument: str, names: list[object], sample_ndim: int) -> None:
    pixel_axes = _pixel_axes(names)
    if len(pixel_axes) == 2 and pixel_axes != [sample_ndim, sample_ndim + 1]:
        raise ValueError(
            f"{argument} has the axes {preview(names)}, but with sample_ndim={sample_ndim} an "
            f"image's height and width are axes {sample_ndim} and {sample_ndim + 1}. Put the "
            "samples first, and set sample_ndim to the number of their axes."
        )


def _pixel_axes(names: list[object]) -> list[int]:
    return [axis for axis, name in enumerate(names) if _is_called(name, _PIXELS)]


def require_one_past(name: str, past: object, columns: Names | None, in_panel: bool) -> None:
    """Refuse a past unless its labels allow that it is one series, in time order on axis 0."""
    are_time = [_is_called(axis_name, _CALENDAR) for axis_name in _axis_names(past)]
    starts_with_time = any(are_time[:1])
    has_dated_columns = bool(columns and _is_date(columns[0]))
    if not starts_with_time and (any(are_time) or has_dated_columns):
        raise ValueError(f"{name} needs time on axis 0, but has it on a later one. Transpose it.")
    index = _index_of_rows(past)
    if index is None:
        return
    if not starts_with_time and _holds_names(index):
        raise ValueError(
            f"The index of {name} holds names, such as {index[0]!r}, where time should be. Use "
            "grouped, with a dict from each group to its own past, or pass .to_numpy() if it is "
            "one series in time order."
        )
    if not _rises_strictly(index):
        _require_one_series_in_order(name, index, in_panel)


def _require_one_series_in_order(name: str, index: Any, in_panel: bool) -> None:
    """The pasts of a panel are cut from a long table, so there a plain index only numbers rows."""
    levels = _varying_levels(index)
    if not levels or (in_panel and _are_row_numbers(levels)):
        return
    has_level_besides_time = len(levels) > 1 and not all(map(_is_time_level, levels))
    if not index.is_unique or has_level_besides_time:
        raise ValueError(
            f"{name} seems to hold several series, because its index repeats labels or has a level "
            "besides time. Use grouped, with a dict from each group to its own past, or pass "
            ".to_numpy() if it is one series in time order."
        )
    if all(map(_sorts_by_time, levels)) and not index.is_monotonic_increasing:
        raise ValueError(
            f"The index of {name} is not in ascending order, as time is. Sort it, as with "
            ".sort_index(), or pass .to_numpy() if the rows are in time order."
        )


def _axis_names(array: object) -> list[object]:
    """An axis that holds dates or durations is "time", unless xarray calls it something else."""
    names = []
    for dimension, index in labelled_axes(array):
        if dimension is not None:
            names.append(dimension)
        else:
            names.append("time" if index.dtype.kind in "mM" else index.name)
    return names


def _index_of_rows(array: object) -> Any:
    """The pandas index of axis 0, or None."""
    axes = labelled_axes(array)
    if not axes:
        return None
    _, index = axes[0]
    return index


def _is_called(name: object, words: str) -> bool:
    """Whether any word of the name is one of these."""
    return not set(words.split()).isdisjoint(words_of(name))


def _is_date(label: object) -> bool:
    if isinstance(label, str):
        return bool(re.match(r"\d{4}-\d\d\b", label))
    return isinstance(label, datetime.date) or type(label).__name__ == "Period"


def _holds_names(index: Any) -> bool:
    """Whether each row has a text of its own, unlike "1/2/2024", "Q1 2024", "week 1" or "March"."""
    if len(index) < 2 or not isinstance(index[0], str):
        return False
    label = index[0]
    names_a_time = _is_called(label, _CALENDAR) or _is_called(label[:3], _MONTHS)
    has_digits_of_date = re.search(r"^\d|\d{4}", label)
    return not names_a_time and not has_digits_of_date and index.is_unique


def _rises_strictly(index: Any) -> bool:
    return index.nlevels == 1 and index.is_monotonic_increasing and index.is_unique


def _varying_levels(index: Any) -> list[Any]:
    levels = (index.get_level_values(level) for level in range(index.nlevels))
    return [level for level in levels if level.nunique() > 1]


def _are_row_numbers(levels: Sequence[Any]) -> bool:
    return len(levels) == 1 and _holds_numbers(levels[0]) and not _is_time_level(levels[0])


def _is_time_level(level: Any) -> bool:
    return _is_called(level.name, _CALENDAR) or _holds_times(level)


def _sorts_by_time(level: Any) -> bool:
    """Text other than ISO dates, such as "Jan" or "1/2/2024", does not sort by time."""
    return _holds_numbers(level) or _holds_times(level)


def _holds_numbers(level: Any) -> bool:
    return level.dtype.kind in "iuf"


def _holds_times(level: Any) -> bool:
    return level.dtype.kind in "mM" or _is_date(level[0])
