"""A cluster for each token of a packed batch is that of the same tokens in one long vector."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxmetrics as jm
from tests.meshes import mesh

RNG = np.random.default_rng(0)
TOKENS = RNG.integers(0, 3, (8, 6))
GUESS = np.where(RNG.random((8, 6)) < 0.7, TOKENS, 0)
DOCUMENTS = np.arange(48).reshape(8, 6) // 5  # Most span two sequences.
MASK = (RNG.random((8, 6)) < 0.8) & (np.arange(8) != 2)[:, None]
NAMES = np.where(MASK, np.char.add("doc", DOCUMENTS.astype(str)).astype(object), None)
EMPTY = jm.stream(jm.accuracy_score, key=0, n_resamples=20)
OPTIONS = {"key": 0, "n_resamples": 20}


def assert_as_flattened(fn, *arrays):
    """`fn(sample_ndim, *arrays)` gives the same interval for tables and for vectors."""
    packed = fn(2, *arrays)
    flattened = fn(1, *(array.reshape(-1, *array.shape[2:]) for array in arrays))
    assert packed[1] < packed[2]
    assert_allclose(packed, flattened, rtol=1e-6)


def updated(sample_ndim, tokens, guess, documents, mask, state=EMPTY, **keywords):
    return state.update(
        tokens, guess, clusters=documents, where=mask, sample_ndim=sample_ndim, **keywords
    )


def streamed(sample_ndim, *arrays):
    return updated(sample_ndim, *arrays).intervals(host=True)


def bootstrapped(sample_ndim, tokens, guess, documents, mask, strata=None):
    keywords = {"clusters": documents, "where": mask, "sample_ndim": sample_ndim}
    if strata is not None:
        keywords["stratify"] = strata
    return jm.bootstrap(jm.accuracy_score, tokens, guess, **keywords, **OPTIONS)


@pytest.mark.thorough
@pytest.mark.parametrize("route", [streamed, bootstrapped])
def test_text_ids_on_the_host_may_be_null_where_they_are_masked(route):
    assert_as_flattened(route, TOKENS, GUESS, NAMES, MASK)


@pytest.mark.thorough
@pytest.mark.parametrize("route", [streamed, bootstrapped])
def test_jax_arrays(route):
    assert_as_flattened(route, *map(jnp.asarray, (TOKENS, GUESS, DOCUMENTS, MASK)))


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_strata_for_each_token():
    assert_as_flattened(bootstrapped, TOKENS, GUESS, DOCUMENTS, MASK, DOCUMENTS % 2)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_documents_span_devices():
    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=jax.P("data"), out_specs=jax.P())
    def on_devices(*arrays):
        return updated(2, *arrays, axis_name="data")

    arrays = TOKENS, GUESS, DOCUMENTS, MASK
    expected = streamed(1, *map(np.ravel, arrays))
    assert_allclose(on_devices(*arrays).intervals(host=True), expected, rtol=1e-6)


@pytest.mark.thorough
def test_each_segment_of_a_report_resamples_its_own_documents():
    def entries(sample_ndim, tokens, guess, documents, mask, by):
        keywords = {"clusters": documents, "where": mask, "by": by, "sample_ndim": sample_ndim}
        report = jm.evaluate(jm.accuracy_score, tokens, {"a": guess}, **keywords, **OPTIONS)
        return [(entry.value, entry.low, entry.high) for entry in report.entries]

    arrays = TOKENS, GUESS, NAMES, MASK
    half = np.arange(8) // 4
    expected = entries(1, *map(np.ravel, arrays), half.repeat(6))
    assert np.isfinite(expected).all()
    assert_allclose(entries(2, *arrays, half), expected, rtol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("name", ["first", "last"])
def test_a_whole_sequence_cannot_be_split(convert, name):
    metrics = dict(sorted({name: jm.exact_match, "inner": jm.accuracy_score}.items()))
    for route in jm.stream(metrics, key=0).update, partial(jm.bootstrap, metrics, key=0):
        with pytest.raises(ValueError, match="each sample of exact_match"):
            route(convert(TOKENS), convert(GUESS), clusters=convert(DOCUMENTS), sample_ndim=2)


def test_a_foreign_metric_gets_whole_entries():
    with pytest.raises(ValueError, match="Only jaxmetrics' own"):
        jm.bootstrap(lambda y, p: 0.0, TOKENS, GUESS, clusters=DOCUMENTS, sample_ndim=2, key=0)
