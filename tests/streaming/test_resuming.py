"""States that a released version saved are opened, given more rows, and checked on all rows."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmetrics as jm
from tests.matrix import assert_same
from tests.oracles import oracle_for
from tests.stored import marked
from tests.stored.runs import RUNS
from tests.stored.scenarios import FAULTS, GROUPS, SAVED_ROWS, SCENARIOS, cubic
from tests.ways import UNDEFINED

ARCHIVE = Path(__file__).parents[1] / "stored" / "resumable-1.npz"
RUN_ARCHIVE = ARCHIVE.with_name("runs-1.npz")
MARKED_ARCHIVE = ARCHIVE.with_name("marked-2.npz")
EXHAUSTIVE = [pytest.mark.thorough, pytest.mark.exhaustive]
QUICK = "custom", "nested", "lambda", "remembered columns", "rounded rows"


def each(names):
    marked = [pytest.param(x, marks=() if x in QUICK else pytest.mark.thorough) for x in names]
    return pytest.mark.parametrize("name", marked)


def entries_of(name, path=ARCHIVE):
    with np.load(path) as archive:
        return {k.removeprefix(name + "/"): archive[k] for k in archive if k.startswith(name + "/")}


def opened(name):
    entries = entries_of(name)
    return entries, [entries.pop(f"data_{i}") for i in range(4)]


def expected(name, options, y_true, y_pred, weight):
    if name == "cubic":
        return np.average(cubic(y_true, y_pred), weights=weight)
    given = (y_pred,) if name == "bayes_risk" else (y_true, y_pred)
    return oracle_for(name)(*given, **options, sample_weight=weight)


def check(scenario, results, y_true, y_pred, weight, groups):
    for key, name, options, by_group in scenario.named:
        for group in range(GROUPS) if by_group else [None]:
            rows = slice(None) if group is None else groups == group
            got = (
                results[key]
                if group is None
                else jax.tree.map(lambda x, g=group: x[g], results[key])
            )
            assert_same(got, expected(name, options, y_true[rows], y_pred[rows], weight[rows]))


@each(SCENARIOS)
@UNDEFINED
def test_a_stored_state_takes_more_rows(name):
    scenario, (entries, data) = SCENARIOS[name], opened(name)
    with jax.enable_x64(scenario.x64):
        state = scenario.stream().from_state_dict(entries)
        saved_again = jax.device_get(state.to_state_dict())
        results = scenario.update(state, [x[SAVED_ROWS:] for x in data]).compute(host=True)
    np.testing.assert_equal(saved_again, entries)
    if scenario.stacked:
        y_true, y_pred, *rows = data
        turned = np.concatenate([x[::-1] for x in np.split(y_pred, [SAVED_ROWS])])
        check(scenario, jax.tree.map(lambda x: x[1], results), y_true, turned, *rows)
        results = jax.tree.map(lambda x: x[0], results)
    check(scenario, results, *data)


@each(SCENARIOS)
def test_an_empty_state_is_a_template_for_a_stored_one(name):
    """Orbax restores against the names, shapes and types of `to_state_dict()`."""
    scenario, (entries, _) = SCENARIOS[name], opened(name)
    with jax.enable_x64(scenario.x64):
        template = scenario.empty().to_state_dict()
    assert {k: (x.shape, x.dtype) for k, x in template.items()} == {
        k: (x.shape, x.dtype) for k, x in entries.items()
    }


@each(RUNS)
@pytest.mark.parametrize("hold", [np.asarray, pytest.param(jax.numpy.asarray, marks=EXHAUSTIVE)])
def test_a_stored_run_resumes(name, hold):
    run, data = RUNS[name], entries_of("data", RUN_ARCHIVE)
    state = run.empty().from_state_dict(entries_of(name, RUN_ARCHIVE))
    rest = {k: hold(x[SAVED_ROWS:]) for k, x in data.items()}
    results = run.update(state, rest).compute(host=True)
    assert_same(results, run.expected(data))


@each(marked.RUNS)
def test_a_stored_run_with_marks_or_resamples_resumes(name):
    run = marked.RUNS[name]
    data = entries_of("data", RUN_ARCHIVE)
    first_rows = {key: column[:SAVED_ROWS] for key, column in data.items()}
    last_rows = {key: column[SAVED_ROWS:] for key, column in data.items()}
    entries = entries_of(name, MARKED_ARCHIVE)
    stored = run.empty().from_state_dict(entries)
    np.testing.assert_equal(stored.to_state_dict(), entries)

    resumed = run.update(stored, last_rows)
    assert_same(resumed.compute(host=True), run.expected(data))
    if name.startswith("keyed"):
        unbroken = run.update(run.update(run.empty(), first_rows), last_rows)
        assert_same(resumed.to_state_dict(), unbroken.to_state_dict())


@pytest.mark.parametrize(
    ("name", "update", "names", "cause"),
    [
        ("remembered columns", marked.update_with_frames, marked.OUTPUTS, "columns differently"),
        ("ordered categories", marked.update_with_grades, marked.GRADES, "different categories"),
    ],
)
def test_a_stored_state_remembers_its_names(name, update, names, cause):
    state = marked.RUNS[name].empty().from_state_dict(entries_of(name, MARKED_ARCHIVE))
    with pytest.raises(ValueError, match=cause):
        update(state, entries_of("data", RUN_ARCHIVE), names[::-1])


@each(marked.SPOILT)
def test_a_stored_state_with_no_value_keeps_its_cause(name):
    make_empty, _ = marked.SPOILT[name]
    state = make_empty().from_state_dict(entries_of(name, MARKED_ARCHIVE))
    with pytest.raises(ValueError, match=name):
        state.compute(host=True)


@pytest.mark.thorough
@pytest.mark.parametrize("name", [*SCENARIOS, *RUNS])
def test_a_stored_state_is_restored_by_orbax(name, tmp_path):
    import orbax.checkpoint as ocp

    is_run = name in RUNS
    entries = entries_of(name, RUN_ARCHIVE) if is_run else opened(name)[0]
    with jax.enable_x64(not is_run and SCENARIOS[name].x64), ocp.StandardCheckpointer() as orbax:
        orbax.save(tmp_path / "state", entries)
        orbax.wait_until_finished()
        empty = (RUNS if is_run else SCENARIOS)[name].empty()
        state = empty.from_state_dict(orbax.restore(tmp_path / "state", empty.to_state_dict()))
        assert_same(jax.tree.leaves(state), jax.tree.leaves(empty.from_state_dict(entries)), 0)


def test_a_formula_that_is_given_a_name_opens_its_anonymous_state():
    stored = entries_of("lambda", RUN_ARCHIVE)
    named = jm.stream(jm.mean_metric(lambda y, p: y - p, name="gap")).from_state_dict(stored)
    assert named.compute(host=True) == RUNS["lambda"].empty().from_state_dict(stored).compute(
        host=True
    )
    np.testing.assert_equal(named.to_state_dict()["statistic_0_0"], stored["statistic_0_0"])
    with pytest.raises(ValueError, match="other names"):
        jm.stream(jm.mean_absolute_error).from_state_dict(stored)


@pytest.mark.thorough
def test_counts_that_were_shared_at_a_threshold_of_a_half_are_told_apart():
    """Such a stream once had the entries and the fingerprint of one with no threshold."""
    former = jm.stream({"a": jm.f1_score, "b": jm.recall_score}).update([1, 1], y_proba=[0.9, 0.1])
    empty = jm.stream({"a": jm.f1_score, "b": partial(jm.recall_score, threshold=0.5)})
    state = empty.from_state_dict(former.to_state_dict()).update([1], y_proba=[0.5])
    assert state.compute(host=True) == pytest.approx({"a": 0.5, "b": 2 / 3})


@pytest.mark.thorough
@pytest.mark.parametrize("cause", FAULTS)
def test_a_stored_fault_keeps_its_cause(cause):
    metric, settings, *_ = FAULTS[cause]
    state = jm.stream(metric, **settings).from_state_dict(entries_of(cause))
    with pytest.raises(ValueError, match=cause):
        state.merge(state.reset()).compute(host=True)


def test_no_stored_state_is_left_unopened():
    with np.load(ARCHIVE) as archive:
        assert {key.rpartition("/")[0] for key in archive} == {*SCENARIOS, *FAULTS}
    with np.load(RUN_ARCHIVE) as archive:
        assert {key.rpartition("/")[0] for key in archive} == {*RUNS, "data"}
    with np.load(MARKED_ARCHIVE) as archive:
        assert {key.rpartition("/")[0] for key in archive} == {*marked.RUNS, *marked.SPOILT}
