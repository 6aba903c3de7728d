"""Plain, subset and importance sampling on a plane, where each step's answer is known."""

import numpy as np
import pytest
from scipy import stats

from neptune_uq.rare_events.direct import direct_sampling
from neptune_uq.rare_events.importance import SEARCHING_SHARE, importance_sampling, proposal_for
from neptune_uq.rare_events.subset import descend


def plane(index, failing=0.0):
    return lambda z: np.where(stats.norm.cdf(z[:, 1]) < failing, np.nan, index - z[:, 0])


@pytest.mark.parametrize("failing", [0, 0.01])
def test_plain_sampling_stops_at_its_tolerance_with_clopper_and_pearsons_interval(failing):
    found = direct_sampling(plane(-0.5, failing), 2, 100, 0.04, 10**6, np.random.default_rng(0))
    count, events, unknown = len(found.margins), np.sum(found.margins < 0), np.isnan(found.margins).sum()
    ends = [stats.binomtest(k, count).proportion_ci()[side] for side, k in enumerate([events, events + unknown])]
    assert found.converged and found.interval == pytest.approx(ends)
    assert found.probability == pytest.approx(found.weights @ (found.margins < 0))
    assert count == pytest.approx(1.96**2 * 0.69 * 0.31 / (0.04 * 0.69 - failing) ** 2, rel=0.25)


def test_a_descent_keeps_a_fifth_at_each_level_and_ends_in_the_normal_tail():
    found = descend(plane(3.5), 2, 5000, 10**6, np.random.default_rng(0))
    inside = found.points[found.margins < 0]
    # Five levels of correlated chains, each with an error of about 5%.
    assert found.weight * 5000 == pytest.approx(0.2**5) and found.probability == pytest.approx(
        stats.norm.sf(3.5), rel=0.3
    )
    assert inside[:, 0].mean() == pytest.approx(stats.truncnorm(3.5, np.inf).mean(), abs=0.04)
    assert inside[:, 1].std() == pytest.approx(1, abs=0.15)
    assert descend(plane(3.5), 2, 100, 300, np.random.default_rng(0)).weight * 100 == pytest.approx(0.2**2)


def test_a_proposal_has_a_component_on_each_region_and_a_wide_one_that_reaches_the_furthest():
    rng, centres = np.random.default_rng(0), np.array([[4.0, 0], [-3, -4], [0, 0]])
    z = np.repeat(centres[:2], 2000, axis=0) + rng.normal(size=(4000, 2))
    found = proposal_for(z, np.repeat([9.0, 1], 2000), 1000)
    assert found.means == pytest.approx(centres, abs=0.07)
    assert found.weights == pytest.approx(
        [0.75 * (1 - SEARCHING_SHARE), 0.25 * (1 - SEARCHING_SHARE), SEARCHING_SHARE], rel=0.01
    )
    assert found.factors == pytest.approx(np.sqrt([1, 1, 1 + 25 / 2])[:, None, None] * np.eye(2), rel=0.02)


@pytest.mark.parametrize("failing", [0, 0.01])
def test_importance_sampling_stops_just_inside_its_tolerance_and_counts_failed_runs_above(failing):
    def margin(z):
        return np.where(z[:, 0] > 4, plane(4.0, failing)(z), 4 - z[:, 0])

    found = importance_sampling(margin, 2, 200, 0.05, 10**6, np.random.default_rng(0))
    terms, unknown = found.weights * (found.margins < 0), found.weights[np.isnan(found.margins)].sum()
    (low, high), value = found.interval, found.probability
    assert found.converged and value == pytest.approx(terms.sum()) == pytest.approx(stats.norm.sf(4), rel=0.08)
    assert value - low == pytest.approx(1.96 * len(terms) * stats.sem(terms), rel=0.01)
    assert high - value == pytest.approx(value - low + unknown) and 1.04 < high / value <= 1.05
