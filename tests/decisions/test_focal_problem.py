from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.decisions.focal_problem import LEVELS, BoundedQuantity, BoundsQuestion
from neptune_uq.decisions.focal_search import Extremes
from neptune_uq.decisions.goals import DesignQuantity
from support import UNIT, ensemble_of

BOX = uq.ProbabilityBox(family="normal", parameters={"mean": [0, 1], "std": [1, 2]})
GAP = uq.Interval(low=2, high=6)


class Fit:
    """It is out by a tenth of its one input."""

    def __init__(self, shift=0.0):
        self.band = lambda x, **_: shift + x[:, 0] * np.array([[0.9], [1], [1.1]])


def on_an_interval():
    view = ensemble_of(lambda gap: gap, gap=UNIT)
    return BoundedQuantity(view, {"gap": GAP}, DesignQuantity("y", []), np.full((1, 1), 0.5))


def test_a_statistic_over_one_member_of_a_probability_box():
    view = ensemble_of(lambda load, gap: load + gap, load=UNIT, gap=UNIT)
    u = np.repeat((np.arange(2000)[:, None] + 0.5) / 2000, 2, axis=1)
    quantity = BoundedQuantity(view, {"load": BOX, "gap": GAP}, DesignQuantity("mean + 2 std of y", []), u)
    unknowns = np.array([[1.0, 2, 3], [0, 1, 5]])
    assert quantity(unknowns) == pytest.approx([8, 7], abs=1e-3)
    assert quantity.seen[unknowns[0].tobytes()][2] == pytest.approx(stats.norm(4, 2).ppf(LEVELS), abs=0.03)


def test_a_point_overshoots_by_how_far_its_error_could_move_a_bound():
    quantity, points = replace(on_an_interval(), band=Fit().band), np.array([[2], [2.1], [4], [5.9], [6], [7]])
    found = Extremes(quantity, np.array([[[2.0, 6.0]]]))
    found.at(points)
    seen, beyond = quantity.overshoots(found)
    assert np.array_equal(seen, points) and beyond == pytest.approx([0.2, 0.11, 0, 0.49, 0.6, 0])


def test_a_round_doubts_the_worst_overshoot_or_half_the_last_move():
    question, rng = BoundsQuestion(on_an_interval(), np.array([[[2.0, 6.0]]]), rtol=0.05), np.random.default_rng(0)
    found = question.assess({"y": Fit()}, None, None, 400, rng)
    assert found.answer.tolist() == [[2], [6]] and found.doubt == pytest.approx(0.6 / (0.05 * 4))
    # Only points within a tenth of an end could pass it, and those at the upper end by three times as much.
    gaps = found.candidates[:, 0]
    assert gaps[0] == 6 and np.mean(gaps > 6 / 1.1) > 0.8 > 0.2 > np.mean(gaps < 2 / 0.9) > 0.02
    assert question.assess({"y": Fit(3)}, None, found, 8, rng).doubt == pytest.approx(1.5 / (0.05 * 4))
    assert question.exploring(np.array([[0.25], [0.5]]), None).tolist() == [[3], [4]]


def test_a_fit_need_be_no_surer_than_the_last_searchs_draws_will_be():
    u = np.c_[np.full(256, 0.5), stats.qmc.Sobol(1, rng=0).random(256)]
    view = ensemble_of(lambda gap, a: gap + 30 * a, gap=UNIT, a=UNIT)
    whole = BoundedQuantity(view, {"gap": GAP}, DesignQuantity("y", []), u)
    few, boxes = replace(whole, u=u[:64], seen={}), np.array([[[2.0, 6.0]]])
    (found := Extremes(few, boxes)).at(boxes[0].T)
    assert BoundsQuestion(whole, boxes, 0.01).allowed(few, found) == pytest.approx(1.96 * 30 / 12**0.5 / 16, rel=0.05)
    assert BoundsQuestion(whole, boxes, 0.5).allowed(few, found) == pytest.approx(2)
