"""Several statistics of one batch, in fewer passes over the rows than they would take apart."""

from collections.abc import Sequence

from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.moments import Moments, centred_beside
from jaxmetrics.statistics.sums import Mean, Total


def summarise_all(wanted: Sequence[tuple[Statistic, Terms]]) -> list[PyTree]:
    """Each one's summary. A mean that comes just before moments, as in R², shares their pass."""
    if len(wanted) < 2:
        return [statistic.summarise(*terms) for statistic, terms in wanted]
    (first, own), (second, other), *rest = wanted
    if (
        type(first) is Mean
        and not first.long
        and type(second) is Moments
        and own.rows is other.rows
    ):
        moments, (total,) = centred_beside(*other, own.values)
        return [Total(total, own.rows.mass()), moments, *summarise_all(rest)]
    return [first.summarise(*own), *summarise_all(wanted[1:])]
