import numpy as np
import pytest

from neptune_kernels.fields import Fields
from neptune_kernels.plasma import units
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import NOMINAL


@pytest.mark.parametrize("grid", [Grid(2, 8, 8), Grid(3, 8, 8, 4)], ids=str)
def test_fields_are_in_si_units_at_the_cells_centres_and_are_drawn_in_those_of_their_labels(grid):
    state = np.zeros((*grid.shape, 4)) + np.log([3, np.e**2, 20, 0.01])
    fields, length = Fields.of(NOMINAL, grid, state), NOMINAL["connection_length"]
    n, u, T, N = (np.atleast_3d(values)[..., 0] for values in (fields.n, fields.u, fields.T, fields.N))
    assert [n[4, 4], u[4, 4], T[4, 4], N[4, 4]] == pytest.approx([3e19, 2e4, 20, 1e17])
    # The midplane and the top of the private flux region are planes of symmetry, and the core holds no plasma.
    assert u[0, 2] == u[3, 1] == 1e4 and np.isnan(n).sum() == np.isnan(n[:3, :2]).sum() == 6
    assert fields.s[-1] == pytest.approx(length * (1 - 8**-3 / 2)) and fields.r_faces[[2, -1]] == pytest.approx(
        [0, 0.03]
    )
    assert fields.y == pytest.approx(units.PERIOD * np.arange(grid.ny) / grid.ny)
    *maps, _, target = (chart.series[0] for chart in fields.charts())
    assert [own.z[5, 0] for own in maps] == pytest.approx([3e19, 20, 20, 1e17]) and maps[0].y[-1] == pytest.approx(30)
    assert maps[0].x[[0, 1, -1]] == pytest.approx(length * np.array([8**-3 / 3, 8**-3, 1]))
    assert target.x == pytest.approx(1000 * fields.r) and (target.kind == "map") == (grid.dim == 3)
    assert target.y == pytest.approx(1000 * fields.y if grid.dim == 3 else 20)
