"""Results as text, HTML, Markdown and LaTeX."""

import html
import re
import shutil
import subprocess

import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.reports.tables.tabular import number_cell

NAME = "a_b & 5% | $x$ <i>{#}\\\n*[~^]"
MODELS = {NAME: [1.0, 1, 1, 1], "other": [3.0, 3, 3, 3]}
METRICS, Y = {NAME: jm.mean_absolute_error}, np.zeros(4)
RESULTS = {
    "report": lambda: jm.evaluate(METRICS, Y, MODELS, by={NAME: [NAME] * 4}),
    "leaderboard": lambda: jm.leaderboard(METRICS, Y, MODELS, key=0, method="percentile"),
    "ranking": lambda: jm.rank_models(MODELS, higher_is_better=False),
    "benchmark": lambda: jm.benchmark(
        METRICS, dict.fromkeys((NAME, "b"), (Y, MODELS)), key=0, method="percentile"
    ),
}
SHOWN = NAME.replace("\n", r"\n")


@pytest.fixture(params=RESULTS, scope="module")
def result(request):
    return RESULTS[request.param]()


def test_names_stay_text_in_html(result):
    page = result._repr_html_()
    assert "<i>" not in page
    assert SHOWN in [html.unescape(x) for x in re.findall(r"<t[dh]>(.*?)</t[dh]>", page)]


def test_names_stay_text_in_markdown(result):
    table = result.to_markdown().split("\n\n")[0]
    rows = [re.split(r"(?<!\\)\|", line) for line in table.splitlines()]
    assert len(set(map(len, rows))) == 1
    escaped = r" a\_b &amp; 5% \| \$x\$ &lt;i&gt;{\#}\\\\n\*\[\~^\] "
    assert escaped in [cell for row in rows for cell in row]
    assert "**1.00" in table and "**3.00" not in table


def test_names_stay_text_in_latex(result):
    text = result.to_latex(width=np.inf)
    width = len(re.search(r"\\begin{tabular}{(l+)}", text)[1])
    rows = [re.split(r"(?<!\\)&", x) for x in text.splitlines() if x.endswith(r" \\")]
    assert set(map(len, rows)) == {width}
    assert (
        r"a\_b \& 5\% \textbar{} \$x\$ \textless{}i\textgreater{}\{\#\}\textbackslash{}"
        r"\textbackslash{}n{*}{[}\textasciitilde{}\textasciicircum{}{]}"
    ) in text
    assert r"\textbf{1.00" in text and r"\textbf{3.00" not in text


def test_text_and_frames_keep_the_names(result):
    assert SHOWN in str(result)
    assert NAME in result.to_polars()["model"] and NAME in set(
        result.to_pandas().reset_index().model
    )


@pytest.mark.parametrize(
    "numbers, text",
    [
        ([0.26461, 0.089583, 0.58665], "0.2646 [0.0896, 0.5867]"),
        ([0.99996], "1.000"),
        ([0.9912345, 0.99121, 0.99126], "0.9912345 [0.9912100, 0.9912600]"),
        ([0, 0, 0.0123], "0.00000 [0.00000, 0.01230]"),
        ([123456.7], "123457"),
        ([-1.23456e-7], "-1.235e-07"),
        ([2.5e12], "2.500e+12"),
        ([0], "0.000"),
        ([np.nan], "NaN"),
        ([np.inf, 1, np.inf], "inf [1.000, inf]"),
    ],
)
def test_digits(numbers, text):
    assert number_cell(*numbers).text == text


def column_of(values, **options):
    report = jm.evaluate(METRICS, [0.0], {str(i): [x] for i, x in enumerate(values)})
    return [x.split()[-1].rstrip("*") for x in report.to_text(**options).splitlines()[1:-1]]


def test_a_column_has_one_precision():
    assert column_of([12.3456, 0.5, 0]) == ["12.35", "0.50", "0.00"]
    assert column_of([12.3456, 0.00123]) == ["12.3456", "0.0012"]
    assert column_of([12.3456, 1e-20]) == ["1.235e+01", "1.000e-20"]
    assert column_of([12.3456, 0.00123], digits=1) == ["12.3", "0.0"]


@pytest.mark.parametrize("method", ["to_text", "to_html", "to_markdown", "to_latex"])
def test_every_writer_takes_digits(result, method):
    assert re.search(r"1\.000000(?!\d)", getattr(result, method)(digits=6))
    for digits in -1, 1.5:
        with pytest.raises((TypeError, ValueError), match="digits"):
            getattr(result, method)(digits=digits)


def test_a_note_outlasts_rounding():
    with pytest.warns(jm.UndefinedMetricWarning):
        report = jm.evaluate(jm.r2_score, [1.0], [1.0])
    assert "NaN (1)" in report.to_text(digits=2)


def wide_tables():
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    models = {name: y + rng.normal(size=60) for name in ("gradient boosting", "R&D_2", "MLP")}
    names = "mean_absolute_error", "mean_squared_error", "r2_score", "MAE", "Root MSE"
    metrics = {x: getattr(jm, x, jm.mean_absolute_error) for x in names}
    yield jm.leaderboard(metrics, y, models, key=0)
    yield jm.evaluate(metrics, y, models, by={"region": ["north", "south"] * 30}, key=0)
    many = {f"model {i}": y + i for i in range(12)}
    yield jm.benchmark({"MAE": jm.mean_absolute_error}, dict.fromkeys("ab", (y, many)))


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed.")
def test_latex_compiles_and_fits_the_page(tmp_path):
    def log_of(tables):
        body = "\n\n\\bigskip\n".join(tables)
        text = f"\\documentclass{{article}}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
        (tmp_path / "tables.tex").write_text(text)
        command = "pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex"
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout
        return done.stdout

    results = list(wide_tables())
    log_of(x().to_latex() for x in RESULTS.values())
    assert log_of(x.to_latex(width=np.inf) for x in results).count(r"Overfull \hbox") == 3
    assert r"Overfull \hbox" not in log_of(x.to_latex(digits=n) for x in results for n in (None, 2))
    for x in results:  # No number is lost or repeated.
        fitted, whole = (re.findall(r"\d\.\d+", x.to_latex(width=w)) for w in (345, np.inf))
        assert sorted(fitted) == sorted(whole)
