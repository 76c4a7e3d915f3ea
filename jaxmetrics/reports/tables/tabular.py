"""The one writer of results as text, HTML, Markdown, LaTeX and data frames."""

import html
import math
import re
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.text import one_line
from jaxmetrics.reports.tables.figures import Figure, Precision, precision_of
from jaxmetrics.reports.tables.latex import Box, escaped, tabulars
from jaxmetrics.statistics.base import PyTree

if TYPE_CHECKING:
    import pandas
    import polars

TOP = 40  # So many of a leaderboard's models are shown.


class Cell(NamedTuple):
    text: str
    bold: bool = False
    is_number: bool = False  # A number needs no escaping.
    figure: Figure | None = None  # The numbers in the text, which a page writes anew.
    interval: str = ""  # The part of the text that shows their interval.

    def at(self, precision: Precision) -> "Cell":
        """Whatever was added to the text of `figures` stays."""
        if (figure := self.figure) is None:
            return self
        text = self.text.replace(cell_of(figure).text, figure.text(precision), 1)
        return self._replace(text=text, interval=figure.interval(precision))


class Page(NamedTuple):
    """A table, and the lines that go under it. `bold` says what bold cells mean."""

    head: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    bold: str

    def rounded(self, digits: int | None) -> "Page":
        """With one precision for each column: so many decimals, or else what its numbers need."""
        digits = IntegerOption(0, 17).read("digits", digits) if digits is not None else None
        kinds: dict[Hashable, list[Figure]] = {}

        def kind(column: int, cell: Cell) -> Hashable:
            return (cell.figure.kind,) if cell.figure and cell.figure.kind else column

        for row in self.rows:
            for column, cell in enumerate(row):
                if cell.figure:
                    kinds.setdefault(kind(column, cell), []).append(cell.figure)
        own = {
            k: precision_of(x) if digits is None else Precision(digits) for k, x in kinds.items()
        }
        rows = [
            [x.at(own[kind(i, x)]) if x.figure else x for i, x in enumerate(row)]
            for row in self.rows
        ]
        return self._replace(rows=rows)


def figures(
    value: float, low: float = math.nan, high: float = math.nan, bold: bool = False
) -> Cell:
    """Four significant digits, or more for a narrow interval. Its ends get as many decimals."""
    return cell_of(Figure(value, low, high), bold)


def cell_of(figure: Figure, bold: bool = False) -> Cell:
    return Cell(figure.text(precision_of([figure])), bold, True, figure)


class Tabular:
    """A result that is shown as a table. Users' names stay text in every form."""

    def _page(self) -> Page:
        raise NotImplementedError

    def _screen(self) -> Page:
        """What is printed or shown in a notebook, which may be less than is exported."""
        return self._page()

    def _columns(self) -> dict[str, list[object]]:
        raise NotImplementedError

    @staticmethod
    def _lines(
        page: Page, escape: Callable[[str], str], bold: str
    ) -> tuple[list[list[str]], list[str]]:
        def show(cell: Cell) -> str:
            text = cell.text if cell.is_number else escape(one_line(cell.text))
            return bold.replace("TEXT", text) if cell.bold else text

        meaning = [f"{'*' if bold == 'TEXT*' else 'Bold:'} {page.bold}"] * bool(page.bold)
        notes = [escape(one_line(note)) for note in meaning + page.notes]
        return [list(map(show, row)) for row in [list(map(Cell, page.head)), *page.rows]], notes

    def __repr__(self) -> str:
        return self._text(self._screen().rounded(None))

    def _repr_html_(self) -> str:
        return self._html(self._screen().rounded(None))

    def _text(self, page: Page) -> str:
        lines, notes = self._lines(page, str, "TEXT*")
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, x, widths)).rstrip() for x in lines), *notes])

    def _html(self, page: Page) -> str:
        lines, notes = self._lines(page, html.escape, "<strong>TEXT</strong>")
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in line) + "</tr>"
            for i, line in enumerate(lines)
            for tag in ["td" if i else "th"]
        )
        # The classes keep a notebook from reading dollar signs in a name as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side: bottom">{"<br>".join(notes)}</caption>'
            f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        )

    def to_text(self, *, digits: int | None = None) -> str:
        """The whole table as plain text, with the best and its ties starred.

        Args:
            digits: The number of decimals. By default each column gets what its numbers need.

        Returns:
            The text, with its notes under the table.

        Examples:
            >>> print(jm.evaluate(jm.max_error, [0], [1]).to_text(digits=1))
            model  n  max_error
            model  1  1.0
        """
        return self._text(self._page().rounded(digits))

    def to_html(self, *, digits: int | None = None) -> str:
        """The whole table in HTML, with the best and its ties in bold.

        Args:
            digits: The number of decimals. By default each column gets what its numbers need.

        Returns:
            A `table` element, with its notes as the caption.

        Examples:
            >>> "<td>1.0</td>" in jm.evaluate(jm.max_error, [0], [1]).to_html(digits=1)
            True
        """
        return self._html(self._page().rounded(digits))

    def to_markdown(self, *, digits: int | None = None) -> str:
        """The table in GitHub's Markdown, with the best and its ties in bold.

        Args:
            digits: The number of decimals. By default each column gets what its numbers need.

        Returns:
            The text, with its notes as paragraphs under the table.

        Examples:
            >>> print(jm.evaluate(jm.max_error, [0], {"a|b": [1]}).to_markdown())
            | model | n | max\\_error |
            | --- | --- | --- |
            | a\\|b | 1 | 1.000 |
        """
        (head, *body), notes = self._lines(self._page().rounded(digits), _markdown, "**TEXT**")
        rows = (f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body))
        return "\n\n".join(["\n".join(rows), *notes])

    def to_latex(self, *, digits: int | None = None, width: float = 345) -> str:
        """The table as a plain LaTeX `tabular`, with the best and its ties in bold.

        If it is too wide, the intervals go under their values. If it still is, its columns are
        shared among several `tabular`s, one under another.

        Args:
            digits: The number of decimals. By default each column gets what its numbers need.
            width: The width of a line in points, for type of 10 pt. The default is that of the
                `article` class. `math.inf` keeps one line for each row.

        Returns:
            The text, with its notes as comments under the table, for you to put in a caption.

        Examples:
            >>> print(jm.evaluate(jm.max_error, [0], {"R&D": [1]}).to_latex().splitlines()[4])
            R\\&D & 1 & 1.000 \\\\
        """
        if isinstance(width, bool) or not isinstance(width, int | float) or not width > 0:
            raise ValueError(f"width must be a positive number of points, not {width!r}.")
        page = self._page().rounded(digits)
        rows = [list(map(_box, row)) for row in [list(map(Cell, page.head)), *page.rows]]
        numbers = (i for row in page.rows for i, x in enumerate(row) if x.is_number)
        _, notes = self._lines(page._replace(rows=[]), escaped, "")
        table = tabulars(rows, min(numbers, default=0), width)
        return "\n".join([table, *(f"% {x}" for x in notes)])

    def to_pandas(self) -> "pandas.DataFrame":
        """The results with all their digits.

        Returns:
            A pandas data frame, with the columns that this class describes.

        Examples:
            >>> list(jm.evaluate(jm.max_error, [0], [1]).to_pandas())
            ['model', 'metric', 'value', 'low', 'high', 'n', 'reason', 'is_best']
        """
        import pandas

        def column(values: PyTree) -> PyTree:  # Beside a null, NumPy would round large integers.
            return pandas.array(values) if set(map(type, values)) == {int, type(None)} else values

        return pandas.DataFrame({name: column(x) for name, x in self._columns().items()})

    def to_polars(self) -> "polars.DataFrame":
        """The results with all their digits.

        Returns:
            A Polars data frame, with the columns that this class describes.

        Examples:
            >>> jm.evaluate(jm.max_error, [0], [1]).to_polars()["value"].to_list()
            [1.0]
        """
        import polars

        frame = polars.DataFrame(self._columns(), strict=False)
        as_text = polars.col(polars.Object).map_elements(str, polars.String)  # Such as intervals.
        return frame.with_columns(as_text)


def _box(cell: Cell) -> Box:
    text, *tail = cell.text.partition(cell.interval) if cell.interval else [one_line(cell.text)]
    return Box(text, "".join(tail), cell.bold, cell.is_number)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~#!@]", r"\\\g<0>", html.escape(text, quote=False))
