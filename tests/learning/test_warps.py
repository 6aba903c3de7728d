import numpy as np
import pytest

from neptune_uq.learning.warps import SLACK, Logarithm, Relaxed, warps_for

Y = np.random.default_rng(0).lognormal(size=(40, 2)) * [1, -30]
TARGET = np.array([1.0, -20])


def test_every_scale_that_is_tried_can_be_undone():
    warps = warps_for(Y, TARGET)
    assert all(np.allclose(warp.inverse(warp(Y)), Y) for warp in warps)
    near = [np.mean(np.linalg.norm(Y - TARGET, axis=1) <= warp.reach) for warp in warps if isinstance(warp, Relaxed)]
    assert near == [0.35, 0.7]


def test_a_logarithm_is_tried_only_where_no_column_changes_sign():
    assert [any(isinstance(warp, Logarithm) for warp in warps_for(y, None)) for y in (Y, Y - 1)] == [True, False]


def test_a_relaxed_scale_is_exact_within_its_reach_and_loose_and_logarithmic_beyond():
    warp, along = Relaxed(TARGET, 2.0), np.array([0.6, -0.8])
    t = warp(TARGET + 2 * np.outer([0.5, np.e**3], along))
    assert t == pytest.approx(np.outer([0.5, 4], along)) and warp.noise(t) == pytest.approx([0, (3 * SLACK) ** 2 / 2])
