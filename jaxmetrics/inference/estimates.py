"""The one step that scores: an `Estimate` for each segment, model and metric."""

import sys
from collections.abc import Callable, Sequence

import jax
import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.estimate import Estimate
from jaxmetrics.core.padding import size_class
from jaxmetrics.inference.draws import Drawing, Resampling, SharedSize
from jaxmetrics.inference.foreign import Foreign
from jaxmetrics.inference.parallel import in_threads
from jaxmetrics.inference.scoring import Reporter, on_resamples, without_resamples
from jaxmetrics.inference.sizes import shared_sizes, vector_length
from jaxmetrics.inference.study import Study
from jaxmetrics.kernels.threads import cores

Progress = TypeAliasType("Progress", bool | Callable[[float], None])
Estimates = dict[str, dict[str | None, Estimate]]  # Of one segment, by model and then by metric.
SCORING_ONCE = 100  # Beside its compilation, a plain call costs as much as this many resamples.
THREADS_FROM = 2**16  # The rows of all segments and models.


def reporter(progress: Progress, title: str) -> Reporter:
    def show(share: float) -> None:
        print(f"\r{title}: {share:4.0%}", end="\n" * (share == 1), file=sys.stderr, flush=True)

    return progress if callable(progress) else show if progress else lambda share: None


def by_segment(
    study: Study, segments: Sequence[np.ndarray], resampling: Resampling | None, report: Reporter
) -> list[Estimates]:
    """On the host. Each segment holds some entries of axis 0, and is resampled by itself."""
    lengths, models = [len(rows) for rows in segments], study.predictions
    classes = lengths if study.is_stacked else map(size_class, lengths)  # Stacks are padded less.
    coarse, total = len(set(classes)) > 2, sum(lengths)
    shares = coarse and all(map(vector_length, models.values()))
    scorings = len(models) * (SCORING_ONCE if resampling is None else resampling.n_resamples)
    sizes = shared_sizes(lengths, scorings) if shares else [0] * len(lengths)

    def of_segment(rows: np.ndarray, size: int, done: int) -> Estimates:
        own = (
            study if len(rows) == len(study.ids.present) and not study.foreign else study.take(rows)
        )
        ids = None if resampling is None else jax.tree.map(lambda x: x[rows], study.ids)
        return estimate(
            own._replace(ids=ids),  # type: ignore[arg-type]
            resampling if ids and ids.can_resample() else None,
            lambda x: report((done + x * len(rows)) / total) if workers == 1 else None,
            SharedSize(size, coarse),
            lenient=True,
            threads=workers == 1,
        )

    # The cores take a segment each, unless the models are the better way to share the work.
    are_enough = len(segments) >= max(min(len(models), cores()), 2)
    is_long = resampling is None and total * len(models) > THREADS_FROM
    workers = cores() if are_enough and is_long and not study.foreign else 1
    ends, found = np.cumsum([0, *lengths]).tolist(), []
    for own in in_threads(of_segment, list(zip(segments, sizes, ends, strict=False)), workers):
        found.append(own)
        if workers > 1:
            report(ends[len(found)] / total)
    return found


def estimate(
    study: Study,
    resampling: Resampling | None,
    report: Reporter,
    padding: SharedSize | None = None,
    lenient: bool = False,
    threads: bool = True,
    entries: np.ndarray | None = None,
) -> Estimates:
    """All models on the same resamples. If `lenient`, another function's error is a NaN.

    If the study holds only some of the entries that its ids describe, `entries` says which.
    """
    padding, drawing = padding or SharedSize(), None
    if resampling is not None:
        arrays = [(x.call[:2], x.predictions and x.predictions[0]) for x in study.stacks]
        sizes = len(study.predictions), study.is_stacked
        drawing = Drawing(resampling, study.ids, arrays, *sizes, study.on_host, padding)
        if entries is not None:
            drawing.keep(entries)
    if not study.stacks:
        own = {}
    elif drawing is None:
        own = without_resamples(study, padding, report, threads)
    else:
        own = on_resamples(study, drawing, padding, report)

    def other(fn: Foreign, name: str) -> Estimate:
        with naming(study.prefix(name)):
            return fn.estimate(study.given(name), drawing, lenient)

    found: Estimates = {}
    for name in study.predictions:
        ours = iter(own.get(name, ()))
        found[name] = {
            key: other(x, name) if isinstance(x, Foreign) else next(ours)
            for key, x in study.metrics.items()
        }
    report(1.0)
    return found
