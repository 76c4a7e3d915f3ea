"""Jitted work of a training step, beside the obvious few lines of JAX, which check nothing."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import jaxmetrics as jm
from benchmarks.inputs import for_jax, logits

TOKENS, PIXELS = (4, 128, 32_000), (4, 256, 256, 19)
PLAIN = "plain JAX"


def masked_logits(shape):
    y, z = logits(np.prod(shape[:-1]), shape[-1])
    mask = np.random.default_rng(1).random(shape[:-1]) < 0.9
    return for_jax(y.reshape(mask.shape), z.reshape(shape), mask)


def counts(y, z, mask):
    size = z.shape[-1]
    cell = jnp.where(mask, y * size + z.argmax(-1), size**2)
    return jnp.bincount(cell.ravel(), length=size**2 + 1)[:-1].reshape(size, size)


def test_iou_update(race):
    data, state = (
        masked_logits(PIXELS),
        jm.stream(partial(jm.jaccard_score, average="macro"), num_classes=19),
    )
    update = jax.jit(lambda state, y, z, m: state.update(y, logits=z, where=m, sample_ndim=3))
    table = counts(*data)
    hits = table.diagonal()
    want = (hits / (table.sum(0) + table.sum(1) - hits)).mean()
    assert update(state, *data).compute() == pytest.approx(want)
    peers = {"argmax and bincount": partial(jax.jit(counts), *data)}
    title = "A macro IoU update from masked logits, 4 × 256 × 256 × 19"
    race(title, partial(update, state, *data), peers, dict.fromkeys(peers, 0.9), unlike=peers)


def in_top_five(y, z):
    return (jax.lax.top_k(z, 5)[1] == y[..., None]).any(-1)


def by_optax(y, z):
    return optax.softmax_cross_entropy_with_integer_labels(z, y)


def focal(y, z):
    loss = by_optax(y, z)
    return (1 - jnp.exp(-loss)) ** 2 * loss


def smoothed(y, z):
    return 0.9 * by_optax(y, z) - 0.1 * jax.nn.log_softmax(z).mean(-1)


def is_right(y, z):
    return z.argmax(-1) == y


MEANS = {
    "`cross_entropy`": (jm.cross_entropy, TOKENS, by_optax, "optax", 0.95),
    "`cross_entropy` with smoothing": (
        partial(jm.cross_entropy, label_smoothing=0.1),
        TOKENS,
        smoothed,
        PLAIN,
        0.5,
    ),
    "`accuracy_score`": (jm.accuracy_score, TOKENS, is_right, PLAIN, 0.5),
    "top-5 accuracy": (partial(jm.top_k_accuracy_score, k=5), TOKENS, in_top_five, PLAIN, 0.5),
    "`cross_entropy` of pixels": (jm.cross_entropy, PIXELS, by_optax, "optax", 0.8),
    "`focal_loss` of pixels": (jm.focal_loss, PIXELS, focal, PLAIN, 0.5),
    "`accuracy_score` of pixels": (jm.accuracy_score, PIXELS, is_right, PLAIN, 0.5),
}


@pytest.mark.parametrize("title", MEANS)
def test_a_masked_mean(race, title):
    metric, shape, term, peer, target = MEANS[title]
    data = masked_logits(shape)
    ours = jax.jit(lambda y, z, m: metric(y, logits=z, where=m, sample_ndim=m.ndim))
    theirs = jax.jit(lambda y, z, m: jnp.mean(term(y, z), where=m))
    size = " × ".join(f"{x:,}" for x in shape)
    race(
        f"Masked {title}, {size}",
        partial(ours, *data),
        {peer: partial(theirs, *data)},
        {peer: target},
    )


def last_layer(rows, features, classes):
    rng = np.random.default_rng(0)
    hidden, kernel = (
        rng.standard_normal(x, np.float32) for x in ((rows, features), (features, classes))
    )
    return for_jax(rng.integers(0, classes, rows), hidden, kernel / features**0.5)


def with_gradients(loss):
    return jax.jit(jax.value_and_grad(loss, (1, 2)))


factored = with_gradients(lambda y, *x: jm.cross_entropy(y, logits=jm.linear_logits(*x)))
multiplied = with_gradients(lambda y, hidden, kernel: by_optax(y, hidden @ kernel).mean())


def test_linear_logits(race):
    data = last_layer(4096, 128, 32_768)
    title = "Cross-entropy of `linear_logits` and its gradient, 4096 × 128 × 32,768"
    peers = {"optax": partial(multiplied, *data)}
    race(title, partial(factored, *data), peers, {"optax": 1.1}, rtol=1e-3, rounds=4)


def test_the_head_of_gpt_2(race):
    data = last_layer(2048, 768, 50_257)
    title = "Cross-entropy of `linear_logits` and its gradient, GPT-2's 2048 × 768 × 50,257"
    peers = {"optax": partial(multiplied, *data)}
    race(title, partial(factored, *data), peers, {"optax": 1}, rtol=1e-3, rounds=2)


def test_z_loss(race):
    data = last_layer(4096, 128, 32_768)
    with_z_loss = with_gradients(
        lambda y, *x: jm.cross_entropy(y, logits=jm.linear_logits(*x), z_loss=1e-4)
    )
    title = "`z_loss` in the gradient from `linear_logits`, 4096 × 128 × 32,768"
    peers = {"without it": partial(factored, *data)}
    race(title, partial(with_z_loss, *data), peers, {"without it": 0.95}, unlike=peers, rounds=4)


KERNEL_LAYOUTS = {"data parallel": P(), "FSDP": P("data")}


@pytest.mark.parametrize("layout", KERNEL_LAYOUTS)
def test_linear_logits_on_four_devices(race, layout):
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,), devices=jax.devices("cpu"))
    specs = [P("data"), P("data"), KERNEL_LAYOUTS[layout]]
    data = jax.device_put(last_layer(4096, 128, 32_768), [NamedSharding(mesh, x) for x in specs])
    title = f"`linear_logits` and its gradient on four CPU devices, {layout}, 4096 × 128 × 32,768"
    peers = {"optax": partial(multiplied, *data)}
    race(title, partial(factored, *data), peers, {"optax": 1}, rtol=1e-3, rounds=4)


def test_the_memory_of_linear_logits(fact):
    def measure():
        data = last_layer(8192, 128, 262_144)
        ours, theirs = (
            fn.lower(*data).compile().memory_analysis().temp_size_in_bytes / 1e9
            for fn in (factored, multiplied)
        )
        yield (
            "Temporaries of `linear_logits`'s gradient, 8192 × 128 × 262,144",
            f"{ours:.2f} GB; optax {theirs:.1f} GB",
            "at most a tenth",
            ours <= theirs / 10,
        )

    fact(measure)
