"""The CPU seconds of a first call with a key, on 2,000 rows, in a new process.

Run it as `python benchmarks/first_calls.py CASE`, with a name from `CASES`. It times the jaxmetrics
that Python finds, with the loading of any modules that the call needs.
"""

import sys
import time
from functools import partial

import jax
import numpy as np

import jaxmetrics as jm

ROWS = 2000
RNG = np.random.default_rng(0)
Y = RNG.random(ROWS) < 0.3
SCORES = 1 / (1 + np.exp(-RNG.normal(size=(3, ROWS)) - Y))
MODELS = dict(enumerate(SCORES))
LABELS = RNG.integers(0, 10, ROWS)
GUESSES = np.where(RNG.random(ROWS) < 0.7, LABELS, 0)
CLUSTERS = RNG.integers(0, 200, ROWS)
METRICS = {"auc": jm.roc_auc_score, "loss": jm.log_loss}
MACRO_F1 = partial(jm.f1_score, average="macro")
CASES = {
    "`bootstrap` of AUC": lambda: jm.bootstrap(jm.roc_auc_score, Y, SCORES[0], key=0),
    "`bootstrap` of AUC from JAX arrays": lambda: jm.bootstrap(
        jm.roc_auc_score, *jax.device_put((Y, SCORES[0])), key=0
    ),
    "`bootstrap` of accuracy": lambda: jm.bootstrap(jm.accuracy_score, LABELS, GUESSES, key=0),
    "`bootstrap` of macro F1": lambda: jm.bootstrap(MACRO_F1, LABELS, GUESSES, key=0),
    "`bootstrap` of MAE by cluster": lambda: jm.bootstrap(
        jm.mean_absolute_error, SCORES[0], SCORES[1], clusters=CLUSTERS, key=0
    ),
    "`leaderboard` of three models by two metrics": lambda: jm.leaderboard(
        METRICS, Y, MODELS, key=0
    ),
    "`evaluate` of the same in four segments": lambda: jm.evaluate(
        METRICS, Y, MODELS, by=np.arange(ROWS) % 4, key=0
    ),
}

if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    jax.devices()  # The backend starts once, for any program.
    start = time.process_time()
    jax.block_until_ready(CASES[sys.argv[1]]())
    print(time.process_time() - start)
