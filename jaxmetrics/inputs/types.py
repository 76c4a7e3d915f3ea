"""The types of arguments and results, under names that keep signatures short."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import numpy as np
import numpy.typing as npt
from typing_extensions import TypeAliasType

ArrayLike = TypeAliasType("ArrayLike", npt.ArrayLike | jax.Array)
Number = TypeAliasType("Number", float | jax.Array)
Label = TypeAliasType("Label", int | float | bool | str | bytes)
# An array, or for metrics that take several, a tuple or dict of arrays.
Prediction = TypeAliasType(
    "Prediction", ArrayLike | tuple[ArrayLike, ...] | Mapping[str, ArrayLike]
)

# Host inputs give Python floats and NumPy arrays, and JAX inputs give JAX arrays.
Scalar = TypeAliasType("Scalar", float | jax.Array)
Vector = TypeAliasType("Vector", np.ndarray | jax.Array)
Score = TypeAliasType("Score", float | np.ndarray | jax.Array)
# What one metric or a dict of them gives, which depends on the metrics.
Results = TypeAliasType("Results", Any)

MetricFunction = TypeAliasType("MetricFunction", Callable[..., Any])
Metrics = TypeAliasType("Metrics", MetricFunction | Mapping[str, MetricFunction])

Shape = tuple[int, ...]
Names = tuple[Any, ...]  # Of columns, classes or groups: any values that can be keys of a dict.
# What a prediction was said to be. None: it is whatever the metric itself takes.
Form = TypeAliasType("Form", Literal["logits", "y_proba"] | None)
Listed = tuple[Label, ...] | None  # The option `labels`, once it has been checked.
Key = TypeAliasType("Key", int | jax.Array)
# A dict of predictions by model, or a data frame with a column for each.
Models = TypeAliasType("Models", Mapping[str, Prediction] | ArrayLike)
# With `data=`, the name of a column or a list of names stands for the array.
Column = TypeAliasType("Column", ArrayLike | None)
Cutoffs = TypeAliasType("Cutoffs", float | Mapping[str, float] | None)  # Perhaps by model.

MAX_CLASSES = 2**26
INT_MIN = -(2**31)  # The least int32, in which traced code holds labels.
