import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.core.distributions.imprecise import HULL_TAIL, hull


def test_each_kind_has_the_hull_of_all_that_it_allows():
    box = uq.ProbabilityBox(family="normal", parameters={"mean": (1, 2), "std": (0.5, 3)})
    assert box.extent() == pytest.approx((stats.norm.ppf(HULL_TAIL, 1, 3), stats.norm.isf(HULL_TAIL, 2, 3)))
    evidence = uq.DempsterShafer(intervals=[(2, 9), (1, 3), (4, 5)], masses=[0.333] * 3, unit="m")
    assert hull(evidence) == uq.Uniform(low=1, high=9, unit="m") and evidence.focal_elements()[1] == pytest.approx(
        1 / 3
    )


def test_a_fuzzy_inputs_cuts_close_in_on_its_core():
    assert uq.Fuzzy(low=2, core=(4, 6), high=14).cuts(np.array([0, 0.25, 1])).tolist() == [[2, 14], [2.5, 12], [4, 6]]
