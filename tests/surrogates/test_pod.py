import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates.regressed import Components
from support import ensemble_of

SHAPES = np.linalg.qr(np.random.default_rng(0).normal(size=(7, 3)))[0].T
SIZES = np.array([10, 3, 1])


@pytest.mark.parametrize(("keys", "modes"), [({}, 3), ({"energy": 0.95}, 2), ({"energy": 0.8}, 1), ({"modes": 2}, 2)])
def test_the_error_is_what_the_modes_leave_out(keys, modes):
    ensemble = ensemble_of(lambda a: 50 + (a * SIZES) @ SHAPES, a=uq.Normal(mean=0, std=1, size=3))
    fit = uq.pod(ensemble, samples=1024, surrogate="pce", options={"degree": 1}, **keys)
    assert np.abs(fit.shapes["y"] @ SHAPES.T) == pytest.approx(np.eye(3)[:modes], abs=0.01)
    # It is measured on 128 runs, to about 6%.
    assert fit["y"].validation_error == pytest.approx(np.linalg.norm(SIZES[modes:]) / 110**0.5, rel=0.2, abs=1e-6)
    (part,) = fit["y"].held_out
    assert part.predicted == pytest.approx(part.actual) and part.actual.mean(axis=0) == pytest.approx([50] * 7, abs=1)
    assert [series.label for series in fit.charts()[-1].series] == ["mode 1", "mode 2", "mode 3"][:modes]


def test_a_regression_sees_each_component_with_unit_spread_and_none_that_is_negligible():
    z, seen = np.linalg.qr(np.c_[np.ones(16), np.random.default_rng(0).normal(size=(16, 3))])[0][:, 1:], []

    def regress(z, scores):
        seen.append(scores.std())
        return lambda at: at @ np.linalg.lstsq(z, scores)[0]

    fit = Components.of(regress, z, 5 + (z * [100, 1.01, 0.99]) @ SHAPES)
    assert seen == pytest.approx([1, 1]) and fit(z) == pytest.approx(5 + (z * [100, 1.01, 0]) @ SHAPES)
    assert not Components.of(regress, z[:7], z[:7]).fits
