"""The steps of the search for bounds, one at a time."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.decisions import focal_search
from neptune_uq.decisions.focal_search import Extremes, extremes
from support import ensemble_of

BOX = np.array([[[1.0, 3.0], [-2.0, 6.0]]])


def batches_of(function, boxes=BOX, **keys):
    batches = []

    def recorded(x):
        batches.append(x)
        return function(*x.T)

    return extremes(recorded, boxes, 1e-3, np.random.default_rng(0), **keys), batches


def test_a_quadratic_takes_the_corners_a_scatter_and_a_compass_search():
    found, (first, *steps) = batches_of(lambda a, b: 100 + (a - 1.3) ** 2 + (b - 2 * a) ** 2 / 8)
    assert len(first) == 4 + 1 + 16 and first[:5].tolist() == [[1, -2], [1, 6], [3, -2], [3, 6], [2, 2]]
    assert max(map(len, steps)) == 8 and found.outermost == pytest.approx(np.array([[1.3, 2.6], [3, -2]]), abs=0.03)
    assert [len(batches_of(lambda *x: sum(x), np.tile(BOX[:, :1], (1, k, 1)))[1][0]) for k in (6, 7)] == [121, 73]


def test_evolution_keeps_to_the_faces_on_which_a_monotone_input_is_at_an_end():
    found, (first, beside, least, *others) = batches_of(lambda a, b: np.sin(2 * b) - a)
    moves = (beside.reshape(16, 2, 2) - first[5:, None]) / [2, 8]
    assert np.abs(moves) == pytest.approx(np.tile(np.eye(2) / 64, (16, 1, 1)))
    assert len(least) == 16 and (least[:, 0] == 3).all() and any((x[:, 0] == 1).all() and len(x) == 16 for x in others)
    assert found.bounds == pytest.approx((-4, 0), abs=1e-3)


def test_a_quick_search_starts_from_the_best_points_that_lie_apart():
    shares = np.array([[0.5, 0.5], [0.6, 0.65], [0.9, 0.1], [0.1, 0.1]])
    found = focal_search._around_the_best(BOX[0], shares, np.array([1, 2, 3, np.nan]), 2)
    assert found == pytest.approx(np.array([[[1.6, 2.4], [0.4, 3.6]], [[2.4, 3], [-2, 0.4]]]))


def test_a_point_serves_every_box_that_holds_it_until_the_runs_are_spent():
    found = Extremes(lambda x: x[:, 0], np.array([[[0.0, 2]], [[2, 5]], [[7, 8]]]), left=5)
    found.at(np.array([[1.0], [2], [4]])), found.at(np.array([[5.0], [7]]))
    assert found.values.tolist() == [[1, 2, 7], [2, 5, 7]] and found.settled
    assert np.isnan(found.at(np.zeros((1, 1)))) and not found.settled and found.bounds == (1, 7)


def test_the_chart_climbs_by_each_intervals_mass():
    evidence = uq.DempsterShafer(intervals=[[1, 4], [2, 3]], masses=[0.75, 0.25])
    result = uq.evidence(ensemble_of(lambda a: 2 * a, a=evidence), output="y", below=7)
    plausibility, belief = result.charts()[0].series
    assert (list(plausibility.x), list(plausibility.y)) == ([2, 2, 2, 4, 4, 8], [0, 0, 0.75, 0.75, 1, 1])
    assert (list(belief.x), list(belief.y)) == ([2, 6, 6, 8, 8, 8], [0, 0, 0.25, 0.25, 1, 1])
    assert (result["y"].belief, result["y"].plausibility) == (0.25, 1)
    assert result.tables()[0].rows == [[0.75, 2, 8], [0.25, 4, 6]]
