"""`num_relevant`, `class_weight`, and dicts of losses, by every route."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxmetrics as jm
from tests import oracles
from tests.matrix import assert_same
from tests.ways import close

J, thorough, rng = jnp.asarray, pytest.mark.thorough, np.random.default_rng(0)
HITS, SCORES = (rng.random((30, 4)) < 0.4).astype(int), rng.normal(size=(30, 4))
TOTAL = HITS.sum(1) + rng.integers(0, 9, 30)
Y, Z, WEIGHTS = rng.integers(0, 3, 30), rng.normal(size=(30, 3)), np.array([0.01, 0.05, 0.2])


@pytest.mark.parametrize(
    "name",
    ["recall_at_k"]
    + [
        pytest.param(x, marks=thorough)
        for x in ("ndcg_score", "average_precision_at_k", "r_precision")
    ],
)
def test_lists_that_hold_only_what_was_retrieved(name):
    cut = {} if name == "r_precision" else {"k": 3}
    metric, want = (
        partial(getattr(jm, name), **cut),
        oracles.OWN[name](HITS, SCORES, num_relevant=TOTAL, **cut),
    )
    close(metric(HITS, SCORES, num_relevant=pd.Series(TOTAL)), want)
    close(jax.jit(metric)(HITS, SCORES, num_relevant=TOTAL), want)
    long = {"groups": np.arange(120) // 4, "num_relevant": TOTAL.repeat(4)}
    close(jm.grouped(metric, average="macro")(HITS.ravel(), SCORES.ravel(), **long), want)


@thorough
def test_num_relevant_stays_with_its_rows():
    recall = partial(jm.recall_at_k, k=4)
    each, own = HITS.sum(1) / np.maximum(TOTAL, 1), partial(recall, num_relevant=TOTAL)
    state = jm.stream({"recall": recall, "of 20": partial(recall, num_relevant=20)})
    close(state.update(HITS, SCORES).compute(host=True)["of 20"], HITS.sum(1).mean() / 20)
    state = jm.stream(recall)
    for rows in slice(10), slice(10, 30):
        state = state.update(HITS[rows], J(SCORES[rows]), num_relevant=TOTAL[rows])
    close(state.compute(), each.mean())
    close(jm.per_sample(own)(HITS, SCORES), each)
    report = jm.evaluate(own, HITS, SCORES, by=np.arange(30) % 2)
    close([x.value for x in report.entries], [each[::2].mean(), each[1::2].mean()])
    got, want = jm.bootstrap(own, HITS, SCORES, key=0), jm.bootstrap(jm.summary.mean, each, key=0)
    close(got.standard_error, want.standard_error)


@pytest.mark.parametrize("loss", [jm.cross_entropy, pytest.param(jm.focal_loss, marks=thorough)])
def test_class_weight_is_a_weight_for_each_row(loss):
    want = oracles.OWN[loss.__name__](Y, Z, sample_weight=WEIGHTS[Y])
    close(loss(Y, logits=Z, class_weight=WEIGHTS), want)
    names = np.array(["a", "b", "c"])
    close(loss(names[Y], logits=Z, class_weight={"c": 0.2, "a": 0.01, "b": 0.05}), want)
    close(loss(np.eye(3)[Y], logits=Z, class_weight=WEIGHTS, multilabel=False), want)
    binary = oracles.OWN[loss.__name__](Y % 2, Z[:, 0], sample_weight=1 + 4 * (Y % 2))
    close(loss(Y % 2, logits=Z[:, 0], class_weight={1: 5, 0: 1}), binary)
    for_the_first = pd.Series(-Z[:, 0], name="a")
    close(loss(names[Y % 2], logits=for_the_first, class_weight={"a": 1, "b": 5}), binary)


@thorough
def test_class_weight_by_every_route():
    loss, rows = partial(jm.cross_entropy, class_weight=WEIGHTS), {"sample_weight": WEIGHTS[Y]}
    groups = {"groups": np.arange(30) % 4}
    for change, more in (jm.per_sample, {}), (partial(jm.grouped, average="weighted"), groups):
        want = change(jm.cross_entropy)(Y, logits=Z, **rows, **more)
        close(change(loss)(Y, logits=Z, **more), want)
    got = jm.bootstrap(loss, Y, logits=Z, key=0)
    assert_same(got, jm.bootstrap(jm.cross_entropy, Y, logits=Z, key=0, **rows))
    state = jm.stream({"weighted": loss, "plain": jm.cross_entropy}, num_classes=3)
    want = {
        "weighted": jm.cross_entropy(Y, logits=Z, **rows),
        "plain": jm.cross_entropy(Y, logits=Z),
    }
    assert_same(state.update(Y, logits=Z).compute(), want)
    got = jax.value_and_grad(lambda k: loss(J(Y), logits=jm.linear_logits(J(Z), k)))(jnp.eye(3))
    plain = jax.value_and_grad(lambda k: jm.cross_entropy(J(Y), logits=J(Z) @ k, **rows))
    assert_same(got, plain(jnp.eye(3)))


@thorough
@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_the_soft_f1_loss_is_one_less_the_smooth_f1(average):
    smooth = jm.smooth(partial(jm.f1_score, average=average))
    close(jm.soft_f1_loss(Y, logits=Z, average=average), 1 - smooth(Y, logits=Z))
    table = {"logits": SCORES, "multilabel": True}
    close(jm.soft_f1_loss(HITS, average=average, **table), 1 - smooth(HITS, **table))


def test_a_dict_of_losses():
    assert jm.summary.mean({"a": [1, 3], "b": 5}) == {"a": 2, "b": 5}
    step = jax.jit(lambda state, x: state.update({"b": 2 * x, "a": x}))
    named = jm.stream({x: jm.stream(jm.summary.mean) for x in "ab"})
    for empty in jm.stream(jm.summary.mean), named:
        state = named.from_state_dict(step(step(empty, 1.0), 3.0).to_state_dict())
        assert state.compute(host=True) == {"a": 2, "b": 4}


@thorough
def test_means_of_one_array_are_streamed_and_resampled():
    size, x = jm.mean_metric(lambda x, power=1: abs(x) ** power, name="size"), SCORES[:, 0]
    close(jm.stream(size).update(x[:9]).update(J(x[9:])).compute(), abs(x).mean())
    want = jm.bootstrap(jm.summary.mean, abs(x), key=0)
    assert_same(jm.bootstrap(size, x, key=0), want)
    assert_same(jm.bootstrap(jm.summary.mean, {"a": abs(x), "b": x}, key=0)["a"], want)
    keyed = jm.stream(jm.summary.mean, key=0)
    assert_same(keyed.update({"a": x}).intervals()["a"], keyed.update(x).intervals())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jm.recall_at_k([[1, 1]], [[2, 1]], k=1, num_relevant=1), "at least the number"),
        (lambda: jm.recall_at_k([[1, 1]], [[2, 1]], k=1, num_relevant=[2, 3]), "one for each row"),
        (lambda: jm.ndcg_score([[2, 1]], [[2, 1]], num_relevant=5), "grades other than 0 and 1"),
        (lambda: jm.stream(partial(jm.recall_at_k, k=1, num_relevant=TOTAL)), "Pass it to update"),
        (
            lambda: jm.evaluate(
                partial(jm.r_precision, num_relevant=TOTAL), "y", "p", data=iter([])
            ),
            "the name of a column",
        ),
        (lambda: jm.cross_entropy(Y, logits=Z, class_weight=[1, 2]), "there are 3 classes"),
        (
            lambda: jm.cross_entropy([0], logits=[0], class_weight={"x": 1, "y": 2}),
            "not the classes",
        ),
        (
            lambda: jm.focal_loss(HITS, logits=SCORES, multilabel=True, class_weight=[1] * 4),
            "no one class",
        ),
        (
            lambda: jm.stream(jm.summary.mean).update(1.0).update({"a": 1.0}).compute(host=True),
            "a dict every time",
        ),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
