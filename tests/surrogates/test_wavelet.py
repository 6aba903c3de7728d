import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates import wavelet
from support import UNIT, ensemble_of

POINTS = np.random.default_rng(0).random((20_000, 2))


def test_a_jump_is_exact_away_from_its_edge():
    fit = uq.wavelet(ensemble_of(lambda a, b: (a > 0.3) * (1 + b) + a * a, a=UNIT, b=UNIT), samples=128)
    a, b = POINTS[abs(POINTS[:, 0] - 0.3) > 2 / 128].T
    assert fit.predict(np.c_[a, b])["y"] == pytest.approx((a > 0.3) * (1 + b) + a * a, abs=1e-9)


@pytest.mark.parametrize("runs", [64, 1024])
def test_a_steps_error_is_what_the_gap_between_runs_allows_and_is_never_said_to_be_less(runs):
    errors, stated = [], []
    for seed in range(8):
        fit = uq.wavelet(ensemble_of(lambda a, b: 1.0 * (a > 0.37), seed, a=UNIT, b=UNIT), samples=runs)
        errors.append(np.std(fit.predict(POINTS)["y"] - (POINTS[:, 0] > 0.37)) / np.sqrt(0.37 * 0.63))
        stated.append(fit["y"].validation_error)
    # A ramp over a gap g has a mean square error of g / 6 on average, and at most g / 3. The gap is about 1 / runs.
    assert np.sqrt(np.mean(np.square(errors)) * 6 * runs * 0.37 * 0.63) == pytest.approx(1.1, abs=0.3)
    assert (np.array(stated) > np.array(errors) / 1.6).all()


def test_noise_gives_no_terms():
    noise = np.random.default_rng(1).normal(size=300)
    fit = uq.wavelet(uq.Samples(uq.Inputs(a=UNIT, b=UNIT), POINTS[:300], {"y": noise}))
    assert fit["y"].std < 1e-12 and "is poor" in fit.notes[0]


def test_the_best_child_of_a_term_is_the_cut_or_the_power_that_a_refit_gains_most_by():
    z, rest = 2 * POINTS[:60] - 1, np.random.default_rng(1).normal(size=60)
    term = wavelet.HaarTerm(np.array([1, 0]), np.array([[1, -0.3001, -0.3]]))
    inside = z[z[:, 1] > -0.3]
    children = [term(z) * (z[:, k] <= at) for k in (0, 1) for at in np.sort(inside[:, k])[1:-2]]
    children += [term(z) * z[:, k] ** power for k in (0, 1) for power in (1, 2, 3)]
    for y in rest, rest + 30 * children[-5]:
        axes = np.linalg.qr(np.c_[np.ones(60), term(z)])[0].T
        y = y - axes @ y @ axes
        gains = [y @ y - np.linalg.lstsq(np.c_[axes.T, child], y)[1][0] for child in children]
        gain, (child, *_) = wavelet._Parent(term, z, z.T.argsort(axis=1), list(axes)).best(y)
        assert gain == pytest.approx(max(gains)) and child(z) == pytest.approx(children[np.argmax(gains)])


def test_a_jump_is_a_ramp_between_two_runs_and_predictions_stay_near_the_runs_range():
    z = np.arange(20.0)[:, None]
    step, line = wavelet.fit_haar(z, 3 + 2.0 * (z[:, 0] > 6)), wavelet.fit_haar(z, 5 + 4 * z[:, 0])
    between = np.array([[6.25], [6.75]])
    assert step(between) == pytest.approx([3.5, 4.5]) and step.sharpened()(between) == pytest.approx([3, 5])
    assert len(step.terms) == len(line.terms) == 2 and line(np.array([[-99.0], [21], [99]])) == pytest.approx(
        [-14, 89, 100]
    )
