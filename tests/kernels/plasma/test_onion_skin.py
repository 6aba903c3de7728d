import numpy as np
import pytest
from scipy import stats

from neptune_kernels.plasma import onion_skin
from neptune_kernels.plasma.coefficients import power_per_girth
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import NOMINAL

GRID = Grid(1, 32, 16)


@pytest.mark.parametrize("power", [5e5, 2e6, 2e8])
def test_the_tubes_take_all_the_power_and_less_of_it_outwards(power):
    x = NOMINAL | {"power": power}
    upstream = onion_skin.upstream_profiles(x, GRID)
    assert upstream.heat_flux @ GRID.r_widths == pytest.approx(power_per_girth(x), rel=1e-12)
    assert (np.diff(upstream, axis=1) < 0).all()


def test_one_tubes_heat_is_spread_as_a_gaussian_that_scales_with_the_upstream_width():
    flat, faces = onion_skin.Upstream(None, np.ones(12)), np.linspace(-0.04, 0.06, 4001)
    found = onion_skin.spread(NOMINAL | {"divertor_transport": 0.25}, GRID, flat, np.eye(12)[5], faces)
    # Eich's S is root 2 standard deviations, and a flat profile's width is half its extent.
    blur, r = stats.norm(scale=onion_skin.SPREADING_SCALE * 0.5 * 0.015 / 2**0.5), (faces[1:] + faces[:-1]) / 2
    assert found == pytest.approx(blur.cdf(r - GRID.r_faces[5]) - blur.cdf(r - GRID.r_faces[6]), abs=1e-5)
