"""A table in LaTeX that needs no package, laid out to fit a line."""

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
BOLD, SMALL = 1.16, 0.83  # Widths beside the normal font's.
INDENT, PADDING, TIGHT_PADDING = 15, 6, 3


def escaped(text: str) -> str:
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
        text = text.translate(str.maketrans(_SIGNS)) if self.is_number else escaped(text)
        text = rf"\textbf{{{text}}}" if self.bold else text
        return rf"{{\scriptsize {text}}}" if self.is_small and text else text


Rows = Sequence[Sequence[Box]]


def tabulars(rows: Rows, labels: int, width: float) -> str:
    """The first row is the head, and the first so many columns say what each row is."""
    if _width(rows, PADDING) + INDENT <= width:
        return _tabular(rows)
    rows = [x for row in rows for x in _in_two_lines(row)]
    count, parts = len(rows[0]) - labels, [rows]
    for each in range(count, 0, -1):
        number = -(-count // each)
        ends = [labels - (-count * i // number) for i in range(number + 1)]
        parts = [[[*row[:labels], *row[a:b]] for row in rows] for a, b in pairwise(ends)]
        if all(_width(x, TIGHT_PADDING) <= width for x in parts):
            break
    body = "\n\\par\\medskip\n".join("\\noindent\n" + _tabular(x) for x in parts)
    return f"{{\\setlength{{\\tabcolsep}}{{{TIGHT_PADDING}pt}}\n{body}}}"


def _in_two_lines(row: Sequence[Box]) -> Rows:
    if not any(x.tail for x in row):
        return [row]
    below = [Box(x.tail.strip(), "", False, x.is_number, is_small=True) for x in row]
    return [[x._replace(tail="") for x in row], below]


def _width(rows: Rows, padding: int) -> float:
    return sum(max(x.width for x in column) + 2 * padding for column in zip(*rows, strict=True))


def _tabular(rows: Rows) -> str:
    head, *body = (" & ".join(x.code for x in row) + r" \\" for row in rows)
    start, rule = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\hline"
    return "\n".join([start, rule, head, rule, *body, rule, r"\end{tabular}"])
