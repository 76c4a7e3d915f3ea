"""The stored form of a stream's state. docs/stored-format.md describes it."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.transforms.blueprint import Blueprint
from jaxmetrics.transforms.steps import Leaves

FORMAT_VERSION = 1


def save(blueprint: Blueprint, leaves: Leaves) -> dict[str, Any]:
    """The arrays are copies, so that a later donation of the state leaves them whole."""
    header = {
        "format_version": np.array(FORMAT_VERSION, np.int32),
        "fingerprint": _fingerprint(blueprint),
    }
    return header | dict(zip(_names(blueprint), map(jnp.copy, leaves), strict=True))


def load(blueprint: Blueprint, stored: Mapping[str, Any]) -> Leaves:
    if not isinstance(stored, Mapping) or not {"format_version", "fingerprint"} <= stored.keys():
        raise ValueError("This is not a state dict: it has no format_version and fingerprint.")
    version = int(stored["format_version"])
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This state has format version {version}, and this release of jaxmetrics reads "
            f"version {FORMAT_VERSION}. Upgrade jaxmetrics."
        )
    if not np.array_equal(stored["fingerprint"], _fingerprint(blueprint)):
        raise ValueError(
            f"This state was saved with other names, metrics or options than these: {blueprint}."
        )
    names = _names(blueprint)
    if odd := stored.keys() ^ {*names, "format_version", "fingerprint"}:
        raise ValueError(f"The state dict has missing or unknown entries: {sorted(odd)}.")
    arrays = [x if isinstance(x := stored[name], jax.Array) else np.asarray(x) for name in names]
    expected = jax.tree.leaves(jax.eval_shape(lambda: blueprint.empty()))
    for name, x, model in zip(names, arrays, expected, strict=True):
        shape = arrays[0].shape[:-1] + model.shape
        if (x.shape, x.dtype) != (shape, model.dtype):
            advice = "" if x.dtype == model.dtype else " Set jax_enable_x64 as it was for saving."
            raise ValueError(
                f"The entry {name!r} is {x.dtype} of shape {x.shape}, but should be {model.dtype} "
                f"of shape {shape}.{advice}"
            )
    return tuple(map(jnp.array, arrays))


def _fingerprint(blueprint: Blueprint) -> np.ndarray:
    digest = hashlib.sha256(blueprint.settings.describe().encode()).digest()
    return np.frombuffer(digest, np.uint8).copy()


def _names(blueprint: Blueprint) -> list[str]:
    """By position, so that no name in the code is part of the format."""
    state = blueprint.structure.unflatten(range(blueprint.structure.num_leaves))
    return ["marks"] + [
        f"{kind}_{i}_{j}"
        for kind, parts in (("tally", state.tallies), ("statistic", state.stores))
        for i, part in enumerate(parts)
        for j in range(len(jax.tree.leaves(part)))
    ]
