"""What a round makes of a fit whose error is known, on a plane; and what a result says of where the event lies."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.rare_events.learnt import FIT_SHARE, FailureQuestion, far_out
from neptune_uq.rare_events.limit_state import LimitState
from support import NORMAL, ensemble_of

TAIL = stats.norm.sf


class Fit:
    def __init__(self, shift, width):
        self.shift, self.width = shift, width

    def __call__(self, x):
        return x[:, :1] + self.shift

    def band(self, x, spread=True):
        return self(x)[:, 0] + self.width * np.array([[-1], [0], [1]])


@pytest.fixture
def question():
    view = ensemble_of(lambda a, b: a, a=NORMAL, b=NORMAL)
    return FailureQuestion(LimitState(view, "y", 3.0, 1.0, 10**6), rtol=0.2)


def ring(radius, share=1.0):
    angles = np.linspace(0, 2 * np.pi * share, 400)
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def test_the_bounds_are_the_probabilities_at_each_end_of_the_band(question):
    rng = np.random.default_rng(0)
    found = question.assess({"y": Fit(0, 0.2)}, ring(4), None, 400, rng)
    below, above = 1 - TAIL(3.2) / TAIL(3), TAIL(2.8) / TAIL(3) - 1
    # The pool gives the widest event to 5%, and its parts less well.
    assert found.answer[1:4] == pytest.approx([TAIL(3), below, above], rel=0.15) and found.unexplored == 0
    assert found.doubt == pytest.approx(found.answer.above / (FIT_SHARE * 0.2))
    assert np.mean(np.abs(found.candidates[:, 0] - 3) < 0.2) > 0.9
    moved = question.assess({"y": Fit(0.2, 0)}, ring(4), found, 400, rng)
    assert moved.doubt == pytest.approx((1 - TAIL(3) / TAIL(2.8)) / (FIT_SHARE * 0.2), rel=0.15)
    assert np.linalg.norm(question.exploring(rng.random((3, 2)), found), axis=1) == pytest.approx(
        stats.norm.isf(0.2 * TAIL(3)) / np.cos(0.1 * np.pi), rel=0.02
    )


def test_weighted_runs_put_a_shifted_fit_right(question):
    rng = np.random.default_rng(0)
    found = question.assess({"y": Fit(0.05, 0.2)}, ring(4), None, 8, rng)
    count = int(found.correcting)
    after = question.corrected(found, lambda x: (x, {"y": x[:, :1]}), count, rng)
    assert after.answer.factor == pytest.approx(TAIL(3) / TAIL(2.95), abs=after.answer.above)
    assert 0.4 < after.doubt < 1.2 and after.doubt == pytest.approx(after.answer.below / (FIT_SHARE * 0.2))


def test_directions_that_no_run_has_reached_ask_for_exploring_runs(question):
    index = stats.norm.isf(2 * 0.2 * 1e-3)
    # Each exploring run reaches a tenth of them: 0.9^22 is 0.1, and 0.5 times 0.9^15 is about the same.
    assert question._unexplored(ring(0.999 * index), 1e-3) == 22
    assert question._unexplored(ring(1.001 * index, 0.5), 1e-3) == pytest.approx(15, abs=1)
    assert question._unexplored(ring(1.001 * index), 1e-3) == 0


def test_one_input_is_explored_mostly_far_out():
    assert far_out(np.array([[0.02], [0.625], [0.9]]), 4)[:, 0] == pytest.approx(
        4 * np.sqrt([0.96, 0.25, 0.8]) * [-1, 1, 1]
    )


@pytest.mark.parametrize(("margin", "ways"), [(lambda z: z, 1), (np.abs, 2)])
def test_importance_the_design_point_and_the_chart(margin, ways):
    ensemble = ensemble_of(lambda a, b, c: 1 + 2 * margin(0.6 * a + 0.8 * b), a=NORMAL, b=NORMAL, c=NORMAL)
    result = uq.reliability(ensemble, output="y", above=9, rtol=0.05)
    found, (chart,) = result["y"], result.charts()
    assert found.reliability_index == pytest.approx(stats.norm.isf(ways * TAIL(4)), abs=0.02)
    assert list(found.importance) == list("bac") and list(found.importance.values()) == pytest.approx(
        [0.64, 0.36, 0], abs=0.03
    )
    assert np.abs(list(found.design_point.values())) == pytest.approx([2.4, 3.2, 0], abs=0.3)
    within, past = (margin(0.8 * series.x + 0.6 * series.y) for series in chart.series)
    assert within.max() <= 4 < past.min() and 250 < len(within) + len(past) <= 500


def test_with_one_input_the_chart_shows_the_output():
    (chart,) = uq.reliability(ensemble_of(lambda a: 1 + 2 * a, a=NORMAL), output="y", below=-5).charts()
    assert all(series.y == pytest.approx(1 + 2 * series.x) for series in chart.series)
