"""Which class is positive, and which class a model's column is for."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy.special import logit

import jaxmetrics as jm
from tests import ways
from tests.resolver import resolved
from tests.ways import close

J = jnp.asarray
ILL = np.array([1, 0, 0, 1, 0, 1, 0, 0], bool)
P = np.array([0.9, 0.2, 0.6, 0.4, 0.1, 0.8, 0.3, 0.7])  # The chance of being ill.
RIGHT = {
    jm.roc_auc_score: sk.roc_auc_score(ILL, P),
    jm.average_precision_score: sk.average_precision_score(ILL, P),
    jm.brier_score_loss: sk.brier_score_loss(ILL, P),
    jm.f1_score: sk.f1_score(ILL, P > 0.5),
    jm.recall_score: sk.recall_score(ILL, P > 0.5),
}
UNNAMED = {
    jm.accuracy_score: sk.accuracy_score(ILL, P > 0.5),
    jm.matthews_corrcoef: sk.matthews_corrcoef(ILL, P > 0.5),
    jm.log_loss: sk.log_loss(ILL, P),
    jm.cross_entropy: sk.log_loss(ILL, P),
}
LABELS = [("ill", "well"), ("sick", "fine"), (1, 2), (2, 1)]


def metrics_for(positive):
    named = {fn.__name__: partial(fn, pos_label=positive) for fn in RIGHT}
    return named | {fn.__name__: fn for fn in UNNAMED}


WANT = {fn.__name__: value for fn, value in (RIGHT | UNNAMED).items()}


@pytest.mark.parametrize(
    ("positive", "negative", "form"),
    [("ill", "well", "y_proba"), ("sick", "fine", "y_proba"), (1, 2, "y_proba"), (0, 5, "logits")],
)
@pytest.mark.thorough
def test_one_column_is_for_the_class_that_the_metrics_name(positive, negative, form):
    y, column = np.where(ILL, positive, negative), {form: P if form == "y_proba" else logit(P)}
    metrics = metrics_for(positive)
    found = jm.bootstrap(metrics, y, **column, key=0, n_resamples=8)
    assert {name: x.value for name, x in found.items()} == pytest.approx(WANT)
    by_group = jm.grouped(metrics)(y, **column, groups=["all"] * len(y))
    assert {name: x["all"] for name, x in by_group.items()} == pytest.approx(WANT)


@pytest.mark.parametrize(("positive", "negative"), [(1, 2), (-3, 5)])
@pytest.mark.thorough
def test_a_stream_reads_the_column_alike(positive, negative):
    y = np.where(ILL, positive, negative)
    for name, metric in metrics_for(positive).items():
        if isinstance(metric, partial):
            state = jm.stream(metric, capacity=8).update(J(y), y_proba=J(P))
            close(state.compute(host=True), WANT[name])


def test_the_better_model_wins_when_the_positive_is_the_lesser_string():
    y, models = np.where(ILL, "fraud", "ok"), {"good": P, "bad": 1 - P}
    brier, options = partial(jm.brier_score_loss, pos_label="fraud"), {"key": 0, "n_resamples": 8}
    gap = sk.brier_score_loss(ILL, P) - sk.brier_score_loss(ILL, 1 - P)
    close(jm.compare(brier, y, P, 1 - P, form="y_proba", **options).difference, gap)
    board = jm.leaderboard({"brier": brier}, y, models, form="y_proba", **options)
    assert str(board).index("good") < str(board).index("bad")


def test_metrics_that_name_different_classes_cannot_share_a_column():
    metrics = {x: partial(jm.recall_score, pos_label=x) for x in ("ill", "well")}
    y = np.where(ILL, "ill", "well")
    with pytest.raises(ValueError, match="same pos_label"):
        jm.bootstrap(metrics, y, y_proba=P, key=0)
    both = jm.grouped(metrics)(y, y_proba=np.c_[P, 1 - P], groups=np.zeros(8, int))
    close([both["ill"][0], both["well"][0]], [2 / 3, 3 / 5])


@pytest.mark.thorough
@pytest.mark.parametrize("metric", RIGHT, ids=lambda fn: fn.__name__)
def test_with_pos_label_zero_a_shared_column_is_refused(metric):
    named, y, z = partial(metric, pos_label=0), 1 - ILL, logit(P)
    with pytest.raises(ValueError, match="class 0 or for class 1"):
        named(y, logits=z)
    close(named(y, logits=np.c_[0 * z, -z]), RIGHT[metric])
    close(named(y, logits=pd.Series(z, name="logit_0")), RIGHT[metric])


OF_SCORES = pytest.mark.parametrize("metric", list(RIGHT)[:3], ids=lambda fn: fn.__name__)


@OF_SCORES
@pytest.mark.parametrize(("positive", "negative"), LABELS)
def test_both_columns_of_predict_proba(metric, positive, negative):
    y, named = np.where(ILL, positive, negative), partial(metric, pos_label=positive)
    place = sorted([positive, negative]).index(positive)
    in_order = np.c_[P, 1 - P] if place == 0 else np.c_[1 - P, P]
    frame = {positive: P, negative: 1 - P}
    polars = pl.DataFrame({str(name): x for name, x in frame.items()})
    for scores in P, in_order, pd.DataFrame(frame), polars:
        schema, arrays, kind = resolved(named, y, scores)
        scores_both_columns = metric is jm.brier_score_loss and scores is not P
        if not scores_both_columns:
            assert (schema.positive, kind.pos_label) == (positive, place)
        assert (arrays.y_true == place).tolist() == ILL.tolist()
        assert arrays.y_pred.tolist() == (P if scores is P else in_order).tolist()


@ways.ANY_LABELS
@OF_SCORES
def test_both_columns_of_predict_proba_in_a_whole_call(metric, way):
    for positive, negative in LABELS[:2]:  # The lesser label is positive, and then the greater.
        y, named = np.where(ILL, positive, negative), partial(metric, pos_label=positive)
        for scores in P, pd.DataFrame({positive: P, negative: 1 - P}):
            close(way(named, y, scores), RIGHT[metric])


@pytest.mark.parametrize(("positive", "negative"), [(2, 1), (1, -1)])
@pytest.mark.thorough
def test_a_stream_finds_the_positives_column_by_its_name(positive, negative):
    empty = jm.stream(partial(jm.roc_auc_score, pos_label=positive), capacity=8)
    frame = pd.DataFrame({positive: P, negative: 1 - P})
    state = empty.update(np.where(ILL, positive, negative), frame)
    close(state.compute(host=True), RIGHT[jm.roc_auc_score])


@pytest.mark.parametrize("name", ["ill", " Ill", "p_ill", "P(ill)", "ill_proba", "y_score_ill"])
def test_a_column_is_for_the_class_that_it_is_called_after(name):
    y, column = np.where(ILL, "ill", "well"), pd.DataFrame({name: P})
    auc = resolved(jm.roc_auc_score, y, column).schema
    loss = resolved(jm.log_loss, y, pl.Series(name, P)).schema
    accuracy = resolved(jm.accuracy_score, y, logits=logit(column)).schema
    assert auc.column_class == loss.column_class == accuracy.column_class == "ill"
    assert auc.positive == loss.positive == "ill"
    with pytest.raises(ValueError, match="called after"):
        resolved(partial(jm.roc_auc_score, pos_label="well"), y, column)


@ways.ANY_LABELS
def test_a_column_that_is_called_after_a_class_in_a_whole_call(way):
    y, column = np.where(ILL, "ill", "well"), pd.DataFrame({"p_ill": P})
    close(way(jm.roc_auc_score, y, column), RIGHT[jm.roc_auc_score])
    close(way(jm.log_loss, y, pl.Series("p_ill", P)), UNNAMED[jm.log_loss])
    close(way(jm.accuracy_score, y, logits=logit(column)), UNNAMED[jm.accuracy_score])


def test_numbered_columns_are_models_unless_they_add_up():
    auc = RIGHT[jm.roc_auc_score]
    report = jm.evaluate(jm.roc_auc_score, 1 * ILL, pd.DataFrame({"p0": P, "p1": P}))
    close([x.value for x in report.entries], [auc, auc])
    report = jm.evaluate(jm.roc_auc_score, ILL, pd.DataFrame({"p1": P, "p0": 1 - P}))
    close([x.value for x in report.entries], [auc])


@pytest.mark.thorough
def test_two_logits_are_not_taken_for_probabilities():
    z = np.c_[np.arange(8.0), np.arange(8.0) + logit(P)]
    for hold in np.asarray, J:
        close(jm.roc_auc_score(hold(ILL), logits=hold(z)), RIGHT[jm.roc_auc_score])
    with pytest.raises(ValueError, match="Are these logits"):
        jm.roc_auc_score(ILL, z)
    assert jnp.isnan(jm.roc_auc_score(J(ILL), J(z)))


def test_a_positive_that_does_not_occur_is_refused():
    with pytest.raises(ValueError, match="pos_label='sick' is not among"):
        jm.roc_auc_score(np.where(ILL, "ill", "well"), P, pos_label="sick")
