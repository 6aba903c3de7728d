import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_kernels.problems import EuropeanCall, LogNormalDiffusion
from support import LEVELS, TEXTBOOK, UNIT, assert_holds, covered, ensemble_of

DIFFUSION = LogNormalDiffusion(modes=4, levels=4, sigma=0.5)


def test_the_textbook_interval_covers_the_exact_mean():
    runs = [uq.mlmc(uq.Ensemble(DIFFUSION, seed=seed), rtol=0.03, **TEXTBOOK) for seed in range(100)]
    assert all(run.converged for run in runs)
    assert_holds([run["y"] for run in runs], DIFFUSION.mean, widest=3.5)


def test_the_default_interval_covers_the_exact_mean():
    runs = [uq.mlmc(uq.Ensemble(DIFFUSION, seed=seed), rtol=0.02, extrapolate=False) for seed in range(8)]
    assert all(run.converged for run in runs)
    finest = uq.sparse_grid(uq.Ensemble(DIFFUSION), level=5)["y"].mean
    assert_holds([run["y"] for run in runs], finest)


def test_the_interval_holds_the_limit_when_bias_is_nearly_all_of_it():
    def decay(x, *, steps):
        return {"y": (1 - x["rate"] / steps) ** steps}

    model = uq.Model(decay, vectorized=True, fidelities=[{"steps": 8 * 4**k, "cost": 4**k} for k in range(4)])
    inputs = uq.Inputs(rate=uq.Uniform(low=0.5, high=2))
    runs = [uq.mlmc(uq.Ensemble(model, inputs, seed=seed), rtol=0.01)["y"] for seed in range(10)]
    assert all(run.bias > run.sampling_error for run in runs)
    assert covered([run.interval for run in runs], (np.exp(-0.5) - np.exp(-2)) / 1.5) == 1
    assert all(np.ptp(run.interval) <= 2 * 0.01 * run.mean for run in runs)


def test_level_statistics_of_the_european_call():
    result = uq.mlmc(uq.Ensemble(EuropeanCall()), budget=3e6, **TEXTBOOK, drop=False)
    levels = [group.outputs["y"] for group in result.groups]
    assert [level.variance for level in levels] == pytest.approx([161.79, 4.4421, 1.0584, 0.27246], rel=0.08)
    assert [level.mean for level in levels[:2]] == pytest.approx([10.204, 0.21143], abs=0.04)
    assert covered([result["y"].interval], 10.450584) and result["y"].rates["beta"] == pytest.approx(2, abs=0.1)


def test_the_default_costs_a_small_share_of_the_textbook_method():
    plain, fitted = (uq.mlmc(uq.Ensemble(DIFFUSION), rtol=0.004, **keys) for keys in (TEXTBOOK, {}))
    assert fitted.cost < plain.cost / 8 and fitted.converged


def test_a_tolerance_out_of_reach_is_not_met():
    result = uq.mlmc(ensemble_of(lambda x, level: x + 2.0**-level, 0, LEVELS, x=UNIT), atol=0.01)
    # The finest level has 0.625 and the limit 0.5, which the margin of 1.25 takes further.
    assert result["y"].interval == pytest.approx((0.625 - 1.25 * 0.125, 0.625), abs=1e-3)
    assert not result.converged and "not met" in result.notes[0]


def test_every_statistic_is_moved_towards_its_own_limit():
    exact = {"mean": 0.5, "std": 12**-0.5, "quantile 0.8": 0.8, "cvar 0.8": 0.9, "probability < 0.5": 0.5}
    ensemble = ensemble_of(lambda x, level: x * (1 + 2.0**-level / 4), 0, LEVELS, x=UNIT)
    found = uq.mlmc(ensemble, budget=3000, statistics=list(exact), drop=False)["y"]
    for name, limit in exact.items():
        # A bias b gives the centre 0.625 b, which leaves the limit 0.6 of the half-width from it.
        assert abs(found[name].value - limit) / found[name].error == pytest.approx(0.6, abs=0.25), name


def test_the_textbook_method_allows_for_the_bias_on_both_sides():
    found = uq.mlmc(ensemble_of(lambda x, level: x / 1e6 + 2.0**-level, 0, LEVELS, x=UNIT), atol=0.01, **TEXTBOOK)["y"]
    assert (found.mean, found.bias) == pytest.approx((0.125, 1.25 * 0.125), rel=1e-4)


@pytest.mark.parametrize(("wrong", "groups"), [(0.0, 3), (0.3, 2)])
def test_a_coarse_level_goes_if_its_own_errors_are_all_that_the_next_difference_has(wrong, groups):
    def solve(x, level):
        rough = np.sin(1e5 * x.sum(axis=1))
        return x[:, 0] + 0.1 * np.sin(3e5 * x[:, 1]) + wrong * (level == 0) * rough + 0.003 * level * rough

    ensemble = ensemble_of(
        solve, 0, [{"level": k, "cost": 8**k} for k in range(3)], x=uq.Uniform(low=0, high=1, size=2)
    )
    assert len(uq.mlmc(ensemble, atol=0.006, extrapolate=False).groups) == groups


def test_a_flag_needs_few_runs_of_levels_that_hardly_ever_change_it():
    def solve(x, level):
        return 1.0 * (x.sum(axis=1) > 2 + 16.0**-level / 10)

    exact = stats.norm.sf((2 + 16.0**-3 / 10) / np.sqrt(3))
    ensembles = (ensemble_of(solve, seed, LEVELS, x=uq.Normal(mean=0, std=1, size=3)) for seed in range(4))
    runs = [uq.mlmc(ensemble, atol=0.02, extrapolate=False) for ensemble in ensembles]
    assert all(run.converged and abs(run["y"].mean - exact) < 0.02 for run in runs)
    assert "odds" in runs[0].groups[0].outputs["y"].control_variate
    # With the rule of three for each level on its own, the finest would need 3 / 0.02 runs.
    assert max(run.groups[-1].samples for run in runs) < 3 / 0.02 / 2


@pytest.mark.timeout(120)
def test_a_level_on_the_edge_of_paying_is_not_dropped_and_taken_back_for_ever():
    ensemble = uq.Ensemble(LogNormalDiffusion(), seed=352)
    assert uq.mlmc(ensemble, atol=0.012887, extrapolate=False, **TEXTBOOK).converged


@pytest.mark.parametrize("least", [3, 5])
def test_min_levels_is_how_many_refinements_a_loose_tolerance_uses(least):
    levels = [{"cells": 4 * 2**k, "cost": 2**k} for k in range(6)]
    result = uq.mlmc(
        ensemble_of(lambda a, cells: a + cells**-2.0, 0, levels, a=UNIT), atol=0.3, min_levels=least, drop=False
    )
    assert len(result.groups) == least


@pytest.mark.parametrize(
    ("name", "values", "declared", "extrapolated"),
    [
        ("cells", [8, 16, 32], None, True),
        ("cells", [8, 16, 32], False, False),
        ("model", [0, 1, 2], None, False),
        ("mesh", ["coarse", "medium", "fine"], None, False),
        ("mesh", ["coarse", "medium", "fine"], True, True),
    ],
)
def test_levels_are_refinements_only_if_declared_or_geometric(name, values, declared, extrapolated):
    levels = [{name: value, "cost": 4**k} for k, value in enumerate(values)]
    ensemble = ensemble_of(lambda a, **own: a + 4.0 ** -values.index(own[name]), 0, levels, a=UNIT)
    result = uq.mlmc(ensemble, budget=400, extrapolate=declared)
    assert (result.target == "the fine-grid limit") == extrapolated
    assert result["y"].bias == pytest.approx(1.25 / 16 / 2 * extrapolated)


def test_a_difference_of_pure_noise_over_an_exact_coarse_fit_is_sampled_evenly():
    def solve(a, b, level):
        return a + 2 * b + level * np.sin(999 * a) / 10

    runs = [uq.mlmc(ensemble_of(solve, seed, LEVELS[:2], a=UNIT, b=UNIT), budget=100) for seed in range(10)]
    assert all(np.ptp(run.samples.groups[1].members[0].weights) == 0 for run in runs)
    assert_holds([run["y"] for run in runs], 1.5, widest=5)


def test_levels_that_lie_far_apart_add_nothing_to_the_textbook_interval():
    ensemble = ensemble_of(lambda a, level: (5 + a) * (1 + 2.0**-level), 0, LEVELS, a=UNIT)
    found = uq.mlmc(ensemble, budget=20_000, extrapolate=False, drop=False, **TEXTBOOK)
    # The best allocation's half-width, from each level's standard deviation and cost.
    work = np.array([2, 1 / 2, 1 / 4, 1 / 8]) / np.sqrt(12) @ np.sqrt([1, 5, 20, 80])
    assert found["y"].sampling_error == pytest.approx(1.96 * work / np.sqrt(20_000), rel=0.1)
