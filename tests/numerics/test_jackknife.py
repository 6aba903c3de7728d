import numpy as np
import pytest
from scipy import stats

from neptune_uq.numerics.jackknife import block_ranges, jackknife


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=7)
    found = jackknife(lambda count, total: {"mean": total / count}, [[np.array(1.0), value] for value in values])[
        "mean"
    ]
    assert found == pytest.approx((values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()))


def test_blocks_are_nearly_equal_and_never_empty():
    assert block_ranges(10, 3) == [(0, 3), (3, 6), (6, 10)] and block_ranges(2, 5) == [(0, 1), (1, 2)]
