import numpy as np
import pytest

import neptune_uq as uq
from support import UNIT, ensemble_of


def recorded(function, fidelities=None):
    rounds = []

    def solve(a, b, **settings):
        rounds.append(np.c_[a, b])
        return function(a, b, **settings)

    return ensemble_of(solve, 0, fidelities, a=UNIT, b=UNIT), rounds


@pytest.mark.parametrize("grid", ["adaptive", "local"])
def test_a_budget_pays_for_the_checks_too(grid):
    ensemble, _ = recorded(lambda a, b, k: np.abs(a - b), [{"k": 0, "cost": 3}])
    assert 294 <= uq.sparse_grid(ensemble, grid=grid, budget=300).cost <= 300


@pytest.mark.parametrize("batch", [None, 24])
def test_points_go_along_the_input_that_needs_them(batch):
    ensemble, rounds = recorded(lambda a, b: np.sin(12 * a) + 0.1 * b)
    fit = uq.sparse_grid(ensemble, rtol=1e-6, checks=4, batch=batch)
    points = np.vstack(rounds)
    assert fit.converged and len(np.unique(points[:, 0])) > 15 and len(points) < 200
    assert fit["y"].mean == pytest.approx((1 - np.cos(12)) / 12 + 0.05, abs=1e-6)


def test_a_tolerance_that_the_held_out_runs_miss_is_reported():
    fit = uq.sparse_grid(recorded(lambda a, b: np.abs(a - b))[0], rtol=1e-4, samples=40)
    assert not fit.converged and fit.evaluations <= 40 + 16 and "above rtol" in fit.notes[0]


def test_a_last_round_that_would_leave_most_of_a_batch_idle_is_not_run():
    ensemble, rounds = recorded(lambda a, b: np.abs(a - b))
    uq.sparse_grid(ensemble, samples=140, batch=64, checks=4)
    assert 120 <= sum(map(len, rounds)) - 4 <= 128
