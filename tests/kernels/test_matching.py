"""The levels of recall, the division of overlaps and the order of cells."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxmetrics.kernels import divide, envelope
from jaxmetrics.kernels.matching import MOST_NUMBERED_CELLS, Cells, Members


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("unit", [1, 0.1])
def test_every_count_reaches_cocos_levels(x64, unit):
    totals = np.r_[1:300, 10_000, 11_000].repeat(301)
    hits = np.round(totals * np.tile(np.arange(301) / 300, 301))
    want = np.searchsorted(np.linspace(0, 1, 101), hits / totals, side="right")
    with jax.enable_x64(x64):
        slack = envelope._slack(jnp.asarray(unit == 1))
        got = jax.jit(envelope._levels_reached)(unit * hits, unit * totals, slack)
    np.testing.assert_array_equal(got, want)


@pytest.mark.thorough
def test_tables_of_both_sizes(monkeypatch):
    """So many hits come first, and then as many misses as make 16 detections."""
    monkeypatch.setattr(envelope, "SMALLER_TABLES_FROM", 16)

    @jax.jit
    def summed(num_hits):
        hits = (jnp.arange(16) < num_hits).astype(jnp.uint8)[:, None]
        ranking = envelope.Ranking.of(envelope.Outcomes(jnp.zeros(16, int), hits, 1 - hits), 1)
        lanes = envelope.Lanes(range(1), range(1))
        return envelope.summed_precisions(ranking, jnp.ones(16, int), jnp.full((1, 1), 20.0), lanes)

    assert [summed(count).item() for count in (0, 4, 5, 16)] == [0, 21, 26, 81]


@pytest.mark.parametrize("error", [-(2.0**-22), 2.0**-22])
def test_an_approximate_division_is_mended(monkeypatch, error):
    monkeypatch.setattr(divide, "quotient", lambda a, b: lax.div(a, b) * (1 + error))
    bottom = np.arange(20, 200_000, 20, dtype="f4")
    top = bottom / 20 * (np.arange(len(bottom), dtype="f4") % 21)
    np.testing.assert_array_equal(
        divide.rounded_quotient(*map(jnp.asarray, (top, bottom))), top / bottom
    )


@pytest.mark.parametrize("num_classes", [MOST_NUMBERED_CELLS // 3, MOST_NUMBERED_CELLS // 3 + 1])
def test_cells_on_both_sides_of_what_an_integer_can_number(num_classes):
    last = num_classes - 1
    objects = Members(jnp.array([0, 2, 2]), jnp.array([last, last, 0]), jnp.ones(3, bool))
    detections = Members(jnp.array([0, 2, 2, 2]), jnp.full(4, last), jnp.arange(4) != 2)
    cells = jax.jit(Cells.of, static_argnums=3)(
        objects, detections, jnp.arange(4.0), (3, num_classes)
    )
    assert cells.source.tolist() == [0, 3, 2, 1, 6, 4, 5]
    assert cells.rank.tolist() == [-1, 0, -1, -1, 0, 1, -1]
