"""Streams as Flax NNX metrics."""

from collections.abc import Mapping
from typing import Any

from jaxmetrics.definition.metric import Metric as _Function
from jaxmetrics.definition.recipe import resolve_all as _resolve_all
from jaxmetrics.transforms.streams import Stream, stream

try:
    from flax import nnx as _nnx
except ImportError as error:
    raise ImportError("jaxmetrics.nnx needs Flax: pip install 'jaxmetrics[flax]'") from error

__all__ = ["Metric"]

# The keywords of `Metric.update`, each with the one of `Stream.update` that it becomes.
_KEYWORDS = {
    "labels": "y_true",
    "logits": "logits",
    "y_pred": "y_pred",
    "y_proba": "y_proba",
    "where": "where",
    "mask": "where",
    "sample_weight": "sample_weight",
    "groups": "groups",
}


class Metric(_nnx.Metric):
    """A `stream` that updates in place, for `nnx.MultiMetric` and `nnx.jit`.

    `keywords` renames those of `update`: with `{"labels": "targets"}` the truth is read from
    `targets=`, and with `{"logits": None}` logits are not read. Other options are `stream`'s.

    >>> accuracy = jm.nnx.Metric(jm.accuracy_score)
    >>> accuracy.update(labels=jnp.array([0, 0]), logits=jnp.eye(2), loss=0.3)
    >>> accuracy.compute(host=True)
    0.5
    """

    def __init__(
        self,
        metrics: _Function | Mapping[str, _Function],
        *,
        keywords: Mapping[str, str | None] | None = None,
        sample_ndim: int = 1,
        **stream_options: Any,
    ) -> None:
        names = dict(keywords or {})
        if unknown := names.keys() - _KEYWORDS.keys():
            raise ValueError(f"keywords can rename {list(_KEYWORDS)}, not {sorted(unknown)}.")
        if not any(spec.num_groups for spec in _resolve_all(metrics, "streamed").values()):
            names["groups"] = None
        self._sources = tuple((names.get(own, own), target) for own, target in _KEYWORDS.items())
        self._sample_ndim = sample_ndim
        self._state: Any = _nnx.metrics.MetricState(stream(metrics, **stream_options))

    @property
    def stream(self) -> Stream:
        """The state so far, for `to_state_dict` and `error_bounds`."""
        return self._state.get_value()

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Take the state that `stream.to_state_dict()` gave."""
        self._state.set_value(self.stream.from_state_dict(stored))

    def update(self, **batch: Any) -> None:
        """Add a batch, and ignore the keywords that are meant for other metrics.

        It reads `labels`; one of `logits`, `y_pred` and `y_proba`; and if they are there `mask` or
        `where`, `sample_weight` and `groups`.
        """
        given = {
            target: batch[name]
            for name, target in self._sources
            if name and batch.get(name) is not None
        }
        self._state.set_value(self.stream.update(**given, sample_ndim=self._sample_ndim))

    def compute(self, *, host: bool = False) -> Any:
        """As `Stream.compute`."""
        return self.stream.compute(host=host)

    def reset(self) -> None:
        """Forget every batch."""
        self._state.set_value(self.stream.reset())
