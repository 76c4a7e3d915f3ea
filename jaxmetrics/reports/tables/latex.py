"""A table in LaTeX that needs no package, laid out to fit a line."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_SIGNS = {"±": r"$\pm$"}
_ESCAPES = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}"},
    **{"*": "{*}", "χ": r"$\chi$", "²": "$^2$", **_SIGNS},
}
# In points, at most, in Computer Modern of 10 pt. Any other character counts as 8.
_WIDTHS = {
    **dict.fromkeys("abcdeghknopquvxyz", 5.6),
    **dict.fromkeys("0123456789aceoz", 5.0),
    **dict.fromkeys("()_rstI", 4.0),
    **dict.fromkeys(" -fj", 3.4),
    **dict.fromkeys(".,:[]il", 2.8),
    **dict.fromkeys("mMW%", 10.3),
}
# The widths of bold and of small type, as shares of the normal font's.
BOLD = 1.16
SMALL = 0.83
# In points: a paragraph's indent, and the space on each side of a cell.
INDENT = 15
PADDING = 6
TIGHT_PADDING = 3


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))


class Box(NamedTuple):
    """What one cell holds. Its `tail`, such as an interval, may go on a line of its own."""

    text: str
    tail: str
    bold: bool
    is_number: bool
    is_small: bool = False

    @property
    def width(self) -> float:
        plain = sum(_WIDTHS.get(x, 8) for x in self.text + self.tail)
        return plain * (BOLD if self.bold else 1) * (SMALL if self.is_small else 1)

    @property
    def code(self) -> str:
        text = self.text + self.tail
        text = text.translate(str.maketrans(_SIGNS)) if self.is_number else escape_latex(text)
        text = rf"\textbf{{{text}}}" if self.bold else text
        return rf"{{\scriptsize {text}}}" if self.is_small and text else text


BoxRows = Sequence[Sequence[Box]]


def tabulars(rows: BoxRows, label_columns: int, width: float) -> str:
    """The table as one `tabular` of at most this width, or else as several, one under another.

    The first row is the head, and the first `label_columns` say what each row is.
    """
    if _width(rows, PADDING) + INDENT <= width:
        return _tabular(rows)
    lines = [line for row in rows for line in _in_two_lines(row)]
    parts = _split_to_fit(lines, label_columns, width)
    body = "\n\\par\\medskip\n".join("\\noindent\n" + _tabular(part) for part in parts)
    return f"{{\\setlength{{\\tabcolsep}}{{{TIGHT_PADDING}pt}}\n{body}}}"


def _split_to_fit(rows: BoxRows, label_columns: int, width: float) -> list[BoxRows]:
    """Share the columns of numbers evenly among the fewest tables that fit. Each has the labels."""
    number_columns = len(rows[0]) - label_columns
    parts = [rows]
    for most_in_each in range(number_columns, 0, -1):
        count = math.ceil(number_columns / most_in_each)
        bounds = [label_columns + math.ceil(number_columns * i / count) for i in range(count + 1)]
        parts = [
            [[*row[:label_columns], *row[start:end]] for row in rows]
            for start, end in pairwise(bounds)
        ]
        if all(_width(part, TIGHT_PADDING) <= width for part in parts):
            break
    return parts


def _in_two_lines(row: Sequence[Box]) -> BoxRows:
    """The row, with its tails in small type on a second line if it has any."""
    if not any(box.tail for box in row):
        return [row]
    above = [box._replace(tail="") for box in row]
    below = [
        Box(box.tail.strip(), tail="", bold=False, is_number=box.is_number, is_small=True)
        for box in row
    ]
    return [above, below]


def _width(rows: BoxRows, padding: int) -> float:
    return sum(max(x.width for x in column) + 2 * padding for column in zip(*rows, strict=True))


def _tabular(rows: BoxRows) -> str:
    head, *body = (" & ".join(x.code for x in row) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    rule = r"\hline"
    return "\n".join([start, rule, head, rule, *body, rule, r"\end{tabular}"])
