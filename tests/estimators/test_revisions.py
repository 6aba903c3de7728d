"""The levels that MLMC and MIMC add and drop, on models whose differences fall at exact rates."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators.allocation import SampleAllocator
from support import NORMAL, TEXTBOOK, UNIT, ensemble_of


@pytest.fixture
def proposals(monkeypatch):
    """Each (present, proposed) problem that the allocator is asked about, and refuses."""
    asked = []
    monkeypatch.setattr(SampleAllocator, "prefers", lambda self, proposal: asked.append((self.problem, proposal)))
    return asked


def test_the_next_level_is_forecast_from_the_rates_so_far(proposals):
    fidelities = [{"level": level, "cost": 3**level} for level in range(6)]
    ensemble = ensemble_of(lambda a, level: (5 + a) * (1 + 4.0**-level), 0, fidelities, a=UNIT)
    found = uq.mlmc(ensemble, budget=20_000, drop=False, **TEXTBOOK)
    present, proposed = proposals[-1]
    assert proposed.costs[-1] == 81 + 27 and len(found.groups) == 4
    assert proposed.variances[0, -1] / present.variances[0, -1] == pytest.approx(2 ** -found["y"].rates["beta"])
    assert proposed.floors / present.floors == pytest.approx(1 / 4, rel=0.25)


def test_each_next_index_is_forecast_along_its_own_axis(proposals):
    def solve(x, nx, nt):
        return {"y": (5 + x["a"]) * (1 + nx**-2) * (1 + 1 / nt)}

    solve.cost = lambda group: sum(own["nx"] * own["nt"] for own in group)
    model = uq.Model(solve, vectorized=True, axes={"nx": [2, 4, 8, 16], "nt": [2, 4, 8, 16]})
    found = uq.mimc(uq.Ensemble(model, uq.Inputs(a=UNIT)), budget=100_000, **TEXTBOOK)
    present, every = proposals[-1]
    assert len(found.groups) == 6 and sorted(every.costs[6:]) == [48, 48, 72, 72]
    # A mixed difference is the product of those along each axis. A bias is taken to be 1.25 times its mean.
    sizes = sorted([5 / 4 / 16, 3 / 256 * 3 / 2, 3 / 16 / 8, 3 / 64 / 4])
    removed = -np.diff([present.floors[0], *(wider.floors[0] for _, wider in proposals[-4:])])
    assert np.sort(removed) / (5.5 * 1.25) == pytest.approx(sizes, rel=0.05)
    # Each has a quarter or a sixteenth of the variance of a neighbour that has been run.
    falls = np.log2(present.variances[0] / every.variances[0, 6:, None])
    assert (np.abs(np.abs(falls - 3) - 1).min(axis=1) < 0.3).all()


@pytest.mark.parametrize(("correlation", "groups"), [(0.3, 1), (0.95, 2)])
def test_a_level_is_dropped_where_giles_s_cost_says_that_it_clearly_saves(correlation, groups):
    def solve(a, b, k):
        return a if k else correlation * a + np.sqrt(1 - correlation**2) * b

    # (1 + sqrt(2 (1 - correlation) 10))^2 is 22 or 4, and the fine level alone costs 9.
    ensemble = ensemble_of(solve, 0, [{"k": 0, "cost": 1}, {"k": 1, "cost": 9}], a=NORMAL, b=NORMAL)
    assert len(uq.mlmc(ensemble, atol=0.02, **TEXTBOOK).groups) == groups
