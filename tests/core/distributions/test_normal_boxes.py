import numpy as np
import pytest
from scipy import stats

from neptune_uq.core.distributions.normal_boxes import log_box_density, log_normal_mass

COVARIANCE = np.array([[2, 0.8, 0.3, -0.5], [0.8, 1, 0.2, 0], [0.3, 0.2, 1.5, 0.6], [-0.5, 0, 0.6, 1]])
LOW = np.array([[-1.0, 0.3, 0.5, -2], [0.5, -0.4, -2, 1]])


def test_a_range_keeps_its_probability_far_into_either_tail():
    found = log_normal_mass(np.array([30.0, -31, -1]), np.array([31.0, -30, 2]))
    assert found == pytest.approx([stats.norm.logsf(30)] * 2 + [np.log(stats.norm.cdf(2) - stats.norm.cdf(-1))])


@pytest.mark.parametrize("ranged", [[0], [0, 2], [0, 2, 3]])
def test_a_box_has_the_density_of_its_exact_entries_times_the_probability_of_the_rest(ranged):
    mask = np.isin(np.arange(4), ranged)
    known, across = COVARIANCE[~mask][:, ~mask], COVARIANCE[mask][:, ~mask]
    slopes = across @ np.linalg.inv(known)
    for low, found in zip(LOW, np.exp(log_box_density(LOW, LOW + 1.5, mask, COVARIANCE))):
        given = stats.multivariate_normal(slopes @ low[~mask], COVARIANCE[mask][:, mask] - slopes @ across.T, seed=0)
        expected = stats.multivariate_normal(cov=known).pdf(low[~mask]) * given.cdf(
            low[mask] + 1.5, lower_limit=low[mask]
        )
        # That is what the 512 points are good to.
        assert found == pytest.approx(expected, rel=3e-3)
