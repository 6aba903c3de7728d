from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.rare_events.correction import Doubts
from neptune_uq.rare_events.learnt import FailureQuestion
from neptune_uq.rare_events.limit_state import FailureProbability, LimitState
from support import NORMAL, covered


class Shifted(NamedTuple):
    """A fit of y = a that is off by a `shift` everywhere, and says that its error has this standard deviation."""

    shift: float
    std: float

    def band(self, x):
        return x[:, 0] + self.shift + 1.96 * self.std * np.array([[-1], [0], [1]])


@pytest.mark.parametrize("fit", [Shifted(0.1, 0.1), Shifted(-0.04, 0.001)], ids=["honest", "far too sure"])
def test_a_biased_fit_s_probability_is_put_right(fit):
    view, exact = uq.Ensemble(lambda x: {"y": x["a"]}, uq.Inputs(a=NORMAL)), stats.norm.sf(3)
    question, rng = FailureQuestion(LimitState(view, "y", 3, 1, 10**6), 0.1), np.random.default_rng(0)
    found = question.assess({"y": fit}, np.array([[-5.0], [5.0]]), None, 10, rng)
    on_fit = FailureProbability(own := stats.norm.sf(3 - fit.shift), (own, own), True)
    answers = [question.corrected(found, lambda x: (x, {"y": x}), 200, rng).answer for _ in range(60)]
    results = [answer.widened(on_fit, 0.1) for answer in answers]
    assert abs(own / exact - 1) > 0.12 and np.mean([r.probability for r in results]) == pytest.approx(exact, rel=0.025)
    # Three binomial standard errors below 95%.
    assert covered([r.interval for r in results], exact) >= 0.865 and np.ptp(results[0].interval) < 0.4 * exact


def test_runs_with_no_wrong_sign_still_leave_an_error_and_failed_ones_add_theirs():
    band, mass = np.array([[-1.0], [0.0], [1.0]]) * np.ones(100), 0.5**0.5
    assert Doubts(0, mass).correction(np.ones(100), band) == pytest.approx((0, 0.196 * mass))
    assert Doubts(0, mass).correction(np.r_[np.ones(90), [np.nan] * 10], band) == pytest.approx((0, 0.196 * mass + 0.1))
