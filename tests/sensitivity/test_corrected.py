import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.core.samples import GroupSamples, MultiSamples
from neptune_uq.numerics.intervals import MeanUncertainty
from neptune_uq.sensitivity.corrected import _beyond_the_runs
from neptune_uq.surrogates import hierarchy
from neptune_uq.surrogates.blend import Candidate
from neptune_uq.surrogates.learners import ridge
from support import NORMAL, UNIT, covered, ensemble_of

SIGNED = uq.Uniform(low=-(3**0.5), high=3**0.5)
INPUTS = uq.Inputs(a=SIGNED, b=SIGNED)


@pytest.fixture
def planes_only(monkeypatch):
    """A blend that is quick to fit, and whose misses are known."""
    plane = [Candidate("linear", ridge, "physical", slice(0, 1))]
    monkeypatch.setattr(hierarchy, "_candidates", lambda *_: plane)


def drawn(function, count, seed):
    x = INPUTS.from_unit(np.random.default_rng(seed).random((count, 2)))
    return uq.Samples(INPUTS, x, {"y": function(*x.T)})


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-100)])
def test_a_polynomial_has_exact_indices(offset, scale):
    def solve(a, b, c):
        y = offset + scale * (a + 2 * b + 3 * a * b * c + b * c)
        return {"y": y, "profile": np.c_[y, offset + scale * c]}

    fit = uq.surrogate(ensemble_of(solve, a=NORMAL, b=NORMAL, c=SIGNED), samples=40)
    result, effects = uq.sobol(fit), uq.shapley(fit)["y"]
    found = result["y"]
    assert result.route == "corrected surrogate" and found.variance == pytest.approx(15 * scale**2, rel=1e-6, abs=0)
    assert found.total_interval["a"] == pytest.approx((10 / 15,) * 2, abs=1e-7)
    assert found.first_order_interval["b"] == pytest.approx((4 / 15,) * 2, abs=1e-7)
    assert found.second_order["b"]["c"] == pytest.approx(1 / 15, abs=1e-7)
    assert result["profile"].total["c"] == pytest.approx([10 / 15, 1], abs=1e-7)
    assert result["profile"].pooled.total["c"] == pytest.approx(11 / 16, abs=1e-7)
    assert effects.shapley_interval["c"] == pytest.approx((3.5 / 15,) * 2, abs=1e-7)


def test_each_end_of_an_interval_is_calibrated_where_the_fit_is_wrong(planes_only):
    # The plane misses the interaction, which is wholly in a's total index and not at all in its first-order one.
    found = [uq.sobol(drawn(lambda a, b: a + b + a * b / 2, 200, seed))["y"] for seed in range(100, 160)]
    lows, highs = np.array([(f.first_order_interval["a"][0], f.total_interval["a"][1]) for f in found]).T
    for ends, exact, side in (lows, 1 / 2.25, -1), (highs, 1.25 / 2.25, 1):
        # Each end lies about two standard errors out. Sixty seeds know that to within 0.6.
        assert side * (ends.mean() - exact) / ends.std() == pytest.approx(2.1, abs=0.6)


def test_the_runs_correct_a_fit_that_is_biased(monkeypatch, planes_only):
    def shrunk(features, y, weights):
        fit = ridge(features, y, weights)
        return lambda z: fit(z * [0.7, 1])

    monkeypatch.setattr(hierarchy, "_candidates", lambda *_: [Candidate("linear", shrunk, "physical", slice(0, 1))])
    runs = drawn(lambda a, b: a + b, 2000, 0)
    # The fit's own index is 0.33. The gap between the ends is its squared error, 0.045.
    for interval in uq.sobol(runs)["y"].total_interval["a"], uq.shapley(runs)["y"].shapley_interval["a"]:
        assert covered([interval], 0.5) and interval[0] > 0.42 and interval[1] < 0.53


@pytest.mark.parametrize("ladder", [True, False])
def test_levels_whose_misses_add_up_are_covered(planes_only, ladder):
    def level(k):
        return lambda a, b: a + b + (1 + k) * a * b / 4

    coarse, fine = Fidelity({"level": 0}), Fidelity({"level": 1})
    steps = drawn(level(0), 2000, 1), drawn(level(1), 2000, 1)
    order = slice(None, None, 1 if ladder else -1)
    groups = (
        GroupSamples((coarse,), (drawn(level(0), 2000, 0),), {"y": (1.0,)}),
        GroupSamples((coarse, fine)[order], steps[order], {"y": (-1.0, 1.0)[order]}),
    )
    low, high = uq.sobol(MultiSamples(groups))["y"].total_interval["a"]
    # Taken as independent, the misses would put the upper end near 0.54.
    assert 1.25 / 2.25 < high < 0.6 and low > 0.4


def test_shapley_effects_of_correlated_inputs_are_corrected(planes_only):
    ensemble = ensemble_of(
        lambda a, b, c: a + c + a * c / 5, a=NORMAL, b=NORMAL, c=NORMAL, correlation={("a", "b"): 0.8}
    )
    interval = uq.shapley(ensemble.sample(1000))["y"].shapley_interval["b"]
    # b tells 0.64 of a. It gets that if it comes before a, and of the interaction if also after c.
    assert covered([interval], 0.64 * (1 / 2 + 0.04 / 6) / 2.04) and np.ptp(interval) < 0.045


def test_a_logarithm_is_corrected_on_its_own_scale_alone():
    fit = uq.surrogate(ensemble_of(lambda a, b: np.exp(a + 2 * b), a=UNIT, b=UNIT), samples=20, transform="log")
    assert uq.sobol(fit, transform="log")["y"].total_interval["a"] == pytest.approx((0.2, 0.2))
    assert uq.sobol(fit).route == "pick-freeze"


def test_a_tolerance_that_stored_runs_cannot_meet_is_reported():
    result = uq.sobol(drawn(lambda a, b: np.sign(a) + b, 30, 0), atol=0.01)
    assert not result.converged and "Make the model the source" in result.notes[-1]


def test_a_large_interaction_is_corrected_too(monkeypatch, planes_only):
    def shrunk(features, y, weights):
        return lambda z: (z[:, :1] + 0.8 * z[:, :1] * z[:, 1:]) / y_std

    runs = drawn(lambda a, b: a + a * b, 2000, 0)
    y_std = runs["y"].std()
    monkeypatch.setattr(hierarchy, "_candidates", lambda *_: [Candidate("linear", shrunk, "physical", slice(0, 1))])
    # The fit's own index is 0.39, and its error of 0.14 alone would allow 0.26 to 0.53.
    low, high = uq.sobol(runs)["y"].second_order_interval["a"]["b"]
    assert 0.45 < low < 0.5 < high < 0.53


@pytest.mark.parametrize(("method", "measure"), [(uq.sobol, "total_interval"), (uq.shapley, "shapley_interval")])
def test_another_surrogate_s_held_out_runs_narrow_its_intervals(method, measure):
    # A plane misses 8% of the standard deviation, which alone would leave an index of a half unsure by 0.08.
    fits = (uq.pce(drawn(lambda a, b: a + b + (a * a - 1) / 8, 200, seed), degree=1) for seed in range(100, 120))
    keys = {"samples": 2**14} if method is uq.shapley else {}
    intervals = [getattr(method(fit, **keys)["y"], measure)["a"] for fit in fits]
    assert covered(intervals, 1.0125 / 2.0125) >= 0.9 and 0.02 < np.median(np.ptp(intervals, axis=1)) < 0.07


def test_the_folds_disagreement_counts_beyond_what_their_runs_show():
    fits = np.tile(np.array([[1.0, 1.0, 0.0], [-1.0, -1.0, 0.0]]), (4, 1))
    unseen = _beyond_the_runs(5 + fits, [MeanUncertainty(np.array([2.0, 9.0, 0.0]), 50)])
    assert unseen.variance == pytest.approx([7 - 2, 0, 0]) and unseen.dof == 7
