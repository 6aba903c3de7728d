import h5py
import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.archive.posterior import write_posterior
from support import NORMAL, UNIT, covered, ensemble_of, shown

SETTINGS = np.linspace(0, 1, 12)


def line(seed=0):
    return ensemble_of(lambda slope, t: slope * t, seed, slope=NORMAL, t=UNIT)


@pytest.mark.parametrize("algorithm", ["mcmc", "laplace"])
def test_the_conjugate_posterior_and_its_evidence(algorithm):
    ensemble = ensemble_of(lambda theta: theta, theta=NORMAL)
    result = uq.calibrate(ensemble, measurements={"y": [1.0]}, noise=1.0, algorithm=algorithm, effective_samples=8000)
    theta = result.parameters["theta"]
    assert (theta.mean, theta.std**2) == pytest.approx((0.5, 0.5), abs=0.03)
    assert (theta.map, theta.maximum_likelihood) == pytest.approx((0.5, 1), abs=1e-3)
    assert (
        result.log_evidence == pytest.approx(-1.515512, abs=0.01) and result.converged and "evidence" in shown(result)
    )


def test_a_model_that_gives_only_nan_stops():
    with pytest.raises(uq.ModelFailures, match="Every sample failed"):
        uq.calibrate(ensemble_of(lambda theta: theta * np.nan, theta=NORMAL), measurements={"y": [1.0]}, noise=1.0)


@pytest.mark.parametrize("discrepancy", [None, "modular", "bayesian"])
def test_intervals_hold_the_truth_over_repeated_data(discrepancy):
    distance = np.sqrt(5) * np.abs(SETTINGS[:, None] - SETTINGS) / 0.5
    bias = 0.3 * np.linalg.cholesky((1 + distance + distance**2 / 3) * np.exp(-distance) + 1e-10 * np.eye(12))
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        truth = rng.normal()
        y = truth * SETTINGS + 0.05 * rng.normal(size=12) + (bias @ rng.normal(size=12) if discrepancy else 0)
        options = {"discrepancy": discrepancy, "effective_samples": 200, "noise": 0.05 if discrepancy else None}
        result = uq.calibrate(uq.pce(line(), samples=20), measurements={"t": SETTINGS, "y": y}, seed=seed, **options)
        errors.append(np.array(result.parameters["slope"].interval) - truth)
    # Three binomial standard errors below 95%.
    assert covered(errors, 0) >= 0.85


def test_bias_correction_alone_predicts_elsewhere():
    data = {"t": SETTINGS, "y": np.sin(3 * SETTINGS)}
    result = uq.calibrate(
        line(), measurements=data, parameters=[], discrepancy="modular", noise=0.01, predict={"t": [0.5]}
    )
    assert result.predictions["y"].mean == pytest.approx([np.sin(1.5)], abs=0.02) and shown(result)


def test_embedded_error_fits_a_cheap_fidelity_to_a_dear_one():
    def solve(gain, t, dear):
        return np.exp(gain / 4) * t * (1.2 + 0.1 * np.sin(9 * t) if dear else 1)

    ensemble = ensemble_of(solve, 0, [{"dear": True}, {"dear": False}], gain=NORMAL, t=uq.Uniform(low=1, high=2))
    result = uq.calibrate(ensemble, reference={"dear": True}, embedded="gain", effective_samples=300)
    assert result.parameters["gain"].mean == pytest.approx(4 * np.log(1.2), abs=0.15)
    assert result.errors["gain.spread"].mean == pytest.approx(4 * 0.1 / 1.2 / np.sqrt(2), rel=0.3)


def test_a_curved_posterior_becomes_a_later_steps_inputs():
    ensemble = ensemble_of(lambda a, b, c: b - a**2, a=NORMAL, b=NORMAL, c=UNIT)
    result = uq.calibrate(uq.pce(ensemble, samples=40), measurements={"y": [0.0]}, noise=0.1, parameters=["a", "b"])
    inputs = uq.Inputs.from_spec(result.as_inputs().spec())
    u = np.random.default_rng(0).random((2000, 3))
    x = inputs.from_unit(u)
    assert np.std(x[:, 1] - x[:, 0] ** 2) < 0.2 and x[:, 0].std() == pytest.approx(result.parameters["a"].std, rel=0.1)
    assert np.median(np.abs(inputs.to_unit(x) - u)) < 1e-6


def test_unidentified_parameters_and_short_chains_are_reported():
    fit = uq.pce(ensemble_of(lambda a, b, c: a + b + 0 * c, a=NORMAL, b=NORMAL, c=NORMAL), samples=20)
    notes = " ".join(uq.calibrate(fit, measurements={"y": [1.0]}, noise=0.01).notes)
    assert "cannot identify c" in notes and "cannot tell a and b apart" in notes
    assert not uq.calibrate(fit, measurements={"y": [1.0]}, noise=0.01, max_proposals=1500).converged


def test_the_true_model_corrects_a_poor_surrogate():
    ensemble = ensemble_of(lambda a: np.exp(2 * a), a=UNIT)
    fit = uq.pce(ensemble, samples=20, degree=2)
    result = uq.calibrate(fit, measurements={"y": [np.exp(0.6)]}, noise=0.01, ensemble=ensemble)
    assert result.check.corrections and covered([result.parameters["a"].interval], 0.3)


def test_measurements_come_from_a_table_and_draws_go_to_netcdf(tmp_path):
    (tmp_path / "data.csv").write_text("Shot 12\nT;Y;y_std\n0,5;0,4;0,01\n\n1,0;0,8;0,01\n")
    result = uq.calibrate(line(), measurements=tmp_path / "data.csv", effective_samples=200)
    assert result.parameters["slope"].mean == pytest.approx(0.8, abs=0.005)
    write_posterior(tmp_path / "posterior.nc", result.draws)
    with h5py.File(tmp_path / "posterior.nc") as file:
        assert [axis[0].name for axis in file["posterior/slope"].dims] == ["/posterior/chain", "/posterior/draw"]
