import numpy as np
import pytest

from neptune_kernels.plasma.diagnostics import _parabolic_peak, toroidal_peak


def test_the_peak_of_a_parabola_is_exact_and_that_of_a_rising_curve_is_its_end():
    r = np.array([0.0, 1, 1.5, 3, 7])
    assert _parabolic_peak(r, 9 - 2 * (r - 1.9) ** 2) == pytest.approx(9)
    assert _parabolic_peak(r, r**2) == 49 and _parabolic_peak(r, 9 - (r + 1) ** 2) == pytest.approx(8)


@pytest.mark.parametrize("planes", [4, 6])
def test_the_peak_between_planes_is_that_of_the_harmonics_that_they_hold(planes):
    def around(angle):
        return 2 + np.cos(angle - 0.6) + 0.2 * np.cos(2 * angle)

    angles, at_planes = np.linspace(0, 2 * np.pi, 9999), around(2 * np.pi * np.arange(planes) / planes)
    x, tilt = {"target_tilt": 0.3}, 1 - 0.3 * np.sin(angles)
    assert toroidal_peak(x, at_planes, in_logarithms=False) == pytest.approx(max(around(angles) * tilt), rel=2e-4)
    assert toroidal_peak(x, np.exp(at_planes)) == pytest.approx(max(np.exp(around(angles)) * tilt), rel=2e-4)
