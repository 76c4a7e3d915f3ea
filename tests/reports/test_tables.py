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
        ([5e8, 1e8, 3e9], "5.000e+08 [1.000e+08, 3.000e+09]"),
        ([1, 0.5, 1e300], "1.000e+00 [5.000e-01, 1.000e+300]"),
        ([np.inf, 1e12, np.inf], "inf [1.000e+12, inf]"),
        ([np.inf, 1e-9, np.inf], "inf [1.000e-09, inf]"),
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
    assert column_of([3e9, 5], digits=2) == ["3.00e+09", "5.00e+00"]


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


def board_of(interval, **fields):
    return jm.Leaderboard({"a": {"loss": interval}}, {"a": 1.0}, 0.9, **fields)


@pytest.mark.parametrize("method", ["to_text", "to_html", "to_markdown", "to_latex"])
def test_a_benchmark_shows_its_intervals(method):
    study = jm.Benchmark({"x": board_of(jm.Interval(2, 1, 3, 1, 9))}, rankings={})
    text = getattr(study, method)()
    assert "2.000 [1.000, 3.000]" in text and re.search(r"90\\?% intervals", text)


def test_each_data_set_of_a_benchmark_gets_the_digits_that_it_needs():
    small = board_of(jm.Interval(0.851, 0.71, 1.005, 1, 9))
    large = board_of(jm.Interval(7e11, 6e11, 8e11, 1, 9))
    text = str(jm.Benchmark({"small": small, "large": large}, rankings={}))
    assert "0.8510 [0.7100, 1.0050]" in text and "7.000e+11 [6.000e+11, 8.000e+11]" in text


def test_a_benchmark_without_a_key_speaks_of_no_intervals():
    text = str(jm.benchmark(METRICS, {"x": (Y, {"a": Y})}))
    assert "intervals" not in text and "0.000*" in text


def test_a_huge_spread_gives_its_whole_cell_an_exponent():
    board = board_of(jm.Interval(2, 1, 3, 1, 9), spreads={"a": {"loss": 4e10}})
    assert "2.000e+00 ± 4.000e+10 [1.000e+00, 3.000e+00]" in str(board)


def report_of(metrics, model="new"):
    models = {"old": Y + 1, model: Y + 2}
    return jm.evaluate(dict.fromkeys(metrics, jm.mean_absolute_error), Y, models, baseline="old")


def test_wide_text_wraps_and_keeps_each_difference_beside_its_value():
    metrics = [f"the_error_number_{i}" for i in range(5)]
    text = str(report_of(metrics))
    assert max(map(len, text.splitlines())) <= 100
    shown = []
    for block in text.split("\n\n"):
        head, old, new = (re.split("  +", line) for line in block.splitlines()[:3])
        assert head[:2] == ["model", "n"]
        assert head[3::2] == [f"{metric} vs old" for metric in head[2::2]]
        assert old[:3] == ["old", "4", "1.000*"] and new[:4] == ["new", "4", "2.000", "1.000"]
        shown += head[2::2]
    assert shown == metrics


def test_a_difference_that_does_not_fit_beside_its_value_goes_below():
    values, differences = str(report_of(["e" * 60])).split("\n\n")
    assert values.splitlines()[2].split() == ["new", "4", "2.000"]
    assert differences.splitlines()[1].split() == ["new", "4", "1.000"]


def test_a_name_wider_than_a_line_loses_nothing():
    text = str(report_of(["loss"], model="n" * 120))
    assert re.findall(r"n{120} +4 +(\S+)", text) == ["2.000", "1.000"]


def test_long_notes_wrap_only_in_text():
    reason = " ".join(["well-known"] * 30)
    board = board_of(jm.Interval(2, 1, 3, 1, 9), skipped={"b": reason})
    assert max(map(len, str(board).splitlines())) <= 100
    assert reason in " ".join(str(board).split()) and reason in board.to_markdown()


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
