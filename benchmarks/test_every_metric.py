"""What every call costs: overhead, compilation, and all of scikit-learn's metrics beside it."""

import compileall
import subprocess
import sys
from collections import defaultdict
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from benchmarks.conftest import Contender, duel, numbers
from benchmarks.inputs import for_jax, power, regression
from jaxmetrics.core.padding import SMALL_CELLS
from jaxmetrics.core.placement import HOT_AFTER
from tests.matrix import CASES, METRICS, Case, layouts_of

# The clustering scores have a benchmark of their own.
SHARED = [x for x in jm.__all__ if hasattr(sk, x) and "cluster" not in getattr(sk, x).__module__]
# scikit-learn loops over the rows or thresholds of these in Python, so it is given fewer, and its
# time multiplied up. That flatters it.
ROWS_FOR_A_LOOP = {"label_ranking": 10**4, "dcg": 10**4, "ndcg": 10**4}


def inputs(name, n):
    """The options and the arguments, for float32 data in the metric's simplest layout."""
    if name == "auc":
        return {}, [np.float32(np.arange(n)), np.sqrt(np.arange(n), dtype=np.float32)]
    layouts = layouts_of(Case(name, "").definition.kind)
    case = Case(name, layouts[name in ("top_k_accuracy_score", "dcg_score", "ndcg_score")])
    truth, guess = case.data(rows=1000, ties=name == "metric_at_thresholds")
    rng = np.random.default_rng(0)
    rows = rng.permutation(n) % 1000
    truth, guess = truth[rows], guess[rows]
    if guess.dtype.kind == "f" and guess.ndim == 1 and name != "metric_at_thresholds":
        guess = guess * rng.uniform(0.99, 1, n)
    return case.options, [np.float32(x) if x.dtype.kind == "f" else x for x in (truth, guess)]


def warm_up(call):
    """A small host call is compiled cheaply at first, and optimised once it is frequent."""
    for _ in range(HOT_AFTER):
        call()


@pytest.mark.parametrize(
    ("n", "dtype"), [(10**3, "float32"), (10**6, "float32"), (10**6, "float64")]
)
def test_none_is_slower_than_scikit_learn(fact, n, dtype):
    def calls_of(metric, data):
        if dtype == "float64":
            return {"float64 NumPy": partial(metric, *data)}
        return {"JAX": partial(metric, *for_jax(*data)), "NumPy": partial(metric, *data)}

    def measure():
        ratios = defaultdict(dict)
        for name in SHARED:
            options, data = inputs(name, n)
            data = [x.astype(dtype) if x.dtype.kind == "f" else x for x in data]
            rows = min([n, *(v for k, v in ROWS_FOR_A_LOOP.items() if name.startswith(k))])
            their_options = options | (
                {"metric_func": sk.f1_score} if "metric_func" in options else {}
            )
            ours = partial(getattr(jm, name), **options)
            calls = calls_of(ours, data)
            if n <= SMALL_CELLS:
                warm_up(calls["NumPy"])
            few = [x[:rows] for x in data]
            theirs, columns = duel(
                partial(getattr(sk, name), *few, **their_options), calls, rounds=4
            )
            np.testing.assert_allclose(
                numbers(ours(*few)), numbers(theirs.result), rtol=1e-4, atol=1e-6, err_msg=name
            )
            for column, us in columns.items():
                ratios[column][name] = min(theirs.times) * n / rows / min(us.times)
        for column, found in ratios.items():
            order = sorted(found, key=found.get)
            least = order[: max(1, sum(x < 1 for x in found.values()))]
            text = f"median {np.median(list(found.values())):.1f}×; least " + ", ".join(
                f"`{name}` {found[name]:.2f}×" for name in least
            )
            title = f"All {len(found)} at n = {power(n)}, {column} arrays, beside scikit-learn"
            yield title, text, "at least 1×", found[order[0]] >= 1

    fact(measure)


def test_a_small_call_on_the_host(race):
    data = regression(100)
    peers = {"scikit-learn": partial(sk.mean_squared_error, *data)}
    ours = partial(jm.mean_squared_error, *data)
    race("MSE, NumPy in, n = 100", ours, peers, {"scikit-learn": 1})


def test_an_ordinary_script(fact):
    def run(module):
        command = [sys.executable, "-m", "benchmarks.script", module]
        return [float(x) for x in subprocess.check_output(command).split()]

    def measure():
        rounds = [[run(module) for module in ("jaxmetrics", "sklearn.metrics")] for _ in range(3)]
        (ours, seconds), (theirs, usual) = np.min(rounds, axis=0)
        assert ours == pytest.approx(theirs)
        yield (
            "A cross-validation with five scorers and 200 small AUCs, in a new process",
            f"{seconds:.2f} s, {usual / seconds:.2f}× scikit-learn's speed",
            "at least 0.7×",
            usual / seconds >= 0.7,
        )

    fact(measure)


def test_a_small_call_on_jax_arrays(race):
    y, p = for_jax(*regression(100))
    peers = {"a jitted mean": partial(jax.jit(jnp.mean), y)}
    targets = dict.fromkeys(peers, 1 / 3)
    race(
        "MSE, JAX arrays, n = 100",
        partial(jm.mean_squared_error, y, p),
        peers,
        targets,
        unlike=peers,
    )


def test_compilation(fact):
    def measure():
        compiles = []

        def listen(event, seconds, **_):
            compiles.append(event.endswith("backend_compile_duration"))

        jax.clear_caches()
        jax.monitoring.register_event_duration_secs_listener(listen)
        for n in np.unique(np.geomspace(1, 99_999, 250).astype(int))[-200:]:
            jm.mean_squared_error(*regression(n))
        jax.monitoring.unregister_event_duration_listener(listen)
        yield (
            "Compilations for 200 NumPy lengths under 10⁵",
            str(sum(compiles)),
            "at most 25",
            sum(compiles) <= 25,
        )

        for n in 10**3, 10**6:
            first = {}
            for name in dict.fromkeys(case.name for case in CASES):
                options, data = inputs(name, n)
                call = Case(name, "").call
                jax.clear_caches()
                data = for_jax(*data) if n > SMALL_CELLS else data
                us = Contender(partial(call, partial(METRICS[name], **options), *data))
                us.round()
                first[name] = us.first - us.times[1]
            slow = sorted(first, key=first.get, reverse=True)
            text = f"median {first[slow[len(slow) // 2]]:.2f} s; "
            text += f"most `{slow[0]}` {first[slow[0]]:.2f} s"
            over = sum(x > 1.5 for x in first.values())
            kind = "JAX" if n > SMALL_CELLS else "NumPy"
            title = f"Compilation in each metric's first call, {kind} arrays, n = {power(n)}"
            yield (
                title,
                f"{text}; {over} of {len(first)} take over 1.5 s",
                "at most 1.5 s",
                not over,
            )

        compileall.compile_dir(jm.__path__[0], quiet=1)  # As pip does when it installs.
        script = "import jax, time; t = time.time(); import jaxmetrics; print(time.time() - t)"
        seconds = min(
            float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)
        )
        yield (
            "`import jaxmetrics` after `import jax`",
            f"{seconds:.3f} s",
            "under 0.1 s",
            seconds < 0.1,
        )

    fact(measure)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_the_memory_of_a_long_sweep(fact):
    def measure():
        run = subprocess.run(
            [sys.executable, "-m", "benchmarks.sweep", "5000"], check=True, capture_output=True
        )
        size = int(run.stdout) / 1e9
        what = "Peak memory of 5,000 calls of mixed options, shapes, class counts and lambdas"
        yield what, f"{size:.2f} GB", "under 1.5 GB", size < 1.5

    fact(measure)
