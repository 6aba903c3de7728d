import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.designs import design_named
from neptune_uq.sensitivity.sets import COPIES, Copies, SetDesign
from support import UNIT, ensemble_of

SOBOL = design_named("sobol")


@pytest.mark.parametrize(("start", "stop"), [(0, 40), (5, 7), (13, 39)])
def test_copies_take_turns_and_sets_are_cut_anywhere(start, stop):
    in_turn = np.stack([SOBOL.points(9 + copy, 0, 5, 2) for copy in range(COPIES)], axis=1).reshape(-1, 2)
    assert np.array_equal(Copies(SOBOL).points(9, start, stop, 2), in_turn[start:stop])
    sets = SetDesign("sets", SOBOL, 3, 3, lambda base: base[..., None])
    assert np.array_equal(sets.points(9, start, stop, 1), SOBOL.points(9, 0, 14, 3).reshape(-1, 1)[start:stop])


def test_failed_runs_are_counted_and_the_first_is_placed():
    def solve(a, b):
        runs.extend(a)
        return np.where(np.isin(np.arange(len(runs))[-len(a) :], [4, 7]), np.nan, a + b)

    runs = []
    (note,) = uq.morris(ensemble_of(solve, a=UNIT, b=UNIT), samples=20).notes
    assert f"2 of 60 runs, which failed: runs 4, 7, counting from 0. Run 4 had a = {runs[4]:.6g}, b" in note
