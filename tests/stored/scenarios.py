"""Streams that were saved part-way through their data, to be resumed by every later release.

`python -m tests.stored.scenarios FILE` saves them all with the jaxmetrics that Python finds. A
scenario that a stored file holds must never change: add another.
"""

import sys
from dataclasses import dataclass, field
from functools import partial

import jax
import numpy as np
from scipy import special

import jaxmetrics as jm

ROWS, SAVED_ROWS, GROUPS = 96, 64, 3
COSTS = [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4, 0, 1], [2, 3, 4, 0]]


def cubic(y_true, y_pred):
    return abs(y_true - y_pred) ** 3


def plain(names, **options):
    return [(name, options) for name in names.split()]


OUTPUTS = [
    *plain(
        """concordance_corrcoef d2_absolute_error_score d2_pinball_score explained_variance_score
        huber_loss log_cosh_loss mean_absolute_error mean_absolute_percentage_error
        mean_pinball_loss mean_squared_error mean_squared_log_error median_absolute_error
        pearson_corrcoef r2_score root_mean_squared_error root_mean_squared_log_error
        spearman_corrcoef sum_squared_error symmetric_mean_absolute_percentage_error
        weighted_mean_absolute_percentage_error"""
    ),
    *plain("d2_pinball_score mean_pinball_loss", alpha=0.25),
    *plain("mean_absolute_error r2_score", multioutput="raw_values"),
    ("huber_loss", {"delta": 0.5}),
]
ONE_OUTPUT = [
    *OUTPUTS,
    *plain("d2_tweedie_score max_error mean_gamma_deviance mean_poisson_deviance"),
    *plain("d2_tweedie_score mean_tweedie_deviance", power=1.0),
    ("mean_tweedie_deviance", {}),
]
RATES = "f1_score jaccard_score precision_score recall_score specificity_score"
ANY_LABELS = plain(
    "accuracy_score error_rate hamming_loss multilabel_confusion_matrix zero_one_loss"
)
ONE_LABEL = [
    *ANY_LABELS,
    *plain("balanced_accuracy_score cohen_kappa_score confusion_matrix matthews_corrcoef"),
    *plain(RATES + " precision_recall_fscore_support", average="macro"),
    ("precision_recall_fscore_support", {"average": None}),
]
BINARY_LABELS = [
    *ONE_LABEL,
    *plain(RATES + " class_likelihood_ratios"),
    ("fbeta_score", {"beta": 2.0}),
    ("recall_score", {"pos_label": 0}),
]
CLASS_LABELS = [
    *ONE_LABEL,
    *plain("cohen_kappa_score confusion_matrix multilabel_confusion_matrix", labels=[3, 1, 0]),
    ("f1_score", {"average": "micro", "labels": [3, 1, 0]}),
    ("cohen_kappa_score", {"weights": "linear"}),
    ("cost_sensitive_error", {"cost_matrix": COSTS}),
]
TABLES = [
    *ANY_LABELS,
    *plain(RATES + " precision_recall_fscore_support", average="samples"),
    *plain(RATES, average="weighted"),
]
PROBABILITIES = plain(
    "brier_score_loss d2_brier_score d2_log_loss_score expected_calibration_error log_loss"
)
AREAS = plain("average_precision_score roc_auc_score")
BINARY_SCORES = [
    *AREAS,
    *PROBABILITIES,
    *plain(
        """break_even_point calibration_curve confusion_matrix_at_thresholds cost_curve_area delong
        det_curve hinge_loss mean_average_precision pairwise_auc_loss precision_recall_curve
        roc_curve soft_f1_loss"""
    ),
    *plain("average_precision_score brier_score_loss roc_curve", pos_label=0),
    ("best_threshold", {"cost_matrix": [[0, 1], [3, 0]]}),
    ("metric_at_thresholds", {"metric_func": jm.f1_score}),
    ("roc_auc_score", {"max_fpr": 0.5}),
    ("top_k_accuracy_score", {"k": 1}),
]
AT_K = [*plain("precision_at_k recall_at_k", k=2), ("mean_reciprocal_rank", {})]
CLASS_SCORES = [
    *PROBABILITIES,
    *AT_K,
    *plain("average_precision_score hinge_loss soft_f1_loss top_k_accuracy_score"),
    ("top_k_accuracy_score", {"k": 1}),
    ("roc_auc_score", {"multi_class": "ovr"}),
    ("roc_auc_score", {"multi_class": "ovo"}),
    ("bayes_risk", {"cost_matrix": COSTS}),
]
TABLE_SCORES = [
    *AREAS,
    *AT_K,
    *plain("coverage_error dcg_score label_ranking_average_precision_score label_ranking_loss"),
    *plain("average_precision_score roc_auc_score", average="micro"),
    *plain("average_precision_score roc_auc_score", average="samples"),
    *plain("dcg_score ndcg_score", k=2),
    ("soft_f1_loss", {"multilabel": True}),
]
LOSSES = "cross_entropy focal_loss perplexity"


@dataclass(frozen=True)
class Scenario:
    kind: str  # Of the data.
    metrics: list
    settings: dict = field(default_factory=dict)
    form: str = "y_pred"
    grouped: bool = False  # Every metric but the last is.
    x64: bool = False
    stacked: bool = False  # A second state has the rows' predictions reversed.

    @property
    def named(self):
        """Each metric's name in the stream, its function's name, its options and its grouping."""
        return [
            (f"{i * 7 % 10} {name} {i}", name, options, self.grouped and i < len(self.metrics) - 1)
            for i, (name, options) in enumerate(self.metrics)
        ]

    def stream(self):
        metrics = {}
        for key, name, options, by_group in self.named:
            metric = jm.mean_metric(cubic) if name == "cubic" else getattr(jm, name)
            metric = partial(metric, **options)
            metrics[key] = jm.grouped(metric, num_groups=GROUPS) if by_group else metric
        return jm.stream(metrics, **self.settings)

    def update(self, state, data):
        y_true, y_pred, weight, groups = map(jax.numpy.asarray, data)

        def add(state, y_pred):
            more = {"groups": groups} if self.grouped else {}
            return state.update(y_true, **{self.form: y_pred}, sample_weight=weight, **more)

        if self.stacked:
            return jax.vmap(add)(state, jax.numpy.stack([y_pred, y_pred[::-1]]))
        return add(state, y_pred)

    def empty(self):
        state = self.stream()
        return jax.vmap(lambda _: state)(np.arange(2)) if self.stacked else state


KEPT, CLASSES = {"capacity": ROWS}, {"num_classes": 4}
MULTILABEL = {"num_classes": 4, "multilabel": True}
FEW = plain("max_error mean_absolute_error mean_squared_error median_absolute_error r2_score")
RANKED = [*AREAS, *plain("median_absolute_error mean_squared_error")]
SCENARIOS = {
    "one output": Scenario("values", ONE_OUTPUT, KEPT),
    "three outputs": Scenario("outputs", OUTPUTS, KEPT | {"num_outputs": 3}),
    "binary labels": Scenario("binary labels", BINARY_LABELS, {"num_classes": 2}),
    "class labels": Scenario("class labels", CLASS_LABELS, CLASSES),
    "tables of labels": Scenario("table labels", TABLES, MULTILABEL),
    "binary scores": Scenario("binary", BINARY_SCORES, KEPT),
    "class scores": Scenario("class", CLASS_SCORES, KEPT | CLASSES),
    "tables of scores": Scenario("table", TABLE_SCORES, KEPT | MULTILABEL),
    "class logits": Scenario("class logits", plain(LOSSES), CLASSES, "logits"),
    "table logits": Scenario("table logits", plain(LOSSES, multilabel=True), MULTILABEL, "logits"),
    "groups": Scenario("values", FEW, KEPT, grouped=True),
    "groups of outputs": Scenario("outputs", FEW[1:], KEPT | {"num_outputs": 3}, grouped=True),
    "groups of labels": Scenario("class labels", ONE_LABEL[3:10], CLASSES, grouped=True),
    "x64": Scenario("values", FEW, KEPT, x64=True),
    "stack": Scenario("outputs", FEW[1:], KEPT | {"num_outputs": 3}, stacked=True),
    "bins": Scenario("spread", [*RANKED, ("precision_recall_curve", {})], {"bins": 4096}),
    "bins of columns": Scenario("table", AREAS, MULTILABEL | {"bins": 1024}),
    "bins of groups": Scenario("spread", RANKED[::-1], {"bins": 4096}, grouped=True),
    "bins in x64": Scenario("spread", RANKED, {"bins": 4096}, x64=True),
    "custom": Scenario("values", plain("cubic mean_absolute_error")),
}

# Each cause, with the metric and the batch that spoil a state by it.
FAULTS = {
    "y_pred holds NaN": (jm.r2_score, {}, [1.0], {"y_pred": [np.nan]}),
    "y_true holds NaN": (jm.r2_score, {}, [np.inf], {"y_pred": [1.0]}),
    "y_pred holds a value of -1": (jm.mean_squared_log_error, {}, [1.0], {"y_pred": [-2.0]}),
    "y_true holds a negative": (jm.mean_poisson_deviance, {}, [-1.0], {"y_pred": [1.0]}),
    "y_true holds a label out of range": (jm.confusion_matrix, CLASSES, [4], {"y_pred": [1]}),
    "y_pred must hold class labels": (jm.accuracy_score, {}, [1], {"y_pred": [0.5]}),
    "must hold probabilities": (jm.log_loss, {}, [1], {"y_pred": [2.0]}),
    "logits holds NaN": (jm.cross_entropy, {}, [1], {"logits": [np.nan]}),
    "sample_weight holds": (jm.r2_score, {}, [1.0], {"y_pred": [1.0], "sample_weight": [-1.0]}),
    "more than one label": (jm.f1_score, {}, [0, 2], {"y_pred": [0, 2]}),
    "capacity=1": (jm.roc_auc_score, {"capacity": 1}, [0, 1], {"y_pred": [0.0, 1.0]}),
}


def make_data(kind):
    """The truth, the prediction, weights and groups. Float32 holds every value exactly."""
    rng, place = np.random.default_rng(0), np.arange(ROWS)
    task, _, form = kind.partition(" ")
    rows = rng.integers(1, 64, ROWS) / 16, place // 4 % GROUPS
    if task in ("values", "outputs"):
        shape = ROWS if task == "values" else (ROWS, 3)
        return *(rng.integers(1, 200, shape) / 16 for _ in "yp"), *rows
    if task == "table":
        signal = truth = np.array([rng.permutation(4) < rng.integers(1, 4) for _ in place]) * 1
    else:
        truth = place % (4 if task == "class" else 2)
        signal = np.eye(4)[truth] if task == "class" else truth
    z = np.round(16 * (1.5 * signal - 0.75 + rng.normal(size=signal.shape))) / 16
    if task == "spread":  # Each part of the range of bin keys. Later rows fall between and on them.
        values = [-40, -3, -0.25, -(2.0**-30), 0, 2.0**-30, 0.125, 0.375, 0.75, 1 - 2.0**-12, 3, 40]
        pred = np.take(values, np.int64(np.clip(5.5 + 3 * z, 0, 11)))
    elif form == "labels":
        pred = z.argmax(1) if task == "class" else (z > 0) * 1
    elif form == "logits":
        pred = z
    elif task == "class":
        pred = (np.array([rng.multinomial(60, p) for p in special.softmax(z, 1)]) + 1) / 64
    else:
        pred = np.clip(np.round(16 * special.expit(z)), 1, 15) / 16
    return truth, pred, *rows


def save_all(path):
    arrays = {}
    for name, scenario in SCENARIOS.items():
        data = make_data(scenario.kind)
        with jax.enable_x64(scenario.x64):
            state = scenario.update(scenario.empty(), [x[:SAVED_ROWS] for x in data])
            entries = jax.device_get(state.to_state_dict())
        entries |= {f"data_{i}": x for i, x in enumerate(data)}
        arrays |= {f"{name}/{key}": x for key, x in entries.items()}
    for cause, (metric, settings, y_true, batch) in FAULTS.items():
        entries = jm.stream(metric, **settings).update(y_true, **batch).to_state_dict()
        arrays |= {f"{cause}/{key}": x for key, x in entries.items()}
    with open(path, "xb") as file:
        np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    save_all(sys.argv[1])
