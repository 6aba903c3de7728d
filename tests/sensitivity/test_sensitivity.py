import numpy as np
import pytest

import neptune_uq as uq
from neptune_kernels.problems import GFunction, Ishigami
from support import NORMAL, UNIT, covered, ensemble_of, linear, shown

G = GFunction()


def correlated(seed=0):
    return ensemble_of(lambda a, b: a + b, seed, a=NORMAL, b=NORMAL, correlation={("a", "b"): 0.5})


@pytest.mark.parametrize("design", ["random", "lhs", "sobol", "halton", "hammersley", "faure", "lattice"])
def test_pick_freeze_covers_with_each_design(design):
    runs = [uq.sobol(linear(seed), samples=256, design=design)["y"] for seed in range(30)]
    assert covered([run.first_order_interval["a"] for run in runs], 0.2) >= 0.83
    assert covered([run.total_interval["b"] for run in runs], 0.8) >= 0.83


@pytest.mark.parametrize(("method", "samples"), [(uq.sobol, 8192), (uq.fast, 4097)])
def test_the_g_function(method, samples):
    result = method(uq.Ensemble(G), samples=samples)
    assert result["y"].first_order == pytest.approx(G.first_order, abs=0.012)
    assert result["y"].total == pytest.approx(G.total, abs=0.012)
    assert "depends most on x1" in shown(result)


def test_groups_second_order_and_a_tolerance():
    problem = Ishigami()
    found = uq.sobol(uq.Ensemble(problem), atol=0.02, second_order=True)["y"]
    assert found.second_order["x1"]["x3"] == pytest.approx(problem.total["x3"], abs=0.03)
    grouped = uq.sobol(uq.pce(uq.Ensemble(problem), samples=200), groups={"odd": ["x1", "x3"]})["y"]
    assert grouped.first_order["odd"] == pytest.approx(problem.total["x1"], abs=1e-3)


def test_fast_refuses_too_few_points_and_takes_odd_and_even_numbers():
    with pytest.raises(uq.StudyError, match="at least 65"):
        uq.fast(linear(), samples=33)
    for samples in 1000, 1001:
        found = uq.fast(linear(), samples=samples)["y"]
        assert [found.first_order["a"], found.total["b"]] == pytest.approx([0.2, 0.8], abs=0.003)


def test_dependent_inputs_go_to_shapley():
    for method in uq.sobol, uq.fast, uq.morris:
        with pytest.raises(uq.StudyError, match="shapley"):
            method(correlated())
    result = uq.shapley(correlated(), samples=8192)
    assert result["y"].shapley == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.015)
    assert result["y"].variance == pytest.approx(3, rel=0.01) and "Shapley" in shown(result)


def test_shapley_credits_an_input_that_only_shares_information():
    def run(seed):
        ensemble = ensemble_of(lambda a, b, c: a + c, seed, a=NORMAL, b=NORMAL, c=NORMAL, correlation={("a", "b"): 0.8})
        return uq.shapley(ensemble)["y"].shapley_interval["b"]

    assert covered([run(seed) for seed in range(30)], 0.8**2 / 4) >= 0.83


def test_morris_gives_a_linear_models_slopes_and_sees_a_periodic_effect():
    result = uq.morris(linear())
    assert result["y"].mu == pytest.approx({"a": 1, "b": 2}) and result["y"].sigma["a"] < 1e-6
    assert uq.morris(uq.Ensemble(Ishigami()))["y"].total["x2"] > 0.2 and "mu*" in shown(result)


@pytest.mark.parametrize("method", [uq.morris, uq.sobol])
def test_screening_fixes_only_what_is_negligible(method):
    ensemble = ensemble_of(lambda a, b, c, d: a * b + c / 100 + d, a=NORMAL, b=NORMAL, c=NORMAL, d=NORMAL)
    assert method(ensemble, samples=64).screened(ensemble.inputs).fixed == {"c": 0.0}


def test_rank_regression_against_scipy():
    from scipy import stats

    runs = ensemble_of(lambda a, b: np.exp(3 * a) - b, a=UNIT, b=UNIT).sample(300)
    result = uq.rank_regression(runs)
    assert result["y"].rank_correlation["b"] == pytest.approx(stats.spearmanr(runs.x[:, 1], runs["y"])[0])
    precision = np.linalg.inv(np.corrcoef([*runs.x.T, runs["y"]]))
    assert result["y"].partial_correlation["a"] == pytest.approx(
        -precision[0, 2] / np.sqrt(precision[0, 0] * precision[2, 2])
    )
    assert result["y"].rank_variance_explained > 0.95 > result["y"].variance_explained and "ranks explain" in shown(
        result
    )


def test_rank_regression_explains_nothing_of_the_g_function():
    result = uq.rank_regression(uq.Ensemble(G), samples=2000)
    assert not result["y"].reliable and "explains nothing" in result.headline()[0]


def test_derivatives_and_taylor_moments():
    density = uq.Normal(mean=3e19, std=3e18)
    result = uq.local(ensemble_of(lambda n, b: (n / 1e19) ** 2 + 2 * b, n=density, b=UNIT))
    assert result["y"].derivative == pytest.approx({"n": 6e-19, "b": 2}, rel=1e-6, abs=0)
    assert (result["y"].mean, result["y"].std) == pytest.approx((10.09, np.hypot(1.8, 12**-0.5 * 2)), rel=1e-6)
    assert uq.local(correlated())["y"].std ** 2 == pytest.approx(3) and "Taylor" in shown(result)


def test_scans_along_one_input_and_on_a_grid():
    ensemble = ensemble_of(lambda a, b, c: a + 10 * b + 100 * c, a=UNIT, b=UNIT, c=1.0)
    lines = uq.scan(ensemble, points=3)
    assert lines["y"]["b"] == pytest.approx([100.75, 105.5, 110.25]) and "along b" in shown(lines)
    grid = uq.scan(ensemble, ranges={"a": (0, 1), "c": (2, 3)}, points=2, grid=True)
    assert grid["y"]["grid"].tolist() == [[205, 305], [206, 306]] and shown(grid)


@pytest.mark.parametrize("method", [uq.sobol, uq.fast, uq.morris, uq.shapley, uq.rank_regression, uq.local])
@pytest.mark.parametrize("stored", [False, True])
def test_each_method_takes_fields_logs_failures_and_stored_runs(method, stored):
    def solve(a, b):
        y = np.where(a * b > 0.93, np.nan, np.exp(a + 2 * b))
        return {"y": y, "profile": np.c_[y, np.ones(len(y)), 1e-20 * y]}

    ensemble = ensemble_of(solve, a=UNIT, b=UNIT)
    source, options = (
        (ensemble.sample(200), {}) if stored else (ensemble, {} if method is uq.local else {"samples": 256})
    )
    result = method(source, transform="log", **options)
    assert result["y"].ranking == result["profile"].ranking == ("b", "a")
    assert "constant" in shown(result)
