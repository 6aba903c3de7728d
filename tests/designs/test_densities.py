"""Designs that are not uniform have the density that their weights say."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.designs import design_named
from neptune_uq.designs.placement import DEFENSIVE_SHARE, _capped, placed
from neptune_uq.designs.tails import FLAT_SHARE, widened
from support import NORMAL, UNIT


def test_widened_tails_are_the_quantiles_of_a_normal_mixed_with_a_flat_density():
    plain, share, flat = design_named("sobol"), FLAT_SHARE / 2, stats.uniform(-4, 8)
    design = widened(plain, uq.Inputs(a=NORMAL, b=UNIT, c=uq.Exponential(scale=1)))
    u, given = design.points(3, 0, 500, 3), plain.points(3, 0, 500, 3)
    z = stats.norm.ppf(u[:, ::2])
    assert (1 - share) * u[:, ::2] + share * flat.cdf(z) == pytest.approx(given[:, ::2], abs=1e-9)
    assert np.array_equal(u[:, 1], given[:, 1])
    assert 1 / design.weights(u, 0) == pytest.approx(
        np.prod(1 - share + share * flat.pdf(z) / stats.norm.pdf(z), axis=1)
    )


def test_placed_points_follow_the_need_but_for_the_defensive_share():
    design = placed("key", uq.Inputs(a=UNIT), lambda x: 7 * x[:, 0], 200, np.random.default_rng(0))
    u, rest = design.points(0, 0, 200, 1)[:, 0], 1 - DEFENSIVE_SHARE
    assert np.sort(DEFENSIVE_SHARE * u + rest * u**2) == pytest.approx((np.arange(200) + 0.5) / 200, abs=0.003)
    assert 1 / design.weights(u[50:], 50) == pytest.approx(DEFENSIVE_SHARE + 2 * rest * u[50:], rel=1e-4)


def test_no_candidate_is_more_than_certain():
    assert _capped(np.array([90.0, 6, 2, 1, 1]), 3) == pytest.approx([1, 1, 0.5, 0.25, 0.25])
