"""State dicts: through Orbax, and from the files that earlier releases wrote."""

import json
import signal
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmetrics as jm
from tests import worker
from tests.matrix import CASES, Case, assert_same, is_typical
from tests.meshes import mesh
from tests.stored import keyed

STORED = Path(__file__).parents[1] / "stored"
BINNED = [Case("roc_auc_score", "multiclass"), Case("median_absolute_error", "single")]


def fixtures():
    """Each name, with its case and the options of its stream."""
    yield from ((str(case), case, {}) for case in CASES)
    yield from ((f"{case}-bins", case, {"capacity": None, "bins": 512}) for case in BINNED)


def stored_states():
    """Each state with the rows that went into it, from every format version."""
    for path in sorted(STORED.glob("version-*.npz")):
        with np.load(path) as archive:
            for name, case, options in fixtures():
                entries = {
                    k.removeprefix(name + "/"): archive[k]
                    for k in archive
                    if k.startswith(name + "/")
                }
                if entries:
                    marks = () if is_typical(case) or options else pytest.mark.thorough
                    yield pytest.param(
                        case, options, entries, marks=marks, id=f"{path.stem}-{name}"
                    )


@pytest.mark.parametrize(("case", "options", "entries"), list(stored_states()))
def test_stored_states_open_whole(case, options, entries):
    y_true, y_pred, weight = (entries.pop(f"data_{i}") for i in range(3))
    state = case.stream(**options).from_state_dict(entries)
    assert_same(state.compute(host=True), case.expected(y_true, y_pred, sample_weight=weight))


@pytest.mark.thorough
def test_a_stored_stream_with_a_key_goes_on_with_the_same_resamples():
    state = keyed.empty().from_state_dict(dict(np.load(STORED / "keyed-1.npz")))
    found = keyed.updated(state, slice(60, None)).intervals(host=True)
    want = keyed.updated(keyed.empty(), slice(None)).intervals(host=True)
    np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(want), rtol=1e-4)


def test_no_stored_state_is_left_unopened():
    names = {name for name, _, _ in fixtures()}
    for path in STORED.glob("version-*.npz"):
        assert names_in(path) <= names
    assert (
        STORED / f"version-{jm.stream(jm.max_error).to_state_dict()['format_version']}.npz"
    ).exists()


@pytest.mark.thorough
@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_a_killed_evaluation_resumes(tmp_path, processes):
    codes = [code for code, _ in worker.run("resumable", tmp_path, 3, processes=processes)]
    assert -signal.SIGKILL in codes and 0 not in codes
    for code, line in worker.run("resumable", tmp_path, "never", processes=processes):
        assert code == 0
        assert json.loads(line) == {"resumed": 2, "result": pytest.approx(worker.expected())}


def test_a_restored_state_belongs_to_no_device():
    empty = jm.stream(jm.max_error)
    stored = jax.device_put(empty.update([0], [5]).to_state_dict(), jax.devices("cpu")[1])
    batch = jax.device_put(np.arange(4.0), jax.NamedSharding(mesh(), jax.P("data")))
    assert empty.from_state_dict(stored).update(batch, -batch).compute() == 6


def test_a_state_dict_outlives_donation_and_order():
    state = jm.stream(jm.r2_score).update([0, 1, 2, 3], [0.5, 1, 2, 2.5])
    saved = dict(reversed(state.to_state_dict().items()))
    jax.jit(jm.Stream.update, donate_argnums=0)(state, np.ones(1), np.ones(1))
    assert jm.stream(jm.r2_score).from_state_dict(saved).compute(host=True) == pytest.approx(0.9)


def test_a_mismatch_is_refused():
    empty = jm.stream(jm.mean_absolute_error)
    saved = empty.to_state_dict()
    for cause, bad in {
        "other names, metrics or options": jm.stream(jm.mean_squared_error).to_state_dict(),
        "format version 99": saved | {"format_version": 99},
        "missing or unknown": {k: v for k, v in saved.items() if k != "marks"},
        "should be float32.*damaged": saved | {"tally_0_0": np.zeros((), "float16")},
        "jax_enable_x64": saved | {"tally_0_0": np.zeros(())},
        "should be int32.*damaged": saved | {"marks": np.int64(saved["marks"])},
        "'marks'.*damaged": saved | {"marks": None},
        "'statistic_0_0'.*damaged": saved | {"statistic_0_0": "text"},
        "'statistic_0_1'.*damaged": saved | {"statistic_0_1": [[0], [0, 1]]},
        "its format_version is 'one'": saved | {"format_version": "one"},
        "its format_version is None": saved | {"format_version": None},
        "its format_version is -1": saved | {"format_version": -1},
        "unknown fault code 99": saved | {"marks": np.full_like(saved["marks"], 99)},
        "of shape": saved | {"tally_0_0": np.zeros(2, "float32")},
        "not a state dict": {},
    }.items():
        with pytest.raises(ValueError, match=cause):
            empty.from_state_dict(bad)


def names_in(path):
    with np.load(path) as archive:
        return {key.rpartition("/")[0] for key in archive}


def save_the_unstored(path):
    """Every case that no file holds yet. A file that has been released is never written again."""
    stored = set().union(*map(names_in, STORED.glob("version-*.npz")))
    arrays = {}
    for name, case, options in fixtures():
        if name in stored:
            continue
        y_true, y_pred = case.data()
        weight = case.weights()
        state = case.stream(**options).update(y_true, y_pred, sample_weight=weight)
        entries = state.to_state_dict() | {"data_0": y_true, "data_1": y_pred, "data_2": weight}
        arrays |= {f"{name}/{key}": x for key, x in entries.items()}
    with open(path, "xb") as file:
        np.savez_compressed(file, **arrays)


if __name__ == "__main__":
    save_the_unstored(sys.argv[1])
