"""A query that retrieved nothing scores 0, and a row of padding does not exist."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from tests.ways import close

J, thorough = jnp.asarray, pytest.mark.thorough
# A perfect list, one that retrieved nothing, and padding.
GAINS = np.array([[1.0, 0], [np.nan, 1], [np.nan, 1]])
SCORES = np.array([[2.0, 1], [np.nan, 0], [np.nan, 0]])
WHERE, COUNTS = np.array([[1, 1], [0, 0], [0, 0]], bool), np.array([1, 3, 0])
recall = partial(jm.recall_at_k, k=2, num_relevant=COUNTS)
OTHERS = {
    "ndcg": jm.ndcg_score,
    "dcg": jm.dcg_score,
    "mrr": jm.mean_reciprocal_rank,
    "map": jm.average_precision_at_k,
    "r": jm.r_precision,
    "precision": partial(jm.precision_at_k, k=1),
    "hits": partial(jm.hit_rate_at_k, k=1, empty="skip"),
}


def test_a_query_that_retrieved_nothing_counts():
    assert recall(GAINS, SCORES, where=WHERE) == 0.5


@thorough
@pytest.mark.exhaustive
def test_in_every_metric_of_a_stream():
    state = jm.stream(OTHERS).update(J(GAINS), J(SCORES), where=J(WHERE), num_relevant=J(COUNTS))
    assert state.compute(host=True) == dict.fromkeys(OTHERS, 0.5)


@thorough
def test_a_stream_of_single_lists():
    state = jm.stream(partial(jm.recall_at_k, k=2))
    for gains, scores, where, count in zip(GAINS, SCORES, WHERE, COUNTS, strict=True):
        state = state.update(gains, scores, where=where, num_relevant=count)
    assert state.compute(host=True) == 0.5


@thorough
def test_it_keeps_its_group_and_its_weight():
    by_group = jm.grouped(recall)(GAINS, SCORES, where=WHERE, groups=["a", "b", "c"])
    assert by_group == {"a": 1, "b": 0}
    assert recall(GAINS, SCORES, where=WHERE, sample_weight=[1, 3, None]) == 0.25
    assert recall(GAINS, SCORES, where=WHERE.any(1)) == 1


@thorough
def test_beside_the_column_of_the_relevant_item():
    assert recall([0, 0, 0], SCORES, where=WHERE, num_relevant=[1, 1, 0]) == 0.5


@thorough
@pytest.mark.exhaustive
def test_it_has_no_gradient():
    smooth = jm.smooth(recall, temperature=1)
    value, slopes = jax.value_and_grad(lambda x: smooth(GAINS, x, where=WHERE))(J(SCORES))
    close(value, 0.5)
    close(slopes[1:], 0)
