"""Every metric with data that suit it. A new one joins by being exported, and needs an oracle.

`benchmarks.accelerator` imports this without the test extra, so pytest and the oracles load on use.
"""

from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

import jax
import numpy as np
from scipy import special

import jaxmetrics as jm
from jaxmetrics.core.define import Transformed
from jaxmetrics.core.options import ChoiceOption
from jaxmetrics.core.registry import REGISTRY, resolve_named
from jaxmetrics.inputs.kinds import (
    class_scores,
    cost_matrices,
    forecast_parts,
    labellings,
    labels,
    loss_targets,
    paired_boxes,
    ranked_lists,
    scenes,
    sentences,
    signals,
    survival,
    tagged,
    tokens_and_attempts,
    values,
)

ROWS, CLASSES, OUTPUTS = 48, 4, 3
TAGS = "B-PER", "I-PER", "O", "B-LOC", "I-LOC"
METRICS = {name: fn for name in jm.__all__ if (fn := getattr(jm, name)) in REGISTRY}
LAYOUTS = {
    class_scores.BINARY: "binary",
    class_scores.MULTICLASS: "multiclass",
    class_scores.MULTILABEL: "multilabel",
}


OWN_LAYOUTS = {
    paired_boxes.PairedBoxes: "boxes",
    signals.Images: "images",
    signals.Signals: "signals",
    signals.Features: "features",
    tokens_and_attempts.Attempts: "attempts",
    sentences.Characters: "transcripts",
    sentences.Sentences: "transcripts",
    tagged.Tagged: "tags",
    labellings.Partitions: "clusters",
    labellings.CountedPartitions: "clusters",
}
# For these a weight is a number of rows.
COUNTED = "adjusted_", "rand_score", "fowlkes_", "pair_confusion_matrix"


def layouts_of(inputs):
    if type(inputs) in OWN_LAYOUTS:
        return [OWN_LAYOUTS[type(inputs)]]
    match inputs:
        case scenes.Scenes():  # Boxes are no arrays, so metrics/detection/ has their invariants.
            return []
        case tokens_and_attempts.Tokens():
            return ["multiclass"]
        case values.OneOutput() | survival.Survival():
            return ["single"]
        case values.Vectors():
            return ["multioutput"]
        case values.Values():
            return ["single", "multioutput"]
        case cost_matrices.CostedLabels() | cost_matrices.Beliefs():
            return ["multiclass"]
        case labels.BinaryLabels():
            return ["binary"]
        case labels.Labels():
            return ["binary", "multiclass", *["multilabel"] * inputs.takes_tables]
        case labels.Sequences():
            return ["multilabel"]
        case class_scores.Scores():
            return [LAYOUTS[layout] for layout in inputs.layouts]
    assert isinstance(inputs, loss_targets.Targets), inputs
    return list(LAYOUTS.values())


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    layout: str
    chosen: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join([self.name, self.layout, *(f"{k}={v}" for k, v in self.chosen.items())])

    @property
    def definition(self):
        return REGISTRY[METRICS[self.name]].definition

    @property
    def classes(self):
        return 2 if self.layout == "binary" else CLASSES

    @property
    def options(self):
        """The chosen options, and values for those that the metric cannot do without."""
        several = self.layout in ("multiclass", "multilabel")
        costs = (
            np.arange(self.classes**2).reshape(self.classes, -1) % 5 * (1 - np.eye(self.classes))
        )
        needed = {"k": 2, "beta": 0.5, "cost_matrix": costs, "metric_func": jm.f1_score}
        needed |= {"fpr": 0.25, "precision": 0.5, "recall": 0.6, "fraction": 0.3}
        history = np.arange(6.0 * OUTPUTS).reshape(6, -1) ** 2 % 7
        history = history if self.layout == "multioutput" else history[:, 1]
        needed |= {"alpha": 0.25, "data_range": 8.0, "y_train": history, "format": "xyxy"}
        reference = np.sin(np.arange(8.0 * OUTPUTS) ** 2).reshape(-1, OUTPUTS).round(2)
        needed |= {"token_bytes": 1 + np.arange(CLASSES) % 3, "reference": reference}
        given = {name: needed[name] for name in self.definition.required}
        if self.name == "threshold_at" and not {"precision", "recall"} & self.chosen.keys():
            given["fpr"] = 0.25
        if self.name == "precision_recall_fscore_support":
            given["average"] = "macro"
        defaults = self.definition.defaults
        if several and defaults.get("average") == "binary":
            given["average"] = "macro"
        if self.layout == "multiclass" and "multi_class" in defaults:
            given["multi_class"] = "ovr"
        if self.layout == "multilabel" and isinstance(self.definition.kind, loss_targets.Targets):
            given["multilabel"] = True
        if "tags" in defaults:
            given["tags"] = TAGS
        if "output_dict" in defaults:
            given["output_dict"] = True
        return given | self.chosen

    @property
    def metric(self):
        """With its options, and ready for traced labels."""
        sized = {"num_classes": self.classes} if "num_classes" in self.definition.defaults else {}
        return partial(METRICS[self.name], **sized | self.options)

    def call(self, fn, y_true, y_pred, **rows):
        given = (y_true, y_pred)[-len(self.definition.arguments[:2]) :]
        return fn(**dict(zip(self.definition.arguments, given, strict=False)), **rows)

    def __call__(self, y_true, y_pred, **rows):
        return self.call(self.metric, y_true, y_pred, **rows)

    def expected(self, y_true, y_pred, **rows):
        from tests.oracles import oracle_for

        given = (y_true, y_pred)[-len(self.definition.arguments[:2]) :]
        options = {
            k: x for k, x in self.options.items() if k not in ("num_classes", "num_clusters")
        }
        return oracle_for(self.name)(*given, **options, **rows)

    def weights(self, rows=ROWS):
        return np.ceil(weights(rows=rows)) if self.name.startswith(COUNTED) else weights(rows=rows)

    def stream(self, metric=None, **more):
        settings = {"capacity": 2 * ROWS, "multilabel": self.layout == "multilabel" or None}
        if self.layout == "multioutput":
            settings["num_outputs"] = OUTPUTS
        elif self.layout in LAYOUTS.values():
            settings["num_classes"] = self.classes
        return jm.stream(metric or self.metric, **settings | more)

    def data(self, seed=0, rows=ROWS, ties=True):
        """Float64 arrays whose values float32 holds exactly. Every class occurs."""
        rng, inputs = np.random.default_rng(seed), self.definition.kind
        step = 2.0**-4 if ties else 2.0**-18
        if self.layout in OWN_LAYOUTS.values():
            return _own_data(self.layout, rng, rows, step)
        if isinstance(inputs, values.Values | survival.Survival):
            shape = (rows, OUTPUTS) if self.layout == "multioutput" else rows
            truth = rng.gamma(2, size=shape) + 0.25
            guess = truth * rng.lognormal(0, 0.4, shape)
            if isinstance(inputs, forecast_parts.Members):
                more = rng.lognormal(0, 0.4, (2, *truth.shape))
                parts = [guess, guess + more[0], guess * more[1]]
                guess = np.stack(
                    parts[:2] if isinstance(inputs, forecast_parts.TwoParameters) else parts, -1
                )
            truth, guess = (np.ceil(x / step) * step for x in (truth, guess))
            if isinstance(inputs, survival.Survival):
                return np.c_[np.ceil(4 * truth), rng.random(rows) < 0.7], -guess
            return truth, guess
        if self.layout == "multilabel" and isinstance(inputs, class_scores.Likelihoods):
            truth, proba = Case(self.name, "multiclass").data(seed, rows, ties)
            return np.eye(CLASSES, dtype=int)[truth], proba
        if self.layout == "multilabel":
            truth = np.array(
                [rng.permutation(CLASSES) < rng.integers(1, CLASSES) for _ in range(rows)]
            )
            signal = truth = truth.astype(int)
        else:
            truth = rng.permutation(
                np.arange(rows) % 3 == 0 if self.classes == 2 else np.arange(rows) % CLASSES
            ).astype(int)
            signal = truth if self.layout == "binary" else np.eye(CLASSES)[truth]
        z = 1.5 * signal - 0.75 + rng.normal(size=signal.shape)
        if isinstance(inputs, labels.Labels | labels.Sequences):
            return truth, z.argmax(1) if self.layout == "multiclass" else (z > 0).astype(int)
        if self.definition.arguments[1:2] == ("logits",):
            return truth, np.round(z / step) * step
        if self.layout != "multiclass":
            return truth, np.clip(np.round(special.expit(z) / step) * step, step, 1 - step)
        shares = (rng.multinomial(round(1 / step) - CLASSES, p) for p in special.softmax(z, 1))
        return truth, (np.array(list(shares)) + 1) * step


def _own_data(layout, rng, rows, step):
    """A metric of one array ignores the first."""
    if layout in ("images", "signals", "features"):
        shape = (
            (rows, 11, 12, 2) if layout == "images" else (rows, OUTPUTS + 2 * (layout == "signals"))
        )
        truth = rng.gamma(2, size=shape)
        return [np.ceil(x / step) * step for x in (truth, truth + rng.normal(0, 0.5, shape))]
    if layout == "boxes":  # They are valid in every format.
        starts = rng.random((rows, 2)) * 4
        corners = starts + rng.random((2, rows, 2))
        boxes = np.concatenate([corners, corners + 0.25 + 2 * rng.random(corners.shape)], -1)
        return list(np.ceil(boxes / step) * step)
    if layout == "tags":
        truth, noise = rng.integers(0, len(TAGS), (2, rows, 6))
        return truth, np.where(rng.random(truth.shape) < 0.8, truth, noise)
    if layout == "attempts":
        return np.zeros(rows, int), (rng.random((rows, 5)) < rng.random((rows, 1))).astype(int)
    truth = rng.integers(0, CLASSES, (rows, 5) if layout == "transcripts" else rows)
    guess = np.where(rng.random(truth.shape) < 0.7, truth, rng.integers(0, CLASSES, truth.shape))
    return truth, guess[:, 1:] if layout == "transcripts" else 2 - guess


def weights(seed=1, rows=ROWS):
    return np.random.default_rng(seed).integers(1, 64, rows) / 16


def mask(seed=2, rows=ROWS):
    return np.random.default_rng(seed).random(rows) < 0.8


def poisoned(x, where):
    """With what no metric accepts in the masked rows."""
    x = np.array(x)
    x[~where] = np.nan if x.dtype.kind == "f" else -100
    return x


def _variants(name):
    """Each layout, with each value of each option in turn."""
    definition = REGISTRY[METRICS[name]].definition
    numbers = {
        "alpha": {"focal_loss": [[0.5, 1, 2, 4]], "interval_score": [0.1]}.get(
            name, [0.0, 0.3, 1.0]
        ),
        "fpr": [0.0, 1.0],
        "precision": [0.0, 0.75, 1.0],
        "recall": [0.0, 0.25, 1.0],
        "fraction": [0.25, 1.0],
        "season": [2],
        "smoothing": [1.5],
        "power": [-1.0, 1.0, 1.5, 2.0, 3.0],
        "multioutput": ["raw_values", [1.0, 0.0, 3.0]],
        "k": [1, 3],
        "at_least": [2],
        "beta": [0.0, 2.0],
        "pos_label": [0],
        "labels": [[3, 1]]
        if isinstance(definition.kind, labels.Labels) and "cost" not in name
        else [],
        "max_fpr": [0.3],
        "delta": [0.25],
        "log_base": [10],
        "label_smoothing": [0.1],
        "z_loss": [0.1],
        "gamma": [0.0, 0.5],
        "margin": [0.25],
        "n_bins": [3],
        "pad": [0],
        "class_weight": [[0.5, 0, 2, 4]],
        "num_relevant": [5],
        "confidence_level": [0.8],
    }
    if "force_finite" in definition.defaults:
        numbers["multioutput"].append("variance_weighted")
    for layout in layouts_of(definition.kind):
        plain = Case(name, layout)
        yield plain
        for option, rule in definition.rules.items():
            if option in ("multilabel", "output_dict", "true_logits") or not _applies(
                option, name, layout
            ):
                continue
            usual = (definition.defaults | plain.options)[option]
            for value in rule.values if isinstance(rule, ChoiceOption) else numbers.get(option, []):
                if value != usual:
                    yield Case(name, layout, {option: value})


def _applies(option, name, layout):
    if option in ("class_weight", "z_loss") or (option, name) == ("alpha", "focal_loss"):
        return layout == "multiclass"
    return {
        "average": True,
        "multioutput": layout == "multioutput",
        "pos_label": layout == "binary",
        "labels": layout != "binary",
        "multi_class": layout == "multiclass",
        "power": True,
        "ties": layout == "multiclass",
    }.get(option, layout != "multioutput")


def _usual_layout(name, layouts):
    if isinstance(REGISTRY[METRICS[name]].definition.kind, ranked_lists.Lists) and "dcg" in name:
        return "multilabel"
    return ([x for x in layouts if x != "multilabel"] or layouts)[-1 if "roc" not in name else 0]


VARIANTS = [case for name in METRICS for case in _variants(name)]
# Each metric once, and again where options or a layout choose another statistic.
CASES = [
    Case(name, _usual_layout(name, own))
    for name, fn in METRICS.items()
    if (own := layouts_of(REGISTRY[fn].definition.kind))
] + [
    Case("f1_score", "binary"),
    Case("f1_score", "multilabel", {"average": "samples"}),
    Case("jaccard_score", "multilabel", {"average": "weighted"}),
    Case("cohen_kappa_score", "multiclass", {"weights": "quadratic"}),
    Case("cross_entropy", "multilabel"),
    Case("roc_auc_score", "binary", {"max_fpr": 0.3}),
    Case("roc_auc_score", "multiclass", {"multi_class": "ovo"}),
    Case("roc_auc_score", "multilabel", {"average": "samples"}),
    Case("average_precision_score", "multilabel", {"average": "micro"}),
    Case("average_precision_at_k", "multilabel", {"k": 2}),
    Case("expected_calibration_error", "binary", {"strategy": "quantile"}),
    Case("peak_signal_noise_ratio", "multioutput", {"average": "samples"}),
    Case("signal_noise_ratio", "signals", {"scale_invariant": True}),
    Case("cross_entropy", "multiclass", {"class_weight": (0.5, 1, 2, 4)}),
    Case("recall_at_k", "multilabel", {"num_relevant": 5}),
    Case("adjusted_mutual_info_score", "clusters", {"num_classes": None}),
    Case("v_measure_score", "clusters", {"num_classes": None}),
    Case("adjusted_rand_score", "clusters", {"num_clusters": 3}),
]


# The most used statistics and kinds of input.
TYPICAL = """r2_score-multioutput max_error-single median_absolute_error-multioutput
d2_tweedie_score-single f1_score-multiclass confusion_matrix-multiclass cross_entropy-multiclass
roc_auc_score-binary precision_recall_curve-binary expected_calibration_error-multiclass"""
# With these there is one for each statistic, and for each file of inputs. Tests see to that.
OTHER_KINDS = (
    "adjusted_mutual_info_score-clusters",
    "adjusted_rand_score-clusters-num_clusters=3",
    "average_precision_at_k-multiclass",
    "concordance_index-single",
    "cost_sensitive_error-multiclass",
    "coverage_error-multilabel",
    "cross_entropy-multiclass-class_weight=(0.5, 1, 2, 4)",
    "entity_f1_score-tags",
    "frechet_distance-features",
    "mean_box_iou-boxes",
    "pass_at_k-attempts",
    "interval_coverage-multioutput",
    "soft_f1_loss-multiclass",
    "word_error_rate-transcripts",
)
FAMILY_SIZE = 12  # A larger program takes longer to compile than its halves do.


def is_typical(case):
    return str(case) in TYPICAL.split()


def is_representative(case):
    """Whether it stands for the other metrics in the code that they all share."""
    return is_typical(case) or str(case) in OTHER_KINDS


def each(cases, quick=is_typical, sampled=False, in_ci=is_representative):
    """Parametrize a test by `case`.

    `sampled` is for slow tests of code that all metrics share. CI then runs the cases that
    are `in_ci`, and any that the test has added to the usual ones. `make test-all` runs them all.
    """
    import pytest

    usual = {str(case) for case in CASES}

    def marks(case):
        if quick(case):
            return []
        if sampled and str(case) in usual and not in_ci(case):
            return [pytest.mark.thorough, pytest.mark.exhaustive]
        return [pytest.mark.thorough]

    marked = [pytest.param(case, marks=marks(case)) for case in cases]
    return pytest.mark.parametrize("case", marked, ids=str)


class Family:
    """Cases that take the same data. As one dict of metrics they are traced and compiled once."""

    def __init__(self, cases):
        self.cases = {str(case): case for case in cases}
        self.first = cases[0]

    def __str__(self):
        return f"{self.first}-and-{len(self.cases) - 1}-more"

    @property
    def metrics(self):
        return {name: case.metric for name, case in self.cases.items()}

    def arguments(self, y_true, y_pred):
        return (y_true, y_pred)[-len(self.first.definition.arguments) :]

    def __call__(self, y_true, y_pred, **rows):
        return as_one_call(self.metrics)(*self.arguments(y_true, y_pred), **rows)

    def expected(self, y_true, y_pred, **rows):
        return {name: case.expected(y_true, y_pred, **rows) for name, case in self.cases.items()}


def as_one_call(metrics):
    """A function that gives the dict of these metrics' results, from one program."""
    return Transformed("family", resolve_named(metrics), None)


def families(cases):
    """The cases, by their data and by what their options say of those."""
    alike = defaultdict(list)
    for case in cases:
        positive = case.chosen.get("pos_label")
        alike[_data_of(case.name, case.layout), case.layout, positive].append(case)
    return [
        Family(members[start : start + FAMILY_SIZE])
        for members in alike.values()
        for start in range(0, len(members), FAMILY_SIZE)
    ]


@cache
def _data_of(name, layout):
    case = Case(name, layout)
    arrays = (*case.data(), case.weights())
    return len(case.definition.arguments), *(x.tobytes() for x in arrays)


def each_family(cases):
    """Parametrize a thorough test by `family`."""
    import pytest

    marked = [pytest.param(family, marks=pytest.mark.thorough) for family in families(cases)]
    return pytest.mark.parametrize("family", marked, ids=str)


def assert_same(got, want, rtol=1e-5, padded=False):
    """Leaf by leaf, relative to a leaf's largest entry where it cancels to near zero.

    With `padded`, an array of `got` may go on by repeating the last entry of `want`.
    """
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        if padded and a.ndim and len(a) > len(b):
            b = b[np.minimum(np.arange(len(a)), len(b) - 1)]
        assert a.shape == b.shape
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol / 10 * min(scale, 1))


def assert_same_by_name(got, want, **how):
    assert got.keys() == want.keys()
    for name in want:
        with naming_the_case(name):
            assert_same(got[name], want[name], **how)


@contextmanager
def naming_the_case(name):
    try:
        yield
    except AssertionError as error:
        error.add_note(f"The case is {name}.")
        raise
