"""`smooth`: any metric of counts or of order, as a function with a useful gradient."""

import inspect
from dataclasses import replace
from functools import cache

from jaxmetrics.core.define import Transformed
from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import POSITIVE, Positive
from jaxmetrics.core.plan import Need, Plan
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.types import MetricFunction, Number
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound, PyTree
from jaxmetrics.statistics.expected import expected
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.sums import ComparingMean


@documented
def smooth(metric: MetricFunction, temperature: Number = 1.0) -> MetricFunction:
    """The same metric with a useful gradient, to train on what will be measured.

    A metric of counts, such as F1, then takes `logits=` or `y_proba=`, and is its own formula of
    the expected counts, in O(n × classes). A metric of order, such as ROC AUC or NDCG, replaces
    each comparison a > b by sigmoid((a − b) / temperature). That takes O(n²) time and O(n) memory,
    for up to 131,072 rows or items of a list. A metric that is smooth already is returned as it
    is. Curves, thresholds and reports raise `ValueError`.

    Args:
        metric: A metric, which may be grouped or derived.
        temperature: Logits and scores are divided by it. As it falls to 0 the result tends to the
            metric's, and the gradient to that of a step. It may be traced.

    Returns:
        The smooth metric. Where higher is better, minimise 1 minus it.

    >>> round(jm.smooth(jm.roc_auc_score)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.5791
    >>> round(jm.smooth(jm.accuracy_score)([0, 1], y_proba=[0.25, 0.75]), 4)
    0.75
    """
    plain = resolve(metric)
    options = {"temperature": POSITIVE.read("temperature", temperature)}
    if all(leaf.definition.smooth == "already" for leaf in plain.leaves()):
        return metric

    def smooth_leaf(leaf: BoundMetric) -> BoundMetric:
        definition = leaf.definition
        if definition.smooth is None or leaf.is_by_row:
            raise ValueError(
                f"{definition.name} cannot be smoothed: it is a curve, a threshold, a report or an "
                "interval, rests on a convex hull, matches boxes or spans, or takes no scores. "
                "Smooth an area or a rate instead."
            )
        if definition.smooth == "already":
            return leaf
        return replace(leaf, metric=_smoothed(definition)).setting(options)

    bound = plain.map_leaves(smooth_leaf)
    return Transformed(f"smooth({plain.name})", {None: bound}, smooth, metric, temperature)


@cache
def _smoothed(metric: MetricDefinition) -> MetricDefinition:
    """The definition with a temperature, whose plan has the smooth form of each statistic."""

    def planner(*, temperature: Number, **arguments: PyTree) -> Plan:
        plan = metric.planner(**arguments)
        needs = {
            name: _smooth_need(need, metric.smooth, temperature)
            for name, need in plan.needs.items()
        }
        main = needs.pop("main")
        smooth_plan: Plan = Plan(
            plan.finish, main, domain=plan.domain, is_mean=plan.is_mean, is_threshold=False, **needs
        )
        return smooth_plan.on(plan.scale)

    # A definition reads its options from its planner's signature.
    further_option = inspect.Parameter(
        "temperature", inspect.Parameter.KEYWORD_ONLY, default=1.0, annotation=Positive
    )
    parameters = [*metric.parameters.values(), further_option]
    vars(planner)["__signature__"] = inspect.Signature(parameters)
    planner.__annotations__ = metric.planner.__annotations__
    smoothed = MetricDefinition(
        name=f"smooth_{metric.name}",
        planner=planner,
        kind=metric.kind,
        higher_is_better=metric.higher_is_better,
        smooth="already",
        scale=metric.scale,
    )
    smoothed.origin = (_smoothed, (metric,))
    return smoothed


def _smooth_need(need: Need, steps: str | None, temperature: Number) -> Need:
    """The smooth form of a need. `steps` says whether its metric is one of "counts" or "order"."""
    if steps == "counts":
        assert not isinstance(need, Read)
        return expected(need)
    # In a `Bound`, temperatures are equal by value, or if they are traced, by identity.
    get_temperature = Bound(real, temperature)
    if isinstance(need, Read):
        return replace(need, statistic=replace(need.statistic, temperature=get_temperature))
    if isinstance(need, ComparingMean):
        return replace(need, temperature=get_temperature)
    return need
