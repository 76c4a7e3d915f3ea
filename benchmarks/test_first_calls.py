"""How long a first bootstrap or report takes, beside the library at an earlier commit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import first_calls

ROOT = Path(__file__).parents[1]
BASELINE = "e1098d7"
ROUNDS = 3
MOST_RATIO = 0.5


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """A folder that holds the package as it was."""
    command = ["git", "archive", BASELINE, "jaxmetrics"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("It needs a clone with the history.")
    folder = tmp_path_factory.mktemp("baseline")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def seconds_in_a_new_process(case, folder, bytecode):
    # As after an installation, modules that load during the call need not be compiled again.
    environment = os.environ | {
        "PYTHONPATH": str(folder),
        "PYTHONPYCACHEPREFIX": str(bytecode),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [sys.executable, first_calls.__file__, case]
    return float(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("case", first_calls.CASES)
def test_a_first_call(fact, baseline, case):
    def measure():
        bytecode = baseline / "bytecode"
        now = []
        before = []
        for _ in range(ROUNDS):
            now.append(seconds_in_a_new_process(case, ROOT, bytecode))
            before.append(seconds_in_a_new_process(case, baseline, bytecode))
        ratio = min(now) / min(before)
        yield (
            f"A first {case}, on 2,000 rows",
            f"{min(now):.2f} CPU seconds, {ratio:.2f}× those at {BASELINE}",
            f"at most {MOST_RATIO}×",
            ratio <= MOST_RATIO,
        )

    fact(measure)
