import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates import mart
from support import linear


def test_each_row_gets_the_sum_of_the_leaves_that_it_reaches(either_way):
    z = np.random.default_rng(0).random((300, 2)).astype(np.float32)
    # Two trees, in which a leaf leads to itself.
    children = np.array([[1, 2], [1, 1], [3, 4], [3, 3], [4, 4], [6, 7], [6, 6], [7, 7]])
    columns, thresholds = np.array([0, 0, 1, 0, 0, 1, 0, 0]), np.array([0.5, 0, 0.25, 0, 0, 0.75, 0, 0])
    found = mart._summed(z, 2, np.array([0, 5]), children, columns, thresholds, np.array([0, 1, 0, 2, 4, 0, 10, 20.0]))
    a, b = z.T
    assert found == pytest.approx(np.where(a > 0.5, np.where(b > 0.25, 4, 2), 1) + np.where(b > 0.75, 20, 10))


@pytest.mark.parametrize(("runs", "settings"), [(40, (0.5, 1, None)), (100, (0.5, 3, 20)), (20_000, (0.25, 5, 20))])
def test_leaves_grow_and_each_trees_share_shrinks_with_the_runs(monkeypatch, runs, settings):
    from sklearn.ensemble import GradientBoostingRegressor

    def stop(self, z, y):
        raise LookupError(self.subsample, self.min_samples_leaf, self.n_iter_no_change)

    monkeypatch.setattr(GradientBoostingRegressor, "fit", stop)
    monkeypatch.setattr(mart, "explained", lambda _, training, regress: regress(training.parts[0].x, None))
    with pytest.raises(LookupError) as caught:
        uq.mart(linear(), samples=runs)
    assert caught.value.args == settings
