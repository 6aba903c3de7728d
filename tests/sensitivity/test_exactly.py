"""The screening methods on functions for which they are exact."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.sensitivity.doubling import Sampled, doubled
from support import UNIT, ensemble_of


def test_derivatives_of_a_cubic_are_exact_and_their_interval_is_the_change_on_halving_the_step():
    ensemble = ensemble_of(lambda a, b: a**3 + 5 * b, a=uq.Normal(mean=2, std=0.5), b=uq.Uniform(low=0, high=6))
    found = uq.local(ensemble, step=0.4)["y"]
    assert found.derivative == pytest.approx({"a": 12, "b": 5}) and found.share == pytest.approx(
        {"a": 36 / 111, "b": 75 / 111}, rel=1e-5
    )
    assert found.derivative_interval["a"] == pytest.approx((12 - 0.03, 12 + 0.03))
    assert (found.value, found.mean, found.std) == pytest.approx((23, 24.5, 111**0.5))


def test_taylor_moments_take_the_covariance_of_the_values_and_not_of_their_scores():
    spread = uq.LogNormal(median=1, log_std=0.5)
    inputs = uq.Inputs(a=spread, b=spread, correlation={("a", "b"): 0.6})
    found = uq.local(uq.Ensemble(lambda x: {"sum": x["a"] + x["b"], "product": x["a"] * x["b"]}, inputs))
    assert found["sum"].std ** 2 == pytest.approx(2 * np.exp(0.25) * (np.expm1(0.25) + np.expm1(0.15)))
    assert found["product"].mean == pytest.approx(np.exp(0.25 + 0.15))


def test_morris_reports_the_moments_of_the_effects_in_the_runs_that_it_made():
    runs = []
    ensemble = ensemble_of(lambda a, b: runs.extend(np.c_[a, b]) or 30 * (a - 0.4) * b**2, a=UNIT, b=UNIT)
    found, x = uq.morris(ensemble, samples=12)["y"], np.reshape(runs, (12, 3, 2))
    y, steps = 30 * (x[..., 0] - 0.4) * x[..., 1] ** 2, (x[:, 1:] - x[:, :1]).sum(axis=2)
    effects = (y[:, 1:] - y[:, :1]) / steps
    assert np.abs(steps).min() >= 0.25 and np.abs(steps).max() <= 0.75 and np.ptp(np.abs(steps)) > 0.4
    expected = [
        np.abs(effects).mean(0),
        effects.mean(0),
        effects.std(0),
        np.mean((effects * steps) ** 2, 0) / 2 / y.var(),
    ]
    assert [list(own.values()) for own in (found.mu_star, found.mu, found.sigma, found.total)] == pytest.approx(
        np.array(expected)
    )


def test_fast_has_the_indices_of_a_sum_of_waves_and_fills_in_a_failed_run():
    def solve(a, b):
        y = 9 + 2 * np.cos(np.pi * a) + np.cos(3 * np.pi * a) + np.cos(np.pi * b)
        return {"y": np.c_[y, 2 * y]}

    for function, close in (
        (solve, 1e-9),
        (lambda a, b: {"y": np.where(b[:, None] == b.max(), np.nan, solve(a, b)["y"])}, 5e-3),
    ):
        found = uq.fast(ensemble_of(function, a=UNIT, b=UNIT), replicates=4)["y"]
        assert found.variance == pytest.approx([3, 12], rel=close)
        for indices in found.first_order, found.total:
            assert np.array(list(indices.values())) == pytest.approx(np.array([[5, 5], [1, 1]]) / 6, abs=close)


@pytest.mark.parametrize(
    ("most", "asked", "converged"),
    [
        (999, [(8, 8), (16, 57), (32, 80), (64, 114), (128, 160), (256, 227), (512, 320)], True),
        (20, [(8, 8), (16, 20), (20, 20)], False),
    ],
)
def test_sets_double_until_the_tolerance_is_met_or_the_budget_is_spent(most, asked, converged):
    calls = []
    found = doubled(lambda *sizes: calls.append(sizes) or Sampled({}, sizes[0] ** -0.5, (), True), 8, most, 0.05)
    assert calls == asked and found.converged == converged == (not found.notes)
