"""Several statistics of one batch, in fewer passes over the rows than they would take apart."""

from collections.abc import Sequence

from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.moments import Moments, centred_beside
from jaxmetrics.statistics.sums import Mean, Total


def summarise_all(wanted: Sequence[tuple[Statistic, Terms]]) -> list[PyTree]:
    """Each statistic's summary. A mean just before moments, as in R², shares their pass."""
    if len(wanted) < 2:
        return [statistic.summarise(*terms) for statistic, terms in wanted]
    (first, first_terms), (second, second_terms), *later = wanted
    is_plain_mean = type(first) is Mean and not first.long
    if is_plain_mean and type(second) is Moments and first_terms.rows is second_terms.rows:
        moments, (total,) = centred_beside(*second_terms, first_terms.values)
        return [Total(total, first_terms.rows.mass()), moments, *summarise_all(later)]
    return [first.summarise(*first_terms), *summarise_all(wanted[1:])]
