from dataclasses import replace

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.designs.placement import DEFENSIVE_SHARE
from neptune_uq.sources.strata import TOP_UP, Pool, Stratum, sobol_blocks
from support import UNIT

WIDE, GROUP = uq.Inputs(a=uq.Uniform(low=0, high=2)), (Fidelity({}),)


def stratum(x, design="random", replicate=0, **fields):
    return replace(Stratum.of([uq.Samples(WIDE, x, {"y": np.array(x)})], GROUP, design, replicate), **fields)


OLD = stratum(np.linspace(0.05, 0.95, 10), origin=uq.Inputs(a=UNIT))


def test_runs_drawn_for_half_the_range_and_for_all_of_it_share_by_the_balance_heuristic():
    pool = Pool(WIDE, GROUP, (OLD, stratum([0.2, 0.7, 1.2, 1.7])))
    assert pool.masses == pytest.approx([1 / 24] * 12 + [1 / 4] * 2) and pool.worth == pytest.approx(
        2 / (1 / 24 + 1 / 4)
    )
    assert pool.samples({})[0].weights == pytest.approx(14 * pool.masses) and Pool(WIDE, GROUP, (OLD,)).worth == 0


def test_a_top_up_lies_where_the_old_runs_fall_short():
    pool = Pool(WIDE, GROUP, (OLD, stratum([0.5, 1.1, 1.3, 1.6, 1.9], TOP_UP)))
    expected = [20 + 5 * DEFENSIVE_SHARE, 5 * (2 - DEFENSIVE_SHARE)]
    assert pool.density(np.array([[0.5], [1.5]])) == pytest.approx(expected)
    assert pool.masses[-2:] == pytest.approx(1 / 5) and pool.masses[10] == pytest.approx(DEFENSIVE_SHARE / expected[0])


def test_runs_count_by_their_worth_and_those_that_may_only_be_fitted_for_nothing():
    pool = Pool(WIDE, GROUP, (stratum([0.1, 0.2], worth=3.0), stratum([0.3, 0.4]), stratum([0.5], worth=0.0)))
    assert pool.worth == 8 and list(8 * pool.masses) == [3, 3, 1, 1, 0] and len(pool.samples({})[0]) == 4
    assert pool.has_focused_runs and pool.thinned(2).x()[:, 0].tolist() == [0.1, 0.3, 0.5]


def test_blocks_are_replicates_or_stretches_of_a_sobol_sequence_and_never_random_runs():
    def blocks(*strata):
        found = Pool(WIDE, GROUP, (stratum([0.1] * 3), *strata)).blocks()
        return found if found is None else found.tolist()

    assert blocks(*(stratum([0.1] * 2, "lhs-2", k) for k in range(8))) == list(range(3, 20, 2))
    assert blocks(*(stratum([0.1] * 2, "lhs-2", k) for k in range(7))) is blocks(stratum([0.1] * 31, "sobol")) is None
    assert blocks(stratum([0.1] * 32, "sobol")) == list(range(3, 36, 4)) and list(sobol_blocks(1000)[:2]) == [0, 32]
