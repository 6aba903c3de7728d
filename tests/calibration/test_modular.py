"""The density of the errors' unknowns with the input integrated out, against quadrature."""

from importlib import import_module

import numpy as np
import pytest
from scipy.special import logsumexp

import neptune_uq as uq
from support import NORMAL, UNIT, ensemble_of

T = np.linspace(0, 1, 6)
SEEN = {"t": T, "y": 0.7 * T + 0.4 * np.sin(7 * T)}


def integrated(likelihood, unknowns):
    z = np.linspace(-8, 8, 3201)[:, None]
    points = [np.hstack([z, np.tile(own, (len(z), 1))]) for own in unknowns]
    return np.array([logsumexp(likelihood.log_posterior(w)) for w in points])


def arguments_of(monkeypatch, module, name):
    module, found = import_module(f"neptune_uq.calibration.{module}"), []
    usual = getattr(module, name)
    monkeypatch.setattr(
        module,
        name,
        lambda *given: found.append([np.copy(x) if isinstance(x, np.ndarray) else x for x in given]) or usual(*given),
    )
    return found


def calibrated(**keys):
    return uq.calibrate(ensemble_of(lambda a, t: a * t, a=NORMAL, t=UNIT), measurements=SEEN, **keys)


def test_a_discrepancys_unknowns_are_taken_at_the_peak_of_that_density(monkeypatch):
    given, peaks = arguments_of(monkeypatch, "calibrate", "modular"), arguments_of(monkeypatch, "modular", "curvature")
    calibrated(discrepancy="modular", noise=0.05, algorithm="laplace")
    marginal, peak, _ = peaks[0]
    unknowns = peak + 0.3 * np.vstack([0 * peak, np.eye(len(peak)), -np.eye(len(peak))])
    exact = integrated(given[0][0], unknowns)
    assert np.diff(marginal(unknowns)) == pytest.approx(np.diff(exact), abs=1e-4) and exact.argmax() == 0


def test_so_is_an_unknown_noise_by_laplaces_method(monkeypatch):
    modes, searches = (arguments_of(monkeypatch, "laplace", f"_with_{kind}_errors") for kind in ("marginal", "best"))
    calibrated(algorithm="laplace")
    (mode,), (marginal, *_) = modes[-1], searches[-1]
    unknowns, z = mode.point[1:] + np.array([[-1], [0], [1]]), np.linspace(-3, 3, 6001)[:, None]
    peaks = [marginal(np.hstack([z, np.full_like(z, own[0])])).max() for own in unknowns]
    assert np.diff(peaks) == pytest.approx(np.diff(integrated(mode.tangent, unknowns)), abs=1e-3)
