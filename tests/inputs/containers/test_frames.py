"""Data frames are matched by name, and ordered categories keep their order."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy import stats

import jaxmetrics as jm
from tests import ways
from tests.resolver import resolved
from tests.ways import close

FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
LEVELS = ["low", "mid", "high"]
TRUTH, GUESS = np.array([[0, 1, 2, 0, 2, 1, 2], [0, 2, 2, 1, 1, 1, 0]])
PROBA = np.array([[7, 2, 1], [1, 8, 1], [2, 2, 6], [3, 5, 2], [5, 1, 4], [3, 3, 4], [1, 2, 7]]) / 10
ORDERED = {
    "pandas": lambda codes, levels=LEVELS: pd.Categorical.from_codes(codes, levels, ordered=True),
    "polars": lambda codes: pl.Series(np.take(LEVELS, codes), dtype=pl.Enum(LEVELS)),
    "numbers": lambda codes: ORDERED["pandas"](codes, [1, 2, 0]),
}


def by_name(frame, names, table):
    return frame(dict(zip(names, np.transpose(table), strict=True)))


OF_COLUMNS = pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", {"multi_class": "ovr"}),
        ("log_loss", {}),
        ("top_k_accuracy_score", {"k": 1}),
    ],
)


@FRAMES
@OF_COLUMNS
def test_columns_named_by_class(name, options, frame):
    metric, truth = partial(getattr(jm, name), **options), np.take(LEVELS, TRUTH)
    schema, arrays, _ = resolved(metric, truth, by_name(frame, LEVELS, PROBA))
    assert schema.classes == ("high", "low", "mid")
    assert np.take(schema.classes, arrays.y_true).tolist() == truth.tolist()
    assert arrays.y_pred.tolist() == PROBA[:, [2, 0, 1]].tolist()


@ways.ANY_LABELS
@OF_COLUMNS
def test_columns_named_by_class_in_a_whole_call(name, options, way):
    metric, want = partial(getattr(jm, name), **options), getattr(sk, name)(TRUTH, PROBA, **options)
    close(way(metric, np.take(LEVELS, TRUTH), by_name(pd.DataFrame, LEVELS, PROBA)), want)


@ways.ALL
@FRAMES
def test_logits_named_by_number(frame, way):
    logits = by_name(frame, ["2", "0", "1"], np.log(PROBA[:, [2, 0, 1]]))
    for metric, want in {
        jm.cross_entropy: sk.log_loss(TRUTH, PROBA),
        jm.accuracy_score: sk.accuracy_score(TRUTH, PROBA.argmax(1)),
    }.items():
        close(way(metric, TRUTH, logits=logits, stream={"num_classes": 3}), want)
        if way is ways.direct:
            close(metric(jnp.asarray(TRUTH), logits=logits), want)


@pytest.mark.thorough
def test_a_named_class_may_be_absent_from_the_truth():
    keep, scores = TRUTH != 1, by_name(pd.DataFrame, LEVELS, PROBA)
    want = sk.log_loss(TRUTH[keep], PROBA[keep], labels=range(3))
    close(jm.log_loss(np.take(LEVELS, TRUTH[keep]), scores[keep]), want)
    close(jm.cross_entropy(np.take(LEVELS, TRUTH[keep]), logits=np.log(scores[keep])), want)


@pytest.mark.parametrize(
    ("truth", "names"),
    [
        ([False, True, False], ["true", "false"]),
        ([0, 1, 0], ["1.0", "0.0"]),
        ([1.0, 2.0, 1.0], ["2", "1"]),
        (["1", "2", "1"], [2, 1]),
        ([b"a", b"b", b"a"], ["b", "a"]),
    ],
)
def test_a_name_may_spell_its_class(truth, names):
    scores = pd.DataFrame([[0.1, 0.9], [0.9, 0.1], [0.2, 0.8]], columns=names)
    schema, arrays, _ = resolved(jm.roc_auc_score, truth, scores)
    assert (schema.classes, schema.positive) == (tuple(truth[:2]), truth[1])
    assert arrays.y_true.tolist() == [0, 1, 0]
    assert arrays.y_pred[:, 1].tolist() == [0.1, 0.9, 0.2]


def test_a_name_that_spells_its_class_in_a_whole_call():
    scores = pd.DataFrame([[0.1, 0.9], [0.9, 0.1], [0.2, 0.8]], columns=["true", "false"])
    assert jm.roc_auc_score([False, True, False], scores) == 1


@FRAMES
@pytest.mark.thorough
def test_classes_that_are_numbered_from_one(frame):
    logits = frame({"2": [0.0, 9], "1": [9.0, 0], "3": [0.0, 0]})
    assert jm.accuracy_score([1, 2], logits=logits) == 1
    for loss in jm.cross_entropy, jm.log_loss:
        close(loss([1, 2], logits=logits), np.log1p(2 * np.exp(-9)))
    with pytest.raises(ValueError, match="classes="):
        jm.stream(jm.accuracy_score).update([1, 2], logits=logits)


@pytest.mark.thorough
def test_the_frames_of_several_fits():
    truth = pd.DataFrame({"a": [1], "b": [5]})
    turned = truth[["b", "a"]]
    parts = jm.bias_variance_decomposition(truth, [turned + 1, truth + 3], y_noiseless=turned)
    assert parts == (5, 4, 1, 0)


@ways.ALL
@FRAMES
def test_outputs_in_another_order(frame, way):
    truth, guess = frame({"a": [1, 2], "b": [50, 70]}), frame({"b": [50, 72], "a": [1, 2]})
    by_output = partial(jm.mean_absolute_error, multioutput="raw_values")
    close(way(by_output, truth, guess, stream={"num_outputs": 2}), [0, 1])
    where = frame({"b": [False, True], "a": [True, True]})
    close(way(by_output, truth, guess, where=where, stream={"num_outputs": 2}), [0, 2])


def test_a_stream_holds_later_frames_to_the_first_ones_names():
    by_output = partial(jm.mean_absolute_error, multioutput="raw_values")
    errors = pd.DataFrame({"a": [1.0], "b": [10.0]})
    state = jm.stream(by_output, num_outputs=2).update(errors, 0 * errors)
    turned = errors[["b", "a"]]
    close(state.update(errors, 0 * turned).compute(host=True), [1, 10])
    weighted = jm.stream(partial(jm.mean_absolute_error, multioutput=errors.iloc[0]))
    for call in (
        lambda: state.update(turned, 0 * turned),
        lambda: state.merge(state.reset().update(turned, 0 * turned)),
        lambda: jax.jit(lambda x: x)(state).update(turned, 0 * turned),
        lambda: state.from_state_dict(state.to_state_dict()).update(turned, 0 * turned),
        lambda: jax.jit(lambda x: x.update(turned, 0 * turned))(state).compute(host=True),
    ):
        with pytest.raises(ValueError, match="different orders"):
            call()
    close(weighted.update(turned, 0 * turned).compute(host=True), 101 / 11)


@pytest.mark.thorough
def test_a_null_is_masked_by_its_name():
    truth = pd.DataFrame({"a": [1, 2], "b": [50, 70]})
    guess = pd.DataFrame({"b": [None, 72], "a": [1, 2]}, dtype="Int64")
    close(jm.mean_absolute_error(truth, guess, where=[[1, 0], [1, 1]]), 1)
    with pytest.raises(ValueError, match="y_pred holds NaN"):
        jm.mean_absolute_error(truth, guess, where=[[0, 1], [1, 1]])


def test_costs_follow_the_order_of_the_categories_that_occur():
    costs, levels = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 0]]), [*LEVELS, "unused"]
    data = (ORDERED["pandas"](x, levels) for x in (TRUTH, GUESS))
    close(jm.cost_sensitive_error(*data, cost_matrix=costs), costs[TRUTH, GUESS].mean())


@pytest.mark.thorough
def test_options_that_have_names():
    truth, guess = pd.DataFrame({"a": [1.0], "b": [10.0]}), np.zeros((1, 2))
    weights = pd.Series({"b": 3.0, "a": 1.0})
    close(jm.mean_absolute_error(truth, guess, multioutput=weights), 31 / 4)
    costs = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 0]])
    named = pd.DataFrame(costs, index=LEVELS, columns=LEVELS).iloc[[2, 0, 1]]
    got = jm.cost_sensitive_error(*np.take(LEVELS, [TRUTH, GUESS]), cost_matrix=named)
    close(got, costs[TRUTH, GUESS].mean())


def test_names_that_only_partly_match_are_refused():
    truth, guess = pd.DataFrame({"a": [1], "b": [5]}), pd.DataFrame({"b": [5], "c": [1]})
    with pytest.raises(ValueError, match="only in part"):
        jm.mean_absolute_error(truth, guess)
    assert jm.mean_absolute_error(truth, guess.to_numpy()) == 4


@ways.ALL
def test_shuffled_indexes_are_refused(way):
    truth = pd.Series([1.0, 2, 4])
    with pytest.raises(ValueError, match="same labels in another order"):
        way(jm.mean_absolute_error, truth, truth[::-1])
    with pytest.raises(ValueError, match="sample_weight"):
        way(jm.mean_absolute_error, truth, [0, 0, 0], sample_weight=truth[::-1])
    close(way(jm.mean_absolute_error, truth, truth.set_axis([7, 8, 9])), 0)


@pytest.mark.parametrize("hold", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_keep_their_order(hold):
    truth, guess = hold(TRUTH), hold(GUESS)
    _, arrays, kind = resolved(partial(jm.cohen_kappa_score, weights="quadratic"), truth, guess)
    assert np.take(kind.labels, TRUTH).tolist() == arrays.y_true.tolist()
    assert np.take(kind.labels, GUESS).tolist() == arrays.y_pred.tolist()
    ranks = resolved(jm.spearman_corrcoef, truth, guess).arrays
    assert ranks.y_true.ravel().tolist() == TRUTH.tolist()
    assert ranks.y_pred.ravel().tolist() == GUESS.tolist()
    assert resolved(jm.roc_auc_score, TRUTH == 2, guess).arrays.y_pred.tolist() == GUESS.tolist()


@ways.ANY_LABELS
@pytest.mark.thorough
def test_ordered_categories_in_a_whole_call(way):
    truth, guess = ORDERED["pandas"](TRUTH), ORDERED["pandas"](GUESS)
    want = sk.cohen_kappa_score(TRUTH, GUESS, weights="quadratic")
    close(way(partial(jm.cohen_kappa_score, weights="quadratic"), truth, guess), want)
    close(way(jm.spearman_corrcoef, truth, guess), stats.spearmanr(TRUTH, GUESS).statistic)
    close(way(jm.roc_auc_score, TRUTH == 2, guess), sk.roc_auc_score(TRUTH == 2, GUESS))


@pytest.mark.parametrize("hold", ORDERED.values(), ids=ORDERED)
def test_where_classes_are_numbers_another_order_is_refused(hold):
    kappa = partial(jm.cohen_kappa_score, weights="quadratic")
    with pytest.raises(ValueError, match="order"):
        jm.stream(kappa, num_classes=3).update(hold(TRUTH), hold(GUESS))
    with pytest.raises(ValueError, match="order"):
        kappa(hold(TRUTH), jnp.asarray(GUESS))


@pytest.mark.thorough
def test_ranks_of_categories_beside_plain_text_or_other_categories():
    truth, text = ORDERED["pandas"](TRUTH), np.take(LEVELS, GUESS)
    kappa = partial(jm.cohen_kappa_score, weights="linear")
    close(kappa(truth, text), sk.cohen_kappa_score(TRUTH, GUESS, weights="linear"))
    with pytest.raises(ValueError, match="order their categories differently"):
        kappa(truth, ORDERED["pandas"](GUESS, ["mid", "low", "high"]))
    with pytest.raises(ValueError, match="must hold numbers"):
        jm.spearman_corrcoef(truth, pd.Categorical(text))


@pytest.mark.thorough
def test_each_column_of_a_frame_may_have_its_own_order():
    truth = pd.DataFrame(
        {"a": ORDERED["pandas"](TRUTH), "b": ORDERED["numbers"](TRUTH), "c": TRUTH}
    )
    guess = pd.DataFrame(dict.fromkeys("cba", GUESS))
    got = jm.spearman_corrcoef(guess, truth, multioutput="raw_values")
    close(got, [stats.spearmanr(TRUTH, GUESS).statistic] * 3)


@pytest.mark.thorough
def test_a_stream_ranks_every_batch_by_the_same_categories():
    state = jm.stream(jm.spearman_corrcoef, capacity=8).update(ORDERED["polars"](TRUTH), GUESS)
    close(state.compute(host=True), stats.spearmanr(TRUTH, GUESS).statistic)
    with pytest.raises(ValueError, match="different categories"):
        state.update(pd.Categorical(["high"], ordered=True), [2])


def test_unnamed_scores_beside_ordered_categories_need_their_order_said():
    truth, proba = ORDERED["pandas"](TRUTH), PROBA[:, np.argsort(LEVELS)]
    with pytest.raises(ValueError, match="which order"):
        jm.log_loss(truth, proba)
    close(jm.log_loss(truth, proba, labels=sorted(LEVELS)), sk.log_loss(TRUTH, PROBA))


def test_groups_come_in_the_order_of_their_categories():
    found = jm.grouped(jm.max_error)(TRUTH, GUESS, groups=ORDERED["polars"](TRUTH))
    assert list(found.items()) == [("low", 1), ("mid", 1), ("high", 2)]
