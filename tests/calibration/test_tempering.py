import numpy as np
import pytest

from neptune_uq.calibration.sampler import KEPT_SHARE, Sampler


def sampler(limit=10**6):
    return Sampler(lambda w: -50 * np.sum((w - 1) ** 2, axis=1), 2, 20, limit, np.random.default_rng(0))


def test_each_population_follows_its_power_and_keeps_its_share_of_the_last():
    *before, last = populations = list(sampler().tempering())
    assert last.power == 1 and last.in_time and 4 <= len(populations) <= 7
    for points, densities, power, _ in populations:
        precision = 1 + 100 * power
        white = (points - 100 * power / precision) * np.sqrt(precision)
        # Four standard errors of 800 numbers, of which a few are copies.
        assert abs(white.mean()) < 0.15 and white.std() == pytest.approx(1, abs=0.11)
        assert densities == pytest.approx(
            -np.sum(points**2 / 2 + 50 * power * (points - 1) ** 2, axis=1) - np.log(2 * np.pi)
        )
    for first, second in zip(before, before[1:]):  # noqa: RUF007
        weights = np.exp(-50 * (second.power - first.power) * np.sum((first.points - 1) ** 2, axis=1))
        assert weights.mean() ** 2 / np.mean(weights**2) == pytest.approx(KEPT_SHARE, abs=0.01)


def test_a_sampler_that_runs_short_hurries_keeps_to_its_limit_and_does_not_converge():
    short = sampler(limit=2000)
    draws = short.sample(10_000, lambda points: None)
    assert not draws.converged and 1800 < short.tried <= 2200


def test_a_sampler_stops_soon_after_it_has_the_draws_that_are_wanted():
    draws = sampler().sample(3000, lambda points: None)
    assert draws.converged and 3000 <= draws.diagnostics.bulk.min() < 9000
    assert draws.log_evidence == pytest.approx(-np.log(101) - 100 / 101, abs=4 * draws.evidence_error)
