"""Every metric × every invariant.

CI checks each metric's masks, weights, gradient and stream as one of a family, and takes the
representative cases through everything by themselves.
"""

import pickle
import re
from contextlib import contextmanager
from functools import cache
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType, NamedSharding

import jaxmetrics as jm
from jaxmetrics.kernels.dispatch import as_accelerator
from jaxmetrics.kernels.draw import draw_counts
from jaxmetrics.streaming.state import PlannedStream
from tests.matrix import (
    CASES,
    COUNTED,
    METRICS,
    ROWS,
    assert_same,
    assert_same_by_name,
    each,
    each_family,
    is_representative,
    is_typical,
    mask,
    naming_the_case,
    poisoned,
)
from tests.meshes import mesh

CURVES = {name for name in METRICS if name.endswith(("_curve", "_thresholds"))}
THRESHOLDS = "best_threshold", "metric_at_thresholds", "threshold_at"
# Their weights are importances, and their variance counts rows.
NOT_COPIES = {"delong"}
# Neither labels nor numbers of rows have a slope.
WITH_A_SLOPE = [case for case in CASES if not case.name.startswith(COUNTED)]
# A loop that counts up to a constant, such as the digits of a key or a few columns.
COUNTED_LOOP = (
    r"(?:cond \{\s+(?:.* = stablehlo.constant .*\s+)?\S+ = stablehlo.compare +LT, \S+ (%c\w*),)"
)


@contextmanager
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


def constant_before(use):
    """The value of the constant that a match names."""
    pattern = rf"{use[1]} = stablehlo.constant dense<(\d+)>"
    return int(re.findall(pattern, use.string[: use.end()])[-1])


def on_device(tree):
    return jax.tree.map(jnp.asarray, tree)


def is_one_of_few(case):
    """A metric of moments, one of counts and one of order."""
    return str(case) in ("r2_score-multioutput", "f1_score-multiclass", "roc_auc_score-binary")


def masked(case, family=None):
    """Arguments with weights and a mask that hides bad values, and the answer for them."""
    (y_true, y_pred), weight, where = case.data(), case.weights(), mask()
    want = (family or case).expected(y_true[where], y_pred[where], sample_weight=weight[where])
    y_true, y_pred, weight = (poisoned(x, where) for x in (y_true, y_pred, weight))
    return (y_true, y_pred), {"sample_weight": weight, "where": where}, want


@each(CASES, quick=is_one_of_few, sampled=True)
def test_float32_under_jit_vmap_and_scan(case):
    sets = [case.data(seed) for seed in range(4)]
    stacked = [
        jnp.asarray(x).reshape(2, 2, *x[0].shape) for x in map(np.stack, zip(*sets, strict=True))
    ]
    with strict():
        got = jax.jit(lambda *x: lax.map(lambda row: jax.vmap(case)(*row), x))(*stacked)
    for i, data in enumerate(sets):
        own = jax.tree.map(lambda x, i=i: x[divmod(i, 2)], jax.device_get(got))
        assert_same(own, case.expected(*data), padded=True)


def bad_inputs(case):
    """Arguments that have the shapes of `masked(case)`, each with a word of its error."""
    clean = case.data()
    weight = case.weights()
    everywhere = np.ones(ROWS, bool)
    takes_any_integer = case.name == "exact_match" or case.layout in ("transcripts", "clusters")
    y_pred = poisoned(1.0 * clean[1] if takes_any_integer else clean[1], mask())
    return [
        ((clean[0], y_pred), {"sample_weight": weight, "where": everywhere}, "hold"),
        (clean, {"sample_weight": weight - 2, "where": everywhere}, "weight holds a negative"),
        (clean, {"sample_weight": 0 * weight, "where": everywhere}, "zero in every row"),
        (clean, {"sample_weight": weight, "where": ~everywhere}, "no rows"),
    ]


def check_masks_and_weights(call, case, assert_alike):
    """`call` is a case or a family, and `case` gives its data."""
    data, rows, want = masked(case, call)
    assert_alike(call(*data, **rows), want, rtol=1e-12)
    with strict():
        assert_alike(call(*on_device(data), **on_device(rows)), want, padded=True)
        with jax.no_tracing(True):
            assert_alike(call(*on_device(data), **on_device(rows)), want, padded=True)

    for bad_data, bad_rows, cause in bad_inputs(case):
        with pytest.raises(ValueError, match=cause):
            call(*bad_data, **bad_rows)
        result = jax.tree.leaves(jax.device_get(call(*on_device(bad_data), **on_device(bad_rows))))
        assert all((np.isnan(x) if x.dtype.kind == "f" else x == -1).all() for x in result)


def with_integer_weights(call, case):
    """The result, and that which is expected of rows that are repeated so often."""
    data = case.data()
    times = np.random.default_rng(3).integers(0, 4, ROWS)
    got = call(*data, sample_weight=times * 1.0, where=np.ones(ROWS, bool))
    return got, call.expected(*(x.repeat(times, axis=0) for x in data))


@each(CASES, quick=is_one_of_few, sampled=True)
def test_masks_weights_and_bad_rows(case):
    check_masks_and_weights(case, case, assert_same)
    if case.name not in NOT_COPIES:
        assert_same(*with_integer_weights(case, case), rtol=1e-12)


@each_family(CASES)
def test_masks_weights_and_bad_rows_of_a_family(family):
    check_masks_and_weights(family, family.first, assert_same_by_name)
    got, want = with_integer_weights(family, family.first)
    for name, case in family.cases.items():
        if case.name not in NOT_COPIES:
            with naming_the_case(name):
                assert_same(got[name], want[name], rtol=1e-12)


def check_gradients(call, cases):
    """`call` gives a dict of the results of these cases, which take the same data."""
    first = next(iter(cases.values()))
    y_true, y_pred = first.data(ties=False)
    where = mask()
    rng = np.random.default_rng(4)
    point = {"sample_weight": first.weights() + rng.random(ROWS) / 16}
    if y_pred.dtype.kind == "f":
        point["y_pred"] = y_pred
    way = {argument: rng.normal(size=x.shape) for argument, x in point.items()}
    if first.layout == "multiclass" and "y_pred" in way:
        way["y_pred"] -= way["y_pred"].mean(1, keepdims=True)

    def total(case, result):
        leaves = jax.tree.leaves(result)[: 2 if case.name in CURVES else None]
        return sum(x[:3].sum() if np.ndim(x) else x for x in leaves)

    def totals(at):
        results = call(y_true, **{"y_pred": y_pred} | at, where=where)
        return {name: total(case, results[name]) for name, case in cases.items()}

    @jax.jit
    @jax.grad
    def slope_of(at, shares):
        return sum(shares[name] * value for name, value in totals(at).items())

    def finite_difference(name, arguments, h=1e-7):
        ahead = point | {x: point[x] + h * way[x] for x in arguments}
        behind = point | {x: point[x] - h * way[x] for x in arguments}
        return (totals(ahead)[name] - totals(behind)[name]) / (2 * h)

    hidden = {argument: poisoned(x, where) for argument, x in point.items()}
    for name, case in cases.items():
        with jax.enable_x64(True):
            slope = jax.device_get(slope_of(hidden, {x: float(x == name) for x in cases}))
        with naming_the_case(name):
            assert all(np.isfinite(x).all() and not x[~where].any() for x in slope.values())
            if case.name in THRESHOLDS:  # A threshold is no loss to follow.
                assert not slope.pop("y_pred").any()
            along = sum((slope[argument] * way[argument]).sum() for argument in slope)
            assert along == pytest.approx(finite_difference(name, slope), rel=1e-5, abs=1e-6)


@each(WITH_A_SLOPE, quick=is_one_of_few, sampled=True, in_ci=is_typical)
def test_gradients_match_finite_differences(case):
    check_gradients(lambda *args, **rows: {str(case): case(*args, **rows)}, {str(case): case})


@pytest.mark.exhaustive
@each_family(WITH_A_SLOPE)
def test_gradients_of_a_family_match_finite_differences(family):
    check_gradients(family, family.cases)


@each_family(CASES)
def test_a_loop_with_a_jitted_step_is_scored_on_the_host(family):
    data, rows, want = masked(family.first, family)
    step = jax.jit(lambda state, arrays, rows: state.update(*arrays, **rows))
    state = family.first.stream(family.metrics)
    for half in slice(ROWS // 2), slice(ROWS // 2, None):
        batch = jax.tree.map(itemgetter(half), (family.arguments(*data), rows))
        state = step(state, *batch)
    assert_same_by_name(state.compute(host=True), want)
    assert statistics_of(state) <= representative_statistics()


def statistics_of(state):
    kinds = set()

    def collect(metrics):
        kinds.update(
            type(x.planned) for x in PlannedStream(state._settings.layout, metrics).statistics
        )

    jax.eval_shape(collect, state._settings.metrics)
    return kinds


@cache
def representative_statistics():
    cases = filter(is_representative, CASES)
    return set().union(*(statistics_of(case.stream()) for case in cases))


def test_each_file_of_inputs_has_a_representative():
    def files(cases):
        return {type(case.definition.kind).__module__ for case in cases}

    assert files(filter(is_representative, CASES)) == files(CASES)


@each(CASES, quick=is_one_of_few, sampled=True)
def test_four_sharded_devices(case):
    """Automatic and explicit meshes take turns, and so do the branches of the kernels."""
    kind = [AxisType.Auto, AxisType.Explicit][CASES.index(case) % 2]
    data, rows, want = masked(case)
    data, rows = jax.device_put((data, rows), NamedSharding(mesh(kind), P("data")))
    with strict(), as_accelerator(CASES.index(case) % 4 < 2):
        assert_same(case(*data, **rows), want, padded=True)


@each(CASES, quick=is_one_of_few, sampled=True)
def test_exports_with_no_loop_over_samples_and_no_callback(case):
    shapes = [
        jax.ShapeDtypeStruct((100_000, *x.shape[1:]), x.dtype) for x in on_device(case.data())
    ]
    for rows in {}, {"sample_weight": jax.ShapeDtypeStruct((100_000,), "float32")}:
        exported = jax.export.export(jax.jit(case), platforms=("cuda", "tpu"))(*shapes, **rows)
        text = exported.mlir_module()
        if (
            case.name == "frechet_distance"
        ):  # Its matrices are decomposed by the platform's library.
            assert "ffi_python" not in text and "f64>" not in text
            continue
        assert (
            "custom_call" not in text.replace("custom_call @mhlo.topk", "") and "f64>" not in text
        )
        assert all(
            "HIGHEST" in line
            for line in re.findall(r".*dot_general.*", text)
            if "stablehlo" in line
        )
        if case.name.startswith("cost_curve"):  # Its hull takes rounds over all rows at once.
            assert "dynamic_update_slice" not in text
        elif case.name != "adjusted_mutual_info_score":  # It loops over the distinct sizes.
            rounds = [constant_before(x) for x in re.finditer(COUNTED_LOOP, text)]
            assert len(rounds) == text.count("stablehlo.while") and max(rounds, default=0) <= 16
    assert jax.export.export(jax.jit(case), platforms=("cpu", "cuda", "tpu"))(*shapes).serialize()


@each(CASES, quick=is_one_of_few, sampled=True)
def test_any_split_and_merge_order_streams_to_the_same(case):
    (y_true, y_pred), rows, want = masked(case)
    empty, rng = case.stream(), np.random.default_rng(5)

    def update(state, chosen):
        return state.update(y_true, y_pred, sample_weight=rows["sample_weight"], where=chosen)

    with strict():
        part = np.where(rows["where"], rng.choice(4, ROWS, p=[0.1, 0.2, 0.3, 0.4]), -1)
        a, b, c = (
            update(update(empty, part == 2), part == 0),
            update(empty, part == 3),
            update(empty, part == 1),
        )
        nothing = update(empty, part == 9)
        merged = c.merge(nothing).merge(b.merge(a))
    assert_same(nothing.to_state_dict(), empty.to_state_dict(), rtol=0)
    assert_same(merged.compute(host=True), want)
    assert_same(empty.merge(a).merge(b).merge(c).compute(host=True), want)


@each([case for case in CASES if case.name != "classification_report"], is_one_of_few, sampled=True)
def test_each_group_is_a_call_of_its_own(case):
    rows = 120
    (y_true, y_pred), weight, where = case.data(rows=rows), case.weights(rows=rows), mask(rows=rows)
    groups = np.random.default_rng(6).choice([0, 2], rows)
    given = {"sample_weight": weight, "where": where, "groups": groups}
    with strict():
        got = case.call(
            jm.grouped(case.metric, num_groups=3), *on_device((y_true, y_pred)), **on_device(given)
        )
    for group in 0, 2:
        kept = where & (groups == group)
        want = case.expected(y_true[kept], y_pred[kept], sample_weight=weight[kept])
        assert_same(jax.tree.map(lambda x, g=group: np.asarray(x)[g], got), want, padded=True)
    assert np.isnan(np.asarray(jax.tree.leaves(got)[0])[1]).all()


@each(
    [case for case in CASES if case.name not in {"classification_report", *CURVES, *NOT_COPIES}],
    quick=is_one_of_few,
    sampled=True,
)
def test_a_bootstrap_resample_is_a_call_on_repeated_rows(case):
    data, key = case.data(), jax.random.key(7)
    size, start = jnp.full(ROWS, ROWS), jnp.zeros(ROWS, int)
    draws = [np.asarray(draw_counts(jax.random.fold_in(key, i), start, size)) for i in range(3)]
    values = [case.expected(*(x.repeat(times, axis=0) for x in data)) for times in draws]
    got = jm.bootstrap(
        case.metric, *data, key=key, n_resamples=3, confidence_level=0.5, method="percentile"
    )
    assert_same(got.value, case.expected(*data), rtol=1e-12)
    for field, level in (got.low, 0.25), (got.high, 0.75):
        assert_same(
            field, jax.tree.map(lambda *x, q=level: np.quantile(x, q, axis=0), *values), 1e-10
        )


@pytest.mark.parametrize("name", METRICS)
def test_pickles_and_is_documented(name):
    metric = METRICS[name]
    assert pickle.loads(pickle.dumps(metric)) is metric
    assert ">>> " in metric.__doc__
