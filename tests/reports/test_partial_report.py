"""Parts of a report give the values of one call, however the rows are split and merged."""

import pickle
from functools import partial, reduce

import jax
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.reports import report_part

thorough = pytest.mark.thorough
exhaustive = pytest.mark.exhaustive
MACRO_F1 = partial(jm.f1_score, average="macro")


def table(seed, size=300):
    """The class "ant" and the segment "east" are rare, so that most parts lack them."""
    rng = np.random.default_rng(seed)
    animal = rng.choice(["ant", "cat", "dog"], size, p=[0.02, 0.49, 0.49])
    y = rng.integers(0, 2, size)
    return pd.DataFrame(
        {
            "animal": animal,
            "guess": np.where(rng.random(size) < 0.7, animal, rng.permutation(animal)),
            "y": y,
            "p": (y + 3 * rng.random(size)) / 4,
            "region": rng.choice(["east", "north", "west"], size, p=[0.05, 0.45, 0.5]),
            "w": rng.random(size),
            "kept": rng.random(size) < 0.9,
            "user": rng.integers(0, 40, size),
        }
    )


def split_at_random(frame, rng):
    """Shuffled or sorted rows, cut anywhere. Some pieces are empty, and some have one class."""
    frame = frame.sample(frac=1, random_state=rng)
    if rng.random() < 0.5:
        frame = frame.sort_values(list(rng.permutation(["animal", "y", "region"])))
    cuts = np.sort(rng.integers(0, len(frame), rng.integers(1, 8)))
    return [frame[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]


def merge_at_random(parts, rng):
    parts = list(parts)
    while len(parts) > 1:
        a, b = (parts.pop(rng.integers(len(parts))) for _ in range(2))
        parts.append(pickle.loads(pickle.dumps(a.merge(b))))
    return parts[0]


def parts_of(pieces, *arguments, **keywords):
    return [
        jm.partial_report(*arguments, data=piece, partition=i, **keywords)
        for i, piece in enumerate(pieces)
    ]


def finished(pieces, *arguments, **keywords):
    return reduce(jm.PartialReport.merge, parts_of(pieces, *arguments, **keywords)).finish()


def numbers(report):
    return np.array([(entry.value, entry.low, entry.high) for entry in report.entries])


CASES = {
    "labels": (MACRO_F1, partial(sk.f1_score, average="macro"), "animal", "guess"),
    "a loss": (jm.brier_score_loss, sk.brier_score_loss, "y", "p"),
    "moments": (jm.r2_score, sk.r2_score, "y", "p"),
    "order": (jm.average_precision_score, sk.average_precision_score, "y", "p"),
}


@pytest.mark.parametrize(
    "name", ["labels", *(pytest.param(name, marks=exhaustive) for name in list(CASES)[1:])]
)
@thorough
def test_any_split_and_any_merging_give_the_values_of_one_call(name, monkeypatch):
    metric, oracle, truth, prediction = CASES[name]
    keywords = {"by": "region", "overall": True, "sample_weight": "w", "where": "kept"}
    for seed in range(6):
        monkeypatch.setattr(report_part, "WAITING_BYTES", [0, 2**20][seed % 3 == 2])
        rng = np.random.default_rng(seed)
        frame = table(seed)
        parts = parts_of(split_at_random(frame, rng), metric, truth, prediction, **keywords)
        report = merge_at_random(parts, rng).finish()
        kept = frame[frame.kept]
        segments = {"(all)": kept} | dict(list(kept.groupby("region")))
        assert [(*entry.segment, entry.n) for entry in report.entries] == [
            (label, len(rows)) for label, rows in segments.items()
        ]
        expected = [oracle(x[truth], x[prediction], sample_weight=x.w) for x in segments.values()]
        np.testing.assert_allclose(numbers(report)[:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "clusters"),
    [("a loss", None)]
    + [
        pytest.param(*case, marks=exhaustive)
        for case in [("labels", None), ("labels", "user"), ("order", None)]
    ],
)
@thorough
def test_intervals_depend_on_neither_the_merging_nor_when_rows_are_summarised(
    name, clusters, monkeypatch
):
    metric, _, truth, prediction = CASES[name]
    rng = np.random.default_rng(0)
    pieces = split_at_random(table(0), rng)
    keywords = {"by": "region", "key": 1, "n_resamples": 30, "clusters": clusters}
    late = parts_of(pieces, metric, truth, prediction, **keywords)
    expected = numbers(merge_at_random(late, rng).finish())
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(numbers(merge_at_random(late, rng).finish()), expected, rtol=1e-9)

    monkeypatch.setattr(report_part.SegmentStates, "segment_bytes", 1)
    monkeypatch.setattr(report_part, "WAITING_BYTES", 0)
    early = parts_of(pieces, metric, truth, prediction, **keywords)
    np.testing.assert_allclose(numbers(merge_at_random(early, rng).finish()), expected, rtol=1e-9)


@thorough
@exhaustive
@pytest.mark.optimised
@pytest.mark.parametrize("cluster_size", [1, 5])
def test_intervals_cover_as_those_of_one_call(cluster_size):
    """Each of 400 segments is a trial, whose rows and clusters are spread over all the parts."""
    rng = np.random.default_rng(0)
    cluster = np.arange(400 * 100) // cluster_size
    error = rng.normal(size=cluster.max() + 1)[cluster] + rng.normal(size=len(cluster))
    frame = pd.DataFrame({"x": error, "trial": np.arange(len(cluster)) // 100, "id": cluster})
    keywords = {"by": "trial", "key": 0, "n_resamples": 200}
    keywords["clusters"] = "id" if cluster_size > 1 else None
    whole = jm.evaluate(jm.summary.mean, None, "x", data=frame, **keywords)
    merged = finished(split_at_random(frame, rng), jm.summary.mean, None, "x", **keywords)
    _, low, high = numbers(merged).T
    assert ((low <= 0) & (high >= 0)).mean() >= 0.91
    _, low_in_memory, high_in_memory = numbers(whole).T
    widths = (high - low) / (high_in_memory - low_in_memory)
    assert np.median(widths) == pytest.approx(1, abs=0.05)


@thorough
def test_parts_that_each_saw_one_class_and_one_segment():
    pieces = [{"y": [c] * 2, "p": [c, "a"], "g": [c] * 2} for c in "ba"]
    report = finished(pieces, MACRO_F1, "y", ["p"], by="g", overall=True)
    assert report.entries[0].value == pytest.approx((4 / 5 + 2 / 3) / 2)


@thorough
def test_a_cluster_is_drawn_alike_in_any_part_and_one_alone_has_no_interval():
    frame = table(0).assign(user=lambda x: x.user.where(x.region != "east", -1))
    run = partial(finished, by="region", clusters="user", key=1, n_resamples=30)
    at_once = run([frame], jm.brier_score_loss, "y", "p")
    in_parts = run([frame[200:], frame[:200]], jm.brier_score_loss, "y", "p")
    np.testing.assert_allclose(numbers(in_parts), numbers(at_once), rtol=1e-9)
    assert np.isnan(numbers(in_parts)[:, 1]).tolist() == [True, False, False]


@thorough
def test_an_auc_in_bins_keeps_no_rows_and_its_interval_holds_its_bounds():
    run = partial(jm.partial_report, jm.roc_auc_score, "y", "p", bins=16, key=0, n_resamples=20)
    frame = table(0, 4000)
    part = run(data=frame[:2000], partition=0).merge(run(data=frame[2000:], partition=1))
    assert len(pickle.dumps(part)) < 1.01 * len(pickle.dumps(run(data=frame[:2000])))
    (entry,) = part.finish().entries
    exact = sk.roc_auc_score(frame.y, frame.p)
    assert entry.low < entry.bound_low < exact < entry.bound_high < entry.high


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(lambda columns: columns, id="one table"),
        pytest.param(lambda columns: [columns], id="batches", marks=thorough),
    ],
)
def test_num_relevant_names_a_column(source):
    """The last list has no item, and so has found none of its one."""
    columns = {
        "gain": [[1, 0], [1, 1], [0, 0]],
        "score": [[0.9, 0.1], [0.5, 0.4], [0.0, 0.0]],
        "real": [[True, True], [True, True], [False, False]],
        "total": [4, 2, 1],
    }
    run = partial(jm.evaluate, y_true="gain", predictions="score", where="real")
    recall = partial(jm.recall_at_k, k=2)
    by_keyword = run(recall, data=source(columns), num_relevant="total")
    bound = run(partial(recall, num_relevant="total"), data=source(columns))
    assert by_keyword.entries == bound.entries
    assert (bound.entries[0].value, bound.entries[0].n) == (pytest.approx((1 / 4 + 1 + 0) / 3), 3)
    with pytest.raises(TypeError, match="only a call with data="):
        recall(columns["gain"], columns["score"], num_relevant="total")


def kept_part(data=None, **keywords):
    """A part that keeps its rows, and so compiles little."""
    data = data or {"y": [0.0], "p": [1.0]}
    return jm.partial_report(sk.max_error, "y", "p", data=data, **keywords)


def test_a_partition_is_merged_once():
    both = kept_part(partition=0).merge(kept_part(partition=2**62))
    with pytest.raises(ValueError, match=r"partitions \[0\].*twice"):
        both.merge(kept_part(partition=0))


@pytest.mark.parametrize(
    "keywords", [{"key": jax.random.key(1)}, {"by": "y"}, {"overall": True}, {"bins": 8}]
)
def test_parts_have_the_same_arguments(keywords):
    with pytest.raises(ValueError, match=f"different arguments.*{next(iter(keywords))}"):
        kept_part().merge(kept_part(partition=1, **keywords))


def test_parts_have_the_same_options_and_types():
    run = partial(jm.partial_report, y_true="y", predictions="p", data={"y": [], "p": []})
    with pytest.raises(ValueError, match=r"different arguments.*metrics"):
        run(partial(jm.fbeta_score, beta=1)).merge(run(partial(jm.fbeta_score, beta=2)))
    with pytest.raises(ValueError, match="the column 'y' holds"):
        kept_part().merge(kept_part({"y": ["0"], "p": [1.0]}, partition=1))
    with pytest.raises(ValueError, match="no rows"):
        run(jm.max_error).finish()


def test_rows_have_one_shape_in_all_parts():
    pieces = [{"y": np.zeros((2, width)), "p": np.ones((2, width))} for width in (2, 3)]
    with pytest.raises(ValueError, match=r"'y' has rows of shape \(2,\).*\(3,\) in partition 1"):
        finished(pieces, jm.median_absolute_error, "y", "p")


@thorough
def test_types_of_entity_that_come_late():
    pieces = [
        {"y": [["B-PER"], ["O", "B-ORG"]], "p": [["B-PER"], ["O", "O"]]},
        {"y": [["O"], ["B-LOC", "B-LOC"]], "p": [["O"], ["B-LOC", "O"]]},
    ]
    report = finished(pieces, partial(jm.entity_recall_score, average=None), "y", "p")
    by_type = {entry.part[0]: entry.value for entry in report.entries}
    assert by_type == {"LOC": 0.5, "ORG": 0, "PER": 1}


def test_a_function_is_called_on_whole_segments_only():
    pieces = [{"y": [0, 0], "p": [5, 1]}, {"y": [0, 0], "p": [3, 9]}]
    report = finished(pieces, lambda y, p: np.sort(p)[2], "y", "p")
    assert report.entries[0].value == 5


def test_another_release_refuses_a_pickled_part(monkeypatch):
    pickled = pickle.dumps(kept_part(key=jax.random.key(1)))
    assert pickle.loads(pickled).finish().entries[0].value == 1
    monkeypatch.setattr(jm, "__version__", "99.0")
    with pytest.raises(ValueError, match=r"made by jaxmetrics .* this is 99\.0"):
        pickle.loads(pickled)


@thorough
@pytest.mark.parametrize("metric", [jm.brier_score_loss, jm.roc_auc_score])
def test_a_bad_value_names_its_column_and_partition(metric):
    frame = table(0).assign(q=lambda x: x.p.mask(x.index == 150))
    pieces = [frame[:100], frame[100:200], frame[200:]]
    with pytest.raises(ValueError, match=r"In partition 1, .*the prediction is 'q'.*NaN"):
        finished(pieces, metric, "y", ["p", "q"])
    with pytest.warns(UserWarning, match="In partition 1.*set aside"):
        report = finished(pieces, metric, "y", ["p", "q"], on_error="skip")
    assert [entry.model for entry in report.entries] == ["p"]
    assert report.entries[0].value == pytest.approx(getattr(sk, metric.__name__)(frame.y, frame.p))
