"""The examples and the docs' code blocks run, and the docs are in order."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.thorough
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.name)
def test_example(script):
    assert subprocess.run([sys.executable, script], check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.thorough
@pytest.mark.parametrize("page", [x for x in PAGES if code_of(x)], ids=lambda x: x.name)
def test_code_blocks(page, tmp_path):
    assert subprocess.run([sys.executable, "-c", code_of(page)], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_is_up_to_date():
    made = runpy.run_path(ROOT / "docs" / "make_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == made, "Run `make docs`."
