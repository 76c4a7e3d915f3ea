"""Choose among three models of breast cancer, where a missed cancer costs ten false alarms."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import jaxmetrics as jm

COSTS = [[0, 1], [10, 0]]
VERDICTS = {1: "its curve encloses the other", 0: "the curves cross", -1: "its curve is enclosed"}
MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": RandomForestClassifier(random_state=0),
    "tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
}

x, benign = datasets.load_breast_cancer(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(
    x, 1 - benign, test_size=0.5, stratify=benign, random_state=0
)
proba = {name: m.fit(x_train, y_train).predict_proba(x_test)[:, 1] for name, m in MODELS.items()}

columns = {
    "ROC AUC": jm.roc_auc_score,
    "AP": jm.average_precision_score,
    "cost area": jm.cost_curve_area,
}
board = jm.leaderboard(columns, y_test, proba, key=0)
print(board, end="\n\n")

best = board.best
for rival in board.models[1:]:
    test = jm.delong_test(y_test, proba[best], proba[rival])
    verdict = jm.curve_dominance(y_test, proba[best], proba[rival], curve="roc")
    print(
        f"{best} - {rival}: AUC {test.difference:+.4f} [{test.low:+.4f}, {test.high:+.4f}], "
        f"DeLong p = {test.pvalue:.3f}; {VERDICTS[verdict]}"
    )

# A threshold chosen on the test rows would flatter its own cost, so it comes from the others.
held_out = cross_val_predict(MODELS[best], x_train, y_train, method="predict_proba")[:, 1]
threshold = jm.best_threshold(y_train, held_out, cost_matrix=COSTS)
cost = partial(jm.cost_sensitive_error, cost_matrix=COSTS)
print(f"\nCost for each patient with {best}:")
for name, decision in {
    "at 0.5": proba[best] >= 0.5,
    f"at the chosen {threshold:.3f}": proba[best] >= threshold,
    "by Bayes decision": jm.bayes_decision(proba[best], cost_matrix=COSTS),
}.items():
    (_, alarms), (missed, _) = jm.confusion_matrix(y_test, decision)
    value, low, high, *_ = jm.bootstrap(cost, y_test, decision, key=0)
    print(
        f"  {name:20} {value:.3f} [{low:.3f}, {high:.3f}]  {missed} missed, {alarms} false alarms"
    )

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
jm.plot.roc(y_test, proba, ax=axes[0, 0])
jm.plot.precision_recall(y_test, proba, ax=axes[0, 1])
jm.plot.cost_curve(y_test, proba, ax=axes[1, 0])
jm.plot.leaderboard(board, ax=axes[1, 1])
share = 10 * y_train.mean() / (10 * y_train.mean() + 1 - y_train.mean())
axes[1, 0].axvline(share, color="black", linewidth=0.8)
axes[1, 0].annotate("these costs ", (share, 0.6), xycoords=("data", "axes fraction"), ha="right")
picture = Path(__file__).parent / "output" / "choose_a_model.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
print(f"\nSaved {picture}")
