import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from intervals import assert_calibrated
from neptune_kernels.problems import Borehole, LogNormalDiffusion
from neptune_uq.designs import design_named
from support import NORMAL, TEXTBOOK, UNIT, assert_holds, covered, ensemble_of, linear, shown

DESIGNS = ["random", "lhs", "sobol", "halton", "hammersley", "faure", "lattice"]


def test_stopping_on_a_heavy_tailed_output_keeps_its_coverage():
    model = LogNormalDiffusion()
    assert_holds([uq.mc(uq.Ensemble(model, seed=seed), atol=0.09)["y"] for seed in range(15)], model.mean, widest=6)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_is_uniform_and_gives_honest_intervals(design):
    runs = [uq.mc(linear(seed), samples=256, design=design, control_variate=False)["y"] for seed in range(50)]
    assert covered([run.interval for run in runs], 1.5) >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 50)
    # Random points give 1.96 sqrt(5 / 12 / 256) = 0.079, and the others must halve it.
    assert np.mean([run.sampling_error for run in runs]) < (0.085 if design == "random" else 0.04)
    points = design_named(design, 64).points
    assert np.array_equal(points(1, 0, 64, 3)[17:40], points(1, 17, 40, 3))


def test_the_textbook_interval_is_as_wide_as_its_errors():
    assert_calibrated([uq.mc(linear(seed), samples=64, **TEXTBOOK)["y"].interval for seed in range(300)], 1.5)


def test_the_control_variate_is_unbiased_for_correlated_truncated_and_discrete_inputs():
    inputs = {"a": uq.Normal(mean=0, std=1, low=0), "n": uq.Integer(low=1, high=3), "correlation": {("a", "n"): 0.6}}
    runs = [uq.mc(ensemble_of(lambda a, n: a + n, seed, **inputs), samples=100)["y"] for seed in range(12)]
    assert_holds(runs, 2 + np.sqrt(2 / np.pi))


def test_a_statistic_drives_the_allocation():
    result = uq.mc(ensemble_of(lambda a: a, a=NORMAL), statistics=["quantile 0.95", "density"], rtol=0.1)
    assert result.converged and result["y"]["quantile 0.95"].error <= 0.17
    density = result["y"]["density"]
    assert density.value == pytest.approx(stats.norm.pdf(density.at), abs=0.06)
    assert "quantile 0.95" in shown(result)


def test_rtol_on_a_zero_mean_suggests_atol():
    result = uq.mc(ensemble_of(lambda a: a, a=NORMAL), rtol=0.01, control_variate=False)
    assert not result.converged and "atol" in result.notes[0]


def test_failures_that_hide_a_region_stop_the_run_or_widen_the_interval():
    def solve(x):
        return np.where(x > 0.8, np.nan, x)

    with pytest.raises(uq.ModelFailures, match=r"Failures have x in \[0\.8"):
        uq.mc(ensemble_of(solve, x=UNIT), samples=500)
    result = uq.mc(ensemble_of(solve, max_failed=0.5, x=UNIT), samples=500)
    assert covered([result["y"].interval], 0.5) and result.failed > 50


def test_a_few_runs_of_a_smooth_output_beat_the_plain_mean_of_sobol_points():
    problem = Borehole()
    exact = uq.sparse_grid(uq.Ensemble(problem), level=4)["y"].mean
    ours, plain = (
        [uq.mc(uq.Ensemble(problem, seed=seed), samples=32, control_variate=on)["y"] for seed in range(12)]
        for on in (True, False)
    )
    errors = [np.linalg.norm([run.mean - exact for run in runs]) for runs in (ours, plain)]
    assert errors[0] < errors[1] / 3
    assert_holds(ours, exact, widest=15)


def test_held_out_runs_are_not_given_away_by_their_neighbours_in_many_inputs():
    slopes = 1 / np.arange(1, 101)
    ensembles = (ensemble_of(lambda x: x @ slopes, seed, x=uq.Uniform(low=0, high=1, size=100)) for seed in range(5))
    runs = [uq.mc(ensemble, samples=32)["y"]["std"] for ensemble in ensembles]
    # Held out one by one, they put the standard deviation 15% too low.
    assert np.mean([run.value for run in runs]) == pytest.approx(np.sqrt(slopes @ slopes / 12), rel=0.08)


def test_a_skewed_input_is_covered_by_visiting_its_tail():
    runs = [
        uq.mc(ensemble_of(lambda a, b: np.exp(2 * a) + b, s, a=NORMAL, b=NORMAL), samples=64)["y"] for s in range(15)
    ]
    assert covered([run.interval for run in runs], np.exp(2)) >= 13 / 15
    # The plain mean of as many random runs has a standard error of 6.8.
    assert np.median([run.sampling_error for run in runs]) < 6.8 / 2


def test_an_even_tables_mean_is_not_moved_by_a_fits_noise():
    a = (np.arange(50) + 0.5) / 50
    assert uq.mc(uq.Samples(uq.Inputs(a=UNIT), a, {"y": 1.0 * (a > 0.7)}))["y"].mean == pytest.approx(0.3, abs=1e-12)
