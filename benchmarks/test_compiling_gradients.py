"""How long a loss and its gradient take to compile, beside hand-written code."""

import subprocess
import sys

import pytest

from benchmarks.compiling_gradients import CASES
from benchmarks.test_compiling import MOST_RATIO, ROUNDS


def seconds_in_a_new_process(case, contender):
    command = [sys.executable, "-m", "benchmarks.compiling_gradients", case, contender]
    return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


@pytest.mark.parametrize("case", CASES)
def test_compiling_a_gradient(fact, case):
    def measure():
        ours = []
        by_hand = []
        for _ in range(ROUNDS):
            ours.append(seconds_in_a_new_process(case, "ours"))
            by_hand.append(seconds_in_a_new_process(case, "by hand"))
        ratio = min(ours) / min(by_hand)
        yield (
            f"Compiling the gradient of cross-entropy from {case}",
            f"{min(ours):.2f} CPU seconds, {ratio:.1f}× hand-written code's",
            f"at most {MOST_RATIO}×",
            ratio <= MOST_RATIO,
        )

    fact(measure)
