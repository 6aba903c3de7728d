import itertools

import numpy as np
import pytest

from neptune_uq.decisions.focal_search import Extremes, _polish, extremes


def searched(function, *boxes):
    runs = []

    def counted(x):
        runs.append(len(x))
        return function(x)

    return extremes(counted, np.array(boxes, float), 1e-3, np.random.default_rng(0)), sum(runs)


@pytest.mark.parametrize(
    ("term", "low", "high"),
    [
        (lambda x: x**2 - 10 * np.cos(2 * np.pi * x), -4, 5.12),
        (lambda x: x * np.sin(np.sqrt(abs(x))), -500, 500),
        (lambda x: np.sin(x) + np.sin(10 * x / 3), 2.7, 7.5),
    ],
)
def test_bounds_hold_where_there_are_many_minima(term, low, high):
    # Turning the axes would change no bound, but a sum has exact ones from a fine grid in one variable.
    values = term(np.linspace(low, high, 10**5))
    found, _ = searched(lambda x: term(x).sum(axis=1), [[low, high]] * 3)
    # A last step of a thousandth of the box leaves about that share of the range.
    assert found.settled and found.values.ravel() == pytest.approx(
        [3 * values.min(), 3 * values.max()], abs=3e-3 * np.ptp(values)
    )


def test_a_dip_off_the_axes_is_found_in_every_box_that_holds_it():
    def dips(x):
        return (
            np.cos(9 * x[:, 0] + 4 * x[:, 1])
            * np.cos(3 * x[:, 0] - 8 * x[:, 1])
            * np.exp(-np.square(x - 0.7).sum(axis=1))
        )

    boxes = [[0, 1], [0, 1]], [[0.4, 1], [0.3, 0.9]], [[0, 0.5], [0, 0.5]]
    found, _ = searched(dips, *boxes)
    for box, bounds in zip(boxes, found.values.T):
        grid = dips(np.array(list(itertools.product(*(np.linspace(*ends, 300) for ends in box)))))
        assert bounds == pytest.approx([grid.min(), grid.max()], abs=2e-3)


def test_a_monotone_function_takes_few_runs_and_gives_its_corners_exactly():
    found, runs = searched(lambda x: np.exp(3 * x[:, 0]) * (1 + x[:, 1]) / x[:, 2], [[0, 1], [0, 1], [0.1, 0.3]])
    assert found.points[:, 0].tolist() == [[0, 0, 0.3], [1, 1, 0.1]] and runs < 150


def test_failed_runs_are_stepped_around():
    found, _ = searched(lambda x: np.where(x[:, 0] < 0.2, np.nan, np.sin(12 * x[:, 0])), [[0, 1]])
    assert found.values.ravel() == pytest.approx([-1, 1], abs=1e-3)


def test_turned_axes_follow_a_valley_in_which_the_plain_ones_stall():
    def floor_reached(rng):
        found = Extremes(
            lambda x: 3 * np.abs(x[:, 0] - x[:, 1]) + np.abs(x.sum(axis=1) - 0.7), np.array([[[0, 1]] * 2])
        )
        found.at(np.array([[0.9, 0.9]]))
        _polish(found, 1e-3, rng)
        return found.values[0, 0]

    assert floor_reached(None) > 0.09 and np.median([floor_reached(np.random.default_rng(k)) for k in range(9)]) < 0.02
