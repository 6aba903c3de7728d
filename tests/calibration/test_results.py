"""All that is reported of a straight line's fit, whose posterior is a known normal."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.calibration.search import curvature, maximise
from support import UNIT, ensemble_of

T, SEEN, NOISE = np.array([0.9, 0.1, 0.5, 0.7]), np.array([2.9, 1.1, 2.3, 2.2]), 0.3
BASIS, PRIOR = np.c_[np.ones(4), T], uq.Normal(mean=0, std=2)
COVARIANCE = np.linalg.inv(BASIS.T @ BASIS / NOISE**2 + np.eye(2) / 4)
MEAN, STD = COVARIANCE @ BASIS.T @ SEEN / NOISE**2, np.sqrt(COVARIANCE.diagonal())


@pytest.fixture(scope="module", params=["mcmc", "laplace"])
def fit(request):
    ensemble = ensemble_of(lambda a, b, t: a + b * t, a=PRIOR, b=PRIOR, t=UNIT)
    keys = {"measurements": {"t": T, "y": SEEN}, "noise": NOISE, "predict": {"t": [0.0, 1.0]}}
    return uq.calibrate(ensemble, algorithm=request.param, **keys)


def test_each_parameters_summary(fit):
    best, errors = np.linalg.lstsq(BASIS, SEEN)[0], NOISE * np.sqrt(np.linalg.inv(BASIS.T @ BASIS).diagonal())
    for own, mean, std, *likeliest in zip(fit.parameters.values(), MEAN, STD, best, errors):
        assert [own.map, own.maximum_likelihood, own.standard_error] == pytest.approx([mean, *likeliest], rel=1e-3)
        # Three standard errors of a tail's quantile from 2,000 draws.
        expected = [mean, mean, std, *stats.norm.interval(0.95, mean, std)]
        assert [own.mean, own.median, own.std, *own.interval] == pytest.approx(
            expected, abs=0.18 * std
        ) and own.identified
    assert fit.max_log_likelihood == pytest.approx(stats.norm.logpdf(SEEN, BASIS @ best, NOISE).sum())


def test_predictions_with_the_noise_and_without(fit):
    for own in fit["y"], fit.predictions["y"]:
        basis = np.c_[np.ones(len(own.mean)), own.at["t"]]
        std = np.sqrt(np.sum(basis @ COVARIANCE * basis, axis=1))
        for interval, spread in (own.interval, std), (own.measurement_interval, np.hypot(std, NOISE)):
            # The standard error of a tail's quantile is 0.13 from 400 draws, and 0.08 from 1,000.
            assert np.allclose((interval.T - basis @ MEAN) / spread, [[-1.96], [1.96]], rtol=0, atol=0.36)


def test_the_tables_and_charts_show_those(fit):
    row = next(table for table in fit.tables() if table.title == "Fit").rows[0]
    assert row == ["y", 4, pytest.approx(np.sqrt(np.mean((SEEN - fit["y"].mean) ** 2))), 4]
    (band, measured), _, (posterior, prior), _, (pairs,), *_ = (chart.series for chart in fit.charts())
    assert list(band.x) == sorted(T) and list(measured.y) == list(SEEN[T.argsort()])
    assert np.array_equal([band.low, band.high], fit["y"].measurement_interval[T.argsort()].T)
    assert posterior.y @ np.diff(posterior.x) == pytest.approx(0.998, abs=1e-3)
    assert prior.y == pytest.approx(stats.norm.pdf(prior.x, 0, 2), rel=0.01)
    assert np.corrcoef(pairs.x, pairs.y)[0, 1] == pytest.approx(COVARIANCE[0, 1] / STD.prod(), abs=0.05)


def test_later_steps_get_the_posteriors_correlation(fit):
    assert fit.as_inputs().correlation[0, 1] == pytest.approx(COVARIANCE[0, 1] / STD.prod(), abs=0.02)


def test_a_peak_beside_points_that_fail_and_its_curvature():
    def density(w):
        return np.where(w[:, 0] > MEAN[0] + 0.2, -np.inf, stats.multivariate_normal(MEAN, COVARIANCE).logpdf(w))

    peak, height = maximise(density, np.array([-1.0, 0]), factor := np.array([[0.5, 0], [0.2, 0.7]]))
    assert peak == pytest.approx(MEAN, abs=1e-4) and height == pytest.approx(density(MEAN[None])[0])
    assert curvature(density, peak, factor) == pytest.approx(np.linalg.inv(COVARIANCE))
