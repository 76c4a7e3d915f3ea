"""Logits given as (hidden, kernel) give the product's answers, and are never held whole."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from jax import P
from jax.sharding import AxisType, NamedSharding
from scipy import special

import jaxmetrics as jm
from jaxmetrics.kernels import tiles
from tests.matrix import assert_same
from tests.meshes import largest_exchange, largest_exchange_in_loops, mesh, square_mesh

SAMPLES, FEATURES, CLASSES = (4, 22), 3, 200
rng = np.random.default_rng(0)
HIDDEN, KERNEL, BIAS = (
    rng.standard_normal(x, np.float32) for x in ((*SAMPLES, FEATURES), (FEATURES, CLASSES), CLASSES)
)
MASK, WEIGHT = rng.random(SAMPLES) < 0.8, rng.random(SAMPLES, np.float32)
Y = np.where(rng.random(SAMPLES) < 0.5, (HIDDEN @ KERNEL + BIAS).argmax(-1), 7)
ROWS = {"where": MASK, "sample_weight": WEIGHT, "sample_ndim": 2}
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Six blocks, of which the last is not full."""
    monkeypatch.setattr(tiles, "BLOCK_ROWS", 16)
    monkeypatch.setattr(tiles, "BLOCK_CELLS", 1)


def plain_loss(hidden, kernel, bias, weight, cap, smoothing=0.1):
    z = jax.nn.log_softmax(cap * jnp.tanh((hidden @ kernel + bias) / cap))
    own = jnp.take_along_axis(z, Y[..., None], -1)[..., 0]
    return jnp.average((smoothing - 1) * own - smoothing * z.mean(-1), weights=weight * MASK)


def our_loss(hidden, kernel, bias, weight, cap):
    logits, rows = jm.linear_logits(hidden, kernel, bias, cap), ROWS | {"sample_weight": weight}
    return jm.cross_entropy(np.where(MASK, Y, -100), logits=logits, label_smoothing=0.1, **rows)


def test_the_loss_and_every_gradient_with_nan_in_masked_rows():
    rest = KERNEL, BIAS, WEIGHT, 3.0
    ours, plain = (jax.jit(jax.value_and_grad(fn, range(5))) for fn in (our_loss, plain_loss))
    assert_same(ours(np.where(MASK[..., None], HIDDEN, np.nan), *rest), plain(HIDDEN, *rest), 1e-4)


@thorough
@pytest.mark.parametrize(
    "transform",
    [
        lambda fn: lambda x: jax.jvp(fn, (x,), (x**2,)),
        lambda fn: jax.grad(lambda x: (jax.grad(fn)(x) ** 2).sum()),
        lambda fn: lambda x: jax.vmap(jax.value_and_grad(fn))(jnp.stack([x, -x])),
    ],
    ids=["forward", "second", "vmap"],
)
def test_other_transformations(transform):
    ours, plain = (
        jax.jit(transform(lambda kernel, fn=fn: fn(HIDDEN, kernel, BIAS, WEIGHT, 3.0)))(KERNEL)
        for fn in (our_loss, plain_loss)
    )
    assert_same(ours, plain, 1e-4)


def expected():
    z = np.float64(HIDDEN[MASK]) @ KERNEL + BIAS
    y, given = Y[MASK], {"sample_weight": WEIGHT[MASK]}
    p = special.softmax(z, 1)[np.arange(len(y)), y]
    return {
        "perplexity": np.exp(np.average(-np.log(p), weights=WEIGHT[MASK])),
        "focal": np.average(-((1 - p) ** 2) * np.log(p), weights=WEIGHT[MASK]),
        "accuracy": sk.accuracy_score(y, z.argmax(1), **given),
        "F1": sk.f1_score(y, z.argmax(1), average="macro", **given),
        "top 5": sk.top_k_accuracy_score(y, z, k=5, labels=range(CLASSES), **given),
    }


METRICS = {
    "perplexity": jm.perplexity,
    "focal": jm.focal_loss,
    "accuracy": jm.accuracy_score,
    "F1": partial(jm.f1_score, average="macro"),
    "top 5": partial(jm.top_k_accuracy_score, k=5),
}


@pytest.mark.parametrize("key", [None, pytest.param(0, marks=thorough)])
@thorough
def test_a_stream_of_several_multiplies_once(key):
    logits = jm.linear_logits(HIDDEN, KERNEL, BIAS)
    empty = jm.stream(METRICS, num_classes=CLASSES, key=key)
    step = jax.jit(lambda state, z: state.update(Y, logits=z, **ROWS)).lower(empty, logits)
    compiled = step.compile()
    assert compiled(empty, logits).compute(host=True) == pytest.approx(expected(), rel=1e-5)
    assert key is not None or compiled.as_text().count(" dot(") == 1


@thorough
@pytest.mark.parametrize("name", METRICS)
def test_a_direct_call(name):
    got = METRICS[name](Y, logits=jm.linear_logits(jnp.asarray(HIDDEN), KERNEL, BIAS), **ROWS)
    assert got == pytest.approx(expected()[name], rel=1e-5)


@thorough
def test_a_teacher_in_bfloat16():
    hidden, kernel = (jnp.asarray(x, jnp.bfloat16) for x in (HIDDEN, KERNEL))
    teacher = jm.linear_logits(hidden[..., :2], -kernel[:2])

    def loss(kernel):
        student = jm.linear_logits(hidden, kernel)
        return jm.kl_divergence(teacher, logits=student, true_logits=True, sample_ndim=2)

    h, k = np.float64(hidden), np.float64(kernel)
    p, q = special.softmax(h[..., :2] @ -k[:2], -1), special.softmax(h @ k, -1)
    value, slope = jax.value_and_grad(loss)(kernel)
    assert value == pytest.approx(special.rel_entr(p, q).sum(-1).mean(), rel=1e-5)
    want = np.einsum("btf,btc->fc", h, q - p) / Y.size
    assert slope.dtype == jnp.bfloat16
    np.testing.assert_allclose(np.float64(slope), want, atol=2**-7 * abs(want).max())


@thorough
def test_a_bad_row_gives_nan_and_no_rows_give_a_gradient_of_zero():
    def loss(kernel, y, where):
        logits = jm.linear_logits(HIDDEN, kernel)
        return jm.zero_if_empty(jm.cross_entropy)(y, logits=logits, where=where, sample_ndim=2)

    run = jax.jit(jax.value_and_grad(loss))
    assert np.isnan(run(KERNEL, np.where(MASK, Y, CLASSES), ~MASK)[0])
    assert np.isnan(run(np.where(KERNEL > 2, np.nan, KERNEL), Y, MASK)[0])
    assert not any(x.any() for x in run(KERNEL, Y, MASK & False))


@pytest.mark.optimised
def test_the_gradient_never_holds_the_logits():
    rows, classes = 4096, 4096
    y, hidden, kernel = jnp.zeros(rows, int), jnp.ones((rows, 8)), jnp.ones((8, classes))
    loss = jax.grad(lambda *x: jm.cross_entropy(y, logits=jm.linear_logits(*x)), (0, 1))
    memory = jax.jit(loss).lower(hidden, kernel).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * rows * classes / 20


@thorough
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize(
    "specs", [(P("x", "y"), P()), (P("x"), P(None, "y"))], ids=["batch", "batch and kernel"]
)
def test_a_sharded_batch_or_kernel(kind, specs):
    devices, rest = square_mesh(kind), (BIAS, WEIGHT, 3.0)
    want = jax.jit(jax.value_and_grad(plain_loss, (0, 1)))(HIDDEN, KERNEL, *rest)
    arrays = jax.device_put((HIDDEN, KERNEL), tuple(NamedSharding(devices, x) for x in specs))
    with jax.set_mesh(devices):
        step = jax.value_and_grad(lambda *x: our_loss(*x, *rest), (0, 1))
        compiled = jax.jit(step).lower(*arrays).compile()
        assert_same(compiled(*arrays), want, 1e-4)
    assert largest_exchange(compiled) <= KERNEL.size


BOTH = ("x", "y")
LAYOUTS = {  # Of the hidden rows, and of the kernel.
    "data": (P(BOTH), P()),
    "FSDP": (P(BOTH), P(BOTH)),
    "FSDP of embeddings": (P(BOTH), P(None, BOTH)),
    "vocabulary": (P(), P(None, BOTH)),
    "data and vocabulary": (P("x"), P(None, "y")),
    "features": (P("x", None, "y"), P("y")),
    "FSDP, features and vocabulary": (P("x", None, "y"), P("x", "y")),
}
QUICK_LAYOUTS = {("FSDP", AxisType.Auto), ("FSDP, features and vocabulary", AxisType.Explicit)}
# Four copies of each feature, so that four devices can share them.
WIDE_HIDDEN = np.tile(HIDDEN, 4)
WIDE_KERNEL = np.tile(KERNEL, (4, 1)) / 4


def compiled_on_a_mesh(loss, layout, kind):
    """The program for the value and both gradients of `loss(logits)`, and its arguments."""
    shardings = tuple(NamedSharding(square_mesh(kind), x) for x in LAYOUTS[layout])
    arrays = jax.device_put((WIDE_HIDDEN, WIDE_KERNEL), shardings)
    step = jax.value_and_grad(lambda *x: loss(jm.linear_logits(*x, block_rows=8)), (0, 1))
    return jax.jit(step).lower(*arrays).compile(), arrays


def token_loss(logits):
    return jm.cross_entropy(Y, logits=logits, where=MASK, sample_ndim=2)


def plain_token_loss(hidden, kernel):
    log_p = jnp.take_along_axis(jax.nn.log_softmax(hidden @ kernel), Y[..., None], -1)
    return -log_p[..., 0].mean(where=MASK)


@thorough
@pytest.mark.parametrize(
    ("layout", "kind"),
    [
        pytest.param(*case, marks=() if case in QUICK_LAYOUTS else pytest.mark.exhaustive)
        for case in product(LAYOUTS, [AxisType.Auto, AxisType.Explicit])
    ],
)
def test_neither_the_kernel_nor_logits_cross_devices_in_the_loop(layout, kind):
    compiled, arrays = compiled_on_a_mesh(token_loss, layout, kind)
    want = jax.jit(jax.value_and_grad(plain_token_loss, (0, 1)))(WIDE_HIDDEN, WIDE_KERNEL)
    assert_same(compiled(*arrays), want, 1e-4)
    keeps_classes_apart = kind == AxisType.Explicit and "vocabulary" in layout
    hidden_block = 8 * len(WIDE_KERNEL)
    assert largest_exchange_in_loops(compiled) <= (hidden_block if keeps_classes_apart else 0)
    assert largest_exchange(compiled) <= WIDE_KERNEL.size / (2 if keeps_classes_apart else 1)


@thorough
def test_an_automatic_axis_made_explicit_for_the_loss_keeps_the_vocabulary_sharded():
    @jax.sharding.explicit_axes(axes="y", in_sharding=(P(), P(None, "y")))
    def head_loss(hidden, kernel):
        return token_loss(jm.linear_logits(hidden, kernel, block_rows=8))

    with jax.set_mesh(square_mesh(AxisType.Auto)):
        compiled, arrays = compiled_on_a_mesh(
            lambda logits: head_loss(logits.hidden, logits.kernel),
            "data and vocabulary",
            AxisType.Auto,
        )
    want = jax.jit(jax.value_and_grad(plain_token_loss, (0, 1)))(WIDE_HIDDEN, WIDE_KERNEL)
    assert_same(compiled(*arrays), want, 1e-4)
    assert largest_exchange(compiled) <= WIDE_KERNEL.size / 2


@thorough
def test_the_gradient_of_losses_by_row_stays_on_its_device_in_the_loop():
    def squares(logits):
        losses = jm.per_sample(jm.cross_entropy)(Y, logits=logits, sample_ndim=2)
        return (losses**2).mean()

    compiled, arrays = compiled_on_a_mesh(squares, "FSDP", AxisType.Auto)

    def plain(hidden, kernel):
        log_p = jnp.take_along_axis(jax.nn.log_softmax(hidden @ kernel), Y[..., None], -1)
        return (log_p**2).mean()

    want = jax.jit(jax.value_and_grad(plain, (0, 1)))(WIDE_HIDDEN, WIDE_KERNEL)
    assert_same(compiled(*arrays), want, 1e-4)
    assert largest_exchange_in_loops(compiled) == 0


@pytest.mark.parametrize(("block_rows", "rows"), [(None, 15), (1, 1), (np.int64(44), 44), (99, 88)])
def test_block_rows_limits_the_rows_of_a_product(block_rows, rows):
    logits = jm.linear_logits(jnp.asarray(HIDDEN), KERNEL, block_rows=block_rows)
    assert f"f32[{rows},{CLASSES}] = dot_general" in str(jax.make_jaxpr(token_loss)(logits))


@pytest.mark.parametrize("block_rows", [0, -1, 2.0, True, "8", np.array([8])], ids=repr)
def test_a_bad_block_rows_is_refused(block_rows):
    with pytest.raises(ValueError, match="block_rows must be a positive integer"):
        jm.linear_logits(HIDDEN, KERNEL, block_rows=block_rows)


@thorough
@pytest.mark.parametrize("moving", [0, (0, 1)])
def test_inside_shard_map(moving):
    @jax.shard_map(mesh=mesh(), in_specs=(P(), P(), P("data"), P("data")), out_specs=P())
    def loss(kernel, gamma, hidden, y):
        own = jm.focal_loss(y, logits=jm.linear_logits(hidden, kernel), gamma=gamma, sample_ndim=2)
        return jax.lax.pmean(own, "data")

    def plain(kernel, gamma):
        own = jnp.take_along_axis(jax.nn.log_softmax(HIDDEN @ kernel), Y[..., None], -1)
        return -((1 - jnp.exp(own)) ** gamma * own).mean()

    got = jax.jit(jax.value_and_grad(loss, moving))(KERNEL, 2.0, HIDDEN, Y)
    assert_same(got, jax.value_and_grad(plain, moving)(KERNEL, 2.0), 1e-4)


@thorough
def test_inside_a_shard_map_over_one_of_two_axes():
    specs = P("x"), P(), P("x")

    @jax.shard_map(mesh=square_mesh(), in_specs=specs, out_specs=P(), axis_names={"x"})
    def loss(hidden, kernel, y):
        mean = jm.cross_entropy(y, logits=jm.linear_logits(hidden, kernel), sample_ndim=2)
        return jax.lax.pmean(mean, "x")

    def plain(kernel):
        return -jnp.take_along_axis(jax.nn.log_softmax(HIDDEN @ kernel), Y[..., None], -1).mean()

    got = jax.jit(jax.value_and_grad(loss, 1))(HIDDEN, KERNEL, Y)
    assert_same(got, jax.jit(jax.value_and_grad(plain))(KERNEL), 1e-4)


RULED_OUT = np.where(np.arange(CLASSES) < 150, BIAS, -np.inf)


def test_a_cap_does_not_revive_a_class():
    logits = jm.linear_logits([[1.0]], [[0.0, 0, 0]], [0, 0, -np.inf], soft_cap=1.0)
    assert jm.cross_entropy([0], logits=logits) == pytest.approx(np.log(2))
    assert jm.cross_entropy([2], logits=logits) == np.inf


WITH_CLASSES_OUT = {
    "smoothed": partial(jm.cross_entropy, label_smoothing=0.1),
    "focal": jm.focal_loss,
    "top 5": METRICS["top 5"],
    "F1": METRICS["F1"],
    "reciprocal rank": jm.mean_reciprocal_rank,
    "smooth accuracy": jm.smooth(jm.accuracy_score),
    "distilled": lambda y, logits: jm.kl_divergence(
        jax.nn.one_hot(y, logits.shape[-1]), logits=logits
    ),
}


@thorough
@pytest.mark.parametrize("name", WITH_CLASSES_OUT)
def test_classes_that_are_ruled_out_are_as_if_absent(name):
    y = Y[0] % 150

    def score(make_logits, *factors):
        return WITH_CLASSES_OUT[name](y, logits=make_logits(HIDDEN[0], *factors))

    def without_them(hidden, kernel, bias, cap):
        return cap * jnp.tanh((hidden @ kernel[:, :150] + bias[:150]) / cap)

    def as_a_table(*factors):
        return jnp.pad(without_them(*factors), ((0, 0), (0, 50)), constant_values=-np.inf)

    want, *results = (
        jax.jit(jax.value_and_grad(partial(score, x), (0, 1, 2)))(KERNEL, RULED_OUT, 0.5)
        for x in (without_them, jm.linear_logits, as_a_table)
    )
    for got in results:
        assert_same(got, want, 1e-4)


def test_what_cannot_work_is_refused():
    y, logits = Y[0], jm.linear_logits(jnp.asarray(HIDDEN[0]), KERNEL)
    with pytest.raises(TypeError, match=r"roc_auc_score.*cannot take linear_logits"):
        jm.roc_auc_score(y, logits=logits, multi_class="ovr")
    with pytest.raises(ValueError, match="Transpose a table of embeddings"):
        jm.linear_logits(HIDDEN, KERNEL.T)
    with pytest.raises(ValueError, match="bias has shape"):
        jm.linear_logits(HIDDEN, KERNEL, BIAS[1:])
    with pytest.raises(ValueError, match="soft_cap must be a positive"):
        jm.linear_logits(HIDDEN, KERNEL, soft_cap=0)


def test_as_one_part_of_a_prediction_they_are_refused():
    penalty = HIDDEN[0, :, 0]
    outputs = (jm.linear_logits(HIDDEN[0], KERNEL), penalty)
    mean_penalty = jm.mean_metric(lambda y_true, y_pred: y_pred[1])
    with pytest.raises(ValueError, match="same number of samples"):
        mean_penalty(Y[0], outputs)
