import numpy as np
import pytest
from scipy.signal import lfilter

import neptune_uq as uq
from neptune_uq.archive.recorder import Recorder
from neptune_uq.surrogates import reservoir
from support import NORMAL, UNIT, ensemble_of, shown

STEPS = 60


def response(force, gain):
    return {"y": 1e6 + lfilter([1], [1, -0.8], force) + gain[:, None], "last": force[:, -1]}


def test_a_filter_of_sixty_inputs_is_learnt_from_sixteen_runs(tmp_path):
    ensemble = ensemble_of(response, force=uq.Normal(mean=0, std=1, size=STEPS), gain=UNIT)
    fit = uq.reservoir(ensemble, samples=16, units=100)
    x = ensemble.inputs.from_unit(np.random.default_rng(0).random((50, STEPS + 1)))
    exact = response(x[:, :-1], x[:, -1])["y"]
    error = np.std(fit.predict(x)["y"] - exact) / np.std(exact)
    assert list(fit.outputs) == ["y"] and error / 2 < fit["y"].validation_error < 2 * error < 0.05
    variance = (1 - 0.64 ** np.arange(1, STEPS + 1)) / 0.36 + 1 / 12
    assert fit["y"].std == pytest.approx(np.sqrt(variance), rel=0.05)
    with Recorder(tmp_path) as recorder:
        recorder.keep_surrogate("fit", fit)
    loaded = uq.Archive(tmp_path).surrogate("fit")
    assert np.array_equal(loaded.predict(x)["y"], fit.predict(x)["y"]) and shown(loaded) == repr(fit)


def test_a_pulse_that_every_run_shares_needs_no_input():
    times = np.arange(20)
    ensemble = ensemble_of(lambda a: 9.0 * (times == 12) + np.outer(a, 1 - 0.7 ** (times + 1)), a=NORMAL)
    assert uq.reservoir(ensemble, samples=20, units=50)["y"].validation_error < 0.01


@pytest.mark.parametrize("outputs", [None, "y"])
def test_a_number_is_refused(outputs):
    with pytest.raises(uq.StudyError, match='"y" is none'):
        uq.reservoir(ensemble_of(lambda a: a, a=UNIT), samples=10, outputs=outputs)


@pytest.mark.parametrize("timed", [False, True])
def test_the_states_follow_the_leaky_ring_and_the_readout_is_least_squares(timed):
    rng = np.random.default_rng(0)
    z, y, weights, biases = (
        rng.normal(size=(7, 5)),
        rng.normal(size=(7, 5)),
        rng.normal(size=(1, 3)),
        rng.normal(size=3),
    )
    network, states = (
        reservoir.EchoStateNetwork(np.arange(5)[:, None], weights, biases, 0.3, None, None),
        [0 * z[:, :3]],
    )
    for drive in z.T:
        ring = reservoir.RADIUS * states[-1][:, [2, 0, 1]]
        states.append(0.7 * states[-1] + 0.3 * np.tanh(drive[:, None] * weights + biases + ring))
    matrix = np.c_[np.vstack(states[1:]), np.eye(5).repeat(7, axis=0) if timed else np.ones(35)]
    (fit,) = reservoir._Sums(network, z, y).solved(timed, [1e-14])
    assert fit(z).T.ravel() == pytest.approx(matrix @ np.linalg.lstsq(matrix, y.T.ravel())[0])
