"""Every metric, in every layout and with every option, against its oracle."""

import inspect
import warnings
from functools import partial

import pytest
import sklearn.metrics

import jaxmetrics as jm
from tests.matrix import (
    CASES,
    METRICS,
    VARIANTS,
    as_one_call,
    assert_same,
    assert_same_by_name,
    each,
    each_family,
)

MAY_BE_UNDEFINED = "classification_report", "top_k_accuracy_score"  # On the data of some cases.
USUAL = {str(case) for case in CASES}
OTHER_VARIANTS = [case for case in VARIANTS if str(case) not in USUAL]


def plain_metric(case):
    """With the classes left to be found in the data."""
    return partial(METRICS[case.name], **case.options)


def may_be_undefined(case):
    return case.chosen.get("average") == "samples" or case.name in MAY_BE_UNDEFINED


def answer_or_refusal(case):
    """The oracle's answer. If it refuses the options, so must the metric, and there is none."""
    try:
        return case.expected(*case.data())
    except ValueError:
        with pytest.raises(ValueError):
            case.call(plain_metric(case), *case.data())
        return None


def check_alone(case):
    want = answer_or_refusal(case)
    if want is not None:
        with warnings.catch_warnings(action="ignore" if may_be_undefined(case) else "error"):
            assert_same(case.call(plain_metric(case), *case.data()), want, rtol=1e-12)


@each(CASES, quick=lambda case: not case.chosen)
def test_host_float64(case):
    check_alone(case)


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.parametrize("case", OTHER_VARIANTS, ids=str)
def test_each_option(case):
    check_alone(case)


@each_family([case for case in OTHER_VARIANTS if not may_be_undefined(case)])
def test_the_options_of_a_family(family):
    check_together(family, warning="error")


@each_family([case for case in OTHER_VARIANTS if may_be_undefined(case)])
def test_the_options_of_a_family_that_may_be_undefined(family):
    check_together(family, warning="ignore")


def check_together(family, warning):
    answers = {}
    for name, case in family.cases.items():
        if case.chosen.get("samplewise"):  # A result for each row cannot be one of a dict.
            check_alone(case)
        elif (answer := answer_or_refusal(case)) is not None:
            answers[name] = answer
    if not answers:
        return
    call = as_one_call({name: plain_metric(family.cases[name]) for name in answers})
    with warnings.catch_warnings(action=warning):
        results = call(*family.arguments(*family.first.data()))
    assert_same_by_name(results, answers, rtol=1e-12)


def supervised_in_scikit_learn():
    modules = "_classification", "_ranking", "_regression", "cluster._supervised"
    functions = (getattr(sklearn.metrics, name) for name in sklearn.metrics.__all__)
    return [f.__name__ for f in functions if getattr(f, "__module__", "").endswith(modules)]


def test_all_63_are_there():
    assert len(set(supervised_in_scikit_learn()) & set(jm.__all__)) == 63


@pytest.mark.parametrize("name", supervised_in_scikit_learn())
def test_signature_is_scikit_learns(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (jm, sklearn.metrics))
    deprecated = {"y_pred"} if "y_proba" in theirs else set()
    wanted = [p for p in theirs.values() if p.name not in deprecated and p.default != "deprecated"]
    positional = [p.name for p in wanted if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional
    for parameter in wanted:
        if parameter.name not in positional[:2]:
            assert (
                repr(ours[parameter.name].default) == repr(parameter.default)
                or ours[parameter.name].default == parameter.default
            )
