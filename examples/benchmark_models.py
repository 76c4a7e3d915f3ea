"""Benchmark five classifiers on tasks from scikit-learn's data sets, to a table and a diagram."""

from pathlib import Path

from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import jaxmetrics as jm

MODELS = {
    "logistic": LogisticRegression(max_iter=500),
    "forest": RandomForestClassifier(50, random_state=0),
    "neighbours": KNeighborsClassifier(),
    "naive Bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(max_depth=3, random_state=0),
}


def tasks():
    """Seven questions of yes or no. Those about digits use different images."""
    yield "breast cancer", *datasets.load_breast_cancer(return_X_y=True)
    for name, load in ("iris", datasets.load_iris), ("wine", datasets.load_wine):
        x, y = load(return_X_y=True)
        yield name, x, y == 1
    x, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes", x, y > 140
    x, y = datasets.load_digits(return_X_y=True)
    for a, b in (1, 8), (3, 5), (7, 9):
        yield f"digits {a} or {b}", x[(y == a) | (y == b)], y[(y == a) | (y == b)] == a


results = {}
for name, x, y in tasks():
    x_train, x_test, y_train, y_test = train_test_split(
        x, y, test_size=0.6, stratify=y, random_state=0
    )
    scores = {}
    for label, model in MODELS.items():
        fitted = make_pipeline(StandardScaler(), model).fit(x_train, y_train)
        scores[label] = fitted.predict_proba(x_test)[:, 1]
    results[name] = y_test, scores

study = jm.benchmark({"AUC": jm.roc_auc_score}, results, key=0)
print(study.to_markdown())

output = Path(__file__).parent / "output"
output.mkdir(exist_ok=True)
(output / "benchmark_models.tex").write_text(study.to_latex())
jm.plot.critical_difference(study).figure.savefig(output / "benchmark_models.png", dpi=90)
print(f"\nSaved benchmark_models.tex and benchmark_models.png in {output}")
