import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.estimators import pilot
from neptune_uq.estimators.distribution import GroupValues
from support import NORMAL, TEXTBOOK, ensemble_of


def two_models(cheap=1.0, a=NORMAL):
    fidelities = [{"bend": 0.2, "cost": cheap}, {"bend": 0, "cost": 100 - cheap}]
    return ensemble_of(lambda a, bend: (1 + 5 * bend) * (a + bend * a**2), 0, fidelities, a=a)


def pilot_of(result):
    return int(result.notes[0].split()[4])


def test_the_covariance_is_the_weighted_one_summed_over_entries():
    rng = np.random.default_rng(0)
    members, masses = 5 + rng.normal(size=(3, 20, 2)), rng.dirichlet(np.ones(20))
    found = pilot._covariance(GroupValues(list(members), (0, 0, 1), masses))
    exact = sum(np.cov(members[:, :, entry], aweights=masses) for entry in range(2))
    assert found / found[-1, -1] == pytest.approx(exact / exact[-1, -1])


def test_a_fidelity_is_useful_if_its_correlation_passes_a_t_test():
    least = np.sqrt(stats.beta(1 / 2, 18 / 2).isf(2 * stats.t(18).sf(pilot.SIGNIFICANT)))
    correlations, spreads = np.eye(4), np.array([2, 3, 5, 7])
    correlations[-1, :-1] = least * np.array([0.999, 1.001, -1.001])
    assert list(pilot._useful([correlations * np.outer(spreads, spreads)], 20, 4)) == [False, True, True, True]


@pytest.mark.parametrize(("budget", "runs"), [(1000, 5), (2000, 10), (2800, 14), (100_000, 14), (151_400, 30)])
def test_a_pilot_takes_at_most_half_of_a_small_budget_and_a_fiftieth_of_a_large_one(budget, runs):
    assert pilot_of(uq.mfmc(two_models(), budget=budget, **TEXTBOOK)) == runs


def test_a_pilot_for_a_tolerance_is_a_fiftieth_of_the_work():
    found = uq.mfmc(two_models(a=uq.Uniform(low=-2, high=2)), atol=0.01, **TEXTBOOK)
    # The first 14 runs give the work to within a factor of about 3.
    assert 1 / 3 < pilot_of(found) * 100 / found.cost / pilot.PILOT_SHARE < 3


@pytest.mark.parametrize(("keys", "cost"), [({"budget": 999}, 500), ({"budget": 1249, "pilot": 10}, 1000)])
def test_a_budget_that_leaves_too_little_after_the_pilot_is_refused(keys, cost):
    with pytest.raises(uq.StudyError, match=f"the pilot costs {cost}\\."):
        uq.mfmc(two_models(), **keys)


def test_the_weights_are_the_regression_slope_and_a_dear_helper_is_dropped():
    cheap, both = uq.mfmc(two_models(), budget=1e5, pilot=500, **TEXTBOOK).groups
    # The slope is 1 / (2 (1 + 2 bend^2)), less the share of the cheap runs that are the target's too.
    slope = 1 / 2.16 * cheap.samples / (cheap.samples + both.samples)
    assert [*cheap.outputs["y"].weights, *both.outputs["y"].weights] == pytest.approx([slope, -slope, 1], rel=0.1)
    assert "costs more than it saves" in uq.mfmc(two_models(49), budget=5000, **TEXTBOOK).notes[1]
