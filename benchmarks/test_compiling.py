"""How long a stream's update takes to compile under the user's `jit`, beside hand-written code."""

import subprocess
import sys

import pytest

from benchmarks.compiling import CASES

ROUNDS = 3
MOST_RATIO = 1.5


def seconds_in_a_new_process(case, contender):
    command = [sys.executable, "-m", "benchmarks.compiling", case, contender]
    return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


@pytest.mark.parametrize("case", CASES)
def test_compiling_an_update(fact, case):
    def measure():
        ours = []
        by_hand = []
        for _ in range(ROUNDS):
            ours.append(seconds_in_a_new_process(case, "ours"))
            by_hand.append(seconds_in_a_new_process(case, "by hand"))
        ratio = min(ours) / min(by_hand)
        yield (
            f"Compiling an update of {case}",
            f"{min(ours):.2f} CPU seconds, {ratio:.1f}× hand-written code's",
            f"at most {MOST_RATIO}×",
            ratio <= MOST_RATIO,
        )

    fact(measure)
