"""`prepare`: reads some metrics' data once, and gives each the options that follow from them."""

from collections.abc import Iterable, Mapping, Sequence

import jax
import numpy as np

from jaxmetrics.core import devices
from jaxmetrics.core.call import Call
from jaxmetrics.core.counting import count_groups, needs_sizes, sizes_from_labels, with_groups
from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.in_place import suits_in_place
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.narrowing import in_precision
from jaxmetrics.core.options import Option, OptionContext
from jaxmetrics.core.placement import place
from jaxmetrics.core.subnormals import with_subnormals_widened
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.call_data import Arguments, Format, has_jax, is_traced
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.reader import Reading, read
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Form
from jaxmetrics.statistics.base import Function, PyTree


def prepare(
    metrics: Sequence[BoundMetric],
    arguments: Arguments,
    *,
    on_device: bool = False,
    may_widen: bool = True,
    declared: Schema | None = None,
    kinds: Sequence[InputKind] = (),
) -> Call:
    """Read the arguments for these metrics. Every route starts here.

    Args:
        metrics: The metrics, which share the data.
        arguments: The data, as the user gave them.
        on_device: Whether the route has JAX arrays of its own, so that the call is not on the host.
        may_widen: False if some of those are traced, so that the call cannot be in float64.
        declared: A stream's schema.
        kinds: Each leaf's kind of input, if a stream has made them with what it knows.
    """
    leaves = [leaf for metric in metrics for leaf in metric.leaves()]
    _require_arguments(leaves, arguments)
    if not kinds:
        format = Format(arguments.form)
        kinds = [leaf.kind(format) for leaf in leaves]
    on_device = on_device or _has_jax_options(leaves)
    may_widen = may_widen and not (on_device and is_traced(leaves))

    def read_and_settle(data: Arguments) -> Call:
        reading = read_in_precision(kinds, data, declared, on_device, may_widen)
        return _settle(metrics, leaves, kinds, data, reading, in_stream=declared is not None)

    call = read_and_settle(arguments)
    if arguments.where is None:
        return call
    with_empty_lists = _with_rows_of_empty_lists(arguments, call)
    return call if with_empty_lists is None else read_and_settle(with_empty_lists)


def prepare_direct(metrics: Sequence[BoundMetric], arguments: Arguments) -> Call:
    """`prepare` for a direct call. Most are plain, and skip the steps that have nothing to do."""
    if not _is_plain(metrics, arguments):
        return prepare(metrics, arguments)
    kind = metrics[0].kind(Format(arguments.form))
    reading = read([kind], arguments, None, False)
    if reading.schemas[0].positions.options or needs_sizes(kind, reading.on_host):
        reading = _in_running_types([kind], reading)
        return _settle(metrics, metrics, [kind], arguments, reading, in_stream=False)
    if suits_in_place(metrics[0].definition, reading):
        return call_of(metrics, reading.schemas, [kind], reading)._replace(is_in_place=True)
    return call_of(metrics, reading.schemas, [kind], _in_running_types([kind], reading))


def _is_plain(metrics: Sequence[BoundMetric], arguments: Arguments) -> bool:
    """Whether one leaf has both its arrays, and no mask, groups or options that hold numbers."""
    if len(metrics) != 1 or arguments.y_true is None or arguments.y_pred is None:
        return False
    metric = metrics[0]
    if metric.parts or metric.numbers or metric.definition.required:
        return False
    return metric.num_groups is None and arguments.groups is None and arguments.where is None


def _has_jax_options(leaves: Sequence[BoundMetric]) -> bool:
    options = [leaf.numbers for leaf in leaves if leaf.numbers]
    return bool(options) and has_jax(*options)


def read_in_precision(
    kinds: Sequence[InputKind],
    arguments: Arguments,
    declared: Schema | None = None,
    on_device: bool = False,
    may_widen: bool = True,
) -> Reading:
    """`read`, with the host's arrays in the types in which they will run."""
    return _in_running_types(kinds, read(kinds, arguments, declared, on_device), may_widen)


def _in_running_types(
    kinds: Sequence[InputKind], reading: Reading, may_widen: bool = True
) -> Reading:
    if not reading.has_host_arrays:
        return reading
    arrays = reading.arrays
    searched = set()  # Kinds that share their arrays, and use the same ones, need one search.
    for kind, source in zip(kinds, reading.sources, strict=True):
        search = (source, kind.uses_true_values, kind.uses_predicted_values)
        if search not in searched:
            searched.add(search)
            arrays[source] = with_subnormals_widened(arrays[source], kind)
    if reading.on_host and devices.has_float64():
        return reading
    placement = place(arrays, on_host=reading.on_host, has_host_arrays=True, may_widen=may_widen)
    kind_of_source = dict(zip(reading.sources, kinds, strict=True))
    for source, kind in kind_of_source.items():
        arrays[source] = in_precision(arrays[source], kind, placement.precision)
    return reading


def _settle(
    metrics: Sequence[BoundMetric],
    leaves: Sequence[BoundMetric],
    kinds: Sequence[InputKind],
    arguments: Arguments,
    reading: Reading,
    in_stream: bool,
) -> Call:
    """The call, in which each metric has its final options and its number of groups."""
    num_groups = None
    if arguments.groups is not None and not in_stream:
        num_groups = count_groups(leaves, reading)
    settled_leaves = [
        _settle_leaf(leaf, index, kinds[index], arguments, reading, num_groups)
        for index, leaf in enumerate(leaves)
    ]

    settled_metrics = []
    schemas = []
    first_leaf = 0
    for metric in metrics:
        schema = reading.schemas[first_leaf]
        if metric.parts:
            settled = metric.with_leaves(iter(settled_leaves[first_leaf:]))
            first_leaf += len(metric.leaves())
        else:
            settled = settled_leaves[first_leaf]
            first_leaf += 1
        if num_groups is not None:
            settled = with_groups(settled, num_groups, schema)
        settled_metrics.append(settled)
        schemas.append(schema)
    return call_of(settled_metrics, schemas, kinds, reading)


def call_of(
    metrics: Sequence[BoundMetric],
    schemas: Sequence[Schema],
    kinds: Sequence[InputKind],
    reading: Reading,
) -> Call:
    """The call of these metrics, whose options are final, on data that have been read."""
    may_pad = True
    favours_cpu = False
    for kind in kinds:
        may_pad = may_pad and kind.may_pad
        favours_cpu = favours_cpu or kind.favours_cpu
    return Call(
        metrics=metrics,
        arrays=reading.arrays,
        on_host=reading.on_host,
        may_pad=may_pad,
        samples=reading.samples,
        schemas=schemas,
        favours_cpu=favours_cpu,
    )


def _settle_leaf(
    leaf: BoundMetric,
    index: int,
    kind: InputKind,
    arguments: Arguments,
    reading: Reading,
    num_groups: int | None,
) -> BoundMetric:
    """Give a leaf its labels as numbers, the sizes that the data tell, and resolved options.

    An option may join the data. The leaf then reads arrays of its own, which `reading` gains.
    """
    source = reading.sources[index]
    schema = reading.schemas[index]
    arrays = reading.arrays[source]
    leaf_groups = leaf.num_groups
    if leaf_groups is not None and num_groups:  # The data have told how many there are.
        leaf_groups = num_groups
    options: dict[str, Option] = dict(schema.positions.options)
    if not options:
        options = sizes_from_labels(leaf, kind, arrays, reading.on_host, leaf_groups)
    for name, value in leaf.numbers.items():
        context = OptionContext(
            metric=leaf,
            schema=schema,
            num_groups=leaf_groups,
            arguments=arguments,
            arrays=arrays,
            samples=reading.samples,
        )
        resolved, arrays = leaf.definition.rules[name].resolve(name, value, context)
        if resolved is not value:
            options[name] = resolved
    if arrays is not reading.arrays[source]:
        source = len(reading.arrays)
        reading.arrays.append(arrays)
    return leaf.setting(options, source) if options or source else leaf


def _with_rows_of_empty_lists(arguments: Arguments, call: Call) -> Arguments | None:
    """The reader skips the groups and weights of rows with no cell, which empty lists do need.

    Which lists those are is known only once the data have been read, so they are read again.
    """
    unconverted = {}
    for name in ("groups", "sample_weight"):
        value = getattr(arguments, name)
        if not isinstance(value, jax.Array | Argument | None):
            unconverted[name] = value
    if not unconverted:
        return None
    present = call.existing_samples()
    if present is None:
        return None
    mask = ANY_ENTRY if is_traced(present) else np.asarray(present)
    converted: PyTree = {name: Argument(name, value, mask) for name, value in unconverted.items()}
    return arguments._replace(**converted)


def _require_arguments(leaves: Sequence[BoundMetric], arguments: Arguments) -> None:
    """Refuse a call that lacks an array or an option, or whose groups do not suit its metrics."""
    is_grouped = False
    for leaf in leaves:
        _require_data(leaf, arguments)
        if leaf.definition.required:
            leaf.require_options()
        is_grouped = is_grouped or leaf.num_groups is not None
    if is_grouped and arguments.groups is None:
        raise TypeError("A grouped metric needs groups=.")
    if arguments.groups is not None and not is_grouped:
        raise TypeError("groups= is for a metric that was made with grouped().")


def _require_data(leaf: BoundMetric, arguments: Arguments) -> None:
    metric = leaf.definition
    if arguments.y_pred is None:
        name = metric.arguments[-1]
        also_takes_logits = name != "logits" and "logits" in metric.parameters
        other = ", or logits=" if also_takes_logits else ""
        raise TypeError(f"{metric.name}() needs an array as {name}{other}.")
    if arguments.y_true is None and len(metric.arguments) > 1:
        raise TypeError(f"{metric.name}() needs an array as {metric.arguments[0]}.")


def one_prediction(y_pred: PyTree, logits: PyTree, y_proba: PyTree) -> tuple[PyTree, Form]:
    """The prediction, and the one form in which it was given."""
    if logits is None and y_proba is None and y_pred is not None:
        return y_pred, None
    if y_pred is None and y_proba is None and logits is not None:
        return logits, "logits"
    if y_pred is None and logits is None and y_proba is not None:
        return y_proba, "y_proba"
    raise TypeError("Pass exactly one prediction: by position, as logits= or as y_proba=.")


def is_dict_of_arrays(metrics: Iterable[object], prediction: object) -> bool:
    """Whether each of its entries is to have results of its own, as in a dict of losses."""
    if not isinstance(prediction, Mapping):
        return False
    return all(isinstance(metric, BoundMetric) and _maps_dicts(metric) for metric in metrics)


def _maps_dicts(metric: BoundMetric) -> bool:
    return all(leaf.definition.kind.maps_dicts for leaf in metric.leaves())


def by_key(arrays: Mapping[str, PyTree], fn: Function) -> dict[str, PyTree]:
    """`fn` of each entry of such a dict, with its key in any error."""
    if not arrays or not all(isinstance(key, str) for key in arrays):
        raise ValueError("A dict of arrays needs at least one, and strings for their names.")
    results = {}
    for key, array in arrays.items():
        with naming(prefix_of(key)):
            results[key] = fn(array)
    return results


def with_data(metrics: Sequence[BoundMetric], name: str, value: Option) -> Sequence[BoundMetric]:
    """Bind an option that came with a batch, in those of the metrics that take it."""
    if value is None:
        return metrics
    if not any(name in metric.offered for metric in metrics):
        raise TypeError(f"None of these metrics takes {name}=.")
    return [
        metric.with_options({name: value}) if name in metric.offered else metric
        for metric in metrics
    ]
