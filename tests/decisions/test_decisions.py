import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import neptune_uq as uq
from neptune_uq.core.expressions import Expression
from support import NORMAL, UNIT, covered, ensemble_of, shown

FOUR_BRANCH = 2.2228e-3
INDEX = stats.norm.isf(1e-6)


def four_branch(a, b):
    bend, along = 3 + 0.1 * (a - b) ** 2, (a + b) / np.sqrt(2)
    return np.minimum(bend - np.abs(along), 7 / np.sqrt(2) - np.abs(a - b))


def plane(seed=0, size=5):
    return ensemble_of(lambda x: x.sum(axis=1) / np.sqrt(size), seed, x=uq.Normal(mean=0, std=1, size=size))


@pytest.mark.parametrize("algorithm", ["form", "sorm", "importance", "subset", "kriging"])
def test_a_linear_limit_state_at_one_in_a_million(algorithm):
    result = uq.reliability(plane(), output="y", above=INDEX, algorithm=algorithm, rtol=0.25)
    assert result["y"].probability == pytest.approx(1e-6, rel=1e-3 if algorithm in ("form", "sorm") else 0.35)
    assert result.converged and "probability that y is above" in shown(result)


def test_sorm_corrects_form_for_curvature():
    ensemble = ensemble_of(lambda a, b: a - 0.1 * b**2, a=NORMAL, b=NORMAL)
    exact = stats.norm.expect(lambda b: stats.norm.sf(3 + 0.1 * b**2))
    form, sorm = (uq.reliability(ensemble, output="y", above=3, algorithm=name)["y"] for name in ("form", "sorm"))
    assert form.reliability_index == pytest.approx(3, abs=1e-3) and sorm.probability == pytest.approx(exact, rel=0.01)


def test_the_default_finds_all_four_branches():
    runs = [
        uq.reliability(ensemble_of(four_branch, s, a=NORMAL, b=NORMAL), output="y", below=0)["y"] for s in range(100)
    ]
    assert covered([run.interval for run in runs], FOUR_BRANCH) >= 0.89
    assert np.mean([run.probability for run in runs]) == pytest.approx(FOUR_BRANCH, rel=0.02)


def test_the_default_holds_in_many_dimensions():
    runs = [uq.reliability(plane(seed, 46), output="y", above=INDEX) for seed in range(15)]
    assert all(run.converged for run in runs) and covered([run["y"].interval for run in runs], 1e-6) >= 0.8


def test_adaptive_kriging_takes_few_runs_on_the_four_branches():
    result = uq.reliability(ensemble_of(four_branch, a=NORMAL, b=NORMAL), output="y", below=0, algorithm="kriging")
    assert result["y"].probability == pytest.approx(FOUR_BRANCH, rel=0.1) and result.evaluations < 120


def test_the_true_model_corrects_a_surrogates_tail():
    ensemble = ensemble_of(lambda a, b: a + 0.004 * a**3, a=NORMAL, b=NORMAL)
    fit = uq.pce(ensemble, samples=50, degree=1)
    found = uq.reliability(fit, output="y", above=3 + 0.004 * 27, ensemble=ensemble)["y"]
    assert found.probability == pytest.approx(stats.norm.sf(3), rel=0.1) != found.check.surrogate_probability


def test_belief_and_plausibility_of_a_monotone_function():
    a = uq.DempsterShafer(intervals=[(0, 1), (1, 3), (2, 4)], masses=[0.5, 0.3, 0.2])
    ensemble = ensemble_of(lambda a, b: a - b, a=a, b=uq.Interval(low=0, high=1))
    result = uq.evidence(ensemble, output="y", above=0.9)
    assert result["y"].focal.tolist() == [[-1, 1], [0, 3], [1, 4]]
    assert (result["y"].belief, result["y"].plausibility) == pytest.approx((0.2, 1)) and "belief 0.2" in shown(result)
    with pytest.raises(uq.StudyError, match='Use the method "evidence"'):
        uq.mc(ensemble, samples=10)


def test_an_interior_extreme_and_fuzzy_cuts():
    ensemble = ensemble_of(lambda a: (a - 0.3) ** 2, a=uq.Fuzzy(low=0, core=1, high=2))
    found = uq.evidence(ensemble, output="y", cuts=2)["y"]
    assert found.focal == pytest.approx(np.array([[0, 1.7**2], [0.2**2, 1.2**2]]), abs=1e-4)


def test_a_probability_box_around_random_inputs():
    box = uq.ProbabilityBox(family="normal", parameters={"mean": (0, 1), "std": 0.6})
    ensemble = ensemble_of(lambda a, b: a + 0.8 * b, a=box, b=NORMAL)
    result = uq.evidence(ensemble, output="y", statistic="probability > 2", samples=4096)
    assert result["y"].bounds == pytest.approx(stats.norm.sf([2, 1]), abs=0.004)
    assert result["y"].box == pytest.approx(stats.norm.ppf(result["y"].levels, [[0], [1]]), abs=0.06) and shown(result)


@pytest.mark.parametrize("estimator", ["mc", "sparse_grid", "mlmc"])
def test_a_quadratic_robust_optimum(estimator):
    levels = [{"level": 0, "cost": 1}, {"level": 1, "cost": 10}]
    ensemble = ensemble_of(lambda d, a, level: (d - 2) ** 2 + d * a + (1 - level) * d, 0, levels, d=1.0, a=NORMAL)
    result = uq.optimise(ensemble, variables={"d": (0.1, 3)}, minimise="mean + 2 std of y", estimator=estimator)
    assert result.design["d"] == pytest.approx(1, abs=0.02) and covered([result.objective.interval], 3)
    assert result.converged and "best design" in shown(result)


def test_chance_and_deterministic_constraints_are_confirmed_on_the_true_model():
    ensemble = ensemble_of(lambda p, q, a: a - p - 2 * q + 0.3 * p**2, p=UNIT, q=UNIT, a=NORMAL)
    constraints = [{"quantity": "y", "at_most": 0, "probability": 0.95}, {"quantity": "q", "at_most": 0.6}]
    fit = uq.pce(ensemble, samples=100, degree=1)
    options = {"variables": {"p": (0, 1), "q": (0, 1)}, "minimise": "p + q", "constraints": constraints}
    result = uq.optimise(fit, **options, ensemble=ensemble)
    assert result.design == pytest.approx({"p": min(np.roots([0.3, -1, 1.644854 - 1.2])), "q": 0.6}, abs=0.01)
    assert result.converged and "true model" in shown(result)
    constraints[0]["at_most"] = -5
    assert not uq.optimise(fit, **options).converged


def test_the_normal_linear_value_of_information():
    def exact(spread):
        return spread * stats.norm.pdf(0.5 / spread) - 0.5 * stats.norm.sf(0.5 / spread)

    runs = ensemble_of(lambda a, b: 0.5 + a + 2 * b, a=NORMAL, b=NORMAL).sample(20_000)
    experiments = {"probe": {"measures": "b", "noise": 2, "readings": 4}}
    result = uq.value_of_information(runs, decisions={"go": "y", "stay": 0}, experiments=experiments)
    worths = result.perfect, result.partial["a"], result.partial["b"], result.sample["probe"]
    assert [w.value for w in worths] == pytest.approx([exact(s) for s in np.sqrt([5, 1, 4, 2])], abs=0.03)
    assert result.best == "go" and "Learning probe" in shown(result)


def test_scenarios_are_reweighted_without_new_runs():
    scenario = uq.Categorical(values=["mild", "harsh"])
    runs = ensemble_of(lambda s, a: np.where(np.asarray(s) == "mild", 1.0, -2.0), s=scenario, a=UNIT).sample(2000)
    result = uq.value_of_information(runs, decisions={"go": "y", "stay": 0}, weights={"s": {"mild": 0.9, "harsh": 0.1}})
    assert (result.expected_utility["go"].value, result.partial["s"].value) == pytest.approx((0.7, 0.2))
    assert result.partial["a"].value < 0.01


@given(st.text("ab012+-*/^()<>., _[]maxlog'", max_size=16))
def test_any_text_is_arithmetic_or_a_clean_error(text):
    try:
        assert np.shape(Expression(text)({"a": 1.0, "b": 2.0})) == ()
    except uq.StudyError as error:
        assert "not arithmetic" in str(error) or "unknown name" in str(error)


def test_an_expression_runs_nothing_else():
    with pytest.raises(uq.StudyError, match="not arithmetic"):
        Expression("__import__('os').getcwd()")
    assert Expression("2^3 - max(a, 4) * (a > 1)")({"a": 2}) == 4
