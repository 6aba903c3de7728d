"""How many runs each round of a learnt analysis takes, and the algebra that corrects its shares."""

from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity import corrected, other_fits, topping_up
from neptune_uq.sensitivity.blend_sums import own_parts, projections, readouts_of
from neptune_uq.sensitivity.corrected import HeldOutRuns, shares_from
from neptune_uq.sensitivity.factors import Factors
from neptune_uq.sensitivity.redraws import Hybrids
from neptune_uq.sensitivity.tails import tail_index
from neptune_uq.surrogates.validation import HeldOut
from support import UNIT, ensemble_of


def model_of(costs, inputs=2):
    fidelities = [{"k": k, "cost": cost} for k, cost in enumerate(costs)]
    return ensemble_of(lambda a, k: a.sum(axis=1), 0, fidelities, a=uq.Uniform(low=0, high=1, size=inputs))


def first(costs, inputs=2, atol=None, budget=None, batch=None):
    accuracy = topping_up.Accuracy(None, atol, budget, False, batch)
    return list(topping_up.first_runs(model_of(costs, inputs), accuracy).values())


def test_the_first_round_of_one_level():
    assert [first([3]), first([3], inputs=30), first([3], batch=100)] == [[64], [120], [100]]
    assert [first([3], budget=budget) for budget in (100, 3072, 3075)] == [[33], [1024], [64]]
    assert [first([3], budget=budget, atol=0.1) for budget in (100, 3072)] == [[33], [64]]
    with pytest.raises(uq.StudyError, match="which cost 24\\."):
        first([3], budget=23)


def test_each_level_first_costs_as_much_as_the_coarsest_within_half_the_budget():
    # The third is not twice as cheap as the last, and is left out.
    assert first([2, 6, 20, 34]) == [64, 16, 8]
    assert first([2, 6], budget=2 * (80 + 88)) == [36, 12]


@pytest.mark.parametrize(
    ("needed", "held", "left", "batch", "more"),
    [
        ([1000, 1000], [60, 20], np.inf, None, [60, 20]),
        ([9000, 100], [300, 20], np.inf, None, [1500, 80]),
        ([1000, 1000], [60, 20], 110, None, [30, 10]),
        # A round costs at least a third of what is held, and fills a batch.
        ([63, 18], [60, 18], np.inf, None, [88, 0]),
        ([63, 19], [60, 18], np.inf, 400, [300, 100]),
        ([60, 20], [60, 20], np.inf, None, [0, 0]),
    ],
)
def test_a_later_round(needed, held, left, batch, more):
    costs = np.array([2.0, 5.0 if held[1] == 20 else 22.5])
    found = topping_up._next_round(model_of([1]), np.array(needed, float), np.array(held, float), costs, batch, left)
    assert list(found) == more


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    g, part, r = rng.normal(size=(3, 4000, 1)) * [[[2]], [[1]], [[0.3]]]
    held = HeldOut(actual=7 + 5 * (g + r + 0.1 * part), predicted=7 + 5 * g, weights=np.full(4000, 3.0))
    projected = {"value": g + 0.25, "total": part[:, None]}
    return HeldOutRuns.of(held, projected, Reference(np.array([7.0]), 5.0), None, np.array([0.25]), False)


@pytest.mark.parametrize("seen", [False, True])
def test_a_share_lies_between_the_two_ends_of_the_term_that_is_only_bounded(runs, seen):
    own = {"variance": np.full((8, 1), 4.0), "total": np.full((8, 1, 1), 1.0)}
    found = shares_from(own, {0: runs}, Reference(np.array([7.0]), 5.0), 1, SimpleNamespace(largest=()), seen)
    r, g, part = runs.misses[:, 0], runs.projected["value"][:, 0] - 0.25, runs.projected["total"][:, 0, 0]
    variance = 4 + np.mean(2 * r * g) + r.var()
    least, gap = (1 + np.mean(2 * r * part)) / variance, r.var() / variance
    below = 1.96 * stats.sem(2 * r * part - least * (2 * r * g + r * r)) / variance
    above = 1.96 * stats.sem(2 * r * part + r * r - (least + gap) * (2 * r * g + r * r)) / variance
    exact = [least + gap / 4, least - below - 2 * seen * gap, least + gap + above + seen * gap / 2]
    # Student's factor and the allowance for skewness are each under 1% of the sampling errors, which are 0.006.
    assert np.array(found.measures["total"])[:, 0, 0] == pytest.approx(exact, abs=1e-4)
    assert found.measures["variance"] == pytest.approx([25 * variance] * 2) and found.own_error < 1e-12
    assert [found.half_width, *found.blame] == pytest.approx(
        [max(exact[2] - exact[0], exact[0] - exact[1])] * 2, abs=1e-4
    )


def test_levels_misses_add_up_as_they_are_seen_to_or_else_at_their_worst():
    fine, coarse = np.array([[1.0], [-1], [2], [0]]), np.array([[-2.0], [4], [-3], [1]])

    def part(miss, coarser=None):
        held = HeldOut(actual=3 * miss, predicted=0 * miss, weights=np.ones(4), coarser_miss=coarser)
        return HeldOutRuns.of(held, {"value": miss}, Reference(np.zeros(1), 3.0), None, np.zeros(1), False)

    both = [part(coarse), part(fine, 3 * coarse)]
    assert corrected._missed_variance(both) == pytest.approx((fine + coarse).var())
    assert corrected._missed_variance([part(coarse), part(fine)]) == pytest.approx((7.5**0.5 + 1.5**0.5) ** 2 - 0.25)
    # The bounded part goes by the squares, 7.5 and 2.5, and the rest by those over the runs' worth.
    both[1] = replace(both[1], masses=np.array([0, 0.5, 0.5, 0]))
    assert corrected._blame(both, 0.2, 0.7) == pytest.approx(0.2 * np.array([0.75, 0.25]) + 0.5 * np.array([0.6, 0.4]))


def test_another_fits_interval_is_within_both_its_bound_and_its_correction():
    own, bounded = Bracketed(0.5, 0.48, 0.53), Bracketed(0.5, 0.3, 0.7)
    found = [other_fits._narrower(bounded, Bracketed(0.5, *ends), own) for ends in [(0.4, 0.6), (0, 1), (0.6, 0.62)]]
    assert np.array(found) == pytest.approx(np.array([[0.5, 0.38, 0.63], [0.5, 0.3, 0.7], [0.5, 0.5, 0.65]]))


def test_a_blend_is_sampled_on_twice_as_many_sets_each_time_and_each_run_meets_its_own_fold():
    blend = uq.surrogate(ensemble_of(lambda a, b: 2 + a + 3 * b, a=UNIT, b=UNIT), samples=32)
    hybrids, readouts, rows = Hybrids(blend.inputs, Factors.of(blend.inputs)), readouts_of(blend, ["y"], 0), []

    def counted(function, tasks):
        rows.append(sum(len(task.rows) for task in tasks))
        return map(function, tasks)

    (*_, (parts,)) = islice(own_parts(blend, hybrids, readouts, None, 0, counted), 3)
    unit = readouts[0].reference.unit
    assert rows == [2048, 2048, 4096] and parts["total"][..., 0] * unit**2 == pytest.approx(
        np.tile([1, 9], (16, 1)) / 12
    )
    assert len(list(own_parts(blend, hybrids, readouts, 320, 0, counted))) == 1 and rows[-1] == 320
    (found,) = projections(blend, hybrids, readouts, blend.points[0], 0, counted)
    exact = (blend.points[0].x - 0.5) * [1, 3]
    assert (found["total"] @ readouts[0].axes)[..., 0] * unit == pytest.approx(exact) and rows[-1] == 32 * 16


def test_hills_index_is_read_from_the_largest_values_beyond_the_next():
    sizes = np.r_[np.linspace(0.1, 1, 46), 2, np.full(3, 2 * np.e)]
    # Of the hundred, the ten largest are three pairs at 2 e, one at 2 and one at 1. The next is 0.98.
    assert tail_index(5 + np.r_[sizes, -sizes]) == pytest.approx(
        1 / (0.6 + 0.8 * np.log(2 / 0.98) - 0.2 * np.log(0.98))
    )
