"""A mask of the prediction's shape: in direct calls, streams, groups and resamples."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose

import jaxmetrics as jm
from jaxmetrics.inputs.kinds import ranked_lists
from tests.matrix import ROWS, VARIANTS, Case, assert_same, each, poisoned, weights
from tests.ways import UNDEFINED

J = jnp.asarray
# As in scikit-learn, the columns of these are the classes of one choice.
OF_CLASSES = "log_loss", "d2_log_loss_score", "brier_score_loss", "d2_brier_score"
TABLES = [x for x in VARIANTS if x.layout in ("multioutput", "multilabel") and not x.chosen]
PLAIN = [x for x in TABLES if x.name not in OF_CLASSES]
BY_OUTPUT = [x for x in PLAIN if "multioutput" in x.definition.defaults]
BY_LABEL = [x for x in PLAIN if None in getattr(x.definition.rules.get("average"), "values", ())]
BY_ROW = """accuracy_score zero_one_loss exact_match coverage_error label_ranking_loss
label_ranking_average_precision_score cosine_similarity"""
OTHERS = [
    x
    for x in PLAIN
    if x not in BY_OUTPUT + BY_LABEL
    and x.name not in BY_ROW.split()
    and not isinstance(x.definition.kind, ranked_lists.Lists)
]
ONE_OF_EACH = [
    Case("mean_absolute_error", "multioutput"),
    Case("r2_score", "multioutput"),
    Case("median_absolute_error", "multioutput"),
    Case("f1_score", "multilabel"),
    Case("f1_score", "multilabel", {"average": "samples"}),
    Case("roc_auc_score", "multilabel"),
    Case("average_precision_score", "multilabel", {"average": "micro"}),
    Case("cross_entropy", "multilabel"),
]


def with_holes(case):
    """Data with bad values in the absent cells. One row has no cell at all."""
    y, p = case.data()
    where = np.random.default_rng(5).random(y.shape) < 0.75
    where[3] = False
    return poisoned(y, where), poisoned(p, where), where


def quick(case):
    return str(case) == "r2_score-multioutput"


@each(BY_OUTPUT + BY_LABEL, quick)
def test_a_column_is_scored_on_its_other_rows(case):
    (y, p, where), w = with_holes(case), weights()
    option = {"multioutput": "raw_values"} if case in BY_OUTPUT else {"average": None}
    by_column = Case(case.name, case.layout, option)
    got = by_column(y, p, where=where, sample_weight=w)
    for column, keep in enumerate(where.T):
        want = by_column.expected(*(x[keep] for x in case.data()), sample_weight=w[keep])
        assert_same(*(jax.tree.map(lambda x, i=column: x[i], x) for x in (got, want)))


@each([x for x in PLAIN if x.name in BY_ROW.split()] + [ONE_OF_EACH[4]])
def test_a_row_is_scored_on_its_other_cells(case):
    y, p, where = with_holes(case)
    rows = np.flatnonzero(where.sum(1) == 2)
    short = (x[rows][where[rows]].reshape(-1, 2) for x in (y, p))
    assert_same(case(y[rows], p[rows], where=where[rows]), case.expected(*short))


@each(OTHERS)
@UNDEFINED
def test_in_the_rest_a_mask_of_whole_rows_means_the_same_by_cell(case):
    y, p, where = with_holes(case)
    rows = where.all(1)
    cells = np.broadcast_to(rows[:, None], where.shape)
    assert_same(
        case(y, p, where=cells, sample_weight=weights()),
        case.expected(y[rows], p[rows], sample_weight=weights()[rows]),
    )


@each(ONE_OF_EACH, quick)
def test_streams_groups_and_resamples_agree_with_direct_calls(case):
    y, p, where = with_holes(case)
    halves = [np.arange(ROWS) % 2 == i for i in (0, 1)]
    state = case.stream()
    for half in halves:
        state = state.update(J(y[half]), J(p[half]), where=J(where[half], int))
    assert_same(state.compute(), case(y, p, where=where))
    by_half = jm.grouped(case.metric, num_groups=2)
    want = np.array([case(y[half], p[half], where=where[half]) for half in halves])
    assert_same(case.call(by_half, y, p, where=where, groups=halves[1]), want)


@each(ONE_OF_EACH, quick=lambda case: False)
def test_a_resample_is_a_call_on_its_rows(case):
    y, p, where = with_holes(case)

    def foreign(y, p, where):
        return case(y, p, where=where)

    got, want = (
        jm.bootstrap(x, y, p, where=where, key=0, n_resamples=15, method="percentile")
        for x in (case.metric, foreign)
    )
    assert_same(got[:3], want[:3])


@each([x for x in ONE_OF_EACH + OTHERS if x.definition.smooth == "already"], quick)
def test_an_absent_cell_reaches_no_gradient(case):
    y, p, where = with_holes(case)
    slope = jax.jit(jax.grad(lambda p: case(J(y), p, where=J(where))))(J(p))
    assert np.isfinite(slope).all() and not slope[~where].any() and slope[where].any()


def test_missing_cells_by_output():
    y, p = J([[1, 2], [3, jnp.nan], [5, 6]]), J([[2.0, 2], [3, 0], [2, 10]])
    where = J([[1, 1], [1, 0], [1, 1]])
    assert_allclose(jm.mean_absolute_error(y, p, where=where, multioutput="raw_values"), [4 / 3, 2])


def test_a_column_with_no_cell_is_nan_and_left_out_of_averages():
    y, p, where = [[1, 1], [0, 1], [1, 0]], [[1, 0], [1, 0], [1, 1]], [[1, 0]] * 3
    assert_allclose(jm.f1_score(y, p, where=where, average=None), [0.8, np.nan])
    assert jm.f1_score(y, p, where=where, average="macro") == pytest.approx(0.8)
    assert jm.mean_squared_error(y, p, where=where) == pytest.approx(1 / 3)


@pytest.mark.thorough
def test_pooled_metrics_count_each_present_cell_once():
    y, s, where = with_holes(Case("roc_auc_score", "multilabel"))
    w = np.random.default_rng(0).integers(1, 5, y.shape)
    for ours, theirs, p in [
        (partial(jm.roc_auc_score, average="micro"), sk.roc_auc_score, s),
        (partial(jm.f1_score, average="micro"), sk.f1_score, s > 0.5),
        (jm.hamming_loss, sk.hamming_loss, s > 0.5),
        (partial(jm.cross_entropy, multilabel=True), sk.log_loss, s),
    ]:
        given = {"logits": np.log(p / (1 - p))} if theirs is sk.log_loss else {}
        got = ours(y, *(() if given else (p,)), **given, where=where, sample_weight=w)
        assert got == pytest.approx(theirs(y[where], p[where], sample_weight=w[where]))


def test_weights_by_cell():
    errors = partial(jm.mean_absolute_error, [[0, 0], [0, 0]], [[1, 2], [5, 4]])
    assert_allclose(errors(sample_weight=[[3, 0], [1, 1]], multioutput="raw_values"), [2, 4])


def test_bad_masks_are_named():
    with pytest.raises(ValueError, match="classes of one choice"):
        jm.cross_entropy([0, 1], logits=np.eye(2), where=np.eye(2, dtype=bool))
    with pytest.raises(ValueError, match="only 0 and 1"):
        jm.mean_squared_error(np.eye(2), np.eye(2), where=[[1, 2], [0, 1]])
    with pytest.raises(ValueError, match="for each cell"):
        jm.mean_squared_error(np.eye(2), np.eye(2), where=np.ones((2, 3), bool))
