"""The examples and the docs' code blocks run, and what the docs point to is there."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples():
    """Those that train models, or do at length what a page does, are left to `make test-all`."""
    slow = (
        "benchmark_models",
        "choose_a_model",
        "digits_report",
        "imbalanced_losses",
        "review_by_segment",
        "smooth_fine_tuning",
    )
    return [
        pytest.param(path, marks=[pytest.mark.exhaustive] if path.stem in slow else [])
        for path in sorted(ROOT.glob("examples/*.py"))
    ]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def _this_checkout(monkeypatch):
    """Scripts import the code beside these tests, wherever they run."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.thorough
@pytest.mark.parametrize("script", examples(), ids=lambda x: x.name)
def test_example(script):
    assert subprocess.run([sys.executable, script], check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.thorough
@pytest.mark.parametrize("page", [x for x in PAGES if code_of(x)], ids=lambda x: x.name)
def test_code_blocks(page, tmp_path):
    code = f"import gc; gc.set_threshold(50_000)\n{code_of(page)}"  # For speed: see conftest.py.
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_architecture_names_real_files():
    paths = re.findall(r"`(\w+/[\w/.]*)`", prose_of(ROOT / "docs" / "architecture.md"))
    missing = [x for x in paths if not ((ROOT / x).exists() or (ROOT / "jaxmetrics" / x).exists())]
    assert paths and not missing
