"""Ranked lists, smooth metrics, and the state of a whole run inside a training step."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import pytrec_eval
import rax
from flax import nnx
from jax import lax

import jaxmetrics as jm
from benchmarks.inputs import for_jax

AT_TEN = {
    "recall_at_k": rax.recall_metric,
    "precision_at_k": rax.precision_metric,
    "mean_reciprocal_rank": rax.mrr_metric,
    "ndcg_score": partial(rax.ndcg_metric, gain_fn=lambda gain: gain),
}


def lists(shape, rate):
    """Gains from 0 to 3, of which the share `rate` is relevant, and scores that know a little."""
    rng = np.random.default_rng(0)
    gain = np.float32(rng.integers(1, 4, shape) * (rng.random(shape) < rate))
    return gain, rng.standard_normal(shape, np.float32) + gain


@pytest.mark.parametrize("name", AT_TEN)
def test_the_top_of_a_catalogue(race, name):
    gain, score = for_jax(*lists((64, 20000), 0.002))
    peers = {
        "rax": partial(jax.jit(partial(AT_TEN[name], topn=10)), score, gain),
        "lax.top_k": partial(jax.jit(partial(lax.top_k, k=10)), score),
    }
    race(
        f"`{name}`, k = 10, 64 × 20,000",
        partial(jax.jit(partial(getattr(jm, name), k=10)), gain, score),
        peers,
        {"rax": 1, "lax.top_k": 0.25},
        unlike=["lax.top_k"],
        rounds=5,
    )


@pytest.mark.parametrize(
    ("name", "measure"), [("ndcg_score", "ndcg_cut_10"), ("average_precision_at_k", "map_cut_10")]
)
def test_a_long_table(race, name, measure):
    """Both start from the three columns, of which pytrec_eval needs dicts to be made."""
    gain, score = lists(10**6, 0.2)
    gain, query = np.int32(gain), np.random.default_rng(1).integers(0, 10**4, 10**6, np.int32)
    by_query = jm.grouped(partial(getattr(jm, name), k=10), average="macro")

    def as_dicts():
        judged, run = ({str(q): {} for q in range(10**4)} for _ in range(2))
        for item, (q, g, s) in enumerate(
            zip(*(x.tolist() for x in (query, gain, score)), strict=True)
        ):
            run[str(q)][str(item)] = s
            if g:
                judged[str(q)][str(item)] = g
        return judged, run

    def trec_eval(judged, run):
        found = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run)
        return sum(x[measure] for x in found.values()) / len(run)

    peers = {
        "pytrec_eval": lambda: trec_eval(*as_dicts()),
        "pytrec_eval, from its dicts": partial(trec_eval, *as_dicts()),
    }
    race(
        f"`{name}`, k = 10, of 10⁶ NumPy rows in 10⁴ queries",
        lambda: by_query(gain, score, groups=query),
        peers,
        {"pytrec_eval": 10},
        rounds=3,
    )


@pytest.mark.parametrize("shape", [(256, 100), (16, 1000)], ids=str)
def test_smooth_ndcg(race, shape):
    gain, score = for_jax(*lists(shape, 0.2))
    ours = jm.smooth(partial(jm.ndcg_score, gain="exponential"))
    theirs = partial(rax.ndcg_metric, rank_fn=rax.utils.approx_ranks)
    race(
        f"Smooth NDCG and its gradient, {shape[0]} × {shape[1]}",
        partial(jax.jit(jax.value_and_grad(lambda s, y: ours(y, s))), score, gain),
        {"rax": partial(jax.jit(jax.value_and_grad(theirs)), score, gain)},
        {"rax": 1},
        rtol=1e-4,
    )


FOUR_METRICS = {
    "accuracy": jm.accuracy_score,
    "f1": partial(jm.f1_score, average="macro"),
    "loss": jm.cross_entropy,
    "top5": partial(jm.top_k_accuracy_score, k=5),
}
SUMMARIES = [f"number {i}" for i in range(20)]
OPTIMIZER = optax.adam(1e-3)


def mlp(width):
    """An MLP's graph and parameters, and a batch for it."""
    rngs = nnx.Rngs(0)
    layers = [nnx.Linear(a, b, rngs=rngs) for a, b in ((784, width), (width, width), (width, 100))]
    graph, params = nnx.split(nnx.Sequential(layers[0], nnx.relu, layers[1], nnx.relu, layers[2]))
    return graph, params, (jax.random.normal(rngs(), (256, 784)), jnp.arange(256) % 100)


def descend(graph, params, moments, x, y):
    """One step of Adam, with the logits and the twenty numbers that a run would log."""

    def loss(params):
        z = nnx.merge(graph, params)(x)
        return optax.softmax_cross_entropy_with_integer_labels(z, y).mean(), z

    (value, z), grads = jax.value_and_grad(loss, has_aux=True)(params)
    updates, moments = OPTIMIZER.update(grads, moments)
    norms = [jnp.linalg.norm(leaf) for leaf in jax.tree.leaves((grads, params))]
    numbers = [value, jnp.linalg.norm(jnp.stack(norms)), *norms]
    numbers += [statistic(array) for array in (x, z) for statistic in (jnp.min, jnp.max, jnp.mean)]
    numbers = dict(zip(SUMMARIES, numbers, strict=True))
    return optax.apply_updates(params, updates), moments, z, numbers


def race_in_training(race, title, step, params, moments, state, rounds):
    """`step` takes and gives the parameters, the moments and a state, which may be None."""
    step = jax.jit(step, donate_argnums=(0, 1, 2))

    def training(state):
        carry = list(jax.tree.map(jnp.copy, (params, moments, state)))

        def run():
            *carry[:], logged = step(*carry)
            return carry, logged

        return run

    peers = {"the step alone": training(None)}
    race(title, training(state), peers, dict.fromkeys(peers, 1 / 1.05), unlike=peers, rounds=rounds)


def test_a_whole_run_in_a_training_step(race):
    """Both steps find the twenty numbers. Ours also keeps them, beside four metrics."""
    graph, params, batch = mlp(1024)

    def step(params, moments, state):
        x, y = lax.optimization_barrier(batch)
        params, moments, z, numbers = descend(graph, params, moments, x, y)
        if state is not None:
            state = state.at["head"].update(y, logits=z).at["run"].update(numbers)
        return params, moments, state, numbers

    run = jm.stream({name: jm.stream(jm.summary.mean) for name in SUMMARIES})
    state = jm.stream({"head": jm.stream(FOUR_METRICS, num_classes=100), "run": run})
    title = "Twenty summaries and four metrics in an MLP's training step"
    race_in_training(race, title, step, params, OPTIMIZER.init(params), state, rounds=40)


def test_a_sweep_of_training_steps(race):
    graph, params, batch = mlp(512)

    def step(params, moments, state):
        x, y = lax.optimization_barrier(batch)
        params, moments, z, _ = descend(graph, params, moments, x, y)
        return params, moments, state and state.update(y, logits=z), ()

    state = jm.stream({**FOUR_METRICS, "ece": jm.expected_calibration_error}, num_classes=100)
    one_run = (params, OPTIMIZER.init(params), state)
    runs = jax.tree.map(lambda leaf: lax.broadcast(leaf, (16,)), one_run)
    title = "Five metrics in a vmapped step of 16 MLPs"
    race_in_training(race, title, jax.vmap(step), *runs, rounds=15)


def test_an_update_with_resamples(race):
    key = jax.random.key(0)
    tokens, logits = (
        jax.random.randint(key, (8, 512), 0, 32000),
        jax.random.normal(key, (8, 512, 32000)),
    )
    metrics = {"loss": jm.cross_entropy, "accuracy": jm.accuracy_score}
    step = jax.jit(lambda state, y, z: state.update(y, logits=z, sample_ndim=2))
    ours, plain = (partial(step, jm.stream(metrics, **x), tokens, logits) for x in ({"key": 0}, {}))
    title, name = (
        "An update with 200 resamples, of loss and accuracy from 8 × 512 × 32,000",
        "no resamples",
    )
    race(title, ours, {name: plain}, {name: 0.95}, unlike=[name])
