import numpy as np
import pytest

from neptune_uq.surrogates.local_grid import DEEPEST, centres, hat_sum, refine_locally

U = np.random.default_rng(0).random((200, 2))


def refined(function, dimension=2, most=200, rtol=1e-12, batch=None):
    rounds = []

    def run(u):
        rounds.append(len(u))
        return {"y": function(*u.T)[:, None]}

    hats, surpluses, error = refine_locally(run, dimension, most, rtol, batch)
    return hats, surpluses["y"], error, rounds


def test_hats_halve_at_each_level_and_those_at_the_ends_go_on_rising():
    hats, u = np.arange(1, 8)[:, None], np.arange(9)[:, None] / 8
    assert list(8 * centres(hats)[:, 0]) == [4, 2, 6, 1, 3, 5, 7]
    found = hat_sum(hats, np.eye(7), u).T
    assert found[:3].tolist() == [[1] * 9, [2, 1.5, 1, 0.5, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0.5, 1, 1.5, 2]]
    assert found[3:5].tolist() == [[2, 1, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize("batch", [None, 16])
def test_a_product_of_kinks_is_exact_though_it_is_zero_along_the_axes(batch):
    def kinks(a, b):
        return np.abs(a - 0.5) * (b - 0.5)

    hats, surpluses, error, _ = refined(kinks, batch=batch)
    assert hat_sum(hats, surpluses, U)[:, 0] == pytest.approx(kinks(*U.T)) and error == 0 and len(hats) < 100


@pytest.mark.parametrize("batch", [None, 16])
def test_every_point_is_interpolated_and_the_limit_is_kept(batch):
    hats, surpluses, _, rounds = refined(lambda a, b: np.exp(a * b), most=96, batch=batch)
    assert hat_sum(hats, surpluses, centres(hats))[:, 0] == pytest.approx(np.exp(centres(hats).prod(axis=1)))
    assert sum(rounds) == len(np.unique(hats, axis=0)) == 96 and min(rounds) >= (batch or 1)


def test_the_error_left_is_the_share_of_the_unrefined_surpluses():
    hats, surpluses, error, _ = refined(np.square, 1, rtol=0.5)
    # A parabola's surplus is minus the square of the hat's width, or three times that square at an end.
    assert list(64 * surpluses[hats[:, 0].argsort(), 0]) == [16, -12, 20, 3, -1, -1, 3, 0.75, *[-0.25] * 6, 0.75]
    assert error == pytest.approx(np.sqrt((1.5 / 16) / (1.5 / 16 + 20 / 8 + 544 / 4)))


def test_a_jump_is_refined_to_the_deepest_level_and_no_further():
    hats = refined(lambda a: 1.0 * (a > 1 / 3), 1, most=1000)[0]
    assert np.frexp(hats)[1].max() == DEEPEST + 1 and len(hats) < 8 * DEEPEST
