"""What `data=` takes besides frames: dicts of arrays, Arrow's streams and its data sets."""

import pickle
import subprocess
import sys
from functools import partial
from types import MappingProxyType

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from sklearn import metrics as sk

import jaxmetrics as jm
from jaxmetrics.inputs.containers.chunks import Chunk, chunks_of

COLUMNS = {"y": [0, 1, 2, 3], "p": [1, 1, 2.5, 5], "g": ["a", "b", "a", "b"]}


def values(metric, *names, **options):
    return [entry.value for entry in jm.evaluate(metric, *names, **options).entries]


def halves(columns):
    return [{name: x[start : start + 2] for name, x in columns.items()} for start in (0, 2)]


def chunk_of(data, names=("x",)):
    return Chunk.joined(list(chunks_of(data, names)))


class Stream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(COLUMNS).to_reader(max_chunksize=3).__arrow_c_stream__(requested_schema)


def relation():
    """Its last column fails if it is read."""
    table = pytest.importorskip("duckdb").from_arrow(pa.table(COLUMNS))
    return table.project("*, error(g)::int as unread")


SOURCES = {
    "dict": lambda: COLUMNS | {"unused": object()},
    "mapping": lambda: MappingProxyType(COLUMNS | {"y": jnp.arange(4)}),
    "series": lambda: dict(pd.DataFrame(COLUMNS).items()),
    "dicts": lambda: iter([{"y": [], "p": [], "g": []}, *halves(COLUMNS)]),
    "stream": Stream,
    "data set": lambda: pyarrow.dataset.dataset(pa.table(COLUMNS)),
    "scanner": lambda: pyarrow.dataset.dataset(pa.table(COLUMNS)).scanner(batch_size=1),
    "duckdb": relation,
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_gives_the_values_of_its_rows(source):
    assert values(jm.mean_absolute_error, "y", "p", by="g", data=SOURCES[source]()) == [0.75, 1]
    with pytest.raises(ValueError, match="has no column 'q'"):
        values(jm.mean_absolute_error, "y", "q", data=SOURCES[source]())


@pytest.mark.parametrize("split", [dict, halves])
def test_tables_of_a_dict(split):
    dog = np.array([0.9, 0.4, 0.3, 0.8])
    table = np.stack([1 - dog, dog], axis=1)
    truth = ["dog", "cat", "cat", "dog"]
    data = {"y": truth, "dog": dog, "cat": 1 - dog, "array": table, "lists": table.tolist()}
    models = {"named": ["dog", "cat"], "array": "array", "lists": "lists"}
    want = sk.log_loss(truth, table)
    assert values(jm.log_loss, "y", models, data=split(data)) == pytest.approx([want] * 3)


@pytest.mark.parametrize("split", [dict, halves])
def test_lists_of_several_lengths(split):
    def surplus(truth, guess):
        return sum(map(len, guess)) - sum(map(len, truth))

    data = split({"y": [[1, 2], [3, 4], [5], []], "p": [[1], [2], [3, 4, 5], [6, 7, 8]]})
    assert values({"surplus": surplus}, "y", "p", data=data) == [3]


@pytest.mark.parametrize("split", [dict, halves])
def test_ordered_categories_keep_their_order(split):
    levels = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    codes = {"y": [0, 1, 2, 2], "p": [0, 2, 1, 0]}
    data = {name: pd.Categorical.from_codes(x, dtype=levels) for name, x in codes.items()}
    data["g"] = ["a"] * 4
    kappa = partial(jm.cohen_kappa_score, weights="linear")
    want = sk.cohen_kappa_score(*codes.values(), weights="linear")
    assert values(kappa, "y", "p", by="g", data=split(data)) == pytest.approx([want])


@pytest.mark.parametrize(
    "batches",
    [
        [[2**53 + 1], [0.5]],
        [[2**63 + 1], [-1]],
        [[2**70 + 1, None], [1]],
        [[None], ["a"], ["bc"]],
        [[[1, 2]], [[3]], [[4], [5, 6]]],
    ],
)
def test_joining_changes_no_value(batches):
    column = chunk_of([{"x": x} for x in batches]).frame.column("x")
    assert column.tolist() == [row for batch in batches for row in batch]


def test_a_source_may_refill_its_buffers():
    def batches():
        array = np.zeros(2)
        lists = [[0], [0, 0]]
        for i in range(2):
            array[:] = lists[0][0] = i
            yield {"x": array, "lists": lists}

    frame = chunk_of(batches(), ["x", "lists"]).frame
    assert frame.column("x").tolist() == [0, 0, 1, 1]
    assert frame.column("lists").tolist() == [[0], [0, 0], [1], [0, 0]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, 2], "p": [1]}, "different lengths: {'y': 2, 'p': 1}"),
        ([{"y": 1, "p": 1}], r"Batch 1 .* single int as its column 'y'.*iter\(batch_size"),
        ({"y": "ab", "p": "cd"}, "single str"),
        ([{"y": [1], "p": [1]}, {"y": ["a"], "p": [1]}], "In batch 2 the column 'y' holds text"),
        ({"y": pd.Series([1, 2]), "p": pd.Series([1, 2], [1, 0])}, "different indexes"),
    ],
)
def test_what_is_wrong_with_a_dict(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jm.evaluate(jm.mean_absolute_error, "y", "p", data=data)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_chunk_is_pickled_with_only_its_rows(table):
    numbers = np.arange(20_000)
    chunk = chunk_of(table({"x": numbers, "text": [f"{i:20}" for i in numbers]}), ["x", "text"])
    for rows in (slice(5, 7), slice(0, 0)):
        pickled = pickle.dumps(chunk.take(rows).compact(["x", "text"]))
        assert len(pickled) < 4000
        column = np.asarray(Chunk.joined([pickle.loads(pickled)]).frame.column("x"))
        np.testing.assert_array_equal(column, numbers[rows], strict=True)


def test_chunks_of_different_sources_are_joined_only_if_they_agree():
    numbers = chunk_of(pl.DataFrame({"x": [1]}))
    with pytest.raises(ValueError, match="column 'x' holds String"):
        Chunk.joined([numbers, chunk_of(pl.DataFrame({"x": ["a"]}))])
    with pytest.raises(TypeError, match=r"from a dict.*from polars"):
        Chunk.joined([numbers, chunk_of({"x": [1]})])
    first, second = (
        chunk_of(pd.DataFrame({"x": pd.Categorical(x[:1], x)})) for x in (["c", "b"], ["a"])
    )
    assert list(Chunk.joined([first, first]).frame.column("x").cat.categories) == ["c", "b"]
    nested = Chunk.joined([Chunk.joined([first, second]), first])
    assert nested.frame.column("x").tolist() == ["c", "a", "c"]


@pytest.mark.thorough
def test_dicts_need_no_library_of_frames():
    program = (
        "import sys; sys.modules.update(pandas=None, polars=None, pyarrow=None)\n"
        "import jaxmetrics as jm\n"
        f"for data in ({COLUMNS}, {halves(COLUMNS)}):\n"
        "    report = jm.evaluate(jm.max_error, 'y', 'p', by='g', data=data)\n"
        "    assert [entry.value for entry in report.entries] == [1, 2]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("last", ["a", "late", None])
def test_a_polars_label_that_the_first_rows_lack(last):
    sites = ["a", None] * 2500 + [last]
    frame = pl.DataFrame({"x": np.zeros(5001), "site": sites})
    report = jm.evaluate(jm.summary.max, None, "x", data=frame, by="site")
    sizes = {label: sites.count(label) for label in set(sites)}
    assert {entry.segment[0]: entry.n for entry in report.entries} == sizes
