from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import neptune_uq as uq
from neptune_uq.estimators.estimate import estimate_of
from neptune_uq.estimators.statistics import statistic_named
from support import LEVELS, NORMAL, TEXTBOOK, UNIT, assert_holds, ensemble_of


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
        return uq.mlmc(ensemble, budget=8000, statistics=[*exact, "cdf 1 2"], extrapolate=False, **TEXTBOOK)

    runs = [run(seed)["y"] for seed in range(60)]
    # 3.5 RMS errors, and three standard errors of an RMS over 60 seeds.
    for name, value in exact.items():
        assert_holds([run[name] for run in runs], value, widest=4.5)
    below = [SimpleNamespace(value=run["cdf"].value[1], interval=np.array(run["cdf"].interval)[:, 1]) for run in runs]
    assert_holds(below, law.cdf(2), widest=4.5)


@given(st.text("meanstdquil probabyc<>=+-.0159", max_size=24))
def test_any_text_is_a_statistic_or_a_clean_error(text):
    try:
        assert statistic_named(text).label
    except uq.StudyError as error:
        assert "statistic" in str(error)


@pytest.mark.parametrize(("statistic", "keys"), [("probability > 1", TEXTBOOK), ("probability < 1", {})])
def test_a_probabilitys_bias_is_steady_though_few_fine_runs_cross_its_limit(statistic, keys):
    def solve(a, b, level):
        return a + (0.2 + 0.05 * np.sin(999 * b)) / 2**level

    ensembles = (ensemble_of(solve, seed, LEVELS, a=NORMAL, b=UNIT) for seed in range(3))
    biases = [
        uq.mlmc(ensemble, budget=3000, statistics=statistic, **keys)["y"][statistic].bias for ensemble in ensembles
    ]
    # The finest level is 0.025 too high, which about one of its runs in 150 would show by crossing the limit.
    whole = 1.25 * 0.025 * stats.norm.pdf(1)
    # By default the bias is halved on the seeds whose runs show its sign.
    least = whole if keys else whole / 2
    assert all(0.4 * least < bias < 1.6 * whole for bias in biases), biases


def test_a_lopsided_interval_reaches_its_error_on_the_longer_side():
    values = stats.expon.ppf((np.arange(200) + 0.5) / 200)
    spread, quantile = (estimate_of(values, name) for name in ("variance", "quantile 0.8"))
    below, above = np.abs(np.array(spread.interval) - spread.value)
    assert above == pytest.approx(spread.error) and above == pytest.approx(
        min(below / (1 - below), 1.5 * below), rel=0.02
    )
    # Woodruff's interval: the quantiles at 0.8, give or take two standard errors of that share.
    assert quantile.interval == pytest.approx(stats.expon.ppf(0.8 + np.array([-2, 2]) * 0.4 / 200**0.5), abs=0.04)
