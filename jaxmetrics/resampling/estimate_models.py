"""`estimate_models`: every metric of every model, on the same resamples, perhaps by segment."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.padding import size_class
from jaxmetrics.kernels.threads import cores
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.model_set import ModelSet
from jaxmetrics.resampling.parallel import in_threads
from jaxmetrics.resampling.progress import Reporter, report_nothing, report_step
from jaxmetrics.resampling.resamples import NO_SHARED_SIZE, Resamples, Resampling, SharedSize
from jaxmetrics.resampling.schedules import estimate_stacks
from jaxmetrics.resampling.shared_sizes import scorings_per_row, shared_sizes, vector_length
from jaxmetrics.uncertainty.estimate import Estimate

Estimates = dict[str, dict[str | None, Estimate]]  # By model, and then by metric.
THREADS_FROM = 2**16  # Threads take a segment each from so many rows of all segments and models.
# The best code scores resamples a quarter faster, but takes up to a second longer to compile. That
# pays from so many rows in all resamples of all segments and models.
BUSY_FROM = 2**28
SHORT_SEGMENT = 2**11  # Up to so many rows, the code that compiles faster runs no slower.


def estimate_models(
    models: ModelSet,
    resampling: Resampling | None,
    on_progress: Reporter,
    padding: SharedSize = NO_SHARED_SIZE,
    *,
    is_lenient: bool = False,
    may_use_threads: bool = True,
    entries: np.ndarray | None = None,
) -> Estimates:
    """Draw the resamples, and score all models on them.

    Args:
        models: The models, their metrics and their data.
        resampling: How to resample, or None for plain values.
        on_progress: The function that is told of the progress.
        padding: The size that these rows share with other segments or data sets.
        is_lenient: Whether an error in a foreign metric gives NaN and a reason, and is not raised.
        may_use_threads: False if the caller already keeps the cores busy.
        entries: If the data are only some of the entries that `models.ids` describes, which ones.
    """
    resamples = None
    if resampling is not None:
        resamples = _resamples_for(models, resampling, padding)
        if entries is not None:
            resamples.keep(entries)
    of_library = estimate_stacks(models, resamples, padding, on_progress, may_use_threads)

    estimates: Estimates = {}
    for model in models.predictions:
        in_order = iter(of_library.get(model, ()))
        estimates[model] = {}
        for name, metric in models.metrics.items():
            if isinstance(metric, Foreign):
                with naming(models.prefix(model)):
                    estimate = metric.estimate(models.arguments_of(model), resamples, is_lenient)
            else:
                estimate = next(in_order)
            estimates[model][name] = estimate
    on_progress(1.0)
    return estimates


def _resamples_for(models: ModelSet, resampling: Resampling, padding: SharedSize) -> Resamples:
    # One of a stack's predictions is enough to show where they lie.
    inputs = [(x.call.metrics, x.call.arrays, (x.predictions or [])[:1]) for x in models.stacks]
    return Resamples(
        resampling,
        models.ids,
        inputs=inputs,
        num_models=len(models.predictions),
        is_stacked=models.is_stacked,
        on_host=models.on_host,
        padding=padding,
    )


def estimate_segments(
    models: ModelSet,
    segments: Sequence[np.ndarray],
    resampling: Resampling | None,
    on_progress: Reporter,
) -> list[Estimates]:
    """On the host: `estimate_models` of each segment, which is some entries of axis 0."""
    lengths = [len(entries) for entries in segments]
    total = sum(lengths)
    workers = _workers_for_segments(models, lengths, resampling)
    paddings = _paddings(models, lengths, resampling)
    tasks = []
    done = 0
    for entries, padding in zip(segments, paddings, strict=True):
        # Workers do not report, so that the user's function is called on the user's thread.
        report_segment = report_step(on_progress, done, total, len(entries))
        tasks.append((entries, padding, report_segment if workers == 1 else report_nothing))
        done += len(entries)

    estimates = []
    estimate_one = partial(_estimate_segment, models, resampling, workers == 1)
    for of_segment, end in zip(
        in_threads(estimate_one, tasks, workers), np.cumsum(lengths).tolist(), strict=True
    ):
        estimates.append(of_segment)
        if workers > 1:
            on_progress(end / total)
    return estimates


def _estimate_segment(
    models: ModelSet,
    resampling: Resampling | None,
    may_use_threads: bool,
    entries: np.ndarray,
    padding: SharedSize,
    on_progress: Reporter,
) -> Estimates:
    """A segment is resampled by itself. If it is too small for that, it gets plain values."""
    has_all_entries = len(entries) == len(models.ids.present)
    if not has_all_entries or models.has_foreign_metrics:
        models = models.take(entries)
    if resampling is not None:
        models = models._replace(ids=jax.tree.map(lambda ids: ids[entries], models.ids))
        if not models.ids.can_resample():
            resampling = None
    return estimate_models(
        models, resampling, on_progress, padding, is_lenient=True, may_use_threads=may_use_threads
    )


def _workers_for_segments(
    models: ModelSet, lengths: Sequence[int], resampling: Resampling | None
) -> int:
    """The cores take a segment each, unless the models or the resamples share the work better."""
    if resampling is not None or models.has_foreign_metrics:
        return 1
    num_models = len(models.predictions)
    has_enough_segments = len(lengths) >= max(min(num_models, cores()), 2)
    has_enough_rows = sum(lengths) * num_models > THREADS_FROM
    return cores() if has_enough_segments and has_enough_rows else 1


def _paddings(
    models: ModelSet, lengths: Sequence[int], resampling: Resampling | None
) -> list[SharedSize]:
    """How to pad each segment. Beyond two sizes, padding further costs less than compiling."""
    # Stacks are padded less than single models are, so any two lengths may need two programs.
    sizes = set(lengths) if models.is_stacked else set(map(size_class, lengths))
    is_coarse = len(sizes) > 2
    scorings = scorings_per_row(len(models.predictions), resampling)
    if is_coarse and all(map(vector_length, models.predictions.values())):
        least_rows = shared_sizes(lengths, scorings)
    else:
        least_rows = [0] * len(lengths)

    rows = np.maximum(lengths, least_rows)
    is_long = rows > SHORT_SEGMENT
    is_busy = is_long & (rows[is_long].sum() * scorings >= BUSY_FROM)
    return [
        SharedSize(least, is_coarse, busy)
        for least, busy in zip(least_rows, is_busy.tolist(), strict=True)
    ]
