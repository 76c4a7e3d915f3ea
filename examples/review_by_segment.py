"""Review two models of diabetes progression by the patients' sex and age, on held-out rows."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxmetrics as jm

patients, progression = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
worsens = progression > progression.quantile(0.75)
model = make_pipeline(StandardScaler(), LogisticRegression())
risks = pd.DataFrame(
    {
        name: cross_val_predict(model, patients[columns], worsens, method="predict_proba")[:, 1]
        for name, columns in {"all measures": list(patients), "blood pressure": ["bp"]}.items()
    }
)
segments = {"sex": patients["sex"].astype(int), "age": pd.cut(patients["age"], [18, 40, 60, 80])}

metrics = {"AUC": jm.roc_auc_score, "recall at 10% FPR": partial(jm.recall_at_fpr, fpr=0.1)}
report = jm.evaluate(metrics, worsens, risks, by=segments, key=0)
print(report, end="\n\n")

# One threshold serves all patients, so it keeps to its limit overall but not in every segment.
threshold = jm.threshold_at(worsens, risks["all measures"], fpr=0.1)
rates = {"recall": jm.recall_score, "false positive rate": jm.false_positive_rate}
flagged = {f"risk ≥ {threshold:.2f}": risks["all measures"] >= threshold}
print(jm.evaluate(rates, worsens, flagged, by=segments["age"]).to_markdown())

figure, axes = plt.subplots(1, 3, figsize=(14, 4.5), layout="constrained")
jm.plot.report(report, ax=axes[0])
jm.plot.gain(worsens, risks, ax=axes[1])
jm.plot.calibration(worsens, risks, ax=axes[2])
picture = Path(__file__).parent / "output" / "review_by_segment.png"
picture.parent.mkdir(exist_ok=True)
figure.savefig(picture, dpi=90)
print(f"\nSaved {picture}")
