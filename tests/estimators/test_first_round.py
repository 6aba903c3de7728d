import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators.first_round import first_runs, whole_runs
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.plan import Plan, Term


def first(costs, held=None, spent=0, **keys):
    model = uq.Model(lambda x, k: {}, fidelities=[{"k": k} | ({"cost": c} if c else {}) for k, c in enumerate(costs)])
    plan = Plan(terms=tuple(Term.step((fidelity,)) for fidelity in model.fidelities), target="")
    return list(first_runs(plan, Goal(**keys), model, held and np.array(held, float), spent).values())


def test_counts_go_as_one_over_the_root_of_the_cost_between_8_and_256():
    assert first([1, 16, 400, 1600]) == [256, 80, 16, 8]
    assert first([1, 4]) == [32, 8] and first([None] * 6) == [45, 32, 22, 16, 11, 8]
    assert first([1, 16, 400], held=[40, 7, 9]) == [40, 40, 9]


def test_replicates_come_in_powers_of_two():
    assert first([1, 16, 400], design="lhs") == [128, 32, 16]
    assert list(whole_runs(np.array([9, 16]), Goal(design="lhs"), np.ceil)) == [16, 16]


def test_half_of_a_budget_is_kept_back():
    assert first([1, 25], budget=480) == [40, 8] and first([1, 25], budget=300, spent=60) == [20, 4]
    assert first([1, 25], budget=120) == [10, 3] and first([1, 25], budget=78) == [3, 3]
    assert first([1, 25], held=[0, 2], budget=190) == [20, 4]
    with pytest.raises(uq.StudyError, match="which cost 63\\."):
        first([1, 25], held=[0, 1], spent=10, budget=62)
