"""One state for a run: streams of streams, summaries, and decay."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import special

import jaxmetrics as jm
from tests.matrix import CASES, ROWS, assert_same, each
from tests.meshes import mesh

J = jnp.asarray
RNG = np.random.default_rng(0)
TOKENS, LOGITS = RNG.integers(-1, 5, (8, 2, 6)), np.float32(RNG.normal(size=(8, 2, 6, 5)))
NORMS = np.float32(RNG.gamma(2, size=8))


def run_state(**options):
    return jm.stream(
        {
            "tokens": jm.stream({"loss": jm.cross_entropy, "acc": jm.accuracy_score}),
            "grad": jm.stream(
                {"norm": jm.stream({"mean": jm.summary.mean, "max": jm.summary.max})}
            ),
        },
        **options,
    )


def step(state, batch):
    tokens, logits, norm = batch
    state = state.at["tokens"].update(tokens, logits=logits, where=tokens >= 0, sample_ndim=2)
    return state.at["grad"]["norm"].update(norm), None


@jax.jit
def run(state, *batches):
    return jax.lax.scan(step, state, batches)[0]


def expected():
    y, z = TOKENS[TOKENS >= 0], np.float64(LOGITS[TOKENS >= 0])
    return pytest.approx(
        {
            "tokens/loss": sk.log_loss(y, special.softmax(z, 1)),
            "tokens/acc": sk.accuracy_score(y, z.argmax(1)),
            "grad/norm/mean": NORMS.mean(),
            "grad/norm/max": NORMS.max(),
        }
    )


@pytest.mark.thorough
def test_heads_of_other_shapes_are_scanned_merged_stored_and_reset():
    empty = run_state()
    first, second = (run(empty, TOKENS[i::2], LOGITS[i::2], NORMS[i::2]) for i in (0, 1))
    state = empty.from_state_dict(first.to_state_dict()).merge(pickle.loads(pickle.dumps(second)))
    assert state.compute(flat=True) == expected()
    assert state.compute()["grad"]["norm"]["max"] == NORMS.max()
    after = state.at["tokens"].reset().compute(flat=True)
    assert np.isnan(after["tokens/acc"]) and after["grad/norm/max"] == NORMS.max()


@pytest.mark.thorough
def test_they_reduce_across_devices_and_stack_under_vmap():
    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=jax.P("data"), out_specs=jax.P())
    def whole(*batches):
        return run(run_state(varying="data"), *batches).all_reduce("data")

    assert whole(TOKENS, LOGITS, NORMS).compute(host=True, flat=True) == expected()
    stack = jax.vmap(lambda *batch: step(run_state(), batch)[0])(TOKENS, LOGITS, NORMS)
    assert_allclose(stack.compute(flat=True)["grad/norm/mean"], NORMS)


def test_mistakes_name_the_member():
    state = jm.stream({"a": jm.stream(jm.summary.max), "b": jm.stream(jm.summary.max)})
    with pytest.raises(TypeError, match=r"state\.at\[name\]"):
        state.update(1.0)
    with pytest.raises(KeyError, match="no member 'c'"):
        state.at["c"]
    with pytest.raises(ValueError, match=r"'b'.*NaN"):
        state.at["a"].update(1.0).at["b"].update(np.nan).compute(host=True)
    with pytest.raises(ValueError, match=r"'a'.*forget"):
        state.decay(0.5)
    with pytest.raises(TypeError, match="only streams"):
        jm.stream({"a": state, "b": jm.max_error})
    other = jm.stream({"a": jm.stream(jm.summary.max), "b": jm.stream(jm.summary.min)})
    with pytest.raises(ValueError, match="'b'"):
        state.merge(other)
    with pytest.raises(ValueError, match="'b'"):
        state.from_state_dict(other.to_state_dict())


SUMMARIES = {
    "mean": np.mean,
    "sum": np.sum,
    "std": np.std,
    "min": np.min,
    "max": np.max,
    "quantile": partial(np.quantile, method="averaged_inverted_cdf"),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", SUMMARIES)
def test_summaries_are_numpys(name):
    options = {"q": 0.25} if name == "quantile" else {}
    ours, theirs = (partial(x, **options) for x in (getattr(jm.summary, name), SUMMARIES[name]))
    x, repeats = LOGITS[:, 0, :, 0], np.arange(48).reshape(8, 6) % 3
    assert ours(x) == pytest.approx(theirs(x))
    weighted = ours(J(x), sample_weight=repeats, where=x > -1)
    assert weighted == pytest.approx(theirs(x[x > -1].repeat(repeats[x > -1])), rel=1e-5)
    state = jm.stream(ours, capacity=48).update(J(x[0, 0])).update(x[0, 1:]).update(J(x[1:]))
    assert state.compute() == pytest.approx(theirs(x), rel=1e-5)
    by_half = jm.grouped(ours)(NORMS, groups=list("aaaabbbb"))
    assert by_half == pytest.approx({"a": theirs(NORMS[:4]), "b": theirs(NORMS[4:])})
    got, want = (
        jm.bootstrap(f, None, NORMS, key=0, n_resamples=20, method="percentile")
        for f in (ours, theirs)
    )
    assert_allclose(got, want, rtol=1e-5)


def test_a_moving_mean():
    state = jm.stream(jm.summary.mean).update(J(4.0))
    assert state.decay(0.5).update(J(1.0)).compute() == 2
    assert state.decay(0.0).update(J(1.0)).compute() == 1
    assert jnp.isnan(state.decay(J(1.5)).compute())
    with pytest.raises(ValueError, match="from 0 to 1"):
        state.decay(1.5)


DECAYED = """r2_score-multioutput f1_score-multiclass confusion_matrix-multiclass
roc_auc_score-binary expected_calibration_error-multiclass pearson_corrcoef-single
median_absolute_error-multioutput cross_entropy-multiclass"""


@each([x for x in CASES if str(x) in DECAYED.split()], quick=lambda x: x.name == "r2_score")
def test_decay_is_a_weight_on_the_rows_so_far(case):
    y, p = case.data()
    old = np.arange(ROWS) < ROWS // 2
    state = case.stream().update(y[old], p[old]).decay(0.25).update(y[~old], p[~old])
    assert_same(state.compute(host=True), case.expected(y, p, sample_weight=1 - 0.75 * old))
