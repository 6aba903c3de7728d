import numpy as np
import pytest

import neptune_uq as uq
from support import UNIT, ensemble_of


def test_a_planes_importance_and_dependence_are_exact():
    ensemble = ensemble_of(lambda a, b, c: a + 3 * b, a=UNIT, b=UNIT, c=UNIT)
    fit = uq.mars(ensemble, samples=120)
    found, shares = fit.insight["y"], {"b": 0.9, "a": 0.1, "c": 0}
    assert found.variance_explained == pytest.approx(1) and list(found.settling) == [30, 60, 120]
    assert found.first_order == pytest.approx(shares, abs=0.01) and found.total == pytest.approx(shares, abs=0.01)
    assert list(found.influence) == list(shares) and sum(found.influence.values()) == pytest.approx(1)
    (b, along_b), (x, y, both) = found.dependence["b"], found.joint_dependence
    # The other inputs are averaged over 64 Sobol points.
    assert b == pytest.approx(np.linspace(0.02, 0.98, 25)) and along_b == pytest.approx(0.5 + 3 * b, abs=0.01)
    assert list(found.dependence) == ["b", "a"] and both == pytest.approx(3 * x + y[:, None], abs=1e-6)
    titles = [chart.title for chart in fit.charts()]
    assert titles[-4:] == ["How the ranking for y settles", "b", "a", "Two-way dependence of y"]
