"""States with names, float64 batches, resamples or faults, for every later release to open.

Most of them are in format 2. `python -m tests.stored.marked FILE` saves them all with the
jaxmetrics that Python finds. A run that a stored file holds must never change: add another.
"""

import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import sklearn.metrics as sk

import jaxmetrics as jm
from tests.stored.runs import QUERIES, ROWS, SAVED_ROWS, Run, make_data, two

OUTPUTS = ["rain", "Wind speed", "sun"]
GRADES = ["low", "middle", "high"]
PETS = ["dog", "cat", "eel"]
KEY = {"key": 3, "n_resamples": 16}


def update_with_frames(state, data, names=OUTPUTS):
    truth = pd.DataFrame(data["ys"], columns=names)
    prediction = pd.DataFrame(data["ps"], columns=names)
    return state.update(truth, prediction)


def update_with_grades(state, data, order=GRADES):
    truth = pd.Categorical.from_codes(data["label"], order, ordered=True)
    return state.update(truth, data["p"])


def update_with_pets(state, data):
    scores = pd.DataFrame(data["logits"], columns=PETS)[sorted(PETS)]
    groups = np.where(data["flag"], "in", "out")
    return state.update(np.take(PETS, data["label"]), logits=scores, groups=groups)


def accuracy_by_flag(data):
    is_right = data["logits"].argmax(1) == data["label"]
    return {"in": is_right[data["flag"]].mean(), "out": is_right[~data["flag"]].mean()}


def errors_by_output(data):
    return sk.mean_absolute_error(data["ys"], data["ps"], multioutput="raw_values")


def update_with_thirds(state, data):
    """Float32 rounds these scores, but keeps their order and their ties."""
    return state.update(data["flag"], data["p"] / 3)


def auc_of_scores(data):
    return sk.roc_auc_score(data["flag"], data["p"])


def update_two_models(stack, data):
    def update(state, prediction):
        return state.update(jnp.asarray(data["y"]), prediction)

    return jax.vmap(update)(stack, jnp.asarray([data["p"], data["ps"][:, 0]]))


def keyed_heads():
    return jm.stream({"error": jm.stream(jm.r2_score, **KEY), "loss": jm.stream(jm.summary.mean)})


def update_heads(state, data):
    state = state.at["error"].update(data["y"], data["p"])
    return state.at["loss"].update(data["y"])


def decayed_mean(data):
    weight = np.where(np.arange(ROWS) < SAVED_ROWS, 0.25, 0.5)
    return np.average(data["y"], weights=weight)


def errors_by_query(data):
    errors = abs(data["y"] - data["p"])
    return np.array([errors[data["query"] == query].mean() for query in range(QUERIES)])


BY_OUTPUT = partial(jm.mean_absolute_error, multioutput="raw_values")
CLASSIFIER = {
    "f1": partial(jm.f1_score, average="macro"),
    "matrix": jm.confusion_matrix,
    "accuracy": jm.accuracy_score,
}
RUNS = {
    "remembered columns": Run(
        lambda: jm.stream(BY_OUTPUT, num_outputs=3), update_with_frames, errors_by_output
    ),
    "declared columns": Run(
        lambda: jm.stream(BY_OUTPUT, columns=OUTPUTS), update_with_frames, errors_by_output
    ),
    "ordered categories": Run(
        lambda: jm.stream(jm.spearman_corrcoef, capacity=ROWS),
        update_with_grades,
        lambda data: pd.Series(data["label"]).corr(pd.Series(data["p"]), method="spearman"),
    ),
    "declared classes and groups": Run(
        lambda: jm.stream(jm.grouped(jm.accuracy_score), classes=PETS, groups=["in", "out"]),
        update_with_pets,
        accuracy_by_flag,
    ),
    "rounded rows": Run(
        lambda: jm.stream(jm.roc_auc_score, capacity=ROWS), update_with_thirds, auc_of_scores
    ),
    "rounded bins": Run(
        lambda: jm.stream(jm.roc_auc_score, bins=2**14), update_with_thirds, auc_of_scores
    ),
    "a dict of losses": Run(
        lambda: jm.stream({name: jm.stream(jm.summary.mean) for name in "yp"}),
        lambda state, data: state.update({name: data[name] for name in "yp"}),
        lambda data: {name: data[name].mean() for name in "yp"},
    ),
    "keyed counts": Run(
        lambda: jm.stream(CLASSIFIER, num_classes=3, **KEY),
        two("label", "logits", "logits"),
        lambda data: {
            "f1": sk.f1_score(data["label"], data["logits"].argmax(1), average="macro"),
            "matrix": sk.confusion_matrix(data["label"], data["logits"].argmax(1)),
            "accuracy": sk.accuracy_score(data["label"], data["logits"].argmax(1)),
        },
    ),
    "keyed bins": Run(
        lambda: jm.stream(jm.roc_auc_score, bins=2048, **KEY),
        two("flag", "chance", sample_weight="weight"),
        lambda data: sk.roc_auc_score(data["flag"], data["chance"], sample_weight=data["weight"]),
    ),
    "keyed decay": Run(
        lambda: jm.stream(jm.summary.mean, **KEY),
        lambda state, data: state.update(data["y"]).decay(0.5),
        decayed_mean,
    ),
    "keyed groups": Run(
        lambda: jm.stream(jm.grouped(jm.mean_absolute_error, num_groups=QUERIES), **KEY),
        two("y", "p", groups="query"),
        errors_by_query,
    ),
    "keyed heads": Run(
        keyed_heads,
        update_heads,
        lambda data: {"error": sk.r2_score(data["y"], data["p"]), "loss": data["y"].mean()},
    ),
    "keyed stack": Run(
        lambda: jax.vmap(lambda _: jm.stream(jm.mean_absolute_error, **KEY))(np.arange(2)),
        update_two_models,
        lambda data: abs(data["y"] - np.array([data["p"], data["ps"][:, 0]])).mean(1),
    ),
}


def clashing_columns(empty, data):
    first = update_with_frames(empty, data)
    second = update_with_frames(empty, data, OUTPUTS[::-1])
    return jax.jit(jm.Stream.merge)(first, second)


# Each cause for which a stored state has no value, with its empty stream and how it got there.
SPOILT = {
    "cannot tell its float64 values apart": (
        RUNS["rounded rows"].empty,
        lambda empty, data: empty.update(data["flag"], 1e9 + data["p"]),
    ),
    "name their columns differently": (RUNS["remembered columns"].empty, clashing_columns),
    "decayed by a factor": (
        lambda: jm.stream(jm.summary.mean),
        lambda empty, data: empty.update(data["y"]).decay(jnp.asarray(2.0)),
    ),
    "outside 0 to num_groups": (
        RUNS["keyed groups"].empty,
        lambda empty, data: empty.update(data["y"], data["p"], groups=jnp.full(SAVED_ROWS, 99)),
    ),
}


def save_all(path):
    data = {name: column[:SAVED_ROWS] for name, column in make_data().items()}
    states = {name: run.update(run.empty(), data) for name, run in RUNS.items()}
    states |= {cause: spoil(empty(), data) for cause, (empty, spoil) in SPOILT.items()}
    arrays = {}
    for name, state in states.items():
        arrays |= {f"{name}/{key}": x for key, x in state.to_state_dict().items()}
    with open(path, "xb") as file:
        np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    save_all(sys.argv[1])
