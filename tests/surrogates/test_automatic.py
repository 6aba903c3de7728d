from dataclasses import replace

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates.hierarchy import cross_fit
from support import NORMAL, UNIT, ensemble_of, shown


def error_of(fit, function, name="y"):
    x = fit.inputs.from_unit(np.random.default_rng(1).random((4000, fit.inputs.dimension)))
    exact = function(**fit.inputs.unpack(x))
    return np.sqrt(np.mean((fit.predict(x)[name] - exact) ** 2)) / exact.std()


@pytest.mark.parametrize(
    ("function", "leader", "most"),
    [
        (lambda x: x[:, 0] * x[:, 1] + x[:, 2] ** 3, "polynomial", 1e-9),
        (lambda x: np.exp(6 * x[:, 0] * x[:, 1] - 3 * x[:, 2]), "polynomial of the logarithm", 1e-9),
        (lambda x: np.sin(7 * x[:, 0] * x[:, 1]), "kriging", 0.01),
        (lambda x: np.tanh(9 * (x.sum(axis=1) - 3)), "network", 0.15),
    ],
)
def test_the_kind_of_fit_that_suits_the_output_leads(function, leader, most):
    fit = uq.surrogate(ensemble_of(function, x=uq.Uniform(low=0, high=1, size=6)), samples=90)
    assert next(iter(fit.members["y"])) == leader and error_of(fit, function) < most and leader in shown(fit)


def test_its_stated_error_is_that_on_fresh_points():
    def kinked(a, b, c):
        return np.abs(a - 0.4) * np.exp(b) + np.sin(3 * c)

    fits = [uq.surrogate(ensemble_of(kinked, seed, a=UNIT, b=UNIT, c=UNIT), samples=60) for seed in range(8)]
    assert all(0.5 < fit["y"].validation_error / error_of(fit, kinked) < 2.5 for fit in fits)


def test_repeated_runs_do_not_flatter_it():
    x = np.tile(np.random.default_rng(0).random((30, 2)), (3, 1))
    fit = uq.surrogate(uq.Samples(uq.Inputs(a=UNIT, b=UNIT), x, {"y": np.sin(1e4 * x.sum(axis=1))}))
    assert fit["y"].validation_error > 0.9 and "poor" in fit.notes[0]


def test_a_few_fine_runs_borrow_the_coarse_levels_shape():
    def front(x, level=1):
        return np.tanh(3 * x @ (1 / np.arange(1, 11))) * (1 + 0.2 * level)

    levels = [{"level": 0, "cost": 1}, {"level": 1, "cost": 100}]
    ensemble = ensemble_of(front, 0, levels, x=uq.Normal(mean=0, std=1, size=10))
    estimate = uq.mlmc(ensemble, budget=1500, control_variate=False, drop=False)
    # The difference is a sixth of the output, and a dozen runs in ten inputs say nothing of its shape.
    assert estimate.groups[1].samples < 14 and error_of(uq.surrogate(estimate), front) < 0.05


def test_the_order_of_labels_means_nothing():
    effects = {"tin": 0.0, "lead": 3.0, "gold": -1.0, "iron": 2.0, "zinc": 0.5}

    def solve(metal, a):
        return np.sin(a + np.array([effects[name] for name in metal]))

    fit = uq.surrogate(ensemble_of(solve, metal=uq.Categorical(values=list(effects)), a=NORMAL), samples=70)
    assert error_of(fit, solve) < 0.05


def test_many_outputs_are_fitted_through_their_few_modes():
    def solve(a, b):
        return {f"y{k}": np.sin(2 * a) + k * b**2 / 100 for k in range(200)}

    fit = uq.surrogate(ensemble_of(solve, a=UNIT, b=UNIT), samples=40)
    assert fit.hierarchy.parts[0].width == 2 and error_of(fit, lambda a, b: solve(a, b)["y199"], "y199") < 1e-3


def test_a_finer_level_is_fitted_whole_if_that_is_simpler_than_its_difference():
    def solve(x, level=1):
        return np.exp(x @ ([1, 0.5, 0.3, 0.2] if level else [0.8, 0.7, -0.3, 0.6]))

    levels = [{"level": 0, "cost": 1}, {"level": 1, "cost": 2}]
    ensemble = ensemble_of(solve, 0, levels, x=uq.Normal(mean=0, std=1, size=4))
    # A level is fitted whole once each fold has 20 of its runs, which this budget buys.
    assert error_of(uq.surrogate(uq.mlmc(ensemble, budget=300, control_variate=False, drop=False)), solve) < 1e-6


@pytest.mark.parametrize(("offset", "kept"), [(0.0, True), (0.5, False)])
def test_a_fit_to_all_the_runs_that_strays_from_the_folds_gives_way_to_one_of_them(monkeypatch, offset, kept):
    def solve(a):
        return np.sin(4 * a) + 0.05 * np.sin(1e4 * a)

    def moved(*arguments):
        *folds, whole = cross_fit(*arguments)
        part = replace(whole.parts[0], inherited=replace(whole.parts[0].inherited, offset=np.array([offset])))
        return [*folds, replace(whole, parts=(part,))]

    monkeypatch.setattr("neptune_uq.surrogates.automatic.cross_fit", moved)
    fit = uq.surrogate(ensemble_of(solve, a=uq.Uniform(low=0, high=1)), samples=64)
    assert (fit.hierarchy not in fit.folds) == kept
    assert fit["y"].mean == pytest.approx((1 - np.cos(4)) / 4, abs=0.02)
