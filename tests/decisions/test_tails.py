import numpy as np
import pytest
from scipy import stats

from neptune_uq.decisions.goals import Constraint, DesignQuantity, verdict_on
from neptune_uq.decisions.tails import aimed_at, in_the_tail

# An even sample of a normal that is shifted to 3, with the masses that make it a standard one.
Y = 3 + stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
MASSES, TAIL = np.exp(4.5 - 3 * Y) / 4000, stats.norm.sf(3)


@pytest.mark.parametrize("side", [1, -1])
def test_a_far_quantile_has_woodruffs_interval(side):
    found = in_the_tail(side * Y, MASSES, side, TAIL)
    reach = 1.96 * np.sqrt((np.exp(9) * stats.norm.sf(6) - TAIL**2) / 4000)
    assert found.value == pytest.approx(3 * side, abs=1e-4)
    assert sorted(side * np.array(found.interval)) == pytest.approx(
        stats.norm.isf([TAIL + reach, TAIL - reach]), abs=2e-4
    )


def test_the_mean_beyond_it_has_the_error_of_its_excess():
    found = in_the_tail(Y, MASSES, 1, TAIL, beyond=True)
    excess = stats.norm.pdf(3) / TAIL - 3
    square = stats.norm.expect(lambda y: (y - 3) ** 2 * np.exp(4.5 - 3 * y), lb=3) / TAIL**2
    reach = 1.96 * np.sqrt((square - excess**2) / 4000)
    assert found.interval == pytest.approx((3 + excess - reach, 3 + excess + reach), abs=1e-4)
    assert found.error == pytest.approx(reach, rel=0.01)


def test_draws_that_do_not_reach_the_tail_leave_it_open():
    assert [in_the_tail(Y, np.full(4000, 1 / 4000), 1, tail).interval[1] == np.inf for tail in (2e-4, 3e-4)] == [
        True,
        False,
    ]


def test_a_proposal_is_centred_on_the_tail():
    found = aimed_at(lambda z: 1e6 + 50 * z[:, 0], 2, 1e-4, 2000, np.random.default_rng(0))
    assert found.means[0] == pytest.approx([stats.truncnorm(stats.norm.isf(1e-4), np.inf).mean(), 0], abs=0.25)


def test_a_chance_is_the_quantile_on_its_own_side_and_only_a_far_one_is_aimed_at():
    bounds = [
        {"at_most": 0.0, "probability": 0.99},
        {"at_least": 2.0, "probability": 0.9},
        {"at_most": 1, "probability": 0.8},
    ]
    found = [DesignQuantity(Constraint(quantity="y", **keys).measured, []).rare for keys in bounds]
    assert (
        found == [pytest.approx((1, 0.01)), pytest.approx((-1, 0.1)), None]
        and not DesignQuantity("cvar 0.01 of y", []).rare
    )
    assert [verdict_on(excess, 0.1) for excess in [(-1, 0), (0, 0.05), (0.1, 1), (0.11, 0.11)]] == [
        "met",
        *["undecided"] * 2,
        "violated",
    ]


def test_a_fits_error_can_shift_a_mean_and_stretch_a_spread():
    band = np.array([-1.0, 0, 1])[:, None] / 2 + [2, 2, 6, 6]
    assert DesignQuantity("y", []).within(band, None) == pytest.approx([3.5, 4, 4.5])
    assert DesignQuantity("std of y", []).within(band, None) == pytest.approx(np.array([1.5, 2, 2.5]) * (4 / 3) ** 0.5)
