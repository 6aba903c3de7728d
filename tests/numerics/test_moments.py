import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from neptune_uq.numerics.moments import Accumulator, Moments, moments_of

ROWS = np.random.default_rng(0).gamma(2, size=(700, 300))


def assert_are_those_of(found, rows):
    sums = [np.sum((rows - rows.mean(axis=0)) ** power, axis=0) for power in (2, 3, 4)]
    expected = [rows.mean(axis=0), *sums, rows.min(axis=0), rows.max(axis=0), rows.var(axis=0, ddof=1)]
    assert found.count == len(rows)
    assert np.allclose([found.mean, found.m2, found.m3, found.m4, found.low, found.high, found.variance], expected)


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=40), st.integers(0, 40))
def test_an_offset_costs_merged_moments_no_more_than_its_own_rounding(values, cut):
    rows = np.array(values)[:, None] + 1e9
    merged, whole = Moments.of(rows[:cut]) + Moments.of(rows[cut:]), Moments.of(rows)
    # Numbers near 1e9 are 1e-7 apart.
    assert merged.mean == pytest.approx(whole.mean, abs=1e-6)
    assert merged.m2 == pytest.approx(whole.m2, rel=1e-6, abs=1e-3)


@pytest.mark.parametrize("cut", [0, 1, 7, 20])
def test_moments_merge_to_those_of_the_whole(cut):
    rows = ROWS[:20, :3]
    assert_are_those_of(Moments.of(rows[:cut]) + Moments.of(rows[cut:]), rows)


def test_one_row_has_no_variance():
    assert np.isnan(Moments.of(ROWS[:1]).variance).all() and np.isfinite(Moments.of(ROWS[:2]).variance).all()


def test_a_mask_leaves_rows_out():
    keep = stats.bernoulli(0.7).rvs(700, random_state=0) > 0
    assert_are_those_of(moments_of(ROWS.reshape(700, 30, 10), keep), ROWS[keep])


def test_the_last_bit_does_not_depend_on_how_the_rows_arrived():
    by_steps, at_once = (Accumulator(lambda start, stop: ROWS[start:stop], 300) for _ in range(2))
    for stop in 3, 256, 300, 700:
        assert_are_those_of(by_steps.up_to(stop), ROWS[:stop])
    assert np.array_equal(by_steps.up_to(700).m4, at_once.up_to(700).m4)
