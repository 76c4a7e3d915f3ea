"""docs/metrics.md has a row for every metric, and each row says what the metric really does."""

import re
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.core.registry import definition_of
from tests.matrix import METRICS, Case, layouts_of
from tests.scenes import as_tables, scenes

PAGE = (Path(__file__).parent.parent / "docs" / "metrics.md").read_text()
ROW = r"(?m)^\| `([\w.]+)` \|[^|]*\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)\|$"
COLUMNS = "better", "smooth", "cells", "stream"
ROWS = {
    name: dict(zip(COLUMNS, map(str.strip, cells), strict=True))
    for name, *cells in re.findall(ROW, PAGE)
}
SUMMARIES = {f"summary.{name}": getattr(jm.summary, name) for name in jm.summary.__all__}
ALL = METRICS | SUMMARIES


def traces(fn, *arrays):
    try:
        jax.eval_shape(fn, *arrays)
    except (TypeError, ValueError):
        return False
    return True


def declared(name):
    definition = definition_of(ALL[name])
    return {
        "better": {True: "higher", False: "lower", None: ""}[definition.higher_is_better],
        "smooth": definition.smooth or "no",
    }


def masks_cells(name):
    for layout in {"tags", "multilabel", "multioutput", "images", "signals", "attempts"} & set(
        layouts_of(Case(name, "").definition.kind)
    ):
        case = Case(name, layout)
        y_true, y_pred = case.data()
        cells = np.ones((y_pred if layout == "attempts" else y_true).shape, bool)
        return traces(lambda y, p, where, case=case: case(y, p, where=where), y_true, y_pred, cells)
    return False


def stream_needs(name):
    """With the metric's default options, and several classes or outputs if it takes them."""
    if name in SUMMARIES:
        metric = partial(ALL[name], q=0.5) if name.endswith("quantile") else ALL[name]
        data, sizes = [np.ones(3)], {}
    elif definition_of(ALL[name]).kind.takes_boxes:
        metric, data, sizes = ALL[name], as_tables(scenes(0)), {"num_classes": 4}
    else:
        layouts = layouts_of(Case(name, "").definition.kind)
        case = Case(name, ([x for x in layouts if x != "multilabel"] or layouts)[-1])
        metric, data = partial(ALL[name], **case.options), case.data()
        sizes = {"num_outputs": 3} if case.layout == "multioutput" else {}
        sizes |= (
            {"num_classes": 4} if case.layout in ("multiclass", "multilabel", "clusters") else {}
        )

    def works(**settings):
        return traces(lambda *batch: jm.stream(metric, **settings).update(*batch), *data)

    for room in {}, {"bins": 64}, {"capacity": 64}:
        if works(**sizes, **room):
            size = [f"`{key}`" for key in sizes if not works(**room)]
            order = {"bins": "`capacity` or `bins`", "capacity": "`capacity`"}
            return ", ".join([*size, *map(order.get, room)]) or "nothing"
    return "cannot stream"


def observed(name):
    cells = name in METRICS and masks_cells(name)
    return {"cells": "yes" if cells else "", "stream": stream_needs(name)}


def test_every_metric_has_one_row():
    assert sorted(name for name, *_ in re.findall(ROW, PAGE)) == sorted(ALL)


def test_every_other_function_is_named():
    others = {name for name in jm.__all__ if name.islower()} - ALL.keys()
    assert others <= set(re.findall(r"`(\w+)`", PAGE))


def test_rows_agree_with_the_definitions():
    for name, row in ROWS.items():
        assert row | declared(name) == row, name


def test_those_that_cannot_be_smoothed_are_listed():
    section = PAGE.partition("## Metrics that cannot be smoothed")[2].partition("\n## ")[0]
    refused = {name for name, fn in ALL.items() if not traces(lambda fn=fn: jm.smooth(fn) and 0)}
    assert set(re.findall(r"`(\w+)`", section.partition("\n- ")[2])) & ALL.keys() == refused


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ROWS)
def test_rows_agree_with_masks_and_streams(name):
    assert ROWS[name] | observed(name) == ROWS[name]
