import numpy as np
import pytest

import neptune_uq as uq
from intervals import assert_calibrated
from neptune_kernels.problems import GFunction, Ishigami
from neptune_uq.core.errors import StudyError
from support import NORMAL, UNIT, covered, ensemble_of, linear, shown


def repeated(design, seeds):
    runs = [uq.sobol(linear(seed), samples=256, design=design)["y"] for seed in range(seeds)]
    return [run.first_order_interval["a"] for run in runs], [run.total_interval["b"] for run in runs]


@pytest.mark.parametrize("design", ["random", "lhs"])
def test_intervals_are_as_wide_as_the_errors(design):
    first, total = repeated(design, 60)
    assert_calibrated(first, 0.2)
    assert_calibrated(total, 0.8)


@pytest.mark.parametrize("design", ["sobol", "halton", "hammersley", "faure", "lattice"])
def test_even_designs_have_intervals_as_wide_as_their_errors_too(design):
    problem = Ishigami()
    runs = [uq.sobol(uq.Ensemble(problem, seed=seed), samples=256, design=design)["y"] for seed in range(30)]
    assert_calibrated([run.first_order_interval["x2"] for run in runs], problem.first_order["x2"])
    assert_calibrated([run.total_interval["x1"] for run in runs], problem.total["x1"])


def test_the_g_function():
    problem = GFunction()
    result = uq.sobol(uq.Ensemble(problem), samples=8192)
    # The half-width that random draws would have for the smaller indices.
    assert result["y"].first_order == pytest.approx(problem.first_order, abs=0.012)
    assert result["y"].total == pytest.approx(problem.total, abs=0.012)
    assert "depends most on x1" in shown(result)


def test_a_budget_is_kept_and_a_missed_tolerance_is_reported():
    assert uq.sobol(linear(), budget=403).evaluations == 400
    result = uq.sobol(linear(), atol=1e-3, budget=2000)
    assert not result.converged and result.evaluations <= 2000 and "short of atol" in result.notes[0]
    for keys, message in [
        ({"samples": 64, "atol": 0.1}, "not both"),
        ({"samples": 64, "budget": 100}, "takes 256 runs"),
        ({"samples": 3}, "at least 4"),
    ]:
        with pytest.raises(StudyError, match=message):
            uq.sobol(linear(), **keys)


def test_a_surrogate_is_sampled_by_its_own_seed():
    fit = uq.pce(linear(), samples=20)
    first, again, other = (uq.sobol(fit, samples=64, seed=seed, outputs="y")["y"].total for seed in (1, 1, 2))
    assert first == again != other


def test_a_fit_that_explains_nothing_is_not_called_a_constant():
    a, b, hidden = np.random.default_rng(0).random((3, 100))
    result = uq.sobol(uq.Samples(uq.Inputs(a=UNIT, b=UNIT), np.c_[a, b], {"y": hidden}))
    assert "too poor to rank" in result.headline()[0] and "constant" not in repr(result)


def test_groups_second_order_and_a_tolerance():
    problem = Ishigami()
    found = uq.sobol(uq.Ensemble(problem), atol=0.02, second_order=True)["y"]
    assert found.second_order["x1"]["x3"] == pytest.approx(problem.total["x3"], abs=0.03)
    grouped = uq.sobol(uq.pce(uq.Ensemble(problem), samples=200), groups={"odd": ["x1", "x3"]})["y"]
    assert grouped.first_order["odd"] == pytest.approx(problem.total["x1"], abs=1e-3)


@pytest.mark.parametrize("others", [1, 10])
def test_a_skewed_output_s_intervals_hold_where_a_tolerance_stops_them(others):
    own, inputs = np.exp(0.64) * np.expm1(0.64), {"a": NORMAL, "b": uq.Normal(mean=0, std=1, size=others)}
    models = (ensemble_of(lambda a, b: np.exp(0.8 * a) + b[:, 0], seed, **inputs) for seed in range(40))
    runs = [uq.sobol(model, atol=0.05)["y"] for model in models]
    intervals = [[run.total_interval["b"], run.first_order_interval["b"]] for run in runs]
    assert covered(np.concatenate(intervals), 1 / (1 + own)) >= 0.9
    assert np.ptp(intervals, axis=-1).max() <= 2 * 0.05


@pytest.mark.parametrize("method", [uq.sobol, uq.morris])
def test_runs_that_come_in_sets_are_not_taken_for_draws(method, tmp_path):
    with uq.Ensemble(linear().model, linear().inputs, output=tmp_path) as ensemble:
        method(ensemble, samples=16)
        assert uq.mc(ensemble, samples=40).evaluations == 40
    assert len(uq.Archive(tmp_path).samples()) == 40
