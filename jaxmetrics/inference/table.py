"""A leaderboard's results, and their display as text, HTML and a data frame."""

import html
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jaxmetrics.inference.results import Interval

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """The result of `leaderboard`. `board[model][metric]` is an `Interval`.

    `pvalues` has each model's Holm-corrected p-value against the best, by the first metric.
    """

    intervals: dict[str, dict[str, Interval]]
    pvalues: dict[str, float]
    confidence_level: float

    @property
    def models(self) -> tuple[str, ...]:
        """The models, from the best down."""
        return tuple(self.intervals)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The metrics, of which the first ranks the models."""
        return tuple(self.intervals[self.best])

    @property
    def best(self) -> str:
        """The first model."""
        return self.models[0]

    @property
    def tied_with_best(self) -> tuple[str, ...]:
        """The best model, and those that cannot be told from it at the confidence level."""
        alpha = 1 - self.confidence_level
        return tuple(model for model in self.models if self.pvalues[model] > alpha)

    def __getitem__(self, model: str) -> dict[str, Interval]:
        return self.intervals[model]

    def __repr__(self) -> str:
        lines = [[_one_line(cell) for cell in line] for line in self._cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*aligned, _one_line(self._legend())])

    def _repr_html_(self) -> str:
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line) + "</tr>"
            for i, line in enumerate(self._cells())
            for tag in ["td" if i else "th"]
        )
        # The classes keep a notebook from reading dollar signs in a name as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side: bottom">{html.escape(self._legend())}</caption>'
            f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each model. Each metric has the columns `name`, `name_low` and `name_high`."""
        import pandas

        columns = [name + end for name in self.metrics for end in ("", "_low", "_high")]
        tied = self.tied_with_best
        return pandas.DataFrame(
            [
                [*(x for i in row.values() for x in i[:3]), self.pvalues[model], model in tied]
                for model, row in self.intervals.items()
            ],
            index=pandas.Index(self.models, name="model"),
            columns=[*columns, "pvalue", "tied_with_best"],
        )

    def _cells(self) -> list[list[str]]:
        tied = self.tied_with_best
        return [["", "model", *self.metrics]] + [
            [f"{rank}{'*' * (model in tied)}", str(model), *map(_figures, row.values())]
            for rank, (model, row) in enumerate(self.intervals.items(), start=1)
        ]

    def _legend(self) -> str:
        return (
            f"{100 * self.confidence_level:g}% intervals. * The best by {self.metrics[0]}, or not "
            "distinguishable from it (Holm-corrected)."
        )


def _figures(interval: Interval) -> str:
    """Four significant digits, or more if the interval is too narrow to show in four."""
    value, low, high = interval[:3]
    fineness = abs(value) / (high - low) if high > low else 0
    digits = min(max(4, 2 + math.ceil(math.log10(fineness))), 12) if 0 < fineness < math.inf else 4
    return "{} [{}, {}]".format(*(f"{x:#.{digits}g}".rstrip(".") for x in (value, low, high)))


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
