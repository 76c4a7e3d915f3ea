"""Counts and ranks along each row of a table, among the cells that are present."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.pairwise import soft_above
from jaxmetrics.kernels.row_ranks import outranking
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.rows import Rows, TooLarge, by_cell

MAX_SMOOTH_ROWS = 2**17


def require_smooth_size(size: int) -> None:
    if size > MAX_SMOOTH_ROWS:
        raise TooLarge(
            f"A smooth metric of order compares all pairs, so it takes at most {MAX_SMOOTH_ROWS:,} "
            f"rows or items, not {size:,}. Use smaller batches, or for an AUC "
            "pairwise_auc_loss."
        )


class Cells(NamedTuple):
    """With a `temperature`, each comparison of two scores is a sigmoid of their difference."""

    mask: Array | None = None
    temperature: Array | None = None

    @classmethod
    def of(cls, rows: Rows, temperature: Array | None = None) -> "Cells":
        return cls(rows.present if by_cell(rows.present) else None, temperature)

    def keep(self, x: Array) -> Array:
        """`x`, with False or zero in the absent cells."""
        return x if self.mask is None else jnp.where(self.mask, x, jnp.zeros((), x.dtype))

    def total(self, x: Array) -> Array:
        """Each row's sum. Booleans are counted in int32."""
        return self.keep(x).sum(1, dtype=jnp.int32 if x.dtype == bool else x.dtype)

    def number(self, shape: tuple[int, ...]) -> Array:
        """The cells along the last axis. Summing a constant mask would take XLA long to fold."""
        if self.mask is None:
            return jnp.full(shape[:-1], shape[-1], jnp.int32)
        return self.mask.sum(-1, dtype=jnp.int32)

    def outranking(
        self, score: Array, among: Array | None = None, break_ties: bool = False
    ) -> tuple[Array, Array]:
        """For each cell, how many of `among` score higher, and how many at least as high."""
        counted = self.mask if among is None else self.keep(among)
        above, through = outranking(score, counted, break_ties=break_ties)
        if self.temperature is None:
            return above, through
        middle = self.soft_above(score, among)
        half = real(through - above) / 2
        return middle - half, middle + half

    def soft_above(self, score: Array, among: Array | None = None) -> Array:
        """How many of `among` score higher, by sigmoids. A tie, or the cell itself, counts half."""
        assert self.temperature is not None
        require_smooth_size(score.shape[1])
        counted = self.keep(jnp.ones(score.shape, bool) if among is None else among)
        return soft_above(score, counted, self.temperature)
