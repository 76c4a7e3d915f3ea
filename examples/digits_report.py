"""Multiclass metrics on handwritten digits, beside scikit-learn's, and as a scorer for it."""

import numpy as np
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split

import jaxmetrics as jm

x, y = datasets.load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x / 16, y, test_size=0.5, random_state=0)
model = LogisticRegression(C=0.1, max_iter=500)
proba = model.fit(x_train, y_train).predict_proba(x_test)

ours, theirs = (m.classification_report(y_test, proba.argmax(1), digits=3) for m in (jm, metrics))
assert ours == theirs
print(f"{'jaxmetrics':^54} | {'scikit-learn':^54}")
for left, right in zip(ours.splitlines(), theirs.splitlines(), strict=True):
    print(f"{left:54} | {right}")

pairs = {
    "top-2 accuracy": [m.top_k_accuracy_score(y_test, proba, k=2) for m in (jm, metrics)],
    "mAP": [
        jm.mean_average_precision(y_test, proba),
        metrics.average_precision_score(y_test, proba),
    ],
    "macro F1 by fold": [
        cross_val_score(model, x / 16, y, scoring=metrics.make_scorer(m.f1_score, average="macro"))
        for m in (jm, metrics)
    ],
}
print()
for name, (ours, theirs) in pairs.items():
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    print(f"{name:17}{np.round(ours, 4)!s:37} | {np.round(theirs, 4)}")
