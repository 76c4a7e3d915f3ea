"""Transcripts, attempts at problems, and bytes of text."""

from functools import partial

import jax
import jax.numpy as jnp
import jiwer
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import jaxmetrics as jm
from tests import oracles
from tests.ways import ALL, close

J, thorough, rng = jnp.asarray, pytest.mark.thorough, np.random.default_rng(0)


def sentences(lengths):
    return [" ".join(rng.choice(list("abcde"), n)) for n in lengths]


@ALL
def test_word_errors_are_pooled(way):
    truth, guess = ["the cat  sat\tdown", "yes"], ["the sat down now", "yes"]
    close(way(jm.word_error_rate, pd.Series(truth), pl.Series(guess)), 0.4)


def test_sentences_of_any_lengths():
    truth, guess = (sentences([*rng.integers(0, 40, 300), 0, n]) for n in (3000, 2500))
    close(jm.word_error_rate(truth, guess), jiwer.wer(truth, guess), rtol=1e-12)
    assert jm.word_error_rate("a b", "a") == 0.5
    assert jm.word_error_rate(["a b", None], ["", None], where=[True, False]) == 1


def test_padding_may_stand_anywhere():
    y, p = rng.integers(0, 4, (50, 9)), rng.integers(0, 4, (50, 14))
    close(jm.word_error_rate(J(y), J(p), pad=0), oracles.word_error_rate(y, p, pad=0))


def test_word_errors_keep_one_line_a_row():
    ids = jax.ShapeDtypeStruct((4, 2000), jnp.int32)
    memory = jax.jit(jm.word_error_rate).lower(ids, ids).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100 * ids.size


@thorough
def test_models_of_text_in_a_report():
    frame = pl.DataFrame({"y": ["a b", "c", "d e"], "m": ["a", "c", "x y"], "g": [0, 0, 1]})
    for data in frame, frame.iter_slices(1):
        report = jm.evaluate(jm.word_error_rate, "y", ["m"], data=data, by="g")
        close([x.value for x in report.entries], [1 / 3, 1])


def test_pass_at_k_of_problems_with_fewer_samples():
    close(jm.pass_at_k([[1, 0, 0, 0], [1, 1, 0, 0]], k=2), 2 / 3)
    where = [[1, 1, 1, 0], [1, 1, 1, 1]]
    close(jm.pass_at_k([[1, 0, 0, None], [0, 0, 0, 0]], k=2, where=where), 1 / 3)
    close(jm.pass_at_k(J(np.arange(10**5)[None] == 0), k=100), 1e-3, rtol=1e-5)


@thorough
def test_bits_per_byte_from_linear_logits():
    y, hidden, kernel = (
        rng.integers(0, 9, (2, 6)),
        rng.normal(size=(2, 6, 4)),
        rng.normal(size=(4, 9)),
    )
    sizes, where = rng.integers(0, 5, 9), rng.random((2, 6)) < 0.8
    want = oracles.bits_per_byte(y[where], (hidden @ kernel)[where], token_bytes=sizes)
    metric = partial(jm.bits_per_byte, token_bytes=sizes)
    batch = {"logits": jm.linear_logits(J(hidden), J(kernel)), "where": where, "sample_ndim": 2}
    close(metric(J(y), **batch), want, rtol=1e-5)
    state = jm.stream({"bits": metric, "perplexity": jm.perplexity}).update(J(y), **batch)
    close(state.compute(host=True)["bits"], want, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jm.pass_at_k([[1, 0]], k=3), "k=3 needs at least that many samples"),
        (lambda: jm.pass_at_k([[1, 0]], k=2, where=[[1, 0]]), "fewer than k samples"),
        (lambda: jm.pass_at_k([[0.5, 0]], k=2), "only True and False"),
        (lambda: jm.word_error_rate(["a"], [None]), "missing sentence"),
        (lambda: jm.word_error_rate(["a"], [[1]]), "only strings"),
        (lambda: jm.word_error_rate([["a b", "a c"]], ["a b"]), "one string for each sentence"),
        (lambda: jm.word_error_rate([1, 2], [1, 2]), "vector of word ids for each sentence"),
        (lambda: jm.bits_per_byte([0], logits=[[0, 0]], token_bytes=[1, 1, 1]), "token_bytes"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def _column_of_arrays(lists):
    return np.fromiter(map(np.array, lists), object)


HOLDERS = {
    "list": list,
    "tuples": lambda x: pd.Series(map(tuple, x)),
    "numpy": _column_of_arrays,
    "pandas": pd.Series,
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"words": x}),
    "arrow": pa.array,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_sentences_as_lists_of_words(hold):
    close(jm.word_error_rate(hold([["the", "cat", "sat"]]), hold([["cat", "sat", "down"]])), 2 / 3)
    truth, guess = ["a b c", "d", "e f"], ["b c d", "", "e f g h"]
    words, guessed = (hold([y.split() for y in x]) for x in (truth, guess))
    for pair in (words, guessed), (truth, guessed), (words, guess):
        close(jm.word_error_rate(*pair), jiwer.wer(truth, guess))
    ids = hold([[0, 1, 2], [3], [4, 5]]), hold([[1, 2, 3], [], [4, 5, 6, 7]])
    close(jm.word_error_rate(*ids), jiwer.wer(truth, guess))


@ALL
def test_padding_in_a_table_of_words(way):
    truth, guess = (
        pd.DataFrame([["a", "b", "c"], ["d", None, None]]),
        np.array([["b", "c"], ["d", ""]]),
    )
    close(way(jm.word_error_rate, truth, guess), 1 / 4)


def test_lists_without_words():
    assert jm.word_error_rate([["a", "b"]], [[]]) == 1
    assert jm.word_error_rate([["a"], ["c"]], [["a", "x"], ["c"]]) == 0.5
    assert jm.word_error_rate([["a", "b"], None], [["a"], None], where=[True, False]) == 0.5
    with pytest.raises(ValueError, match="missing sentence"):
        jm.word_error_rate([["a", "b"], ["c"]], [["a"], None])


def test_padding_never_counts_as_words():
    truth, guess = np.array([[5, 7, -100, -100]]), np.array([[5, 0, 0, 0]])
    for pad in None, 0:
        with pytest.raises(ValueError, match=r"y_true holds a negative id.*pad=\(-100, 0\)"):
            jm.word_error_rate(truth, guess, pad=pad)
    assert jnp.isnan(jm.word_error_rate(J(guess), J(truth)))
    with pytest.raises(ValueError, match="y_pred holds a negative id, a null"):
        jm.word_error_rate([[5, 7]], [[None, 5]])
    assert jm.word_error_rate(np.ma.masked_less(truth, 0), [[5, None]]) == 0.5
    assert jm.word_error_rate(truth, guess, pad=(-100, 0)) == 0.5
    with pytest.raises(ValueError, match=r"np.where\(mask, ids, -1\) and pad=-1"):
        jm.word_error_rate(truth, guess, where=truth > 0)
    assert jm.word_error_rate(*(np.where(x > 0, x, -1) for x in (truth, guess)), pad=-1) == 0.5


SAID = ["the cat", " two  spaces ", "naïve 猫", "yes"]
HEARD = ["the bat!", "two spaces", "naive 猫 ", ""]


def test_character_error_rate_counts_spaces_as_jiwer_does():
    close(jm.character_error_rate(SAID[:1], HEARD[:1]), 2 / 7)
    close(jm.character_error_rate(pd.Series(SAID), pl.Series(HEARD)), jiwer.cer(SAID, HEARD))
    close(jm.character_error_rate([[1, 2, 3], [4]], [[1, 3], [4]]), 1 / 4)
    with pytest.raises(ValueError, match="one string for each sentence"):
        jm.character_error_rate([["a", "b"], ["c"]], ["a b", "c"])


@thorough
def test_both_error_rates_share_a_stream_and_a_report():
    rates = {"cer": jm.character_error_rate, "wer": jm.word_error_rate}
    expected = [jiwer.cer(SAID, HEARD), jiwer.wer(SAID, HEARD)]
    state = jm.stream(rates).update(SAID[:2], HEARD[:2]).update(SAID[2:], HEARD[2:])
    close(list(state.compute(host=True).values()), expected)
    close([entry.value for entry in jm.evaluate(rates, SAID, HEARD).entries], expected)


@thorough
@pytest.mark.parametrize(
    ("rate", "oracle"), [(jm.word_error_rate, jiwer.wer), (jm.character_error_rate, jiwer.cer)]
)
def test_per_sample_gives_the_error_rate_of_each_sentence(rate, oracle):
    each = jm.per_sample(rate)
    close(each(SAID, HEARD), list(map(oracle, SAID, HEARD)))
    close(each(["a", None], ["b", "b"], where=[True, False], sample_weight=[2, 1]), [2, 0])
    with pytest.warns(jm.UndefinedMetricWarning, match="holds no"):
        np.testing.assert_array_equal(each(["a", ""], ["a", "b"]), [0, np.nan])
    close(each(J([[1, 2], [3, 0]]), J([[1], [3]]), pad=0), [0.5, 0])


def test_pass_at_k_with_several_correct():
    correct = [[1, 1, 1, 0], [1, 0, 0, 0]]
    close(jm.pass_at_k(correct, k=2, at_least=2), 1 / 4)
    close(jm.pass_at_k(correct, k=2, at_least=2, where=[[1, 1, 0, 0], [0, 0, 0, 0]]), 1)
    with pytest.raises(ValueError, match="at_least must be from 1 to k=2"):
        jm.pass_at_k(correct, k=2, at_least=3)


@thorough
@pytest.mark.parametrize(("k", "at_least"), [(5000, 2500), (100, 100)])
def test_pass_at_k_keeps_its_digits_for_many_samples(k, at_least):
    samples = 20_000
    solved = np.array([0, 99, 9500, 10_000, 10_100, 19_990, samples])
    correct = np.arange(samples) < solved[:, None]
    expected = stats.hypergeom.sf(at_least - 1, samples, solved, k)
    each = jm.per_sample(partial(jm.pass_at_k, k=k, at_least=at_least))
    np.testing.assert_allclose(each(correct), expected, rtol=1e-9, atol=1e-200)
    np.testing.assert_allclose(each(J(correct)), expected, rtol=1e-5, atol=1e-36)
