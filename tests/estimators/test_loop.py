"""The rounds that the loop asks the model for, and the folds that its runs go into."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators import control
from neptune_uq.estimators.optimal import AllocationProblem
from neptune_uq.estimators.plan import Term
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER as Z
from neptune_uq.sources.inventory import Inventory
from support import NORMAL, TEXTBOOK, UNIT, ensemble_of


@pytest.fixture
def held(monkeypatch):
    """The runs of the first group after each round."""
    found, draw = [], Inventory.draw

    def recorded(self, worths, *others):
        draw(self, worths, *others)
        found.append(len(self.pools(list(worths))[0]))

    monkeypatch.setattr(Inventory, "draw", recorded)
    return found


def priced(function, **inputs):
    return ensemble_of(lambda k, **x: function(**x), 0, [{"k": 0, "cost": 2}], **inputs)


def test_plain_rounds_grow_eightfold_and_those_on_a_surrogate_twofold(held):
    uq.mc(priced(lambda a: a, a=UNIT), atol=1e-9, budget=10_000, **TEXTBOOK)
    assert held == [32, 256, 2048, 5000]
    uq.mc(
        priced(lambda a: np.abs(a - 0.3), a=UNIT), atol=1e-9, budget=600, control_variate="polynomial", design="random"
    )
    assert held[4:6] == [32, 64] and held[-1] == 300 and max(np.divide(held[5:], held[4:-1])) == 2


@pytest.mark.parametrize(("statistic", "rounds"), [("mean", [160]), ("probability > 2.5", [40, 80, 160])])
def test_a_fixed_number_of_runs_is_made_at_once_unless_a_limit_may_draw_them(held, statistic, rounds):
    ensemble = priced(lambda a, b: a + 0.1 * np.sin(99 * b), a=NORMAL, b=UNIT)
    found = uq.mc(ensemble, samples=160, statistics=statistic, control_variate="polynomial")
    near = np.mean(np.abs(found.samples.groups[0].members[0]["y"] - 2.5) < 0.3)
    assert held == rounds and found.evaluations == 160 and (near > 0.25) == (len(rounds) > 1)


def test_a_tolerance_that_takes_too_many_runs_is_given_up_once_the_variance_is_known():
    found = uq.mc(priced(lambda a: a, a=NORMAL), atol=1e-5, **TEXTBOOK)
    assert found.evaluations == 32 * 8**4 and any("takes about 4.2e+10 samples" in note for note in found.notes)


@pytest.mark.parametrize(
    ("floor", "budget", "error", "cost"),
    [(0.2, np.inf, 1, 3 * 100), (0.2, 75, (0.2 + 18 / 5) / 2, 75), (1.9, np.inf, 1.45, 3 * 1.8**2 * 100)],
)
def test_an_outlook_is_the_error_over_the_tolerance_and_the_cost(floor, budget, error, cost):
    variance, floors = np.array([[(18 / Z) ** 2]]), np.array([floor])
    problem = AllocationProblem(variance, np.array([3.0]), np.ones(1), np.array([2.0]), floors, True, budget)
    assert problem.outlook() == pytest.approx((error, cost))


def test_folds_are_shuffled_within_each_few_rows():
    folds = control.shuffled_folds(42, 4, "a")
    assert len(folds) == 42 and (np.sort(folds[:40].reshape(10, 4)) == range(4)).all() and len(set(folds[::4])) > 1


def test_the_links_beneath_one_are_those_that_bring_in_its_fidelities_in_turn():
    links = [Term.step(group) for group in ["a", "ab", "ac", "bd", "de"]]
    assert [control._beneath(links, place) for place in range(5)] == [(), (0,), (0,), (0, 1), (0, 1, 3)]
