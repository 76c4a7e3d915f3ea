"""One call of a metric, sorted into its column of the input rule and made ready for `jit`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxmetrics.definition.arrays import as_numbers, as_numpy, for_device, padded, size_class
from jaxmetrics.definition.layout import Data, Shape, flatten
from jaxmetrics.definition.options import Whole
from jaxmetrics.definition.readers.base import Form
from jaxmetrics.definition.readers.values import Values
from jaxmetrics.definition.recipe import Definition, Recipe

T = TypeVar("T")
SAMPLE_NDIM = Whole(0, 32)


class Call(NamedTuple):
    """The static and the dynamic side of a call. The rest serves to shape the result."""

    recipe: Recipe
    data: Data
    numbers: dict[str, Any]
    on_host: bool
    options: dict[str, Any]
    samples: Shape
    classes: list[Any] | None = None

    def in_input_precision(self, value: Any) -> Any:
        """The host computes in float64, but gives arrays of regression errors as float32 came."""
        if isinstance(value, np.ndarray) and isinstance(self.recipe.definition.reader, Values):
            dtypes = self.data.y_true.dtype, self.data.y_pred.dtype
            return value.astype(np.float32) if dtypes == (np.float32, np.float32) else value
        return value


def has_jax(*values: Any) -> bool:
    return any(isinstance(x, jax.Array) for x in values if x is not None)


def make_call(
    definition: Definition,
    data: Data,
    options: dict[str, Any],
    *,
    sample_ndim: int = 1,
    form: Form = None,
    num_groups: int | None = None,
    on_device: bool = False,
) -> Call:
    """Check the options and convert the arrays. `on_device` rules out the host's column."""
    if sample_ndim != 1 or type(sample_ndim) is not int:
        sample_ndim = SAMPLE_NDIM.read("sample_ndim", sample_ndim) or 0
    require_groups(data.groups, num_groups)
    options = definition.read_options(options) if options or definition.required else options
    recipe = Recipe(definition, (), num_groups, form, sample_ndim)
    if data.y_pred is None or (data.y_true is None and len(definition.arguments) > 1):
        raise TypeError(f"{' and '.join(recipe.names)} must be arrays, not None.")
    if not (on_device or has_jax(*data, *options.values())):
        return _host_call(recipe, data, options)
    data = narrowed(data, recipe)
    if "num_classes" in definition.defaults and form is None:
        found = definition.reader.count_classes(data, sample_ndim, definition.defaults | options)
        options = options if found is None else {**options, "num_classes": found}
    choices, numbers = definition.split(options) if options else ((), {})
    recipe = recipe._replace(choices=choices) if choices else recipe
    return Call(recipe, data, numbers, False, options, data.y_pred.shape[:sample_ndim])


def one_prediction(y_pred: Any, logits: Any, y_proba: Any) -> tuple[Any, Form]:
    """The one form in which a prediction for several metrics was given."""
    forms: tuple[tuple[Any, Form], ...] = (y_pred, None), (logits, "logits"), (y_proba, "y_proba")
    given = [pair for pair in forms if pair[0] is not None]
    if len(given) != 1:
        raise TypeError("Pass exactly one prediction: by position, as logits= or as y_proba=.")
    return given[0]


def as_array(name: str, x: Any, on_device: bool) -> Any:
    """One argument as an array of its column, for a function that rearranges it before a call."""
    return for_device(name, x) if on_device else as_numpy(name, x)


def require_groups(groups: Any, num_groups: int | None) -> None:
    if (groups is None) != (num_groups is None):
        raise TypeError(
            "A grouped metric needs groups=."
            if groups is None
            else "groups= is for a metric made with grouped(metric, num_groups=...)."
        )


def narrowed(data: Data, recipe: Recipe) -> Data:
    """The arrays as the JAX column takes them."""
    if all(x is None or isinstance(x, jax.Array) for x in data):
        return data
    return Data(*map(for_device, (*recipe.names, *Data._fields[2:]), data))


def _host_call(recipe: Recipe, data: Data, given: dict[str, Any]) -> Call:
    definition, reader = recipe.definition, recipe.definition.reader
    context = recipe.context(given)
    names = (*context.names, *Data._fields[2:])
    arrays = [x if x is None else as_numpy(name, x) for name, x in zip(names, data, strict=True)]
    arrays[2:] = (
        x if x is None else as_numbers(name, x)
        for name, x in zip(names[2:], arrays[2:], strict=True)
    )
    data = Data(*arrays)
    samples = data.y_pred.shape[: recipe.sample_ndim]
    data = flatten(data, recipe.sample_ndim, context.names, partial(reader.tails, context=context))
    data, classes = reader.encode(data, context)
    length = prod(samples)
    size = size_class(length)
    arrays = [
        x if x is None else padded(as_numbers(name, x), size)
        for name, x in zip(names[:-1], data, strict=False)
    ]
    data = Data._make([*arrays, np.int32(length) if data.where is None else None])
    defaults = definition.defaults
    options = {k: v for k, v in context.options.items() if v is not defaults[k]}
    choices, numbers = definition.split(options)
    recipe = recipe._replace(choices=choices, sample_ndim=1)
    return Call(recipe, data, numbers, True, options, samples, classes)


def run_on_host(fn: Callable[..., T], *args: Any) -> T:
    """Run jitted code now, even during a trace, in float64, with no lasting change to JAX."""
    with jax.core.eval_context(), jax.enable_x64(True), _float64_device():
        return fn(*args)


def _float64_device() -> AbstractContextManager[Any]:
    return (
        nullcontext() if _has_float64() else jax.default_device(jax.local_devices(backend="cpu")[0])
    )


@cache
def _has_float64() -> bool:
    return jax.default_backend() in ("cpu", "gpu")
