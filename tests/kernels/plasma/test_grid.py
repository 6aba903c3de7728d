"""Grids, and the chains that lead to them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.units import X_POINT
from neptune_kernels.validation import checked_grid


@given(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40), st.integers(1, 10))
def test_every_grid_of_a_chain_has_faces_on_the_x_point_and_the_separatrix(dim, eighths, quarters, halves):
    chain = Grid(dim, 8 * eighths, 4 * quarters, 2 * halves if dim == 3 else 1).chain()
    assert np.all(np.diff([grid.cells for grid in chain]) > 0) and chain[0].cells <= 32 * 8
    for grid in chain:
        assert checked_grid(dim=grid.dim, ns=grid.ns, nr=grid.nr, ny=grid.ny) == grid
        assert grid.s_faces[grid.x_point] == pytest.approx(X_POINT) and grid.r_faces[grid.private] == 0
        assert grid.s_widths == pytest.approx(np.diff(grid.s_faces))
        assert grid.ballooning @ grid.s_widths == pytest.approx(X_POINT / 2)


def test_a_chain_halves_each_count_down_to_the_coarsest_reliable_grid():
    assert list(map(str, Grid(3, 72, 28, 12).chain())) == [
        "2-D 16x8",
        "3-D 16x8x4",
        "3-D 24x8x4",
        "3-D 40x16x6",
        "3-D 72x28x12",
    ]
    assert list(map(str, Grid(1, 128, 16).chain())) == ["onion-skin 32x8", "onion-skin 64x8", "onion-skin 128x16"]
    assert (Grid(3, 16, 8, 4).cells, Grid(1, 32, 8).cells) == (4 * (16 * 8 - 6 * 2), 32 * 6)
