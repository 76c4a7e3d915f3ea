"""Importing the package loads only what a direct call needs."""

import subprocess
import sys

import pytest

import jaxmetrics as jm

SCRIPT = """
import sys

import jax

slow = {"jax.extend", "jax.scipy.special", "jaxmetrics.reports", "jaxmetrics.streaming"}
slow -= sys.modules.keys()

import jaxmetrics as jm

assert not slow & sys.modules.keys(), slow & sys.modules.keys()
assert set(jm.__all__) <= set(dir(jm))
# A name may first be used inside a trace, and no module may keep one of its tracers.
with jax.checking_leaks():
    jax.eval_shape(lambda: [getattr(jm, name) for name in jm.__all__] and None)
"""


@pytest.mark.thorough
def test_slow_modules_are_loaded_on_first_use():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'bootstrapp'"):
        _ = jm.bootstrapp
