"""Each statistic's score on an even sample of a normal distribution, whose answers are known."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.estimators import scores
from neptune_uq.estimators.distribution import EmpiricalDistribution, GroupValues
from neptune_uq.estimators.jumps import step_of
from neptune_uq.estimators.statistics import statistic_named

LAW = stats.norm(5, 2)
Y = LAW.ppf((np.arange(4000)[:, None] + 0.5) / 4000)
GROUP = GroupValues.of([Y], [1.0])
NORMAL = EmpiricalDistribution([GROUP])
COUNTS = EmpiricalDistribution([GroupValues.of([np.array([[0.0], [3], [3], [6]])], [1.0])], step=3.0)


def finished(text, half_width=1e-9, distribution=NORMAL):
    score, (group,) = statistic_named(text).score(distribution), distribution.groups
    mean = group.masses @ score.of(group.members[0], group.centrings[0])
    return score.finish(mean, np.full(len(mean), half_width))


@pytest.mark.parametrize(
    ("text", "value", "slope"),
    [
        ("mean", 5, 1),
        ("variance", 4, 1),
        ("std", 2, 1 / 4),
        ("mean - 3 std", -1, 1),
        ("probability > 6", LAW.sf(6), 1),
        ("cdf 6 4", LAW.cdf([4, 6]), 1),
        ("density 5 8", LAW.pdf([5, 8]), 1),
        ("quantile 0.9", LAW.ppf(0.9), (LAW.ppf(0.9125) - LAW.ppf(0.9)) / 0.0125),
        ("quantile 0.2", LAW.ppf(0.2), (LAW.ppf(0.2) - LAW.ppf(0.175)) / 0.025),
        ("cvar 0.9", 5 + 2 * stats.norm.pdf(stats.norm.ppf(0.9)) / 0.1, 1),
    ],
)
def test_the_value_and_its_slope_by_the_mean_score(text, value, slope):
    found = finished(text)
    # The sample's quantiles are 1 / 4,000 apart in probability.
    assert found.value == pytest.approx(value, rel=2e-3) and found.slope == pytest.approx(slope, rel=2e-3)
    assert np.all(found.bounded)


def test_the_score_of_a_mean_plus_deviations_is_its_influence_function():
    found = statistic_named("mean + 3 std").score(NORMAL).of(Y, GROUP.centrings[0])
    assert found == pytest.approx(Y + 3 * (Y - 5) ** 2 / (2 * 2), rel=1e-3)


def test_a_spread_whose_interval_is_wide_is_taken_to_be_short_by_that_share():
    assert finished("variance", 1.0).slope == pytest.approx(1 / (1 - 1 / 4), rel=1e-3)
    assert finished("mean - 3 std", 0.6).slope == pytest.approx(1 / (1 - 0.6 / 3), rel=1e-3)
    assert finished("std", 25.0).slope == pytest.approx(scores.LARGEST_PIVOT / 5)


def test_a_tail_that_the_runs_do_not_reach_has_no_bound():
    assert finished("quantile 0.9", 0.09).bounded and not finished("quantile 0.9", 0.11).bounded
    assert finished("cvar 0.998").bounded and not finished("cvar 0.999").bounded


@pytest.mark.parametrize(("sign", "value"), [(">", 0.25), (">=", 0.75), ("<", 0.25), ("<=", 0.75)])
def test_a_value_on_the_limit_counts_as_the_comparison_says(sign, value):
    assert finished(f"probability {sign} 3", distribution=COUNTS).value == value


@pytest.mark.parametrize(
    ("text", "jump"),
    [
        ("mean", 3),
        ("std", 9),
        ("probability > 1", 1),
        ("cvar 0.75", 12),
        ("mean - 2 std", 3 + 9 / 6**0.5),
        ("density", 0),
    ],
)
def test_how_far_a_score_moves_if_a_count_takes_its_next_value(text, jump):
    assert statistic_named(text).score(COUNTS).jump() == pytest.approx(jump)


@pytest.mark.parametrize(("text", "sign"), [("probability > 7", 1), ("probability < 7", -1)])
def test_a_smoothed_indicator_moves_with_a_shift_as_the_probability_does(text, sign):
    score = statistic_named(text).score(NORMAL).smoothed()
    moved = np.mean(score.of(Y + 1e-3, None) - score.of(Y, None))
    assert moved / 1e-3 == pytest.approx(sign * LAW.pdf(7), rel=0.01)


def test_the_mean_square_change_of_a_score_when_a_value_moves():
    y, size, blur = np.array([[8.0]]), np.array([0.1]), np.array([0.5])
    above, variance = (statistic_named(text).score(NORMAL) for text in ("probability > 7", "variance"))
    assert above.mean_square_change(y, size, blur) == pytest.approx(0.1 * stats.t(3, 8, 0.5).pdf(7))
    assert variance.mean_square_change(y, size, blur) == pytest.approx((2 * 3 * 0.1) ** 2)


def test_a_curve_with_no_knots_given_spans_99_per_cent():
    assert statistic_named("cdf").score(NORMAL).knots == pytest.approx(np.linspace(*LAW.interval(0.99), 33), abs=0.02)


def test_levels_that_telescope_have_the_distribution_of_the_finest():
    fine = np.c_[3 * Y + 1, -Y]
    both = EmpiricalDistribution([GroupValues.of([Y * [1, 2]], [1.0]), GroupValues.of([Y * [1, 2], fine], [-1.0, 1.0])])
    assert [group.is_difference for group in both.groups] == [False, True]
    assert both.mean == pytest.approx(fine.mean(axis=0)) and both.std == pytest.approx(fine.std(axis=0, ddof=1))
    assert both.quantile(0.3) == pytest.approx(np.quantile(fine, 0.3, axis=0), abs=0.01)


def test_a_distribution_function_that_wobbles_is_rearranged():
    values = np.array([[0.0], [1], [3], [7]])
    wobbly = EmpiricalDistribution([GroupValues([values], [1.0], np.array([0.6, -0.4, 0.5, 0.3]))])
    # It is below a half from 1 to 3, which is a length of 2.
    assert wobbly.quantile(np.array([0.1, 0.5, 0.65, 0.9])).tolist() == [0, 2, 3, 7]


def test_only_an_output_with_few_values_has_a_step():
    found = [step_of([np.resize(values, (40, 1))]) for values in ([2.0, 2.5, 4], [1.0], [7.0], Y[:11, 0])]
    assert found == [0.5, 1, 0, None]


@pytest.mark.parametrize(("text", "message"), [("quantile 95", "between 0 and 1"), ("cdf 1 two", "finite numbers")])
def test_a_statistic_with_a_wrong_number_is_refused(text, message):
    with pytest.raises(uq.StudyError, match=message):
        statistic_named(text)
