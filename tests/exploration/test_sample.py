import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from support import UNIT, covered, ensemble_of, linear, shown


def widened(seed, function=lambda a, b: {"y": a + 2 * b, "v": np.c_[a, b]}, **options):
    ensemble = ensemble_of(function, seed, a=UNIT, b=UNIT, **options)
    uq.sample(ensemble, samples=64)
    return uq.sample(ensemble.using(inputs=ensemble.inputs.replace(a=uq.Uniform(low=0, high=1.1))), samples=64)


def test_runs_count_by_weight_once_a_range_is_widened():
    results = [widened(seed) for seed in range(150)]
    assert max(result.evaluations for result in results) <= 32
    # Three binomial standard errors about 95%.
    assert covered([result["y"].interval for result in results], 1.55) > 0.897
    # The half-width of 64 plain draws, whose std is 0.6589.
    assert np.mean([np.ptp(result["y"].interval) / 2 for result in results]) == pytest.approx(2 * 0.6589 / 8, rel=0.1)
    # Each study's std varies by 7%, and so their mean by 0.6%.
    assert np.mean([result["y"].std for result in results]) == pytest.approx(0.6589, rel=0.03)
    assert np.mean([result["v"].mean for result in results], axis=0) == pytest.approx([0.55, 0.5], abs=0.009)


def test_reweighted_runs_can_be_drawn_and_fitted_and_failures_widen_their_interval():
    result = widened(0)
    assert "already stored" in shown(result) and uq.pce(result, outputs="y")["y"].mean == pytest.approx(1.55)
    failing = widened(0, lambda a, b: np.where(b > 0.9, np.nan, a + 2 * b), max_failed=0.5)
    assert np.ptp(failing["y"].interval) > 2 * np.ptp(result["y"].interval) and "failed" in failing.notes[-1]


def test_merged_halves_are_one_sample(tmp_path):
    def half(seed):
        with uq.Ensemble(lambda x: {"y": x["a"]}, uq.Inputs(a=UNIT), seed=seed, output=tmp_path / str(seed)) as runs:
            return uq.sample(runs, samples=32)

    both = np.r_[half(1).samples["y"], half(2).samples["y"]]
    uq.import_runs(tmp_path / "1", tmp_path / "2")
    merged = half(1)["y"]
    assert (merged.mean, merged.std, merged.max) == pytest.approx((both.mean(), both.std(ddof=1), both.max()))


def test_the_description_is_that_of_the_runs_and_each_failure_widens_it_by_their_range():
    ensemble = ensemble_of(lambda a: np.where(a > 0.9, np.nan, 3 + a), max_failed=0.5, a=UNIT)
    found = uq.sample(ensemble, samples=40, design="lhs")
    y, own = found.samples["y"][found.samples.ok], found["y"]
    reach = stats.t.ppf(0.975, 35) * stats.sem(y) + np.ptp(y) / 10
    assert [own.mean, own.std, own.min, own.max] == pytest.approx([y.mean(), y.std(ddof=1), y.min(), y.max()])
    assert own.interval == pytest.approx((y.mean() - reach, y.mean() + reach), abs=1e-5) and "4 of 40" in found.notes[0]


def test_reweighted_runs_have_their_weighted_moments():
    ensemble = ensemble_of(lambda a: a, a=UNIT)
    uq.sample(ensemble, samples=200)
    found = uq.sample(ensemble.using(inputs=uq.Inputs(a=uq.Beta(alpha=2, beta=2))), samples=150)
    y, shares = found.samples["y"], found.samples.weights / found.samples.weights.sum()
    assert (found["y"].mean, found["y"].std ** 2) == pytest.approx((shares @ y, np.cov(y, aweights=shares).item()))
    assert np.ptp(found["y"].interval) / 2 == pytest.approx(1.98 * np.linalg.norm(shares * (y - shares @ y)), rel=0.01)


def test_the_charts_show_every_run_the_strongest_inputs_and_a_profiles_band():
    def solve(a, b, c):
        return {"y": 5 * b + c**2, "row": np.outer(a, [1, 2]), "flat": 0 * a + 1}

    found = uq.sample(ensemble_of(solve, a=UNIT, b=UNIT, c=UNIT), samples=400, design="sobol")
    (bars,), *scatter, (band,) = (chart.series for chart in found.charts())
    assert (
        bars.y.sum() == 400 and len(bars.y) == 20 and [chart.title for chart in found.charts()[1:4]] == ["b", "c", "a"]
    )
    assert np.array_equal([scatter[0][0].x, scatter[0][0].y], [found.samples.x[:, 1], found.samples["y"]])
    assert np.array([band.low, band.y, band.high]) == pytest.approx(np.outer([0.05, 0.5, 0.95], [1, 2]), abs=0.01)


def test_a_latin_hypercube_is_topped_up_or_cut_short_and_never_run_again():
    runs = []
    ensemble = ensemble_of(lambda a: runs.extend(a) or a, a=UNIT)
    for count, made in (10, 10), (16, 16), (10, 16), (13, 16), (16, 16):
        assert list(uq.sample(ensemble, samples=count, design="lhs").samples["y"]) == runs[:count] and len(runs) == made


def test_given_points_have_no_interval_and_go_without_samples():
    assert uq.sample(linear(), points={"a": [0, 1], "b": [0, 1]})["y"].interval is None
    with pytest.raises(uq.StudyError, match="and not both"):
        uq.sample(linear())
