"""All that is static about a stream, checked and in one normal form."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.definition.options import MAX_CLASSES, Choice, Whole, require_concrete
from jaxmetrics.definition.readers.base import Setting
from jaxmetrics.definition.recipe import Recipe, resolve_all
from jaxmetrics.statistics.rows import MAX_CELLS

MAX_BINS = 2**24


class Settings(NamedTuple):
    """Two streams are compatible if these are equal. A lone metric has the name None."""

    names: tuple[Any, ...]
    recipes: tuple[Recipe, ...]
    batches: Setting
    capacity: int | None
    bins: int | None

    @classmethod
    def of(cls, metrics: Any, **given: Any) -> "Settings":
        for name, value in given.items():
            require_concrete(name, value)
        specs = resolve_all(metrics, "streamed")
        names = tuple(sorted(specs))
        recipes = tuple(specs[name].frozen() for name in names)
        capacity = Whole(1, MAX_CELLS, optional=True).read("capacity", given["capacity"])
        bins = Whole(2, MAX_BINS, optional=True).read("bins", given["bins"])
        if capacity and bins:
            raise ValueError("Pass capacity= for exact results or bins= for bounded, not both.")
        threshold = given["threshold"]
        if not isinstance(threshold, Real) or not 0 < float(threshold) < 1:
            raise ValueError(f"threshold must be a probability inside (0, 1), not {threshold!r}.")
        batches = Setting(
            Whole(1, MAX_CLASSES, optional=True).read("num_classes", given["num_classes"]),
            _output_shape(given["num_outputs"], recipes),
            Choice((None, False, True)).read("multilabel", given["multilabel"]),
            float(threshold),
        )
        return cls(names, recipes, batches, capacity, bins)

    def describe(self) -> str:
        """The settings that differ from the defaults. A stored state holds a hash of this text."""
        metrics = []
        for name, recipe in zip(self.names, self.recipes, strict=True):
            groups = [("num_groups", recipe.num_groups)] if recipe.num_groups else []
            options = ", ".join(f"{key}={value!r}" for key, value in (*recipe.choices, *groups))
            label = "" if name is None else f"{name!r}: "
            metrics.append(f"{label}{recipe.definition.name}({options})")
        own = self.batches._asdict() | {"capacity": self.capacity, "bins": self.bins}
        defaults = Setting._field_defaults
        options = "".join(f", {k}={v!r}" for k, v in sorted(own.items()) if v != defaults.get(k))
        return ", ".join(metrics) + options


def _output_shape(given: Any, recipes: tuple[Recipe, ...]) -> tuple[int, ...]:
    if given is None:
        weights = (np.shape(dict(recipe.choices).get("multioutput", 0)) for recipe in recipes)
        return max(weights, key=len) or (1,)
    sizes = given if isinstance(given, tuple | list) else (given,)
    return tuple(Whole(1).read("num_outputs", size) or 1 for size in sizes) or (1,)
