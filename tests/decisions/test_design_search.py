import numpy as np
import pytest

from neptune_uq.decisions.design_search import SLACK, best_apart, descend, rank, scales_of, scattered


def test_scattered_designs_start_in_the_middle_and_grow_with_the_variables():
    assert [len(scattered(*size, 0)) for size in [(1, 1), (3, 1), (2, 6), (50, 6)]] == [9, 17, 73, 257]
    assert list(scattered(2, 1, 0)[0]) == [0.5, 0.5]


def test_a_scale_is_the_quartiles_spread_or_else_the_range_or_else_one():
    values = np.array([[1, 3, 4, 8, 1e9], [2, 2, 2, 2, 9], [5] * 5, [np.nan] * 5, [2, 3, np.inf, 6, np.nan]]).T
    assert list(scales_of(values)) == [5, 7, 1, 1, 2]


def test_designs_are_ranked_by_what_they_break_and_then_by_their_objective():
    assert rank(np.array([7, 0.5, -3, 0.25])) == pytest.approx((0.75 - 2 * SLACK, 7))
    assert rank(np.array([9, SLACK])) < rank(np.array([-9, 2 * SLACK])) < rank(np.array([0, np.nan]))


def test_starts_are_the_best_that_lie_apart():
    designs = np.array([[0.1], [0.3], [0.5], [0.56], [0.7], [0.99]])
    found = best_apart(designs, lambda t: np.r_[(t - 0.3) ** 2, 0.2 - t], np.array([2, 3]), 2)
    assert np.array_equal(found, [[0.3], [0.56]])


def test_a_descent_ends_on_the_constraint_or_says_that_it_has_not_settled():
    def excess(t):
        return np.array([1e4 * np.sum((t - [0.9, 1.4]) ** 2), 1e-4 * (t[0] - 0.6)])

    start, scales = np.array([0.2, 0.2]), np.array([1e4, 1e-4])
    found, settled = descend(excess, start, scales, 0.2, 200)
    assert settled and found == pytest.approx([0.6, 1], abs=1e-4)
    assert not descend(excess, start, scales, 0.2, 6)[1] and descend(excess, start, scales, 0.2, 0) == (start, False)
