"""A score of -inf is the lowest score in every metric of order."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.inputs.kinds.class_scores import Scores
from jaxmetrics.inputs.kinds.ranked_lists import Lists
from tests import ways
from tests.matrix import CASES, assert_same, each, is_typical
from tests.ways import close


def ranks_its_scores(case):
    inputs = case.definition.kind
    needs_probabilities = case.layout == "multiclass" and case.name == "roc_auc_score"
    return inputs.ranks_prediction and not isinstance(inputs, Lists) and not needs_probabilities


@each(filter(ranks_its_scores, CASES))
@pytest.mark.thorough
def test_minus_infinity_ranks_below_everything(case):
    y_true, y_score = case.data()
    masked, lowest = np.random.default_rng(3).random(y_score.shape) < 0.2, -1024.0
    if case.definition.smooth == "already" and isinstance(case.definition.kind, Scores):
        masked &= y_true == 0  # A margin loss is infinite for a masked positive.
    want = case.expected(y_true, np.where(masked, lowest, y_score))
    for hold in (np.asarray, jnp.asarray) if is_typical(case) else (np.asarray,):
        got = case(hold(y_true), hold(np.where(masked, -np.inf, y_score)))
        got = [np.where(np.isneginf(x), lowest, x) for x in _parts(got)]
        assert_same(got, [np.where(np.isneginf(x), lowest, x) for x in _parts(want)], padded=True)


def _parts(result):
    return list(result) if isinstance(result, tuple) else [result]


@ways.ALL
def test_in_every_way_of_calling(way):
    y, score = [0, 1, 0, 1, 0], [-np.inf, -np.inf, 0.4, 0.9, -np.inf]
    close(way(jm.roc_auc_score, y, score, stream={"capacity": 8}), 4 / 6)
    close(way(jm.average_precision_score, y, logits=score, stream={"bins": 64}), (1 + 2 / 5) / 2)


@ways.ALL
def test_in_a_list_it_was_not_retrieved(way):
    gains, scores, stream = [[1, 1, 0]] * 2, [[0.2, -np.inf, 0.5]] * 2, {"multilabel": True}
    close(way(jm.ndcg_score, gains, scores, stream=stream), 1 / (1 + np.log2(3)))
    close(way(partial(jm.recall_at_k, k=3), gains, scores, stream=stream), 0.5)


@pytest.mark.thorough
def test_a_class_may_be_ruled_out_of_a_softmax():
    z = np.array([[2, -np.inf, 0], [0, 1, -np.inf], [-np.inf, 0, 3], [0, 2, 1]])
    metric = partial(jm.roc_auc_score, multi_class="ovr", average=None)
    for hold in np.asarray, jnp.asarray:
        close(metric(hold([0, 1, 2, 0]), logits=hold(z)), [3 / 4, 1, 1])


@pytest.mark.parametrize("hold", [np.asarray, jnp.asarray])
def test_plus_infinity_is_the_highest_score(hold):
    y, score = [0, 1, 1, 0, 1], hold([np.inf, np.inf, 0.5, -np.inf, 0.1])
    finite = np.clip(score, -9, 9)
    for name in "roc_auc_score", "average_precision_score":
        close(getattr(jm, name)(y, score), getattr(sk, name)(y, finite))
    close(jm.ndcg_score([y[:3]], score[None, :3]), sk.ndcg_score([y[:3]], finite[None, :3]))


def test_smoothing_leaves_out_a_class_that_is_ruled_out():
    smoothed = partial(jm.cross_entropy, label_smoothing=0.1)
    close(smoothed([0], logits=[[0, 0, -np.inf]]), np.log(2))
    close(smoothed([2], logits=[[0, 0, -np.inf]]), np.inf)


@pytest.mark.thorough
def test_smoothing_of_sigmoids_and_of_probabilities():
    smoothed = partial(jm.cross_entropy, label_smoothing=0.1)
    close(smoothed([0, 1, 1], logits=[-np.inf, np.inf, 0]), np.log(2) / 3)
    close(smoothed([1], logits=[-np.inf]), np.inf)
    close(smoothed([0], y_proba=[[0.5, 0.5, 0]]), np.inf)


def test_what_is_still_bad():
    with pytest.raises(ValueError, match="NaN or infinity"):
        jm.roc_auc_score([0, 1], [0, np.nan])
    with pytest.raises(ValueError, match="reaches every threshold"):
        jm.threshold_at([0, 1], [np.inf, 1], fpr=0)


@pytest.mark.thorough
def test_delong_takes_it():
    y, score = [0, 1, 0, 1, 0], np.array([-np.inf, -np.inf, 0.4, 0.9, -np.inf])
    close(jm.delong(y, score)[:3], jm.delong(y, np.maximum(score, -9))[:3])
