"""The one writer of results as text, HTML, Markdown, LaTeX and data frames."""

import html
import math
import re
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.text import one_line
from jaxmetrics.reports.tables.figures import Figure, Notation, notation_for, notation_with
from jaxmetrics.reports.tables.latex import Box, escape_latex, tabulars
from jaxmetrics.reports.tables.plain_text import wrapped_note, wrapped_table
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

    def written_in(self, notation: Notation) -> "Cell":
        """The cell with its figure written anew. Any note that was added to its text stays."""
        if self.figure is None:
            return self
        text = self.text.replace(cell_of(self.figure).text, self.figure.text(notation), 1)
        return self._replace(text=text, interval=self.figure.interval(notation))


class Page(NamedTuple):
    """A table, and the lines that go under it."""

    head: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    bold: str  # What bold cells mean, or "" if that need not be said.
    columns_per_metric: int = 1  # Text that wraps keeps so many together, if they fit.

    @property
    def label_columns(self) -> int:
        """How many columns come before the first number. They say what each row is."""
        number_columns = (i for row in self.rows for i, cell in enumerate(row) if cell.is_number)
        return min(number_columns, default=0)

    def cells(self) -> list[list[Cell]]:
        """The head, and then the rows."""
        return [list(map(Cell, self.head)), *self.rows]

    def rounded(self, digits: int | None) -> "Page":
        """With one notation for each column: so many decimals, or else what its numbers need."""
        notations = self._notations(digits)
        rows = [
            [
                cell.written_in(notations[_kind_of(cell.figure, column)]) if cell.figure else cell
                for column, cell in enumerate(row)
            ]
            for row in self.rows
        ]
        return self._replace(rows=rows)

    def _notations(self, digits: int | None) -> dict[Hashable, Notation]:
        if digits is not None:
            digits = IntegerOption(0, 17).read("digits", digits)
        by_kind: dict[Hashable, list[Figure]] = {}
        for row in self.rows:
            for column, cell in enumerate(row):
                if cell.figure:
                    by_kind.setdefault(_kind_of(cell.figure, column), []).append(cell.figure)
        if digits is not None:
            return {kind: notation_with(digits, figures) for kind, figures in by_kind.items()}
        return {kind: notation_for(figures) for kind, figures in by_kind.items()}


def _kind_of(figure: Figure, column: int) -> Hashable:
    """A key that is equal for the figures that share a notation. A tuple is no column's number."""
    return (figure.kind,) if figure.kind else column


def number_cell(
    value: float, low: float = math.nan, high: float = math.nan, bold: bool = False
) -> Cell:
    """A value with four significant digits, or more for a narrow interval, and that interval."""
    return cell_of(Figure(value, low, high), bold)


def cell_of(figure: Figure, bold: bool = False) -> Cell:
    return Cell(figure.text(notation_for([figure])), bold=bold, is_number=True, figure=figure)


class _Markup(NamedTuple):
    """How one format escapes text and marks the best."""

    escape: Callable[[str], str]
    bold: str  # A format string for the text of a bold cell.
    legend: str = "Bold:"  # What begins the note that explains those.

    def rows(self, page: Page) -> list[list[str]]:
        return [[self._cell(cell) for cell in row] for row in page.cells()]

    def notes(self, page: Page) -> list[str]:
        notes = [f"{self.legend} {page.bold}", *page.notes] if page.bold else page.notes
        return [self.escape(one_line(note)) for note in notes]

    def _cell(self, cell: Cell) -> str:
        text = cell.text if cell.is_number else self.escape(one_line(cell.text))
        return self.bold.format(text) if cell.bold else text


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~#!@]", r"\\\g<0>", html.escape(text, quote=False))


_TEXT = _Markup(str, bold="{}*", legend="*")
_HTML = _Markup(html.escape, bold="<strong>{}</strong>")
_MARKDOWN = _Markup(_escape_markdown, bold="**{}**")
_LATEX_NOTES = _Markup(escape_latex, bold="")


def _as_text(page: Page) -> str:
    table = wrapped_table(_TEXT.rows(page), page.label_columns, page.columns_per_metric)
    return "\n".join([table, *map(wrapped_note, _TEXT.notes(page))])


def _as_html(page: Page) -> str:
    def row_of(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

    head, *rows = _HTML.rows(page)
    body = "".join(row_of("td", row) for row in rows)
    # The classes keep a notebook from reading dollar signs in a name as mathematics.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side: bottom">{"<br>".join(_HTML.notes(page))}</caption>'
        f"<thead>{row_of('th', head)}</thead><tbody>{body}</tbody></table>"
    )


def _as_markdown(page: Page) -> str:
    head, *rows = _MARKDOWN.rows(page)
    rule = ["---"] * len(head)
    table = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
    return "\n\n".join([table, *_MARKDOWN.notes(page)])


def _as_latex(page: Page, width: float) -> str:
    boxes = [list(map(_box, row)) for row in page.cells()]
    table = tabulars(boxes, page.label_columns, width)
    return "\n".join([table, *(f"% {note}" for note in _LATEX_NOTES.notes(page))])


def _box(cell: Cell) -> Box:
    if not cell.interval:
        return Box(one_line(cell.text), tail="", bold=cell.bold, is_number=cell.is_number)
    value, interval, note = cell.text.partition(cell.interval)
    return Box(value, tail=interval + note, bold=cell.bold, is_number=cell.is_number)


class Tabular:
    """A result that is shown as a table. Users' names stay text in every form."""

    def _page(self) -> Page:
        """The whole table, for the exports as text."""
        raise NotImplementedError

    def _screen(self) -> Page:
        """What is printed or shown in a notebook, which may be less than is exported."""
        return self._page()

    def _columns(self) -> dict[str, list[object]]:
        """The columns of the data frame, by name."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return _as_text(self._screen().rounded(None))

    def _repr_html_(self) -> str:
        return _as_html(self._screen().rounded(None))

    def to_text(self, *, digits: int | None = None) -> str:
        """The whole table as plain text, with the best and its ties starred.

        A table wider than 100 characters is split into blocks of columns, one under another. Each
        block repeats the columns that say what a row is.

        Args:
            digits: The number of decimals. By default each column gets what its numbers need.

        Returns:
            The text, with its notes under the table.

        Examples:
            >>> print(jm.evaluate(jm.max_error, [0], [1]).to_text(digits=1))
            model  n  max_error
            model  1  1.0
        """
        return _as_text(self._page().rounded(digits))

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
        return _as_html(self._page().rounded(digits))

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
        return _as_markdown(self._page().rounded(digits))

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
        return _as_latex(self._page().rounded(digits), width)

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
