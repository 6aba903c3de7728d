import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates.kriging import least_sure
from neptune_uq.surrogates.kriging_kernels import correlation
from neptune_uq.surrogates.kriging_process import fit_process
from support import UNIT, ensemble_of

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(25, 2)), RNG.normal(size=(6, 2))
TRENDS = {
    40.0: lambda x: x[:, :0],
    "constant": lambda x: x[:, :1] ** 0,
    "quadratic": lambda x: np.c_[np.ones(len(x)), x, x**2],
}


def wave(x):
    return 50 + 7 * np.sin(2 * x[:, 0]) * np.cos(x[:, 1])


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("noise", [None, 0.3])
def test_the_mean_and_the_covariance_solve_the_kriging_equations(trend, noise):
    y, basis, known = wave(X), TRENDS[trend], 0 if isinstance(trend, str) else trend
    fit = fit_process(X, y, kernel="matern32", trend=trend, noise=noise)

    def prior(a, b):
        return fit.amplitudes * correlation("matern32", a / fit.lengths, b / fit.lengths)

    matrix = prior(X, X) + (fit.noise_variance + (noise or 0)) * np.eye(25)
    system = np.block([[matrix, basis(X)], [basis(X).T, 0 * basis(X).T @ basis(X)]])
    right = np.c_[prior(NEW, X), basis(NEW)].T
    weights, inverse = np.linalg.solve(system, right), np.linalg.inv(system)[:25, :25]
    assert fit(NEW) == pytest.approx(known + (y - known) @ weights[:25])
    assert fit.covariance(NEW) == pytest.approx(prior(NEW, NEW) - right.T @ weights, abs=1e-6)
    assert fit.variance(NEW) == pytest.approx(fit.covariance(NEW).diagonal())
    assert fit.left_out == pytest.approx(inverse @ (y - known) / inverse.diagonal())
    # The most likely amplitude leaves one unit of misfit to each degree of freedom.
    assert noise or (y - known) @ inverse @ (y - known) == pytest.approx(25 - basis(X).shape[1])


@pytest.mark.parametrize("kernel", ["squared_exponential", "exponential"])
def test_a_draw_of_a_process_gives_its_kernel_lengths_and_noise_back(kernel):
    rng = np.random.default_rng(1)
    x, lengths, noise = rng.normal(size=(340, 2)), np.array([0.7, 2.0]), 0.01 * (kernel != "exponential")
    y = np.linalg.cholesky(correlation(kernel, x / lengths, x / lengths) + noise * np.eye(340)) @ rng.normal(size=340)
    fit = fit_process(x, y, noise=None if noise else 0.0)
    # A rough process's lengths are confounded with its amplitude, but their ratio is not.
    assert fit.kernel == kernel and fit.lengths[1] / fit.lengths[0] == pytest.approx(2 / 0.7, rel=0.25)
    assert fit.noise_variance == pytest.approx(noise, rel=0.25, abs=1e-9)


def test_a_trend_is_exact_from_slopes_and_an_input_that_never_varies_is_left_out_of_it():
    def bowl(x):
        return 9 + x @ [2, -1] + 3 * x[:, 1] ** 2

    fit = fit_process(X[:3], bowl(X[:3]), trend="quadratic", gradients=[2, -1] + X[:3] * [0, 6])
    assert fit(NEW) == pytest.approx(bowl(NEW))
    flat = X * [0, 1] + [2, 0]
    assert fit_process(flat, bowl(flat), trend="quadratic")(NEW * [0, 1] + [2, 0]) == pytest.approx(
        bowl(NEW * [0, 1]) + 4
    )


def test_each_entry_of_a_long_field_has_its_own_amplitude():
    sizes = np.arange(9.0)
    fit, one = fit_process(X, np.outer(wave(X), sizes)), fit_process(X, wave(X))
    assert fit(NEW) == pytest.approx(np.outer(one(NEW), sizes), rel=1e-3)
    assert fit.amplitudes == pytest.approx(fit.amplitudes[1] * sizes**2)


def test_the_least_sure_points_are_those_that_conditioning_leaves_most_variance():
    parts = [
        scale * correlation("matern32", X / length, X / length) * np.outer(*[1 + X[:, 0] ** 2] * 2)
        for scale, length in [(1, 1), (900, 3)]
    ]
    covariance, expected = sum(part / part.max() for part in parts), []
    for _ in range(8):
        expected.append(best := covariance.diagonal().argmax())
        covariance = covariance - np.outer(covariance[best], covariance[best]) / covariance[best, best]
    assert least_sure(parts, 8).tolist() == expected


def test_slopes_are_carried_to_the_logarithms_of_the_input_and_the_output():
    ensemble = ensemble_of(lambda a: {"y": 5 * a**3, "slope": 15 * a**2}, a=uq.LogNormal(median=4, log_std=1))
    fit = uq.kriging(ensemble, samples=3, gradients="slope", transform="log", trend="linear")
    assert fit.predict([0.1, 90.0])["y"] == pytest.approx([5e-3, 5 * 90**3])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"samples": 3, "trend": "quadratic"}, "has 3 terms, and takes more runs than that"),
        ({"samples": 9000, "add": 1001}, "10,001 values is past the limit"),
        ({"samples": [9, 5]}, "one for each of the fidelities"),
        ({"samples": 9, "gradients": "pair"}, "gradients go with one scalar output"),
        ({"samples": 9, "outputs": "y", "gradients": "pair"}, "must hold 1 finite derivatives"),
        ({"samples": 5001, "outputs": "y", "gradients": "negative"}, "10,002 values"),
        ({"samples": 9, "outputs": "y", "noise": "negative"}, "one variance, 0 or more"),
        ({"samples": 9, "outputs": "negative", "transform": "log"}, "negative"),
        ({}, "samples must be given"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(uq.StudyError, match=message):
        uq.kriging(ensemble_of(lambda a: {"y": np.exp(a), "negative": -a, "pair": np.c_[a, a]}, a=UNIT), **keys)
