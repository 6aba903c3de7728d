import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from support import NORMAL, ensemble_of


@pytest.mark.parametrize("side", ["above", "below"])
def test_sorm_is_hohenbichlers_formula_on_a_turned_paraboloid(side):
    def solve(a, b, c):
        return 7 * (a - 0.05 * (b + c) ** 2 + 0.02 * (b - c) ** 2)

    found = uq.reliability(ensemble_of(solve, a=NORMAL, b=NORMAL, c=NORMAL), output="y", algorithm="sorm", **{side: 21})
    tail = stats.norm.sf(3) / np.sqrt(np.prod(1 + stats.norm.pdf(3) / stats.norm.sf(3) * np.array([0.2, -0.08])))
    probability = found["y"].probability
    assert (probability if side == "above" else 1 - probability) == pytest.approx(tail, rel=1e-3)


def test_a_failed_run_ends_the_search_for_the_design_point():
    ensemble = ensemble_of(lambda a: np.where(a < a.max(), a, np.nan), max_failed=1, a=NORMAL)
    with pytest.raises(uq.ModelFailures, match="on the way to the design point"):
        uq.reliability(ensemble, output="y", above=3, algorithm="form")
