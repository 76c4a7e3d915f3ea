"""A table in plain text, laid out to fit a line."""

import textwrap
from collections.abc import Sequence

LINE_WIDTH = 100  # In characters.
GAP = "  "  # Between two columns.

TextRows = Sequence[Sequence[str]]


def wrapped_table(rows: TextRows, label_columns: int, columns_per_metric: int) -> str:
    """The table as blocks of columns, one under another, which each fit a line if they can.

    The first row is the head. Every block starts with the first `label_columns`.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks = _blocks_of_columns(widths, label_columns, columns_per_metric)
    return "\n\n".join(_block_text(rows, widths, label_columns, block) for block in blocks)


def wrapped_note(note: str) -> str:
    """The note in lines that fit. The later ones are indented, and no word is broken."""
    return textwrap.fill(
        note, LINE_WIDTH, subsequent_indent=GAP, break_long_words=False, break_on_hyphens=False
    )


def _blocks_of_columns(
    widths: Sequence[int], label_columns: int, columns_per_metric: int
) -> list[list[int]]:
    """The columns of numbers in each block. One that fits nowhere gets a block to itself."""

    def fit(columns: Sequence[int]) -> bool:
        shown = [*range(label_columns), *columns]
        return sum(widths[i] for i in shown) + len(GAP) * (len(shown) - 1) <= LINE_WIDTH

    blocks: list[list[int]] = []
    for start in range(label_columns, len(widths), columns_per_metric):
        of_metric = list(range(start, min(start + columns_per_metric, len(widths))))
        if blocks and fit(blocks[-1] + of_metric):
            blocks[-1] += of_metric
        elif fit(of_metric):
            blocks.append(of_metric)
        else:
            blocks += [[column] for column in of_metric]
    return blocks


def _block_text(
    rows: TextRows, widths: Sequence[int], label_columns: int, number_columns: Sequence[int]
) -> str:
    """The labels and these columns, without the rows that have nothing in them."""
    shown = [*range(label_columns), *number_columns]
    head, *body = rows
    filled_rows = [row for row in body if any(row[i] for i in number_columns)]
    lines = [GAP.join(row[i].ljust(widths[i]) for i in shown) for row in (head, *filled_rows)]
    return "\n".join(line.rstrip() for line in lines)
