import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.surrogates import low_rank
from neptune_uq.surrogates.blend import Candidate, FoldData, blended, fit_blend
from neptune_uq.surrogates.heavy_tails import heavy_tail_notes

ROWS = np.arange(64)


def test_members_are_weighted_by_their_errors_and_a_hopeless_one_is_fitted_only_at_first():
    fitted = []

    def out_by(error, whole=False):
        def learner(features, y, weights):
            fitted.append(error)
            return lambda at: np.full((len(at), 1), y.mean() + error)

        return Candidate(str(error), learner, "x", slice(0, 1), whole)

    features, base = {"x": ROWS[:, None]}, np.full((64, 1), 5.0)
    folds = [FoldData(features, np.full((64, 1), 3.0), base, k != ROWS % 8) for k in range(8)]
    members = fit_blend([out_by(1), out_by(-2, whole=True), out_by(2.6)], folds, np.ones(64))[0]
    assert [member.weights[0] for member in members] == pytest.approx([16 / 17, 1 / 17])
    assert blended(members, features, base) == pytest.approx(3 + 14 / 17)
    assert [fitted.count(error) for error in (1, -2, 2.6)] == [8, 8, 4]


@pytest.mark.parametrize(("far", "order", "notes"), [(2.01, 2, 1), (1.99, 2, 0), (9, 1, 0)])
def test_an_output_follows_a_tail_if_it_has_four_times_the_variance_in_its_outer_tenth(far, order, notes):
    u, law = (np.arange(200) + 0.5) / 200, stats.t(3)
    y = 7 + np.where(np.abs(u - 0.5) > 0.45, far, 1) * np.sign(u - 0.5)
    assert len(heavy_tail_notes(uq.Inputs(a=law), law.ppf(u)[:, None], np.ones(200), {"y": y[:, None]}, order)) == notes


@pytest.mark.parametrize(
    ("errors", "best", "stalled"),
    [([4, 1, 0.91], 1, False), ([4, 1, 0.89], 2, False), ([1, 0.95, 0.92], 0, True), ([1, 1e-21], 1, True)],
)
def test_a_low_rank_search_takes_the_simplest_fit_within_a_tenth_and_stops_after_two_others(errors, best, stalled):
    trials = list(zip(errors, range(9)))
    assert (low_rank._best(trials)[1], low_rank._stalled(trials)) == (best, stalled)
