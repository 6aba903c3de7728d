import numpy as np
import pytest

from neptune_uq.numerics.arclength import Curve


def followed(residual, slope, start, longest=0.2):
    curve = Curve(lambda u, t: (residual(u, t), np.diag(slope(u))), len(start))
    return list(curve.follow(np.array(start, float), longest))


def test_an_s_shaped_curve_is_followed_round_both_folds():
    points = followed(lambda u, t: u**3 - u - (12 * t - 6), lambda u: 3 * u**2 - 1, [-2.1, -1.9])
    at, tangents = np.array([point.at for point in points]), np.array([point.tangent for point in points])
    u, fold = at[:, 0], 3**-0.5
    assert at[[0, -1]] == pytest.approx(np.array([[-2, -2, 0], [2, 2, 1]])) and (np.diff(u) > 0).all()
    assert at[:, 2] == pytest.approx((u**3 - u + 6) / 12, abs=1e-10)
    assert u[[point.is_fold for point in points]] == pytest.approx([-fold, fold], abs=1e-5)
    assert (tangents[:, 2] / tangents[:, 0])[:-1] == pytest.approx((3 * u**2 - 1)[:-1] / 12, abs=1e-6)
    assert tangents[:, 0] ** 2 + tangents[:, 2] ** 2 == pytest.approx(1)
    steps = np.hypot(np.diff(u), np.diff(at[:, 2]))
    assert steps[0] == pytest.approx(0.05, rel=0.01) and steps.max() == pytest.approx(0.2, rel=0.01)


def test_a_curve_that_turns_back_ends_where_it_began():
    points = followed(lambda u, t: u**2 + 2 * t - 1, lambda u: 2 * u, [1.0])
    assert points[-1].at == pytest.approx([-1, 0])
    assert [point.at.tolist() for point in points if point.is_fold] == [pytest.approx([0, 0.5], abs=1e-5)]


def test_a_curve_is_followed_up_to_where_its_equations_end():
    points = followed(lambda u, t: u - t + 0 * np.sqrt(0.6 - t), np.ones_like, [0.0])
    assert points[-1].at == pytest.approx([0.6, 0.6], abs=1e-5)


@pytest.mark.parametrize("start", [0.0, 1e-3, 1.0])
def test_equations_with_no_solution_give_no_point(start):
    assert followed(lambda u, t: u**2 + 1 + t, lambda u: 2 * u, [start]) == []
