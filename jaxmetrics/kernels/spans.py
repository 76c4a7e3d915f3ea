"""Counts of the entities in tagged sentences, by CoNLL's rules.

A tag's code is 0 for O, 2t + 1 for the B of type t, and 2t + 2 for its I.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

OUTSIDE = 0
SKIPPED = -1  # The code of a cell that is read as if it were not there.


class _Walk(NamedTuple):
    """Where each sentence stands after some of its tokens. The type of O is -1."""

    true_type: Array
    predicted_type: Array
    is_match: Array  # Whether the two open entities have one type and began together.
    counts: Array


def count_spans(truth: Array, guess: Array, num_types: int) -> tuple[Array, Array, Array]:
    """The correct, the true and the predicted entities, each of shape (sentences, `num_types`).

    It takes two tables of codes, which skip the same cells. If `num_types` is 1, entities of
    all types are counted together. All sentences advance at once, by one token a step.
    """
    types = jnp.arange(num_types, dtype=truth.dtype)[:, None]

    def by_type(is_counted: Array, entity_type: Array) -> Array:
        if num_types == 1:
            return is_counted[None]
        return is_counted[None] & (entity_type[None] == types)

    def step(walk: _Walk, codes: tuple[Array, Array]) -> tuple[_Walk, None]:
        true_code, predicted_code = codes
        is_skipped = true_code == SKIPPED
        true_type, true_begins, true_goes_on = _read_tag(true_code, walk.true_type)
        predicted_type, guess_begins, guess_goes_on = _read_tag(predicted_code, walk.predicted_type)
        both_end = ~(is_skipped | true_goes_on | guess_goes_on)
        both_go_on = is_skipped | (true_goes_on & guess_goes_on)
        begin_alike = true_begins & guess_begins & (true_type == predicted_type)
        entities = [
            by_type(walk.is_match & both_end, walk.true_type),
            by_type(true_begins, true_type),
            by_type(guess_begins, predicted_type),
        ]
        return _Walk(
            true_type=jnp.where(is_skipped, walk.true_type, true_type),
            predicted_type=jnp.where(is_skipped, walk.predicted_type, predicted_type),
            is_match=begin_alike | (walk.is_match & both_go_on),
            counts=walk.counts + jnp.stack(entities).astype(jnp.int32),
        ), None

    # The start is made from the data, so that it is sharded as they are.
    zero = 0 * (truth[:, 0] + guess[:, 0])
    counts = zero[None, None].astype(jnp.int32) + jnp.zeros((3, num_types, 1), jnp.int32)
    start = _Walk(true_type=zero - 1, predicted_type=zero - 1, is_match=zero != 0, counts=counts)
    end, _ = lax.scan(step, start, (_by_position(truth), _by_position(guess)))
    return end.counts[0].T, end.counts[1].T, end.counts[2].T


def _by_position(codes: Array) -> Array:
    """A row for each position, and a last one of O, which ends every entity."""
    return jnp.pad(codes.T, ((0, 1), (0, 0)), constant_values=OUTSIDE)


def _read_tag(code: Array, open_type: Array) -> tuple[Array, Array, Array]:
    """The tag's type, whether it begins an entity, and whether it continues the open one."""
    entity_type = (code - 1) >> 1
    is_in_entity = code > OUTSIDE
    goes_on = is_in_entity & (code & 1 == 0) & (entity_type == open_type)
    return entity_type, is_in_entity & ~goes_on, goes_on
