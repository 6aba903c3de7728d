import numpy as np
import pytest
from scipy import stats

from neptune_uq.rare_events.learnt import HIT_CHANCE, ProbabilityBounds, far_out, with_error
from neptune_uq.rare_events.limit_state import FailureProbability

MARGINS, WEIGHTS = np.array([-3, -1, 1, 3, np.nan]), np.array([8, 2, 3, 80, 1]) / 1000
FOUND = FailureProbability(0.01, (0.009, 0.012), True, margins=MARGINS, weights=WEIGHTS)


@pytest.mark.parametrize("dimension", [2, 5, 20])
def test_exploring_runs_fall_in_a_half_space_as_often_in_any_dimension(dimension):
    z = far_out(np.random.default_rng(0).random((40_000, dimension)), 3.0)
    outer = np.arange(len(z)) % 4 != 3
    along = np.r_[1.0, np.zeros(dimension - 1)]
    assert np.mean(z[outer] @ along > 3) == pytest.approx(HIT_CHANCE, abs=0.006) and np.abs(z).max() <= 3.3 + 1e-9
    assert np.median(np.linalg.norm(z[~outer], axis=1)) < 0.6 * np.median(np.linalg.norm(z[outer], axis=1))


def test_a_fits_error_widens_the_99_per_cent_interval_of_its_sampling():
    reach = 0.001 * stats.norm.ppf(0.995) / stats.norm.ppf(0.975)
    found = ProbabilityBounds(None, 0.01, 0.1, 0.2).widened(FOUND, 0.36)
    assert found.interval == pytest.approx((0.9 * (0.01 - reach), 1.2 * (0.01 + reach)), rel=1e-4) and found.converged
    exact = ProbabilityBounds(None, 0.01, 0.0, 0.0).widened(FOUND, 0.23)
    assert exact.interval[1] == pytest.approx(0.011 + reach, rel=1e-4) and not exact.converged
    assert ProbabilityBounds(None, 0.01, 2.0, np.inf).widened(FOUND, 0.5).interval == (0, 1)


@pytest.mark.parametrize(("error", "factors", "converged"), [(0.5, (1, 1), True), (0.52, (0.8, 1.3), False)])
def test_an_unchecked_surrogates_error_moves_the_limit_either_way(error, factors, converged):
    found = with_error(FOUND, error, 0.4)
    assert found.interval == pytest.approx(np.multiply(FOUND.interval, factors)) and found.converged == converged
