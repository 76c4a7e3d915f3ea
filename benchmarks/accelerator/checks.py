"""The checks: each computes in float32 on the device, and again in float64 on the CPU.

The float64 answer is the library's own for NumPy arrays, which the tests hold to the oracles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxmetrics as jm
from benchmarks import inputs
from benchmarks.accelerator import data, formulas
from benchmarks.accelerator.answers import error_of, require_default_device
from jaxmetrics.inputs.kinds.ranked_lists import Lists
from jaxmetrics.kernels.dispatch import as_accelerator
from tests.matrix import CASES, is_typical, mask, poisoned
from tests.scenes import as_tables, scenes

# Past the sizes at which the kernels turn to a radix sort or a scatter, and a multiple of no block.
ROWS, FEW_ROWS = 2**20 + 3, 1003
LIST, CLASSES, GROUPS, BATCHES = 20_000, 100, 1000, 4
DETECTION = jm.coco_summary, jm.detection_average_precision, jm.detection_average_recall


class Check(NamedTuple):
    fn: Callable
    arrays: tuple  # NumPy's, with values that 32 bits hold exactly.
    want: Any
    is_gradient: bool = False


def all_checks(small, accelerator):
    """Jobs by title, each of which returns its error. The slowest to compile come first."""
    n = FEW_ROWS if small else ROWS
    checks = {
        "bootstrap of ROC AUC": partial(bootstrap, jm.roc_auc_score, inputs.binary, n),
        "stream of four metrics from logits": partial(classifier_stream, n),
        "gradient of cross-entropy from linear_logits": partial(linear_gradient, n),
    }
    if not small:
        checks |= {
            "bootstrap of R²": partial(bootstrap, jm.r2_score, inputs.regression, n),
            "stream of a binned ROC AUC": partial(binned_stream, n),
            "grouped ROC AUC": partial(grouped, jm.roc_auc_score, inputs.binary, n),
            "grouped R²": partial(grouped, jm.r2_score, inputs.regression, n),
            f"confusion matrix of {CLASSES} classes, weighted": partial(many_classes, n),
        }
    for metric in DETECTION[: 1 if small else None]:
        checks[metric.__name__] = partial(detection, metric, n // 200)
    for case in _one_of_each_kind() if small else CASES:
        n = FEW_ROWS if small else ROWS // (64 if case.layout == "images" else 1)
        if not small:
            checks[str(case)] = partial(plain, case, n)
            if is_typical(case):
                checks[f"stream of {case}"] = partial(stream, case, n)
            if isinstance(case.definition.kind, Lists) and case.layout == "multilabel":
                checks[f"{case}, long lists"] = partial(long_lists, case, n)
        checks[f"{case}, weighted and masked"] = partial(masked, case, n)
    return {title: partial(_run, check, accelerator) for title, check in checks.items()}


def _one_of_each_kind():
    """The typical cases, and one for each other kind of input. All would take two minutes."""
    typical = list(filter(is_typical, CASES))
    by_kind = {type(x.definition.kind): x for x in [*reversed(CASES), *typical]}
    return [x for x in CASES if x in typical or x in by_kind.values()]


def _run(make, accelerator):
    check = make()
    with as_accelerator(accelerator):
        got = check.fn(*jax.device_put(check.arrays))
    require_default_device(got)
    return error_of(got, check.want, by_largest=check.is_gradient)


def both_ways(fn, *arrays):
    return Check(fn, arrays, fn(*arrays))


def plain(case, n):
    return both_ways(case, *data.for_case(case, n))


def masked(case, n):
    where = mask(rows=n)
    arrays = (poisoned(x, where) for x in (*data.for_case(case, n), case.weights(n)))
    return both_ways(lambda y, p, w, m: case(y, p, sample_weight=w, where=m), *arrays, where)


def detection(metric, num_images):
    """Whole pixels and a few scores, so that overlaps are often exactly at a threshold."""
    images = scenes(0, images=num_images, detections=100, grid=1.0)
    return both_ways(partial(metric, num_classes=4), *as_tables(images))


def long_lists(case, n):
    arrays = (x.ravel() for x in data.for_case(case, n // 4))
    return both_ways(case, *(x[: len(x) // LIST * LIST].reshape(-1, LIST) for x in arrays))


def many_classes(n):
    def matrix(y, p, w):
        return jm.confusion_matrix(y, p, sample_weight=w, num_classes=CLASSES)

    return both_ways(matrix, *inputs.labels(n, CLASSES), np.random.default_rng(1).random(n, "f4"))


def grouped(metric, make, n):
    by_group = jm.grouped(metric, num_groups=GROUPS)
    groups = np.random.default_rng(1).integers(0, GROUPS, n)
    return both_ways(lambda y, p, g: by_group(y, p, groups=g), *make(n), groups)


def bootstrap(metric, make, n):
    """One key draws the same resamples on every device, so the intervals must agree too."""
    interval = partial(jm.bootstrap, metric, key=0, n_resamples=200)
    return both_ways(lambda *x: interval(*x)[:3], *make(max(n // 8, FEW_ROWS)))


def streamed(state, y_true, y_pred, as_logits=False):
    """Two streams take every other batch under `jit`, and are merged."""

    @jax.jit
    def update(state, y, p):
        return state.update(y, logits=p) if as_logits else state.update(y, p)

    states = [state, state]
    for i, batch in enumerate(zip(*(jnp.split(x, BATCHES) for x in (y_true, y_pred)), strict=True)):
        states[i % 2] = update(states[i % 2], *batch)
    return states[0].merge(states[1]).compute()


def stream(case, n):
    as_logits = case.definition.arguments[1:2] == ("logits",)
    arrays = data.for_case(case, n // BATCHES * BATCHES)
    run = partial(streamed, case.stream(capacity=n), as_logits=as_logits)
    return Check(run, arrays, case(*arrays))


def classifier_stream(n):
    metrics = {
        "accuracy": jm.accuracy_score,
        "f1": partial(jm.f1_score, average="macro"),
        "loss": jm.cross_entropy,
        "top 5": partial(jm.top_k_accuracy_score, k=5),
    }
    run = partial(streamed, jm.stream(metrics, num_classes=CLASSES), as_logits=True)
    y, z = inputs.logits(max(n // 16, FEW_ROWS) // BATCHES * BATCHES, CLASSES)
    return Check(run, (y, z), {name: fn(y, logits=z) for name, fn in metrics.items()})


def binned_stream(n):
    """Scores of so few values each get a bin of their own, so the answer is exact."""
    run = partial(streamed, jm.stream(jm.roc_auc_score, bins=2**16))
    y, score = inputs.binary(n // BATCHES * BATCHES)
    score = np.round(score * 64) / 64
    return Check(run, (y, score), jm.roc_auc_score(y, score))


def linear_loss(y, hidden, kernel):
    return jm.cross_entropy(y, logits=jm.linear_logits(hidden, kernel))


def linear_gradient(n):
    def run(*arrays):
        # By default an accelerator rounds the factors of a product, as for the model's own layers.
        with jax.default_matmul_precision("highest"):
            return jax.jit(jax.value_and_grad(linear_loss, (1, 2)))(*arrays)

    arrays = data.last_layer(*((n, 16, 500) if n == FEW_ROWS else (2500, 64, 32_003)))
    return Check(run, arrays, formulas.linear_cross_entropy(*arrays), is_gradient=True)
