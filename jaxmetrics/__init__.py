"""Exact, fast, differentiable model-evaluation metrics, with scikit-learn's names and answers.

Every metric takes `sample_weight=`, `where=` and `sample_ndim=`. Lists, NumPy, pandas and Polars
give Python floats, and errors for bad values. JAX arrays give JAX arrays, and NaN for bad values,
inside `jit`, `vmap` and `grad` too.

Metrics
    Labels: `accuracy_score`, `f1_score`, `confusion_matrix`, `classification_report`, ...
    Scores: `roc_auc_score`, `average_precision_score`, `roc_curve`, `recall_at_fpr`, ...
    Probabilities: `log_loss`, `brier_score_loss`, `expected_calibration_error`, ...
    Training losses: `cross_entropy`, `focal_loss`, `kl_divergence`, `huber_loss`, ...
        `linear_logits` stands for logits that are too large to hold.
    Regression: `mean_squared_error`, `r2_score`, `spearman_corrcoef`, `kendall_tau`, ...
    Forecasts: `mean_absolute_scaled_error`, `crps_ensemble`, `interval_score`, ...
    Ranked lists: `ndcg_score`, `recall_at_k`, `average_precision_at_k`, ...
    Images and audio: `structural_similarity`, `frechet_distance`, `signal_noise_ratio`, ...
    Object detection: `boxes`, `detection_average_precision`, `coco_summary`, ...
    Language: `perplexity`, `bits_per_byte`, `pass_at_k`, `word_error_rate`, `entity_f1_score`, ...
    Clusterings: `adjusted_rand_score`, `normalized_mutual_info_score`, ...
    One array: `summary.mean`, `summary.max`, `summary.quantile`, ...

From a metric to another
    `grouped` by group, `per_sample` by row, `smooth` as a loss, `zero_if_empty` for masked batches,
    and `checked` for errors in place of NaN. `mean_metric` and `derived` make your own.

Over batches and devices
    `stream` makes a `Stream`, and `nnx.Metric` is one for Flax.

How sure, and which is better
    `bootstrap` and `delong` for one model; `compare`, `delong_test` and `mcnemar_test` for two;
    `leaderboard` for many; `evaluate` by segment; `benchmark` and `rank_models` over data sets.
    `plot` draws them.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from jaxmetrics import summary as summary
from jaxmetrics.inputs.linear_logits import linear_logits
from jaxmetrics.inputs.read_boxes import boxes
from jaxmetrics.inputs.warn import UndefinedMetricWarning
from jaxmetrics.metrics.classification.agreement import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    error_rate,
    exact_match,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from jaxmetrics.metrics.classification.classification_report import classification_report
from jaxmetrics.metrics.classification.confusion import (
    class_likelihood_ratios,
    confusion_matrix,
    multilabel_confusion_matrix,
)
from jaxmetrics.metrics.classification.precision_recall import (
    f1_score,
    false_negative_rate,
    false_positive_rate,
    fbeta_score,
    jaccard_score,
    negative_predictive_value,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from jaxmetrics.metrics.clustering.information import (
    adjusted_mutual_info_score,
    completeness_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    mutual_info_score,
    normalized_mutual_info_score,
    v_measure_score,
)
from jaxmetrics.metrics.clustering.pair_counting import (
    adjusted_rand_score,
    fowlkes_mallows_score,
    pair_confusion_matrix,
    rand_score,
)
from jaxmetrics.metrics.correlation.coefficients import (
    concordance_corrcoef,
    pearson_corrcoef,
    spearman_corrcoef,
)
from jaxmetrics.metrics.correlation.concordance import concordance_index, kendall_tau
from jaxmetrics.metrics.costs.cost_curves import best_threshold, cost_curve, cost_curve_area
from jaxmetrics.metrics.costs.decision_costs import bayes_decision, bayes_risk, cost_sensitive_error
from jaxmetrics.metrics.curves.at_thresholds import metric_at_thresholds
from jaxmetrics.metrics.curves.dominance import curve_dominance
from jaxmetrics.metrics.curves.threshold_curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    gain_curve,
    precision_recall_curve,
    roc_curve,
)
from jaxmetrics.metrics.curves.trapezoid import auc
from jaxmetrics.metrics.detection.coco import (
    coco_summary,
    detection_average_precision,
    detection_average_recall,
)
from jaxmetrics.metrics.detection.overlap import mean_box_iou
from jaxmetrics.metrics.entities import entity_f1_score, entity_precision_score, entity_recall_score
from jaxmetrics.metrics.forecast_errors import (
    crps_ensemble,
    crps_normal,
    gaussian_nll_loss,
    interval_coverage,
    interval_score,
    mean_absolute_scaled_error,
    mean_pinball_loss,
    root_mean_squared_scaled_error,
)
from jaxmetrics.metrics.language_models import (
    bits_per_byte,
    character_error_rate,
    pass_at_k,
    word_error_rate,
)
from jaxmetrics.metrics.losses.cross_entropy import (
    cross_entropy,
    focal_loss,
    kl_divergence,
    perplexity,
)
from jaxmetrics.metrics.losses.surrogates import pairwise_auc_loss, soft_f1_loss
from jaxmetrics.metrics.probabilities.calibration import (
    calibration_curve,
    expected_calibration_error,
)
from jaxmetrics.metrics.probabilities.scoring_rules import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    log_loss,
)
from jaxmetrics.metrics.ranking.label_ranking import (
    coverage_error,
    label_ranking_average_precision_score,
    label_ranking_loss,
)
from jaxmetrics.metrics.ranking.retrieval import (
    average_precision_at_k,
    dcg_score,
    hit_rate_at_k,
    mean_reciprocal_rank,
    ndcg_score,
    precision_at_k,
    r_precision,
    recall_at_k,
)
from jaxmetrics.metrics.regression.bias_variance import BiasVariance, bias_variance_decomposition
from jaxmetrics.metrics.regression.deviance import (
    d2_tweedie_score,
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from jaxmetrics.metrics.regression.elementwise import absolute_error, squared_error
from jaxmetrics.metrics.regression.errors import (
    huber_loss,
    log_cosh_loss,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_log_error,
    median_absolute_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
    sum_squared_error,
    symmetric_mean_absolute_percentage_error,
    weighted_mean_absolute_percentage_error,
)
from jaxmetrics.metrics.regression.explained import (
    d2_absolute_error_score,
    d2_pinball_score,
    explained_variance_score,
    r2_score,
)
from jaxmetrics.metrics.scores.areas import (
    average_precision_score,
    mean_average_precision,
    roc_auc_score,
)
from jaxmetrics.metrics.scores.margins import hinge_loss, top_k_accuracy_score
from jaxmetrics.metrics.scores.operating_points import (
    break_even_point,
    equal_error_rate,
    ks_statistic,
    lift_score,
    precision_at_recall,
    recall_at_fpr,
    recall_at_precision,
    threshold_at,
)
from jaxmetrics.metrics.signals.frechet import frechet_distance
from jaxmetrics.metrics.signals.similarity import (
    cosine_similarity,
    peak_signal_noise_ratio,
    signal_noise_ratio,
    structural_similarity,
)
from jaxmetrics.transforms.checked import checked
from jaxmetrics.transforms.derived import derived, zero_if_empty
from jaxmetrics.transforms.grouping import grouped
from jaxmetrics.transforms.mean_metric import mean_metric
from jaxmetrics.transforms.per_sample import per_sample
from jaxmetrics.transforms.smooth import smooth
from jaxmetrics.uncertainty.delong import delong, delong_test
from jaxmetrics.uncertainty.intervals import Interval
from jaxmetrics.uncertainty.mcnemar import mcnemar_test
from jaxmetrics.uncertainty.paired import Comparison

__version__ = "0.2.0"

# These names are loaded on first use, from these modules, which keeps the import quick.
_LAZY_NAMES = {
    "Benchmark": "reports.benchmark_result",
    "benchmark": "reports.benchmark",
    "evaluate": "reports.evaluate",
    "Leaderboard": "reports.leaderboard",
    "leaderboard": "reports.leaderboard",
    "PartialReport": "reports.partial_report",
    "partial_report": "reports.partial_report",
    "Ranking": "reports.rank_models",
    "rank_models": "reports.rank_models",
    "Regressions": "reports.regressions",
    "Report": "reports.tidy_report",
    "bootstrap": "resampling.bootstrap",
    "compare": "resampling.bootstrap",
    "stream": "streaming.nested",
    "Stream": "streaming.stream",
}

if _TYPE_CHECKING:
    from jaxmetrics import nnx as nnx
    from jaxmetrics import plot as plot
    from jaxmetrics.reports.benchmark import benchmark
    from jaxmetrics.reports.benchmark_result import Benchmark
    from jaxmetrics.reports.evaluate import evaluate
    from jaxmetrics.reports.leaderboard import Leaderboard, leaderboard
    from jaxmetrics.reports.partial_report import PartialReport, partial_report
    from jaxmetrics.reports.rank_models import Ranking, rank_models
    from jaxmetrics.reports.regressions import Regressions
    from jaxmetrics.reports.tidy_report import Report
    from jaxmetrics.resampling.bootstrap import bootstrap, compare
    from jaxmetrics.streaming.nested import stream
    from jaxmetrics.streaming.stream import Stream
else:

    def __getattr__(name: str) -> object:
        if name in ("nnx", "plot"):  # These need extras.
            return _import_module(f"{__name__}.{name}")
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _import_module(f"{__name__}.{_LAZY_NAMES[name]}")
        globals()[name] = getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_NAMES})


__all__ = [
    "Benchmark",
    "BiasVariance",
    "Comparison",
    "Interval",
    "Leaderboard",
    "PartialReport",
    "Ranking",
    "Regressions",
    "Report",
    "Stream",
    "UndefinedMetricWarning",
    "absolute_error",
    "accuracy_score",
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "auc",
    "average_precision_at_k",
    "average_precision_score",
    "balanced_accuracy_score",
    "bayes_decision",
    "bayes_risk",
    "benchmark",
    "best_threshold",
    "bias_variance_decomposition",
    "bits_per_byte",
    "bootstrap",
    "boxes",
    "break_even_point",
    "brier_score_loss",
    "calibration_curve",
    "character_error_rate",
    "checked",
    "class_likelihood_ratios",
    "classification_report",
    "coco_summary",
    "cohen_kappa_score",
    "compare",
    "completeness_score",
    "concordance_corrcoef",
    "concordance_index",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "cosine_similarity",
    "cost_curve",
    "cost_curve_area",
    "cost_sensitive_error",
    "coverage_error",
    "cross_entropy",
    "crps_ensemble",
    "crps_normal",
    "curve_dominance",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "dcg_score",
    "delong",
    "delong_test",
    "derived",
    "det_curve",
    "detection_average_precision",
    "detection_average_recall",
    "entity_f1_score",
    "entity_precision_score",
    "entity_recall_score",
    "equal_error_rate",
    "error_rate",
    "evaluate",
    "exact_match",
    "expected_calibration_error",
    "explained_variance_score",
    "f1_score",
    "false_negative_rate",
    "false_positive_rate",
    "fbeta_score",
    "focal_loss",
    "fowlkes_mallows_score",
    "frechet_distance",
    "gain_curve",
    "gaussian_nll_loss",
    "grouped",
    "hamming_loss",
    "hinge_loss",
    "hit_rate_at_k",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "huber_loss",
    "interval_coverage",
    "interval_score",
    "jaccard_score",
    "kendall_tau",
    "kl_divergence",
    "ks_statistic",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "leaderboard",
    "lift_score",
    "linear_logits",
    "log_cosh_loss",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mcnemar_test",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_absolute_scaled_error",
    "mean_average_precision",
    "mean_box_iou",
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
    "mutual_info_score",
    "ndcg_score",
    "negative_predictive_value",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "pairwise_auc_loss",
    "partial_report",
    "pass_at_k",
    "peak_signal_noise_ratio",
    "pearson_corrcoef",
    "per_sample",
    "perplexity",
    "precision_at_k",
    "precision_at_recall",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "r_precision",
    "rand_score",
    "rank_models",
    "recall_at_fpr",
    "recall_at_k",
    "recall_at_precision",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "root_mean_squared_scaled_error",
    "signal_noise_ratio",
    "smooth",
    "soft_f1_loss",
    "spearman_corrcoef",
    "specificity_score",
    "squared_error",
    "stream",
    "structural_similarity",
    "sum_squared_error",
    "symmetric_mean_absolute_percentage_error",
    "threshold_at",
    "top_k_accuracy_score",
    "v_measure_score",
    "weighted_mean_absolute_percentage_error",
    "word_error_rate",
    "zero_if_empty",
    "zero_one_loss",
]
