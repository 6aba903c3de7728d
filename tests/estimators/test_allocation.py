"""The allocator against Giles's (2008) counts, on two levels whose variances are known exactly."""

import math
from dataclasses import replace
from types import SimpleNamespace as Stub

import numpy as np
import pytest

from neptune_uq.estimators import allocation
from neptune_uq.estimators.allocation import AIM, SampleAllocator
from neptune_uq.estimators.goal import Goal
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER as Z

VARIANCES, COSTS, SLOPE, RUNS = np.array([9.0, 0.5]), np.array([2.0, 7.0]), 3.0, np.array([120, 30])


class Pool(list):
    worth = property(len)


def half_width(counts):
    return Z * np.sqrt(VARIANCES @ (1 / counts))


def cheapest(width):
    return (Z / width) ** 2 * np.sqrt(VARIANCES / COSTS) * np.sqrt(VARIANCES * COSTS).sum()


def allocator(goal, *, runs=RUNS, left=math.inf, stride=math.inf, bias=0.0, sure=None, gain=1.0, **others):
    """`gain` is how many times a surrogate has cut the variances. `student` widens the interval as few runs do."""
    own = {"failures": (0, 0), "failed": 0, "bounded": True, "student": 1, "integration": 0, "refinable": True} | others
    error, failures = np.array([own["student"] * half_width(runs)]), np.array(own["failures"], float)[:, None]
    uncertainties = [Stub(variance=np.array([variance])) for variance in VARIANCES / runs / SLOPE**2]
    quantity = Stub(
        **{"output": "y", "value": np.array([20.0]), "size": 20.0, "spread": 3.0, "corrected": gain > 1},
        **{"bias": np.array([bias]), "sure_bias": np.array([bias if sure is None else sure])},
        **{"failure_errors": failures, "failure_error": failures.sum(axis=0), "uncertainties": uncertainties},
        run_error=error,
        sampling_error=error + own["integration"],
        found=Stub(slope=np.array([SLOPE]), bounded=np.array([own["bounded"]])),
        plain=Stub(uncertainties=[Stub(variance=gain * each.variance) for each in uncertainties]),
    )
    standing = Stub(
        goal=goal,
        plan=Stub(terms=[Stub(fidelities=k) for k in range(2)], pilot=0),
        runs=[Stub(pool=Pool(range(count)), failed=own["failed"]) for count in runs],
        drivers=[quantity],
        correction=gain > 1,
        is_zero=lambda _: False,
        is_met=lambda _: own["bounded"] and error + bias + failures.sum() <= goal.tolerance("y", 20.0),
    )
    return SampleAllocator(standing, None, COSTS.item, 1, float(runs @ COSTS), left, stride, False, own["refinable"])


def counts(by_group):
    return np.array(list(by_group.values()))


@pytest.mark.parametrize(
    ("keys", "width"),
    [
        ({}, 0.1),
        ({"bias": 0.03}, 0.07),
        # Far from the end, only the sure part of the bias counts.
        ({"bias": 0.5, "sure": 0.02}, 0.08),
        ({"failures": (0.01, 0.03), "failed": 9}, 0.06),
        ({"integration": 0.02}, 0.1),
        ({"integration": 0.02, "refinable": False}, 0.08),
        # A tolerance that is out of reach gets half of itself, or of what no runs can remove.
        ({"bias": 0.095}, 0.05),
        ({"failures": (0.1, 0.2), "failed": 9}, 0.15),
    ],
)
def test_the_counts_are_the_cheapest_that_leave_room_for_the_other_errors(keys, width):
    own, exact = allocator(Goal(atol=0.1), **keys), cheapest(AIM * width)
    assert counts(own.allocate().worths) == pytest.approx(np.ceil(exact)) and own.needed() == pytest.approx(
        exact @ COSTS
    )


def test_a_relative_tolerance_is_a_share_of_the_value():
    assert allocator(Goal(rtol=0.005)).needed() == pytest.approx(cheapest(AIM * 0.1) @ COSTS)


def test_a_met_tolerance_takes_nothing_more():
    own = allocator(Goal(atol=1.01 * half_width(RUNS)))
    assert own.allocate() is None and own.needed() == RUNS @ COSTS
    assert allocator(Goal(atol=0.99 * half_width(RUNS))).allocate() is not None


def test_a_noisy_bias_is_probed_by_halving_the_variance():
    own = allocator(Goal(atol=1), bias=0.95, sure=0.1)
    assert own.needed() == pytest.approx(cheapest(AIM * half_width(RUNS) / np.sqrt(2)) @ COSTS)


def test_the_width_that_few_runs_add_fades_as_they_grow():
    shrinking = AIM * 0.1 / half_width(RUNS)
    expected = cheapest(AIM * 0.1 / (1 + 0.5 * shrinking))
    assert allocator(Goal(atol=0.1), student=1.5).needed() == pytest.approx(expected @ COSTS)


@pytest.mark.parametrize("goal", [Goal(budget=5450), Goal(atol=0.01, budget=5450)])
def test_a_budget_is_spent_in_the_same_proportions(goal):
    own, exact = allocator(goal, left=5000), cheapest(1) * 5450 / (cheapest(1) @ COSTS)
    assert counts(own.allocate().worths) == pytest.approx(np.floor(exact))
    assert own.needed() == (pytest.approx(cheapest(AIM * 0.01) @ COSTS) if goal.atol else None)


def test_the_last_thousandth_of_a_budget_is_left():
    runs = np.array([60_000, 7_000])
    assert allocator(Goal(budget=1e6), runs=runs, left=150).allocate() is None
    assert allocator(Goal(budget=1e6), runs=runs, left=190).allocate() is not None


def test_a_round_grows_by_its_stride_and_forecasts_the_end():
    coming, growth = allocator(Goal(atol=0.1), stride=2).allocate(), cheapest(AIM * 0.1) / RUNS
    # The second level is ahead of its share, and so waits.
    waiting = 2 * growth[1] / np.average(growth, weights=RUNS * COSTS)
    assert 1 < waiting < 2 and counts(coming.worths) == pytest.approx(np.ceil(RUNS * [2, waiting]))
    assert counts(coming.forecast) == pytest.approx(np.floor(growth * RUNS))


@pytest.mark.parametrize(("gain", "power"), [(20, 2), (400, 3), (1e9, allocation.STEEPEST_POWER)])
def test_a_surrogate_that_has_been_learning_is_expected_to_go_on(gain, power):
    own, growth = allocator(Goal(atol=0.1), gain=gain), cheapest(AIM * 0.1) / RUNS
    assert RUNS[0] == 20 * allocation.FEWEST_TO_FIT and own.learning_power == pytest.approx(power)
    assert own.needed() == pytest.approx(RUNS * growth ** (1 / power) @ COSTS)


def test_an_unbounded_statistic_or_a_few_failures_get_more_runs_of_their_own_group():
    assert list(counts(allocator(Goal(atol=9), bounded=False).allocate().worths)) == [150, 30]
    assert list(counts(allocator(Goal(atol=9), failures=(4, 5), failed=1).allocate().worths)) == [120, 60]
    assert allocator(Goal(atol=9), failures=(4, 5), failed=5).allocate() is None
    assert allocator(Goal(atol=9), failures=(4, 5), failed=1, left=209).allocate() is None


def test_new_groups_are_taken_on_only_for_a_clear_gain():
    def prefers(own, variances=1.0, costs=1.0):
        return own.prefers(replace(own.problem, variances=variances * own.problem.variances, costs=costs * COSTS))

    tolerant, budgeted = allocator(Goal(atol=0.1)), allocator(Goal(budget=5450), left=5000)
    assert prefers(tolerant, costs=0.94) and not prefers(tolerant, costs=0.96)
    assert prefers(budgeted, variances=0.96**2) and not prefers(budgeted, variances=0.98**2)
    assert not prefers(allocator(Goal(atol=9)), costs=0.1)
    assert budgeted.can_try(5000 / 16) and not budgeted.can_try(5001 / 16)
    # While a surrogate is learning, a group must not cost more to start than all that has been spent.
    learning = allocator(Goal(atol=0.1), gain=20)
    better = replace(learning.problem, variances=learning.problem.variances / 4)
    assert [learning.prefers(better.with_group([0], cost, np.zeros(1))) for cost in (56, 57)] == [True, False]
