"""Lists that retrieved nothing, lists of words and subnormals, in resamples and reports."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import jaxmetrics as jm
from tests.ways import close

pytestmark = pytest.mark.thorough
# Half of the queries retrieved their one relevant item, and the others nothing.
GAINS, SCORES = np.tile([1.0, 0], (40, 1)), np.tile([2.0, 1], (40, 1))
WHERE = np.repeat(np.arange(40) % 2 == 0, 2).reshape(40, 2)
recall = partial(jm.recall_at_k, k=2, num_relevant=1)


def test_empty_lists_are_resampled():
    settings = {"key": 0, "n_resamples": 200, "method": "percentile"}
    interval = jm.bootstrap(recall, GAINS, SCORES, where=WHERE, **settings)
    close(interval[:4], jm.bootstrap(jm.summary.mean, 1.0 * WHERE[:, 0], **settings)[:4])


def test_empty_lists_keep_their_segments():
    frame = pl.DataFrame({"y": GAINS, "p": SCORES, "shown": WHERE, "half": ["a", "b"] * 20})
    for data in frame, frame.iter_slices(20):
        report = jm.evaluate(recall, "y", ["p"], where="shown", by="half", data=data)
        assert [(x.n, x.value) for x in report.entries] == [(20, 1), (20, 0)]


@pytest.mark.exhaustive
def test_empty_lists_keep_their_clusters_in_a_stream():
    empty = jm.stream(partial(jm.recall_at_k, k=2), key=0)
    names = [str(i) for i in range(40)]
    masked = empty.update(GAINS, SCORES, where=WHERE, num_relevant=1, clusters=names)
    missed = empty.update(GAINS * WHERE, SCORES, num_relevant=1, clusters=names)
    close(masked.intervals(host=True), missed.intervals(host=True))


def test_lists_of_words_in_a_report():
    frame = pl.DataFrame({"y": [["a", "b"], ["c"], ["d", "e"]], "p": [["a"], ["c"], ["x", "y"]]})
    for data in frame, frame.iter_slices(1):
        close(jm.evaluate(jm.word_error_rate, "y", ["p"], data=data).entries[0].value, 3 / 5)
    close(jm.bootstrap(jm.word_error_rate, *frame, key=0, n_resamples=200).value, 3 / 5)


def test_subnormals_in_the_last_of_many_models():
    models = np.tile(np.float32([1, 2, 3, 4]), (20, 1))
    models[-1] *= np.float32(2.0**-140)
    for given in {str(i): x for i, x in enumerate(models)}, models:
        axis = {} if isinstance(given, dict) else {"model_axis": 0}
        report = jm.evaluate(jm.pearson_corrcoef, [1, 2, 3, 4], given, **axis)
        close([x.value for x in report.entries], 1)
