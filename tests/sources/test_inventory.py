import numpy as np
import pytest

import neptune_uq as uq
from support import TEXTBOOK, UNIT, covered


def counting(calls, seed=0, output=None, **inputs):
    def solve(x):
        calls.append(x["a"])
        return {"y": np.exp(x["a"]) + np.abs(x["b"] - 0.3)}

    return uq.Ensemble(solve, uq.Inputs(**{"a": UNIT, "b": UNIT} | inputs), seed=seed, output=output, workers=0)


@pytest.mark.parametrize("method", [uq.mc, uq.surrogate, uq.pce, uq.kriging, uq.mars])
@pytest.mark.parametrize("design", ["sobol", "lhs", "random"])
def test_forty_runs_count_towards_fifty(method, design):
    ensemble = counting(calls := [])
    ensemble.sample(40)
    method(ensemble, samples=50, design=design)
    assert len(calls) == 50


def test_a_wider_input_is_topped_up_where_the_runs_fall_short():
    ensemble = counting(calls := [])
    uq.mc(ensemble, samples=64)
    wider = ensemble.using(inputs=ensemble.inputs.replace(a=uq.Uniform(low=0, high=1.1)))
    found = uq.mc(wider, samples=64)["y"]
    assert len(calls) <= 64 + 16 and np.mean(np.array(calls[64:]) > 1) > 0.6
    assert covered([found.interval], np.expm1(1.1) / 1.1 + 0.29) and found.sampling_error < 0.01


def test_the_textbook_method_counts_other_random_draws_and_nothing_else():
    ensemble = counting(calls := [])
    ensemble.sample(30, purpose="another step")
    uq.mc(ensemble, samples=64, control_variate=False)
    assert uq.mc(ensemble, samples=50, **TEXTBOOK).groups[0].samples == 50 and len(calls) == 30 + 64 + 20


def test_a_methods_own_runs_do_not_hide_those_stored_after_them():
    ensemble = counting(calls := [])
    uq.mc(ensemble, samples=32)
    ensemble.sample(32)
    assert uq.mc(ensemble, samples=64).groups[0].samples == 64 == len(calls)


def test_fewer_samples_than_are_stored_run_nothing():
    ensemble = counting(calls := [])
    uq.pce(ensemble, samples=40)
    assert uq.pce(ensemble, samples=25).evaluations == 25 and len(calls) == 40


def test_runs_of_an_input_that_has_become_discrete_count_for_nothing():
    ensemble = counting(calls := [])
    uq.mc(ensemble, samples=32, **TEXTBOOK)
    uq.mc(ensemble.using(inputs=ensemble.inputs.replace(a=uq.Categorical(values=[0.25, 0.5]))), samples=32, **TEXTBOOK)
    assert len(calls) == 64


def test_an_output_whose_shape_changes_with_the_fidelity_is_refused():
    model = uq.Model(lambda x, n: {"y": np.full(n, x["a"])}, fidelities=[{"n": 2, "cost": 1}, {"n": 4, "cost": 2}])
    with pytest.raises(uq.StudyError, match=r"\(2,\) at n ?= ?2, and \(4,\) at"):
        uq.mlmc(uq.Ensemble(model, uq.Inputs(a=UNIT)), budget=200, **TEXTBOOK)
