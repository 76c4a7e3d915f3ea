"""`kind_for_call`: a metric's kind of input, with what its options and one call say of the data.

Equal calls get the very same object, because `check_shapes` remembers what it found for each.
"""

from collections.abc import Hashable
from functools import lru_cache

from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.core.digest import Digest, undigested
from jaxmetrics.inputs.call_data import Format
from jaxmetrics.inputs.kinds.kind import Batches, InputKind

Choices = tuple[tuple[str, Hashable], ...]  # The names and values of static options, sorted.

LONGEST_KEPT = 2**14  # The characters of the options that the cache may hold on to.


def kind_for_call(
    metric: MetricDefinition,
    choices: Choices,
    num_groups: int | None,
    format: Format,
    stream: Batches | None,
) -> InputKind:
    """The kind comes from the cache, unless its options are too large to be kept alive there."""
    kind_choices = []
    has_digest = False
    for name, value in choices:
        if name in metric.kind_options:
            kind_choices.append((name, value))
            has_digest = has_digest or type(value) is Digest
    choices = tuple(kind_choices)
    spelling = repr(choices) if choices else ""
    if has_digest or len(spelling) > LONGEST_KEPT:
        return _make_kind(metric, choices, num_groups, format, stream).but_with(is_shared=False)
    return _cached_kind(spelling, metric, choices, num_groups, format, stream)


@lru_cache(maxsize=256)
def _cached_kind(
    spelling: str,
    metric: MetricDefinition,
    choices: Choices,
    num_groups: int | None,
    format: Format,
    stream: Batches | None,
) -> InputKind:
    """The `spelling` of the choices tells apart those that are equal keys, such as 0 and False."""
    return _make_kind(metric, choices, num_groups, format, stream)


def _make_kind(
    metric: MetricDefinition,
    choices: Choices,
    num_groups: int | None,
    format: Format,
    stream: Batches | None,
) -> InputKind:
    options = undigested(choices)
    if stream is not None:
        for name in ("num_classes", "multilabel"):
            if options.get(name) is None:
                options[name] = getattr(stream, name)
    return metric.kind.but_with(
        form=format.form,
        pred_name=format.form or metric.arguments[-1],
        column_class=format.column_class,
        cut_class=format.cut_class,
        is_encoded=format.is_encoded,
        groups_by_token=format.groups_by_token,
        chooses_positive="pos_label" in options or "labels" in options,
        stream=stream,
        num_groups=num_groups,
        **options,
    )
