import numpy as np
import pytest

from neptune_uq.estimators.focus import error_profile


@pytest.mark.parametrize(("runs", "smoothing", "window"), [(100, 1, 24), (100, 3, 72), (900, 1, 30), (20, 1, 20)])
def test_a_profile_is_the_rms_of_the_nearest_errors(runs, smoothing, window):
    rng = np.random.default_rng(0)
    predicted, errors, order = np.sort(rng.normal(size=runs)), rng.normal(size=runs), rng.permutation(runs)
    near = np.lib.stride_tricks.sliding_window_view(np.arange(runs), window)
    size_at = error_profile(predicted[order], errors[order], smoothing)
    assert size_at(predicted[near].mean(axis=1)) == pytest.approx(np.sqrt(np.mean(errors[near] ** 2, axis=1)))
    assert (size_at(predicted[[0, -1]] + [-1, 1]) > size_at(predicted[[0, -1]])).all()
