from types import SimpleNamespace

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates import validation
from neptune_uq.surrogates.heavy_tails import heavy_tail_notes
from neptune_uq.surrogates.validation import HeldOut, fitted_output, folds_of, sampled_moments
from support import NORMAL, UNIT, ensemble_of

Y, WEIGHTS = np.array([[1.0, 0], [2, 1], [4, 5]]), np.array([1.0, 2, 3])
MISSES = np.array([[0.1, 0], [0, -0.2], [0.3, 0.1]])


def training(parts, logged):
    part = SimpleNamespace(y={"y": Y}, weights=WEIGHTS)
    return SimpleNamespace(logged=["y"] * logged, shapes={"y": (2,)}, parts=[part] * parts)


@pytest.mark.parametrize("scale", [np.positive, np.exp])
def test_the_error_is_the_weighted_rms_miss_over_the_spread_in_the_outputs_own_units(scale):
    held = HeldOut(actual=Y, predicted=Y + MISSES, weights=WEIGHTS)
    found = fitted_output(training(1, scale is np.exp), "y", [held], np.ones(2), np.ones(2))
    missed = np.average(np.sum((scale(Y + MISSES) - scale(Y)) ** 2, axis=1), weights=WEIGHTS)
    assert found.validation_error**2 == pytest.approx(missed / np.cov(scale(Y).T, aweights=WEIGHTS, bias=True).trace())


@pytest.mark.parametrize(("logged", "missed"), [(False, 0.25), (True, 0.25 * (9 + 16 + 1 + 4) / 2)])
def test_the_errors_of_levels_add_and_are_relative_in_a_logarithm(logged, missed):
    held = [HeldOut(actual=Y, predicted=Y + size * MISSES) for size in (1, 2)] + [
        HeldOut(actual=Y[:0], predicted=Y[:0])
    ]
    found = fitted_output(training(3, logged), "y", held, np.array([3.0, 4]), np.array([1.0, 2]))
    assert found.validation_error**2 == pytest.approx(missed / (5 + missed))


def test_round_off_is_no_error_and_a_miss_of_a_constant_has_no_measure():
    assert validation.relative_error(1e-12, 1e-13, 1e20) == 0 and np.isnan(validation.relative_error(1e-9, 0, 1e20))


@pytest.mark.parametrize(("runs", "together"), [(23, 1), (24, 4)])
def test_folds_are_even_and_hold_four_sobol_points_together_once_there_are_enough(runs, together):
    folds = folds_of(np.random.default_rng(0).random((runs, 2)), 3)
    assert np.ptp(np.bincount(folds)) <= 1 and (np.ptp(folds[:20].reshape(5, 4), axis=1) == 0).all() == (together == 4)


def test_sampled_moments_lose_no_digits_to_an_offset():
    def predict(x):
        return {"y": np.c_[1e9 + np.exp(x[:, 0]), np.full(len(x), 0.1)]}

    mean, std = sampled_moments(predict, uq.Inputs(a=NORMAL, b=UNIT))["y"]
    assert mean - [1e9, 0.1] == pytest.approx([np.exp(0.5), 0], rel=1e-3, abs=0)
    assert std == pytest.approx([np.sqrt(np.e**2 - np.e), 0], rel=2e-3, abs=0)


def test_a_fit_shows_its_moments_its_error_and_its_held_out_runs():
    fit = uq.pce(ensemble_of(lambda a: {"y": a + a**2, "row": np.c_[a, 3 * a]}, a=UNIT), samples=40, degree=1)
    error, (held,) = fit["y"].validation_error, fit["y"].held_out
    assert (
        f"misses held-out runs by {100 * error:.2g}% of" in fit.headline()[0] and "from 0.5 to 1.5" in fit.headline()[1]
    )
    assert fit.tables()[0].rows[0] == ["y", fit["y"].mean, fit["y"].std, error] and not fit.notes
    (points, diagonal), (band,) = (fit.charts()[k].series for k in (0, 2))
    assert np.array_equal([points.x, points.y], [held.actual[:, 0], held.predicted[:, 0]])
    assert list(diagonal.x) == list(diagonal.y) == [held.actual.min(), held.actual.max()]
    assert np.array([band.low, band.high]) == pytest.approx(np.outer(0.5 + np.array([-1, 1]) / 12**0.5, [1, 3]))


@pytest.mark.parametrize(("dof", "order", "noted"), [(4, 2, True), (5, 2, False), (2, 1, True), (3, 1, False)])
def test_an_output_is_said_to_follow_a_tail_only_if_that_lacks_the_moment_that_its_interval_needs(dof, order, noted):
    inputs = uq.Inputs(a=uq.Scipy(family="t", parameters={"df": dof}))
    x = inputs.from_unit((np.arange(400)[:, None] + 0.5) / 400)
    notes = heavy_tail_notes(inputs, x, np.ones(400), {"follows": 99 + x, "level": np.tanh(3 * x)}, order)
    assert [note.split()[0] for note in notes] == ["follows"] * noted
