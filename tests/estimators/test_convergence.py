import numpy as np
import pytest

from neptune_uq.core.fidelity import Fidelity
from neptune_uq.estimators.convergence import BIAS_SAFETY, Difference, mean_rate, refinements, remaining_bias


def ladder(means, noise=0.0):
    return [Difference(np.array([mean]), np.array([noise]), np.array([2 * mean**2 + noise])) for mean in means]


@pytest.mark.parametrize("order", [1, 2])
def test_the_bias_is_the_rest_of_the_geometric_series_with_its_margin(order):
    differences = ladder(2.0 ** (-order * np.arange(4)))
    rest = sum(2.0 ** (-order * level) for level in range(4, 60))
    assert mean_rate(differences) == pytest.approx(order)
    assert np.ravel(remaining_bias(differences, False)) == pytest.approx([BIAS_SAFETY * rest] * 2 + [0])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bias_of_known_sign_runs_from_zero_to_the_same_far_end(sign):
    size, sure, centre = remaining_bias(ladder(sign * 4.0 ** -np.arange(3)), True)
    assert size == sure == sign * centre == pytest.approx(BIAS_SAFETY / 48 / 2)


@pytest.mark.parametrize(("means", "noise"), [([1, -0.25, 0.0625], 0), ([1, 0.25, 0.0625], 0.04**2)])
def test_a_sign_that_alternates_or_is_lost_in_noise_leaves_both_sides_open(means, noise):
    differences = ladder(means, noise)
    assert np.array_equal(remaining_bias(differences, True), remaining_bias(differences, False))


def test_a_last_mean_that_vanishes_by_chance_does_not_hide_the_bias():
    assert remaining_bias(ladder([1, 0.5, 0.25, 0.0]), True).size == pytest.approx(BIAS_SAFETY * 0.125)


def test_means_within_their_noise_are_no_sure_bias():
    bias, sure, _ = remaining_bias(ladder([0.1, 0.05, 0.025], noise=0.01), True)
    assert bias > 0 and sure == 0


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ([{"n": 17}, {"n": 33}, {"n": 65}], 3),
        ([{"dt": 0.1}, {"dt": 0.05}, {"dt": 0.025}], 3),
        ([{"grid": [4, 8]}, {"grid": [8, 16]}, {"grid": [16, 32]}], 3),
        ([{"dim": 1, "n": 32}, {"dim": 2, "n": 8}, {"dim": 2, "n": 16}, {"dim": 2, "n": 32}], 3),
        ([{"n": 3}, {"n": 4}, {"n": 5}], 0),
        ([{"n": 8}, {"n": 16}, {"n": 100}], 0),
        ([{"n": 8}, {"n": 16}], 0),
    ],
)
def test_which_settings_plainly_refine(settings, count):
    assert refinements([Fidelity(own) for own in settings], None) == count
