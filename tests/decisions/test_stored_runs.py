"""The value of information in runs that are given."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from support import NORMAL

RNG = np.random.default_rng(0)
X, WEIGHTS = np.c_[RNG.normal(size=200), RNG.integers(0, 2, 200)], RNG.uniform(1, 2, 200)
RUNS = uq.Samples(uq.Inputs(a=NORMAL, wet=uq.Integer(low=0, high=1)), X, {"y": 0.2 + X[:, 0]}, weights=WEIGHTS)
DECISIONS = {"stay": -0.1, "go": "y"}


def test_utilities_and_perfect_information_are_weighted_means_with_kishs_interval():
    found = uq.value_of_information(RUNS, decisions=DECISIONS, weights={"wet": {"0": 1, "1": 3}})
    shares = WEIGHTS * np.where(X[:, 1], 0.75 / WEIGHTS[X[:, 1] == 1].sum(), 0.25 / WEIGHTS[X[:, 1] == 0].sum())
    for own, values in (found.expected_utility["go"], RUNS["y"]), (found.perfect, np.maximum(-0.1 - RUNS["y"], 0)):
        error = np.linalg.norm(shares * (values - shares @ values))
        assert own.interval == pytest.approx(stats.t.interval(0.95, 1 / (shares @ shares) - 1, shares @ values, error))
    assert found.best == "go" and found.chance_of_being_best["go"] == pytest.approx(shares @ (RUNS["y"] > -0.1))
    assert found.partial["a"].value == pytest.approx(found.perfect.value, rel=0.01) and list(found.partial) == [
        "a",
        "wet",
    ]
    assert found.charts()[1].series[0].high[0] == found.tables()[1].rows[0][2][1] == found.perfect.interval[1]


@pytest.mark.parametrize(
    ("rows", "wet", "message"),
    [
        (19, {"0": 1}, "19 usable runs"),
        (24, {"0": 1}, "are worth"),
        (200, {"2": 1}, 'unknown value "2"'),
        (200, {"0": -1}, "0 or more"),
    ],
)
def test_too_few_runs_and_wrong_weights_are_refused(rows, wet, message):
    with pytest.raises(uq.StudyError, match=message):
        uq.value_of_information(RUNS.take(slice(rows)), decisions=DECISIONS, weights={"wet": wet})
