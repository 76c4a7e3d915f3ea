"""An ordinary script, timed in a new process with the metrics of the module that argv names."""

import importlib
import sys
import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import scale


def run(metrics):
    x, y = load_breast_cancer(return_X_y=True)
    scorers = {
        "accuracy": make_scorer(metrics.accuracy_score),
        "f1": make_scorer(metrics.f1_score),
        "mcc": make_scorer(metrics.matthews_corrcoef),
        "auc": make_scorer(metrics.roc_auc_score, response_method="predict_proba"),
        "loss": make_scorer(metrics.log_loss, response_method="predict_proba"),
    }
    found = cross_validate(LogisticRegression(), scale(x), y, scoring=scorers)
    total, rng = sum(found[f"test_{name}"].mean() for name in scorers), np.random.default_rng(0)
    for n in rng.integers(20, 4001, 200):
        y = np.arange(n) % 3 == 0
        total += metrics.roc_auc_score(y, y + rng.normal(size=n))
    return total


if __name__ == "__main__":
    metrics, start = importlib.import_module(sys.argv[1]), time.perf_counter()
    print(run(metrics), time.perf_counter() - start)
