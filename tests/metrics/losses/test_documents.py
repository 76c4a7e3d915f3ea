"""A grouped `exact_match` with a document for each token of a packed batch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm

TOKENS = np.array([[1, 2, 0, 1], [2, 2, 1, 0], [0, 1, 1, 2]])
DOCUMENTS = np.array([[0, 0, 1, 1], [1, 2, 2, 3], [3, 3, 4, 4]])
# Documents 1 and 3 are wrong in one of their two sequences, and 4 only in its padding.
GUESS = np.array([[1, 2, 0, 1], [0, 2, 1, 1], [0, 1, 1, 0]])
PACKED = {"groups": DOCUMENTS, "where": np.arange(12).reshape(3, 4) < 11, "sample_ndim": 2}
EACH = jm.grouped(jm.exact_match, num_groups=5)
SHARE = jm.grouped(jm.exact_match, average="macro")


def test_a_document_is_right_if_all_its_tokens_are():
    assert EACH(TOKENS, GUESS, **PACKED).tolist() == [1, 0, 1, 0, 1]
    names = np.array(list("abcde"))[DOCUMENTS].tolist()
    assert SHARE(TOKENS, GUESS, **PACKED | {"groups": names}) == pytest.approx(3 / 5)


@pytest.mark.thorough
def test_a_group_for_each_sequence_gives_a_share_of_sequences():
    for groups in [0, 0, 1], [[0], [0], [1]]:
        by_group = jm.grouped(jm.exact_match)(TOKENS, GUESS, groups=groups, sample_ndim=2)
        assert by_group == {0: 0.5, 1: 0}


@pytest.mark.thorough
def test_a_document_spans_the_batches_of_a_stream_beside_other_metrics():
    metrics = {"documents": EACH, "sequences": jm.exact_match, "tokens": jm.accuracy_score}
    empty = jm.stream(metrics)

    @jax.jit
    def updated(state, tokens, guess, documents, where):
        logits = jm.linear_logits(jnp.eye(3)[guess], jnp.eye(3, 200))
        return state.update(tokens, logits=logits, groups=documents, where=where, sample_ndim=2)

    rows = zip(*(x[:, None] for x in (TOKENS, GUESS, DOCUMENTS, PACKED["where"])), strict=True)
    first, second, third = rows
    state = updated(updated(empty, *first), *second).merge(updated(empty, *third))
    results = empty.from_state_dict(state.to_state_dict()).compute(host=True)
    assert results.pop("documents").tolist() == [1, 0, 1, 0, 1]
    assert results == pytest.approx({"sequences": 2 / 3, "tokens": 9 / 11})


@pytest.mark.thorough
def test_a_stream_refuses_groups_of_both_meanings():
    state = jm.stream(EACH).update(TOKENS, GUESS, **PACKED).update(TOKENS, GUESS, groups=[0, 1, 2])
    with pytest.raises(ValueError, match="a group for each token, and others"):
        state.compute(host=True)


@pytest.mark.thorough
def test_resamples_hold_whole_documents():
    tokens = np.zeros((8, 5), int)
    guess = np.isin(np.arange(40), [3, 4, 5, 21]).reshape(8, 5).astype(int)
    documents = np.arange(40).reshape(8, 5) // 4
    share = jm.grouped(jm.exact_match, num_groups=12, average="macro")
    options = {"key": 0, "n_resamples": 20}
    bootstrapped = partial(jm.bootstrap, share, **options)

    def streamed(*arrays, **keywords):
        return jm.stream(share, **options).update(*arrays, **keywords).intervals(host=True)

    for route in bootstrapped, streamed:
        interval = route(tokens, guess, groups=documents, clusters=documents, sample_ndim=2)
        by_row = documents.reshape(10, 4)[:, 0]
        as_rows = route(tokens.reshape(10, 4), guess.reshape(10, 4), groups=by_row, clusters=by_row)
        assert interval.value == pytest.approx(0.7)
        assert interval.standard_error == pytest.approx(as_rows.standard_error)
        with pytest.raises(ValueError, match="whole documents"):
            route(tokens, guess, groups=documents, sample_ndim=2)


def test_it_cannot_be_smoothed():
    with pytest.raises(ValueError, match="a group for each sequence"):
        jm.smooth(EACH)(TOKENS, logits=np.eye(3)[GUESS], **PACKED)


@pytest.mark.thorough
def test_linear_logits_of_sequences_of_one_token():
    logits = jm.linear_logits(jnp.eye(3)[GUESS[1]], jnp.eye(3, 20))
    assert jm.exact_match(jnp.asarray(TOKENS[1]), logits=logits) == 0.5
