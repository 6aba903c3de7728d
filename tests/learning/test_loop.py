"""The loop is the same for every method, and is tried here through `reliability`."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.rare_events import learnt
from support import NORMAL, covered, ensemble_of

EXACT = stats.norm.expect(lambda b: stats.norm.sf(3 + 0.3 * np.sin(2 * b)))
KEYS = {"output": "y", "above": 3}


def wavy(a, b):
    return a - 0.3 * np.sin(2 * b)


def one_at_a_time(function, **inputs):
    return uq.Ensemble(lambda x: {"y": function(**x)}, uq.Inputs(**inputs), workers=0)


def holds(result, exact=EXACT):
    return covered([result["y"].interval], exact) == 1


def test_a_model_that_is_not_vectorised_is_learnt_by_default():
    result = uq.reliability(one_at_a_time(wavy, a=NORMAL, b=NORMAL), **KEYS)
    assert result.converged and holds(result) and result.evaluations == result["y"].check.runs < 150
    assert uq.reliability(ensemble_of(wavy, a=NORMAL, b=NORMAL), **KEYS)["y"].check is None


def test_a_jump_falls_back_to_direct_sampling_and_says_so():
    ensemble = one_at_a_time(lambda x: 4.0 * (x.sum() > 4) + np.cos(x[0]), x=uq.Normal(mean=0, std=1, size=4))
    result = uq.reliability(ensemble, rtol=0.15, **KEYS | {"above": 2})
    assert result.converged and holds(result, stats.norm.sf(2)) and "sampled directly" in result.notes[0]


def test_too_many_inputs_are_sampled_directly_from_the_start():
    ensemble = one_at_a_time(lambda x: x.sum() / 10, x=uq.Normal(mean=0, std=1, size=100))
    result = uq.reliability(ensemble, output="y", above=1, rtol=0.3, population=100)
    assert "in 100 inputs" in result.notes[0] and result["y"].check is None


@pytest.mark.parametrize("budget", [16, 40, 120])
def test_a_budget_is_kept_and_an_unsure_answer_is_not_converged(budget):
    ensemble = one_at_a_time(lambda a, b: 4.0 * (a + b > 3), a=NORMAL, b=NORMAL)
    result = uq.reliability(ensemble, budget=budget, **KEYS)
    assert result.cost == budget and not result.converged and "Raise the budget" in result.notes[0]
    with pytest.raises(uq.StudyError, match="pays for 10 runs, and it takes at least 16"):
        uq.reliability(ensemble, budget=10, **KEYS)


def test_a_batch_fills_as_many_workers_as_it_says():
    result = uq.reliability(ensemble_of(wavy, a=NORMAL, b=NORMAL), direct=False, batch=128, **KEYS)
    assert result.converged and holds(result) and result.evaluations == 128 * result["y"].check.rounds <= 384


def test_an_earlier_step_s_runs_are_not_paid_for_again():
    ensemble = ensemble_of(wavy, a=NORMAL, b=NORMAL)
    first = uq.reliability(ensemble, direct=False, **KEYS)
    second = uq.reliability(ensemble, direct=False, rtol=0.08, **KEYS)
    assert second["y"].check.stored == first.evaluations > second.evaluations and second.converged and holds(second)


def test_a_cheaper_fidelity_saves_runs_of_the_last():
    def solve(a, b, fine):
        return a - 0.3 * np.sin(5 * b) + (0 if fine else 0.3 + 0.1 * a)

    exact = stats.norm.expect(lambda b: stats.norm.sf(3 + 0.3 * np.sin(5 * b)))
    levels = [{"fine": False, "cost": 0.01}, {"fine": True, "cost": 1}]
    both, alone = (
        uq.reliability(ensemble_of(solve, 0, fidelities, a=NORMAL, b=NORMAL), direct=False, **KEYS)
        for fidelities in (levels, levels[1:])
    )
    assert both.converged and holds(both, exact) and both["y"].check.cheaper and both.cost < 0.6 * alone.cost


def test_runs_that_fail_only_far_out_stop_nothing():
    ensemble = ensemble_of(lambda a, b: np.where(np.abs(b) > 4, np.nan, a), a=NORMAL, b=NORMAL)
    result = uq.reliability(ensemble, output="y", above=2, direct=False)
    assert result.converged and result.failed and result["y"].probability == pytest.approx(stats.norm.sf(2), rel=0.05)


def test_a_resumed_step_runs_nothing_though_its_round_off_differs(tmp_path, monkeypatch):
    def solve(x):
        return {"y": wavy(**x)}

    def run():
        with uq.Ensemble(solve, uq.Inputs(a=NORMAL, b=NORMAL), output=tmp_path, workers=0) as ensemble:
            return uq.reliability(ensemble, **KEYS)

    first, nudged = run(), learnt.far_out
    monkeypatch.setattr(learnt, "far_out", lambda u, index: nudged(u, index) + 1e-12)
    assert run()["y"].probability == first["y"].probability
    assert len(uq.Archive(tmp_path).to_frame()) == first.evaluations


def test_a_region_where_runs_fail_may_be_on_either_side():
    ensemble = ensemble_of(lambda a, b: np.where(a > 3.1, np.nan, a), a=NORMAL, b=NORMAL)
    result = uq.reliability(ensemble, direct=False, budget=150, **KEYS)
    assert holds(result, stats.norm.sf(3)) and result.failed and not result.converged


def test_a_corner_that_no_fit_follows_is_corrected_by_weighted_runs():
    model = one_at_a_time(lambda a, b, c: 3 + min(a - 1.5, b - 1.2, c - 1), a=NORMAL, b=NORMAL, c=NORMAL)
    result = uq.reliability(model, rtol=0.2, **KEYS)
    assert result.converged and holds(result, stats.norm.sf([1.5, 1.2, 1]).prod())
    assert result.evaluations == result["y"].check.runs < 300
