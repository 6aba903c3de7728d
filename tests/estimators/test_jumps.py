import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators import jumps
from support import LEVELS, assert_holds, ensemble_of

EVERY = np.ones((100, 1), bool)


def test_a_gap_is_seldom_clear_by_chance():
    values = np.random.default_rng(0).normal(size=(100, 1000))
    # Each gap is clear once in 256 times, and only the outermost two on each side can be that wide.
    assert np.mean(jumps.widest_clear_gap(values) > jumps.LEAST_HEIGHT) <= 4 / 256
    assert jumps.widest_clear_gap(values / 100 + (values > 0.5)) == pytest.approx(np.ones(1000), abs=0.01)


def test_a_change_stands_apart_only_outside_the_tails():
    changes = 5 + np.r_[np.linspace(-0.1, 0.1, 99), 0.6][:, None]
    assert jumps.change_that_stands_apart(changes, EVERY) == pytest.approx(0.6, abs=0.002)
    assert jumps.change_that_stands_apart(changes, changes < 5.5) == 0
    assert jumps.change_that_stands_apart(np.minimum(changes, 5.4), EVERY) == 0


@pytest.mark.parametrize(("large", "expected"), [(1, 0), (3, 4)])
def test_errors_dwarf_the_rest_when_more_than_one_in_fifty_do(large, expected):
    errors = np.r_[np.full(large, -2.0), np.full(100 - large, 0.1)][:, None]
    assert jumps.error_that_dwarfs_the_rest(errors, EVERY, np.full(100, 0.01)) == expected


@pytest.mark.parametrize("slope", [0.3, 3], ids=["with a gap in its values", "with none"])
def test_a_jump_that_each_level_moves_is_covered(slope):
    def solve(x, level):
        error = 0.15 * 3.0**-level
        return (x[:, 0] + x[:, 1] > 1 + error) + slope * x[:, 2] * (1 + error / 10)

    ensembles = (ensemble_of(solve, seed, LEVELS, x=uq.Uniform(low=0, high=1, size=3)) for seed in range(8))
    assert_holds([uq.mlmc(ensemble, budget=2500)["y"] for ensemble in ensembles], 0.5 + slope / 2, widest=6)
