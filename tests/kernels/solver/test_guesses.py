import numpy as np
import pytest

from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.units import MASS
from neptune_kernels.solver.guesses import face_sound_speed, refined_state


def linear_state(grid):
    """Logarithms that are linear in the cells' indices, and a Mach number that is so in the faces'."""
    r, s = ((np.arange(count) + 0.5) / count for count in grid.shape[1:])
    state = np.empty((*grid.shape, 4))
    state[..., [0, 2, 3]] = r[:, None, None] * [1, -2, 3] + s[:, None] * [2, -1, 0.5] + 1
    state[..., 1] = (s + s[0]) * face_sound_speed(state[..., 2])
    return state


def test_a_face_has_the_sound_speed_of_its_cells_geometric_mean():
    assert face_sound_speed(np.log([16.0, 4, 1])) == pytest.approx(np.sqrt(2 * np.array([8, 2, 1]) / MASS))


@pytest.mark.parametrize(("coarse", "fine"), [(Grid(1, 16, 8), Grid(1, 32, 16)), (Grid(2, 16, 8), Grid(3, 32, 12, 4))])
def test_a_linear_state_is_refined_exactly_below_the_x_point(coarse, fine):
    below = np.s_[..., fine.x_point + 2 :, :]
    assert refined_state(linear_state(coarse), coarse, fine)[below] == pytest.approx(linear_state(fine)[below])


def test_what_the_corner_without_plasma_holds_reaches_no_plasma():
    coarse, fine = Grid(2, 16, 8), Grid(2, 32, 16)
    state = linear_state(coarse)
    clean, state[:, : coarse.private, : coarse.x_point] = refined_state(state, coarse, fine), np.nan
    assert refined_state(state, coarse, fine) == pytest.approx(clean)


def test_new_planes_lie_between_the_old_ones_round_the_torus():
    coarse, fine = Grid(3, 16, 8, 3), Grid(3, 16, 8, 6)
    state = np.zeros((*coarse.shape, 4)) + np.array([0.0, 2, 8])[:, None, None, None]
    assert refined_state(state, coarse, fine)[:, 4, 9, 0] == pytest.approx([0, 1, 2, 5, 8, 4])
