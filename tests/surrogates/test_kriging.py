import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates import kriging_process
from neptune_uq.surrogates.kriging import _rounds, least_sure
from neptune_uq.surrogates.kriging_kernels import correlation
from support import UNIT, ensemble_of


def test_added_runs_come_in_rounds_of_half_those_made_or_of_a_batch():
    assert _rounds(50, 12, None, False) == [(50, 8), (42, 10), (32, 15), (17, 17), (0, 0)]
    assert _rounds(50, 12, 30, False) == [(50, 30), (20, 20), (0, 0)]
    assert _rounds(3000, 12, None, True) == [(3000, 2048), (952, 952), (0, 0)]


def test_each_candidate_has_most_variance_given_those_before():
    roots = np.random.default_rng(0).normal(size=(2, 12, 12))
    first, second = roots @ roots.transpose(0, 2, 1)
    covariance, expected = first / first.diagonal().max() + second / second.diagonal().max(), []
    for _ in range(8):
        expected.append(best := covariance.diagonal().argmax())
        covariance = covariance - np.outer(covariance[best], covariance[best]) / covariance[best, best]
    assert list(least_sure([first, 1e6 * second], 8)) == expected
    assert sorted(least_sure([np.ones((3, 3))], 9)) == [0, 1, 2]


def test_co_kriging_scales_the_cheaper_fidelitys_fit_and_its_variance():
    fidelities = [{"k": 0, "cost": 1}, {"k": 1, "cost": 9}]
    ensemble = ensemble_of(lambda a, k: (1 + 2 * k) * np.sin(9 * a) + k, 0, fidelities, a=UNIT)
    fit, x = uq.kriging(ensemble, samples=[10, 6], kernel="matern52"), np.linspace(0.1, 0.9, 7)[:, None]
    cheap, z = fit.processes["y"][0], fit.scaling(x)
    assert fit.predict(x)["y"] == pytest.approx(3 * cheap(z)[:, 0] + 1, abs=1e-3) and fit.evaluations == 16
    assert fit.variance(x)["y"] == pytest.approx(9 * cheap.variance(z)[:, 0], rel=0.01)


@pytest.mark.parametrize("transform", [None, "log"])
def test_gradients_are_interpolated_on_the_inputs_own_scale(transform):
    def solve(a):
        return {"y": 3 + np.sin(a / 4), "slope": np.cos(a / 4) / 4}

    runs = ensemble_of(solve, a=uq.Uniform(low=10, high=50)).sample(4)
    fit = uq.kriging(runs, outputs="y", gradients="slope", noise=0, kernel="matern52", transform=transform)
    slopes = (fit.predict(runs.x + 1e-3)["y"] - fit.predict(runs.x - 1e-3)["y"]) / 2e-3
    assert slopes == pytest.approx(runs["slope"], abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "dimension", "sizes"), [(60, 2, [60]), (1000, 10, [250, 1000]), (1000, 25, [300, 1000])]
)
def test_lengths_are_found_on_a_few_rows_and_refined_on_four_times_as_many(monkeypatch, rows, dimension, sizes):
    seen, conditioned = [], kriging_process.conditioned

    def recorded(kernel, parameters, observations):
        seen.append(len(observations.y))
        return conditioned(kernel, parameters, observations)

    monkeypatch.setattr(kriging_process, "conditioned", recorded)
    monkeypatch.setattr(kriging_process, "most_likely", lambda fit, *_: fit)
    z = np.random.default_rng(0).normal(size=(rows, dimension))
    kriging_process.fit_process(z, np.sin(z[:, :1]), kernel="matern52")
    assert sorted(set(seen)) == sizes


def test_the_cusp_of_the_exponential_kernel_is_not_blurred_by_round_off():
    a = 30 + np.random.default_rng(0).normal(size=(20, 5))
    assert correlation("exponential", a, a).diagonal() == pytest.approx(1, abs=1e-14)
