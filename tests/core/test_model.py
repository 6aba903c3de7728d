import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.model import seconds_in
from neptune_uq.core.streams import Stream
from support import UNIT

INPUTS = uq.Inputs(a=UNIT)


def solve(x, cells=1):
    return {"y": x["a"] / cells}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"solver": 3}, "not int"),
        ({"max_failed": 5}, "a share between 0 and 1"),
        ({"retries": -1}, "0 or more"),
        ({"timeout": "soon"}, "not a duration"),
        ({"axes": {"cells": [1]}, "fidelities": [{"cells": 1}]}, "not both"),
        ({"axes": {"cells": []}}, "at least one value"),
        ({"fidelities": [4]}, "a table of settings"),
        ({"fidelities": [{"cells": 1, "cost": 0}]}, "cost = 0 must be a positive number"),
        ({"fidelities": [{"cells": 1}, {"cells": 1}]}, "listed twice"),
        ({"fidelities": [{"ranks": 2}]}, "needs a model with a `comm`"),
        ({"batch": {"scheduler": "local", "time": 9, "jobs": 0}}, "jobs = 0 must be a whole number"),
    ],
)
def test_a_model_that_cannot_run_is_refused(keys, message):
    keys = {"solver": solve} | keys
    with pytest.raises(uq.StudyError, match=message):
        uq.Model(keys.pop("solver"), **keys)


@pytest.mark.parametrize("duration", [5430, "5430", "1h 30m 30s", "90.5 min", "01:30:30"])
def test_a_duration_may_be_written_in_any_usual_way(duration):
    assert seconds_in(duration) == 5430


def test_a_solver_that_takes_a_whole_group_is_called_once_a_sample():
    class Solver:
        def __call__(self, x, cells):
            raise AssertionError

        def solve_group(self, x, group):
            return [solve(x, **settings) for settings in group]

    ensemble = uq.Ensemble(uq.Model(Solver(), fidelities=[{"cells": 2}, {"cells": 4}]), INPUTS)
    (rows,) = ensemble.run({Stream(ensemble.fidelities): 3}).values()
    assert np.array_equal(rows.members[0]["y"], 2 * rows.members[1]["y"]) and rows.ok.all()


@pytest.mark.parametrize(
    ("returned", "vectorized", "message"),
    [(1.5, False, "returned float, not a dict"), ({"y": np.ones(7)}, True, r"has shape \(7,\) for 1 samples")],
)
def test_what_is_no_set_of_outputs_fails_its_sample(returned, vectorized, message):
    with pytest.raises(uq.ModelFailures, match=message):
        uq.sample(uq.Ensemble(uq.Model(lambda x: returned, vectorized=vectorized), INPUTS), samples=3)


def test_a_vectorised_model_may_return_one_number_for_all_its_samples():
    assert list(uq.Ensemble(uq.Model(lambda x: {"y": 2}, vectorized=True), INPUTS).sample(3)["y"]) == [2, 2, 2]
