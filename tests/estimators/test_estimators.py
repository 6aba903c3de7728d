import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import neptune_uq as uq
from neptune_kernels.problems import EuropeanCall, ExponentialPlate, IshigamiEnsemble, LogNormalDiffusion, Monomials
from neptune_uq.designs import design_named
from neptune_uq.estimators.schemes import acv_scheme, blue_scheme, mfmc_scheme, plain_scheme
from neptune_uq.estimators.statistics import statistic_named
from neptune_uq.numerics.moments import Moments
from support import NORMAL, UNIT, covered, ensemble_of, linear, shown

DIFFUSION = LogNormalDiffusion(modes=4, levels=4, sigma=0.5)
DESIGNS = ["random", "lhs", "sobol", "halton", "hammersley", "faure", "lattice"]
LEVELS = [{"level": level, "cost": 4**level} for level in range(4)]


def plate(seed):
    return uq.Ensemble(uq.Model(ExponentialPlate, axes={"ns": [2, 4, 8, 16, 32], "nt": [2, 4, 8, 16, 32]}), seed=seed)


@pytest.mark.parametrize("control_variate", [False, True])
def test_mlmc_interval_covers_the_exact_mean(control_variate):
    runs = [uq.mlmc(uq.Ensemble(DIFFUSION, seed=s), rtol=0.02, control_variate=control_variate) for s in range(400)]
    assert all(run.converged for run in runs)
    assert 0.92 <= covered([run["y"].interval for run in runs], DIFFUSION.mean) <= 0.99


def test_the_interval_holds_the_limit_when_bias_is_nearly_all_of_it():
    def decay(x, *, steps):
        return {"y": (1 - x["rate"] / steps) ** steps}

    model = uq.Model(decay, vectorized=True, fidelities=[{"steps": 8 * 4**k, "cost": 4**k} for k in range(4)])
    inputs = uq.Inputs(rate=uq.Uniform(low=0.5, high=2))
    runs = [uq.mlmc(uq.Ensemble(model, inputs, seed=seed), rtol=0.01)["y"] for seed in range(50)]
    assert all(run.bias > run.sampling_error for run in runs)
    assert covered([run.interval for run in runs], (np.exp(-0.5) - np.exp(-2)) / 1.5) >= 0.95


@pytest.mark.parametrize(
    ("method", "atol", "control_variate"), [(uq.mc, 0.09, False), (uq.mc, 0.09, True), (uq.acv, 0.03, False)]
)
def test_stopping_on_a_heavy_tailed_output_keeps_its_coverage(method, atol, control_variate):
    model = LogNormalDiffusion()
    ensembles = (uq.Ensemble(model, seed=seed) for seed in range(400))
    runs = [method(ensemble, atol=atol, control_variate=control_variate)["y"] for ensemble in ensembles]
    assert covered([run.interval for run in runs], model.mean) >= 0.92


@pytest.mark.parametrize("method", [uq.mc, uq.mlmc, uq.mfmc, uq.acv, uq.mlblue, uq.auto])
def test_predicted_variance_matches_the_spread_of_repeated_runs(method):
    runs = [method(uq.Ensemble(IshigamiEnsemble(), seed=s), budget=300, control_variate=False) for s in range(120)]
    errors = np.array([(run["y"].mean - 2.5) / run["y"].standard_error for run in runs])
    # Three standard errors of a mean and of a standard deviation over 120 runs.
    assert errors.mean() == pytest.approx(0, abs=0.28) and errors.std() == pytest.approx(1, abs=0.2)
    assert max(run.cost for run in runs) <= 300


@pytest.mark.parametrize("index_set", ["adaptive", "total", "full"])
def test_mimc_covers_the_fine_grid_limit(index_set):
    runs = [uq.mimc(plate(seed), rtol=0.02, index_set=index_set, control_variate=False) for seed in range(40)]
    assert all(run.converged for run in runs)
    assert covered([run["y"].interval for run in runs], ExponentialPlate().mean) >= 0.85
    assert "mixed step" in shown(runs[0])


@pytest.mark.parametrize("design", ["random", "sobol"])
def test_many_small_groups_with_long_tails_are_covered(design):
    # Each group's mean usually falls short. Adding their errors in quadrature covers only half of these seeds.
    runs = [uq.mimc(plate(seed), rtol=0.002, design=design) for seed in range(30)]
    assert covered([run["y"].interval for run in runs], ExponentialPlate().mean) >= 0.85


def test_adaptive_mimc_grows_its_set_for_a_tighter_tolerance():
    loose, tight = (uq.mimc(plate(0), rtol=rtol) for rtol in (0.05, 0.002))
    assert tight.converged and len(loose.groups) < len(tight.groups) < 25
    assert tight["y"].mean == pytest.approx(ExponentialPlate().mean, rel=0.003)


def test_allocations_reach_the_reference_values_for_monomials():
    covariance, costs = Monomials().covariance, 10.0 ** np.arange(-4, 1)

    def variance(choose, **options):
        scheme = choose(covariance[None] / covariance[-1, -1], lambda members: costs @ members, **options)
        assert scheme.weights.sum(axis=1)[0] == pytest.approx([0, 0, 0, 0, 1], abs=1e-9)
        return scheme.variance(covariance[None])

    assert variance(plain_scheme) == pytest.approx(6.3131e-2, rel=1e-4)
    # A fidelity must gain 3% to be kept.
    assert 2.9129e-3 <= variance(mfmc_scheme) <= 1.06 * 2.91291e-3
    assert 2.7164e-4 <= variance(blue_scheme) <= 2.8e-4
    assert variance(acv_scheme, independent=False) < variance(mfmc_scheme)
    assert variance(acv_scheme, independent=True) < variance(plain_scheme) / 10


def test_level_statistics_of_the_european_call():
    result = uq.mlmc(uq.Ensemble(EuropeanCall()), budget=3e6, control_variate=False, drop=False)
    levels = [group.outputs["y"] for group in result.groups]
    assert [level.variance for level in levels] == pytest.approx([161.79, 4.4421, 1.0584, 0.27246], rel=0.08)
    assert [level.mean for level in levels[:2]] == pytest.approx([10.204, 0.21143], abs=0.04)
    assert covered([result["y"].interval], 10.450584) and result["y"].rates["beta"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_is_uniform_and_gives_honest_intervals(design):
    runs = [uq.mc(linear(seed), samples=256, design=design, control_variate=False)["y"] for seed in range(200)]
    assert covered([run.interval for run in runs], 1.5) >= 0.9
    assert design == "random" or np.mean([run.sampling_error for run in runs]) < 0.04
    points = design_named(design, 64).points
    assert np.array_equal(points(1, 0, 64, 3)[17:40], points(1, 17, 40, 3))


def test_every_statistic_covers_its_exact_value():
    law = stats.lognorm(0.5)
    exact = {
        "variance": law.var(),
        "std": law.std(),
        "mean + 2 std": law.mean() + 2 * law.std(),
        "probability > 2": law.sf(2),
        "quantile 0.9": law.ppf(0.9),
        "cvar 0.9": law.expect(lb=law.ppf(0.9)) / 0.1,
    }

    def run(seed):
        ensemble = ensemble_of(lambda a, level: np.exp(a / 2) + (3 - level) ** 2 * a / 50, seed, LEVELS, a=NORMAL)
        return uq.mlmc(ensemble, budget=8000, statistics=[*exact, "cdf 1 2"], extrapolate=False, control_variate=False)

    runs = [run(seed)["y"] for seed in range(60)]
    for name, value in exact.items():
        assert covered([run[name].interval for run in runs], value) >= 0.85, name
    assert covered([[end[1] for end in run["cdf"].interval] for run in runs], law.cdf(2)) >= 0.85


def test_a_statistic_drives_the_allocation():
    result = uq.mc(ensemble_of(lambda a: a, a=NORMAL), statistics=["quantile 0.95", "density"], rtol=0.1)
    assert result.converged and result["y"]["quantile 0.95"].error <= 0.17
    density = result["y"]["density"]
    assert density.value == pytest.approx(stats.norm.pdf(density.at), abs=0.06)
    assert "quantile 0.95" in shown(result)


def test_the_control_variate_cuts_the_cost_of_a_smooth_output():
    plain, fitted = (uq.mlmc(uq.Ensemble(DIFFUSION), rtol=0.004, control_variate=on) for on in (False, True))
    assert fitted.cost < plain.cost / 8 and fitted.converged


def test_the_control_variate_is_unbiased_for_correlated_truncated_and_discrete_inputs():
    inputs = {"a": uq.Normal(mean=0, std=1, low=0), "n": uq.Integer(low=1, high=3), "correlation": {("a", "n"): 0.6}}
    runs = [uq.mc(ensemble_of(lambda a, n: a + n, seed, **inputs), samples=400)["y"] for seed in range(40)]
    assert covered([run.interval for run in runs], 2 + np.sqrt(2 / np.pi)) >= 0.85


def test_outputs_and_fields_share_one_set_of_samples():
    def solve(a, b, level):
        return {"v": np.column_stack([b, 10 * b]) * (1 + 4.0**-level - 4.0**-3), "u": a}

    result = uq.mlblue(ensemble_of(solve, 0, LEVELS, a=UNIT, b=UNIT), atol=0.01)
    assert result["u"].mean == pytest.approx(0.5, abs=0.015) and result["v"].mean == pytest.approx([0.5, 5], abs=0.015)
    assert "peaks at" in shown(result)


def test_a_tolerance_out_of_reach_is_not_met():
    result = uq.mlmc(ensemble_of(lambda x, level: x + 2.0**-level, 0, LEVELS, x=UNIT), atol=0.01)
    assert result["y"].mean == pytest.approx(0.625, abs=0.02) and result["y"].bias == pytest.approx(1.25 * 0.125)
    assert not result.converged and "not met" in result.notes[0]


def test_rtol_on_a_zero_mean_suggests_atol():
    result = uq.mc(ensemble_of(lambda a: a, a=NORMAL), rtol=0.01, control_variate=False)
    assert not result.converged and "atol" in result.notes[0]


@pytest.mark.parametrize("method", [uq.mfmc, uq.acv, uq.mlblue, uq.auto, uq.mlmc])
def test_a_useless_cheap_model_is_dropped(method):
    kinds = [{"kind": "noise", "cost": 0.01}, {"kind": "true", "cost": 1}]
    ensemble = ensemble_of(lambda a, b, kind: a if kind == "true" else b, 0, kinds, a=UNIT, b=UNIT)
    result = method(ensemble, budget=2000, control_variate=False)
    assert [group.fidelities for group in result.groups] == [("kind=true",)]
    assert "Dropped kind=noise" in " ".join(result.notes)


def test_failures_that_hide_a_region_stop_the_run_or_widen_the_interval():
    def solve(x):
        return np.where(x > 0.8, np.nan, x)

    with pytest.raises(uq.ModelFailures, match=r"Failures have x in \[0\.8"):
        uq.mc(ensemble_of(solve, x=UNIT), samples=500)
    result = uq.mc(ensemble_of(solve, max_failed=0.5, x=UNIT), samples=500)
    assert covered([result["y"].interval], 0.5) and result.failed > 50


@pytest.mark.parametrize("method", [uq.mlmc, uq.mfmc, uq.mlblue])
def test_sobol_indices_come_from_an_estimators_own_samples(method):
    ensemble = ensemble_of(lambda a, b, level: a + 2 * b + (3 - level) * (a * a + b / 9) / 9, 0, LEVELS, a=UNIT, b=UNIT)
    result = method(ensemble, budget=5000, control_variate=False)
    assert uq.sobol(uq.pce(result))["y"].total == pytest.approx({"a": 0.2, "b": 0.8}, abs=1e-6)


def test_a_surrogate_serves_as_a_cheap_fidelity():
    ensemble = ensemble_of(lambda a, b: np.exp(a + b), a=UNIT, b=UNIT)
    fit = uq.pce(ensemble, samples=12, degree=2)
    view = ensemble.using(fidelities=[{"surrogate": fit, "cost": 1e-4}, {"cost": 1}])
    result = uq.mfmc(view, budget=200, control_variate=False)
    assert result["y"].mean == pytest.approx((np.e - 1) ** 2, abs=0.02) and result["y"].saving > 20


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=40), st.integers(0, 40), st.sampled_from([0, 1e9]))
def test_moments_merge_to_those_of_the_whole(values, cut, offset):
    rows = np.array(values)[:, None] + offset
    merged, whole = Moments.of(rows[:cut]) + Moments.of(rows[cut:]), Moments.of(rows)
    assert merged.mean == pytest.approx(whole.mean, abs=1e-6) and merged.m2 == pytest.approx(
        whole.m2, rel=1e-6, abs=1e-3
    )


@given(st.text("meanstdquil probabyc<>=+-.0159", max_size=24))
def test_any_text_is_a_statistic_or_a_clean_error(text):
    try:
        assert statistic_named(text).label
    except uq.StudyError as error:
        assert "statistic" in str(error)


@pytest.mark.timeout(120)
def test_a_level_on_the_edge_of_paying_is_not_dropped_and_taken_back_for_ever():
    ensemble = uq.Ensemble(LogNormalDiffusion(), seed=352)
    assert uq.mlmc(ensemble, atol=0.012887, extrapolate=False, control_variate=False).converged
