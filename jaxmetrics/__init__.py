"""Exact, fast, differentiable model-evaluation metrics, with scikit-learn's names and answers."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from jaxmetrics.definition.notes import UndefinedMetricWarning
from jaxmetrics.inference.contest import leaderboard
from jaxmetrics.inference.delong import delong, delong_test
from jaxmetrics.inference.resampling import bootstrap, compare
from jaxmetrics.inference.results import Comparison, Interval
from jaxmetrics.inference.table import Leaderboard
from jaxmetrics.metrics.agreement import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    error_rate,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from jaxmetrics.metrics.areas import average_precision_score, mean_average_precision, roc_auc_score
from jaxmetrics.metrics.calibration import calibration_curve, expected_calibration_error
from jaxmetrics.metrics.confusion import (
    class_likelihood_ratios,
    confusion_matrix,
    multilabel_confusion_matrix,
)
from jaxmetrics.metrics.correlation import concordance_corrcoef, pearson_corrcoef, spearman_corrcoef
from jaxmetrics.metrics.costs import bayes_decision, bayes_risk, cost_sensitive_error
from jaxmetrics.metrics.curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from jaxmetrics.metrics.deviance import (
    d2_tweedie_score,
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from jaxmetrics.metrics.dominance import curve_dominance
from jaxmetrics.metrics.elementwise import absolute_error, squared_error
from jaxmetrics.metrics.ensemble import BiasVariance, bias_variance_decomposition
from jaxmetrics.metrics.errors import (
    huber_loss,
    log_cosh_loss,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_pinball_loss,
    mean_squared_error,
    mean_squared_log_error,
    median_absolute_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
    sum_squared_error,
    symmetric_mean_absolute_percentage_error,
    weighted_mean_absolute_percentage_error,
)
from jaxmetrics.metrics.explained import (
    d2_absolute_error_score,
    d2_pinball_score,
    explained_variance_score,
    r2_score,
)
from jaxmetrics.metrics.label_ranking import (
    coverage_error,
    label_ranking_average_precision_score,
    label_ranking_loss,
)
from jaxmetrics.metrics.losses import cross_entropy, focal_loss, perplexity
from jaxmetrics.metrics.margins import hinge_loss, top_k_accuracy_score
from jaxmetrics.metrics.operating import (
    best_threshold,
    break_even_point,
    cost_curve,
    cost_curve_area,
)
from jaxmetrics.metrics.precision_recall import (
    f1_score,
    fbeta_score,
    jaccard_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from jaxmetrics.metrics.probabilities import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    log_loss,
)
from jaxmetrics.metrics.report import classification_report
from jaxmetrics.metrics.retrieval import (
    dcg_score,
    mean_reciprocal_rank,
    ndcg_score,
    precision_at_k,
    recall_at_k,
)
from jaxmetrics.metrics.surrogates import pairwise_auc_loss, soft_f1_loss
from jaxmetrics.metrics.thresholds import metric_at_thresholds
from jaxmetrics.metrics.trapezoid import auc
from jaxmetrics.transforms.checks import checked
from jaxmetrics.transforms.custom import mean_metric
from jaxmetrics.transforms.streams import Stream, stream
from jaxmetrics.transforms.variants import grouped, per_sample

if _TYPE_CHECKING:
    from jaxmetrics import nnx as nnx
    from jaxmetrics import plot as plot
else:

    def __getattr__(name: str) -> object:
        if name in ("nnx", "plot"):  # These need extras, so they load on first use.
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "BiasVariance",
    "Comparison",
    "Interval",
    "Leaderboard",
    "Stream",
    "UndefinedMetricWarning",
    "absolute_error",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "bayes_decision",
    "bayes_risk",
    "best_threshold",
    "bias_variance_decomposition",
    "bootstrap",
    "break_even_point",
    "brier_score_loss",
    "calibration_curve",
    "checked",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "compare",
    "concordance_corrcoef",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "cost_curve",
    "cost_curve_area",
    "cost_sensitive_error",
    "coverage_error",
    "cross_entropy",
    "curve_dominance",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "dcg_score",
    "delong",
    "delong_test",
    "det_curve",
    "error_rate",
    "expected_calibration_error",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "focal_loss",
    "grouped",
    "hamming_loss",
    "hinge_loss",
    "huber_loss",
    "jaccard_score",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "leaderboard",
    "log_cosh_loss",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_average_precision",
    "mean_gamma_deviance",
    "mean_metric",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_reciprocal_rank",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "metric_at_thresholds",
    "multilabel_confusion_matrix",
    "ndcg_score",
    "pairwise_auc_loss",
    "pearson_corrcoef",
    "per_sample",
    "perplexity",
    "precision_at_k",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_at_k",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "soft_f1_loss",
    "spearman_corrcoef",
    "specificity_score",
    "squared_error",
    "stream",
    "sum_squared_error",
    "symmetric_mean_absolute_percentage_error",
    "top_k_accuracy_score",
    "weighted_mean_absolute_percentage_error",
    "zero_one_loss",
]
