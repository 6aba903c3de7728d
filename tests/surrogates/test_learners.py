import numpy as np
import pytest
from scipy import special

from neptune_uq.surrogates import learners
from neptune_uq.surrogates.hierarchy import shrunk_slopes
from neptune_uq.surrogates.reduction import MOST_MODES, Reduction

X = np.linspace(-1, 1, 60)[:, None]
EVEN = np.ones(60)


def test_a_logarithm_is_fitted_on_the_values_side_of_zero_up_to_a_ceiling():
    fit = learners.logarithmic(learners.ridge, 5.0, X, 5 - np.exp(2 * X + 1), EVEN)
    assert fit(np.array([[0.3], [-2], [100]]))[:, 0] == pytest.approx(5 - np.exp([1.6, -3, 7]), rel=1e-4)


def test_a_flag_follows_the_logistic_curve_near_its_change():
    odds = np.array([-0.2, 0, 0.1])
    assert learners.FlagFit(lambda odds: odds, 2, 6)(odds) == pytest.approx(2 + 4 * special.expit(odds), abs=1e-3)
    fit = learners.classifier(2, 6, X, np.where(X > 0.2, 6.0, 2.0), EVEN)
    assert fit(np.array([[-0.5], [0.8]]))[:, 0] == pytest.approx([2, 6], abs=0.01)
    assert np.array_equal(fit(X) > 4, X > 0.2)


def test_a_constant_is_the_weighted_mean():
    assert learners.constant(X[:2], np.array([[1.0], [5]]), np.array([3, 1]))(X[-1:]) == 2


def test_slopes_are_those_of_weighted_least_squares_shrunk_as_james_and_stein_do():
    rng = np.random.default_rng(0)
    features, weights = 3 + rng.normal(size=(2, 12, 1)) * [[[1]], [[50]]], rng.uniform(1, 3, 12)
    y, roots = features[0] + rng.normal(size=(12, 1)), np.sqrt(weights)[:, None]
    fit, (left,), *_ = np.linalg.lstsq(roots * np.hstack([*features, np.ones((12, 1))]), roots * y)
    f_statistic = (weights.sum() * np.cov(y.T, aweights=weights, ddof=0) - left) / 2 / (left / 9)
    assert shrunk_slopes(features, y, weights) == pytest.approx(fit[:2] * (1 - 1 / f_statistic))
    assert not shrunk_slopes(features[:, :4], y[:4], weights[:4]).any()


def test_scores_are_white_and_give_the_outputs_back():
    rng = np.random.default_rng(0)
    field = 7 + rng.normal(size=(60, 2)) @ rng.normal(size=(2, 9))
    y = {"number": 1e200 * (3 + X), "flag": 4.0 * (X > 0), "field": field, "fixed": np.full((60, 1), 0.1)}
    reduction = Reduction.of(y)
    scores = reduction.scores(y)
    assert scores.shape == (60, 4) and [block.flag for block in reduction.blocks] == [(), (0, 4), (), ()]
    assert scores[:, :1] == pytest.approx(X / X.std()) and np.cov(scores[:, 2:].T, ddof=0) == pytest.approx(np.eye(2))
    assert all(reduction.output(scores, name) == pytest.approx(y[name]) for name in y)


def test_one_reductions_scores_carry_over_to_another():
    own, other = Reduction.of({"y": 2 + 3 * X}), Reduction.of({"y": 5 - 12 * X})
    assert own.coupling(other) == pytest.approx(4) and own.centres(other) == pytest.approx(5 / (3 * X.std()))


def test_many_outputs_are_one_field_and_many_fields_share_the_modes():
    noise = np.random.default_rng(0).normal(size=(9, 60, 30))
    widths = [[len(block.shapes) for block in Reduction.of(dict(enumerate(noise[:k]))).blocks] for k in (1, 4, 9)]
    assert widths == [[MOST_MODES], [12] * 4, [MOST_MODES]]


def test_many_outputs_count_alike_whatever_their_units():
    y = {k: 100.0**k * noise for k, noise in enumerate(np.random.default_rng(0).normal(size=(9, 60, 1)))}
    (block,) = Reduction.of(y).blocks
    values = np.hstack(list(y.values()))
    sizes = np.square(block.shapes / values.std(axis=0)).sum(axis=1)
    assert sizes == pytest.approx(np.linalg.eigvalsh(np.corrcoef(values.T))[::-1])
