"""The decorator that turns a planner into a public metric."""

import inspect
from collections.abc import Callable
from functools import lru_cache, update_wrapper
from typing import Any, ParamSpec

import jax
import numpy as np

from jaxmetrics.definition.call import Call, make_call, run_on_host
from jaxmetrics.definition.engine import evaluate, make_job
from jaxmetrics.definition.faults import Fault
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.outcome import FAULT_BITS, Outcome, checking
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import Form, Reader
from jaxmetrics.definition.recipe import REGISTRY, ROW_KEYWORDS, Definition, Recipe, Spec
from jaxmetrics.definition.rowwise import compute_rows

P = ParamSpec("P")
Metric = Callable[..., Any]


def metric(
    reader: Reader,
    *,
    higher_is_better: bool | None,
    present: Callable[..., Any] | None = None,
    rowwise: Callable[[dict[str, Any]], bool] | None = None,
) -> Callable[[Callable[P, Plan]], Callable[P, Any]]:
    """Define a metric by its planner, whose signature and docstring become the metric's.

    The planner runs while tracing. It gets the arguments as `reader` leaves them, of which it may
    use the shapes, and the options, checked. Weights and masks never reach it.
    """

    def define(planner: Callable[P, Plan]) -> Callable[P, Any]:
        definition = Definition(planner, reader, higher_is_better, present, rowwise)

        def public(*args: Any, **kwargs: Any) -> Any:
            return compute(bind(definition, args, kwargs))

        update_wrapper(public, planner)
        del vars(public)["__wrapped__"]
        vars(public)["__signature__"] = definition.signature
        public.__annotations__ = {
            **{name: p.annotation for name, p in definition.signature.parameters.items()},
            "return": Any,
        }
        register(public, Spec(definition, {}))
        return public

    return define


def register(fn: Metric, spec: Spec) -> None:
    """Make `fn` known to the transformations."""
    REGISTRY[fn] = spec
    vars(fn)["higher_is_better"] = spec.definition.higher_is_better
    if not spec.options and spec.num_groups is None:
        spec.definition.owner[:] = [fn]


@lru_cache(maxsize=1024)
def _positional(definition: Definition) -> tuple[str, ...]:
    parameters = definition.signature.parameters.values()
    return tuple(p.name for p in parameters if p.kind is inspect.Parameter.POSITIONAL_OR_KEYWORD)


def bind(
    definition: Definition,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    num_groups: int | None = None,
) -> Call:
    """Match arguments to the signature. `Signature.bind` would take longer than a small call."""
    given = dict(zip(_positional(definition), args, strict=False))
    given.update(kwargs)
    if len(given) != len(args) + len(kwargs):
        raise TypeError(f"{definition.name}() got too many positional arguments, or one twice.")
    names = definition.arguments
    y_true, y_pred = given.pop(names[0], None), None
    form: Form = None
    if len(names) == 1:
        y_true, y_pred = None, y_true
    elif len(names) == 2:
        y_pred = given.pop(names[1], None)
    else:
        y_pred, logits = given.pop(names[1], None), given.pop("logits", None)
        if (y_pred is None) == (logits is None):
            raise TypeError(f"{definition.name}() takes exactly one of {names[1]} and logits=.")
        y_pred, form = (logits, "logits") if y_pred is None else (y_pred, None)
    weight, where = given.pop("sample_weight", None), given.pop("where", None)
    data = Data(y_true, y_pred, weight, where, given.pop("groups", None))
    sample_ndim = given.pop("sample_ndim", ROW_KEYWORDS["sample_ndim"])
    return make_call(
        definition, data, given, sample_ndim=sample_ndim, form=form, num_groups=num_groups
    )


@lru_cache(maxsize=4096)
def _compiled(recipe: Recipe, on_host: bool, diagnose: bool = False) -> Callable[..., Any]:
    def run(data: Data, numbers: dict[str, Any]) -> Any:
        outcome = evaluate(make_job(recipe, data, numbers), diagnose or checking.value)
        return outcome if on_host else outcome.on_device()

    run.__name__ = run.__qualname__ = recipe.definition.name
    return jax.jit(on_any_mesh(run))


def compute(call: Call) -> Any:
    """The metric's result, as the call's column of the input rule gives it."""
    recipe, data, numbers = call[:3]
    definition = recipe.definition
    if definition.rowwise and definition.rowwise(definition.defaults | call.options):
        return compute_rows(call)
    if call.on_host:
        outcome: Outcome = run_on_host(_compiled(recipe, True), data, numbers)
        if np.asarray(outcome.status.word) % 2**FAULT_BITS == Fault.UNDIAGNOSED:
            outcome = run_on_host(_compiled(recipe, True, True), data, numbers)
        value = call.in_input_precision(outcome.on_host())
    else:
        value = _compiled(recipe, False)(data, numbers)
    if definition.present is None:
        return value
    return definition.present(value, definition.defaults | call.options, call.classes)
