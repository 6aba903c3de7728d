import numpy as np
import pytest

from interpreted import Dual
from neptune_kernels.plasma import fluxes
from neptune_kernels.plasma.coefficients import Physics
from neptune_kernels.plasma.physics import Cell
from neptune_kernels.plasma.units import ELECTRON_MASS
from neptune_kernels.quantities import NOMINAL

pytestmark = pytest.mark.usefixtures("interpreted")


def cell(*values):
    return Cell(*map(Dual, values))


@pytest.mark.parametrize("limit", [0.0, 0.2])
@pytest.mark.parametrize(("a", "b"), [((3, 2.0, 0.01, 0.5), (1, 1.5, 0.2, 0.3)), ((1, 9.0, 1, 0.5), (30, 2.0, 3, 0.1))])
def test_the_fluxes_along_the_field_reverse_in_a_mirror(a, b, limit):
    def through(first, second, u, weight):
        cells, physics = (
            (cell(n, u, *rest) for n, *rest in (first, second)),
            Physics.of(NOMINAL | {"flux_limit": limit}),
        )
        return np.array([flux.value for flux in fluxes.parallel_fluxes(*cells, 0.4, weight, 0.25, physics)])

    assert through(a, b, 0.7, 0.6) == pytest.approx(-through(b, a, -0.7, 0.4), rel=1e-12)


def test_a_faces_density_is_its_own_up_to_twice_the_upwind_one_and_never_three_times():
    found = [fluxes.limited_density(Dual(face), Dual(5.0)).value for face in (9.0, 10.001, 15.0, 1e9)]
    assert found == pytest.approx([9, 10.001, 12.5, 15])


def test_upwinding_starts_as_the_exact_weight_does_and_ends_at_one():
    assert fluxes.upwinding(Dual(1e-3)).value == pytest.approx(1 / np.tanh(5e-4) - 2e3, rel=1e-5)
    assert fluxes.upwinding(Dual(-1e9)).value == pytest.approx(-1)


def test_conduction_is_limited_to_its_share_of_free_streaming():
    physics, most = Physics.of(NOMINAL | {"flux_limit": 0.2}), 0.2 * 3 * 50 * np.sqrt(50 / ELECTRON_MASS)
    found = [fluxes.flux_limited(Dual(share * most), Dual(3.0), Dual(50.0), physics).value for share in (1e-4, 1, 1e4)]
    assert found == pytest.approx(most * np.array([1e-4, 0.5**0.5, 1]))
