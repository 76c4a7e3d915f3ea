"""On a 2 × 2 mesh, devices exchange a few numbers a row or the state, and never the logits."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import jaxmetrics as jm
from jaxmetrics.inputs.kinds import labels
from tests import matrix
from tests.matrix import CASES, Case, assert_same, each
from tests.meshes import largest_exchange, square_mesh

SAMPLES, WIDTH = (8, 16), 256
PER_ROW = 24  # Of a row's 256 numbers.
BY_SAMPLES, BY_CLASSES = ("x", "y", None), (None, "x", "y")


def placed(arrays, spec, kind):
    mesh = square_mesh(kind)
    return [jax.device_put(x, NamedSharding(mesh, P(*spec[: x.ndim]))) for x in arrays]


def assert_stays_put(fn, arrays, spec, kind, state=0):
    want, arrays = jax.jit(fn)(*arrays), placed(arrays, spec, kind)
    with jax.set_mesh(square_mesh(kind)):
        compiled = jax.jit(fn).lower(*arrays).compile()
        assert largest_exchange(compiled) <= max(PER_ROW * np.prod(SAMPLES), state + 1)
        assert_same(compiled(*arrays), want, rtol=1e-4)


def has_a_constant_state(case):
    try:
        case.stream(capacity=None)
    except ValueError:
        return False
    return True


def ranks_whole_rows(case):
    """Or multiplies them by a matrix. Every entry of a row must then meet every other."""
    by_samples = case.chosen.get("average") == "samples" and case.name != "f1_score"
    has_no_cut = "k" in case.definition.defaults and case.options.get("k") is None
    return by_samples or has_no_cut or case.name.startswith(("label_ranking", "r_prec", "bayes"))


WIDE = [x for x in CASES if x.layout in ("multiclass", "multilabel", "multioutput", "signals")]
WIDE += [Case("ndcg_score", "multilabel", {"k": 3, "ignore_ties": x}) for x in (False, True)]
WIDE = [x for x in WIDE if "class_weight" not in x.chosen]
WIDE += [Case("cross_entropy", "multiclass", {"class_weight": range(WIDTH)})]
WIDE += [Case(x, "multioutput") for x in ("mean_squared_error", "mean_absolute_error")]


@each(WIDE, quick=lambda case: False, sampled=True)
def test_a_metric_and_its_gradient(case, monkeypatch):
    if not has_a_constant_state(case):
        pytest.skip("It sorts all rows, which brings them together.")
    monkeypatch.setattr(matrix, "CLASSES", WIDTH)
    monkeypatch.setattr(matrix, "OUTPUTS", WIDTH)
    data = case.data(rows=np.prod(SAMPLES), ties=False)
    y, guess = (jnp.asarray(x).reshape(*SAMPLES, *x.shape[1:]) for x in data)
    fn = partial(case, sample_ndim=2)
    if isinstance(case.definition.kind, labels.Labels) and case.layout == "multiclass":
        guess = jax.nn.one_hot(guess, WIDTH)
        fn = lambda y, z: case.metric(y, logits=z, sample_ndim=2)  # noqa: E731
    elif case.definition.smooth == "already":
        fn = jax.value_and_grad(lambda *x: jax.tree.leaves(case(*x, sample_ndim=2))[0].sum(), 1)
    state = max(x.size for x in jax.tree.leaves(case.stream(capacity=None)))
    for spec in (BY_SAMPLES,) if ranks_whole_rows(case) else (BY_SAMPLES, BY_CLASSES):
        assert_stays_put(fn, (y, guess), spec, AxisType.Auto, state)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (AxisType.Auto, BY_SAMPLES),
        pytest.param(AxisType.Auto, BY_CLASSES, marks=pytest.mark.thorough),
        pytest.param(AxisType.Explicit, BY_SAMPLES, marks=pytest.mark.thorough),
        pytest.param(AxisType.Explicit, BY_CLASSES, marks=pytest.mark.thorough),
        pytest.param(AxisType.Explicit, (None, None, ("x", "y")), marks=pytest.mark.thorough),
    ],
)
@pytest.mark.thorough
def test_a_training_step(kind, spec):
    rng = np.random.default_rng(0)
    y, mask = rng.integers(0, WIDTH, SAMPLES), rng.random(SAMPLES) < 0.8
    z = np.float32(rng.integers(0, 40, (*SAMPLES, WIDTH))) / 4  # With ties among the best.
    metrics = {
        "perplexity": jm.perplexity,
        "accuracy": jm.accuracy_score,
        "F1": partial(jm.f1_score, average="macro"),
        "top 5": partial(jm.top_k_accuracy_score, k=5),
        "recall": partial(jm.recall_at_k, k=3),
    }

    def step(y, z, mask):
        rows = {"where": mask, "sample_ndim": 2}
        loss = jax.value_and_grad(lambda z: jm.cross_entropy(y, logits=z, **rows))(z)
        return loss, jm.stream(metrics, num_classes=WIDTH).update(y, logits=z, **rows).compute()

    assert_stays_put(step, (y, z, mask), spec, kind)
