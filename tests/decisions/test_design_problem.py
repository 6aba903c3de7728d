import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.decisions.design_problem import DesignMeasures, DesignProblem
from neptune_uq.decisions.goals import Constraint, DesignQuantity
from neptune_uq.decisions.learnt_design import DesignQuestion
from support import NORMAL, ensemble_of

MIDDLE = np.array([0.5])


def problem_of(*constraints, objective="mean of y"):
    ensemble = ensemble_of(lambda a, d: d + 2 * a, a=NORMAL, d=uq.Uniform(low=2, high=6))
    return DesignProblem.of(ensemble, {"d": (2.0, 6.0)}, objective, None, constraints)


def band(width):
    return lambda x, spread=True: x[:, 1] + 2 * x[:, 0] + width * np.array([[-1], [0], [1]])


def test_designs_and_excesses():
    problem = problem_of(Constraint(quantity="d", at_least=3), Constraint(quantity="std of y", at_most=5))
    assert [problem.design_at(np.array([t]))["d"] for t in (-1, 0.25, 2)] == [2, 3, 6]
    assert problem.excess(np.array([[1, 4, 1], [2, 5, 2], [3, 7, 6]])).tolist() == [
        [1, -4, -4],
        [2, -2, -3],
        [3, -1, 1],
    ]


@pytest.mark.parametrize(
    ("text", "rare"),
    [("quantile 0.1", (-1, 0.1)), ("quantile 0.11", None), ("cvar 0.1", None), ("cvar 0.9", (1, 0.1)), ("std", None)],
)
def test_tails_of_a_tenth_or_less_are_aimed_at(text, rare):
    assert DesignQuantity(f"{text} of y", []).rare == (rare and pytest.approx(rare))


def test_a_fits_error_shifts_a_level_and_stretches_a_spread():
    middle = np.array([1.0, 3, 5, 7])
    ends = middle + np.array([[-0.5], [0], [0.5]])
    assert DesignQuantity("mean of y", []).within(ends, None) == pytest.approx([3.5, 4, 4.5])
    spreads = [np.std(y, ddof=1) for y in ([1.5, 3.5, 4.5, 6.5], middle, [0.5, 2.5, 5.5, 7.5])]
    assert DesignQuantity("std of y", []).within(ends, None) == pytest.approx(spreads)


@pytest.mark.parametrize("side", ["at_most", "at_least"])
def test_measures_hold_a_far_quantile_with_each_error_that_is_named(side):
    problem = problem_of(Constraint(quantity="y", probability=0.9999, **{side: 1}))
    measures = DesignMeasures(problem, 512, {"y": band(0.25)}).aimed(MIDDLE, "test")
    exact = [4, 4 + (2 if side == "at_most" else -2) * stats.norm.ppf(0.9999)]
    plain, fitted, sampled = (measures.values(MIDDLE, *errors) for errors in [(), (True,), (False, True)])
    assert plain == pytest.approx(np.tile(exact, (3, 1)), abs=0.05)
    assert fitted - plain == pytest.approx(np.outer([-0.25, 0, 0.25], [1, 1]))
    assert ((sampled[0] < exact) & (exact < sampled[2]) & (np.ptp(sampled, axis=0) < 0.5)).all()


def test_a_budget_pays_for_the_checks_and_the_aiming_first():
    assert DesignMeasures(problem_of(), 100, {}).designs_within(2000, 3) == 14
    measures = DesignMeasures(problem_of(Constraint(quantity="y", probability=0.99, at_most=1)), 100, {})
    assert measures.designs_within(9000, 3) == measures.designs_within(7000, 3) + 10 < 39
    with pytest.raises(uq.StudyError, match="budget is too little"):
        DesignMeasures(problem_of(), 100, {}).designs_within(899, 3)


class Fit:
    def __init__(self, width, shift=0.0):
        self.band = lambda x, spread=True: band(width)(x) + shift


def test_a_round_runs_between_the_safe_design_and_the_hopeful_one():
    problem, rng = problem_of(Constraint(quantity="mean of y", at_least=4), objective="d"), np.random.default_rng(0)
    question = DesignQuestion(problem, rtol=0.2)
    found = question.assess({"y": Fit(0.5)}, None, None, 200, rng)
    assert [*found.answer.design, found.answer.objective] == pytest.approx([0.625, 4.5], abs=0.02)
    # The two are 1 apart, and the quartiles of the objective 2, to within a fifth over 25 designs.
    assert found.doubt == pytest.approx(1 / 2 / 0.2, rel=0.2)
    # However tight the tolerance, the fit need only be twice as sure as 256 draws are.
    exacting = DesignQuestion(problem, rtol=1e-6).assess({"y": Fit(0.5)}, None, None, 8, rng)
    assert exacting.doubt == pytest.approx(0.5 / (1.96 * 2 / 16 / 2), rel=0.02)
    between = found.candidates[:200, 1]
    assert np.quantile(between, [0, 0.15, 0.5, 0.85, 1]) == pytest.approx([3.5, 3.5, 4, 4.5, 4.5], abs=0.15)
    assert stats.kstest(found.candidates[:, 0], "norm").pvalue > 1e-4 and found.candidates[:, 1].max() < 4.52
    # A fit that is sure of itself is still doubted by half of how far it has moved.
    assert question.assess({"y": Fit(0, -0.5)}, None, found, 8, rng).doubt < 0.1
    assert question.assess({"y": Fit(0, 0.5)}, None, found, 8, rng).doubt == pytest.approx(1 / 2 / 0.2 / 2, rel=0.2)


def test_exploring_covers_the_box_and_the_values_that_matter_are_the_bound_or_the_best():
    question, u = DesignQuestion(problem_of(), 0.1), np.array([[0.25, 0.5], [0.75, stats.norm.cdf(1)]])
    assert question.exploring(u, None) == pytest.approx(np.array([[0, 3], [1, 5]]))
    assert question.targets({"y": np.array([3, np.nan, 2])}) == {"y": 2}
    bounded = DesignQuestion(problem_of(Constraint(quantity="y", at_most=7, probability=0.999)), 0.1)
    assert bounded.targets({"y": np.array([3.0])}) == {"y": 7}
    assert np.abs(bounded.exploring(np.random.default_rng(0).random((40, 2)), None)[:, 0]).max() > 3
