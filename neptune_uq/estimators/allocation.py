"""`allocate`: from where an estimator stands to the runs of its next round, and a forecast of its last."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Group
from neptune_uq.core.model import Model
from neptune_uq.estimators.assessor import FEWEST_TO_FIT
from neptune_uq.estimators.focus import focus_of
from neptune_uq.estimators.optimal import FEWEST, LEAST_ROOM, AllocationProblem, optimal_counts
from neptune_uq.estimators.standing import ZERO, Quantity, Standing
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER
from neptune_uq.sampling.failures import FEWEST_TO_STOP
from neptune_uq.sources.inventory import Focus
from neptune_uq.surrogates.hierarchy import FitBudget

# Aiming a little inside the tolerance leaves room for the surrogate's integration, and saves a string of tiny rounds.
AIM = 0.96
# A surrogate improves as it gets runs, so a variance falls as a power of their number that is above 1. Growth by less
# than this factor is too little to learn from.
LEAST_LEARNING = 1.25
# Runs at most double in a round, so however fast a surrogate learns, a quarter of the error takes about twice as many.
STEEPEST_POWER = 4.0


class Round(NamedTuple):
    """The worth of runs that each group should have next, and in the end."""

    worths: Mapping[Group, float]
    forecast: Mapping[Group, float]


@dataclass(frozen=True, eq=False)
class SampleAllocator:
    """`price` gives the cost of one run of a group. `left` is what remains of the budget after so many `rounds`.

    A group's runs grow by at most `stride` in a round. If `may_focus`, they may be placed where they tell most.
    `refinable` says that the surrogate's integration error can still be made smaller without runs.
    """

    standing: Standing
    model: Model
    price: Callable[[Group], float]
    rounds: int
    spent: float
    left: float
    stride: float
    may_focus: bool
    refinable: bool

    @cached_property
    def costs(self) -> Array:
        return np.array([self.price(term.fidelities) for term in self.standing.plan.terms])

    @cached_property
    def drivers(self) -> list[Quantity]:
        """The quantities that runs can help."""
        helped = (q for q in self.standing.drivers if q.run_error.any() or q.bias.any())
        return [quantity for quantity in helped if not self.standing.is_zero(quantity)]

    @cached_property
    def short(self) -> list[Quantity]:
        """Those that need more runs."""
        tolerant, is_met = self.standing.goal.has_tolerance, self.standing.is_met
        unmet = (quantity for quantity in self.drivers if not (tolerant and is_met(quantity)))
        return [q for q in unmet if (q.run_error > self._room(q) * (1 + AIM) / 2).any() or not q.found.bounded.all()]

    @cached_property
    def focus(self) -> dict[Group, Focus]:
        needy = self.drivers if self.may_focus and self.short else []
        return focus_of(self.standing, needy, [self.scale(quantity) for quantity in needy])

    @cached_property
    def problem(self) -> AllocationProblem:
        """The drivers' columns, stacked. Counts are in plain runs, which a focused group gets for less."""
        prices = self.costs / self._worth_of_a_run
        variances = [np.square(q.found.slope) * [own.variance for own in q.uncertainties] for q in self.drivers]
        return AllocationProblem(
            variances=np.hstack(variances).T * self._worths,
            costs=prices,
            counts=self._worths,
            scales=np.concatenate([np.full(len(q.value), self.scale(q)) for q in self.drivers]),
            floors=np.concatenate([self._floor(quantity) for quantity in self.drivers]),
            bounded=self.standing.goal.has_tolerance,
            budget=self.left + float(prices @ self._worths),
        )

    def allocate(self) -> Round | None:
        """Return the next round, or None when it is time to stop."""
        least = self._least()
        if not self.short and (least == self._worths).all():
            return None
        wanted = self._wanted(least, self.problem.budget)
        runs, growth = self._runs, self._growth(wanted)
        final = np.maximum(self._with_learning(growth), self._growth(least))
        # Groups that are far ahead wait for the others, whose better variances may yet change their share.
        step = np.minimum(final, self.stride)
        if final.max() > self.stride:
            step = np.minimum(step, np.maximum(final * self.stride / np.average(final, weights=runs * self.costs), 1))
        added = self._whole(runs * (step - 1))
        if not added.any():
            return None
        groups = [term.fidelities for term in self.standing.plan.terms]
        ends = [self._worths + self._worth_of_a_run * more for more in (added, np.maximum(runs * (final - 1), added))]
        return Round(dict(zip(groups, ends[0])), dict(zip(groups, np.floor(ends[1]))))

    def needed(self) -> float | None:
        """Return what meeting the tolerance would cost in all, whatever the budget. A pilot cannot tell."""
        if not self.standing.goal.has_tolerance or self.standing.plan.pilot:
            return None
        if not self.short:
            return self.spent
        growth = self._growth(self._wanted(self._worths, math.inf))
        return self._cost_of(self._with_learning(growth))

    @cached_property
    def learning_power(self) -> float:
        """The power of the runs with which the variance has fallen, since they were too few to fit anything."""
        quantity = max(self.short, key=lambda quantity: quantity.run_error.max() / self.scale(quantity))
        both = quantity.plain.uncertainties, quantity.uncertainties
        plain, left = (sum(float(np.max(term.variance)) for term in terms) for terms in both)
        growth = max(self._runs.max() / FEWEST_TO_FIT, 2)
        return min(1 + math.log(plain / left, growth), STEEPEST_POWER) if 0 < left < plain < math.inf else 1.0

    def can_try(self, cost: float) -> bool:
        """Whether the budget has room for the first runs of a new group."""
        return 2 * FEWEST * cost <= self.left

    def prefers(self, proposal: AllocationProblem) -> bool:
        """Whether to take on new groups now: they promise a smaller error, or the same one for clearly less."""
        (error, cost), (present_error, present_cost) = proposal.outlook(), self.problem.outlook()
        if self.standing.goal.has_tolerance and all(map(self.standing.is_met, self.drivers)):
            return False
        if self.standing.goal.has_tolerance and present_error > 1 and not math.isfinite(self.left):
            return error < present_error
        # While a surrogate is learning, the work ahead looks larger than it is, and so does any saving.
        entry = float(proposal.counts[len(self.costs) :] @ proposal.costs[len(self.costs) :])
        if self.standing.correction and self.spent < min(entry, present_cost / 4):
            return False
        # Margins of a few per cent keep noise in the variances from adding groups.
        return error < 0.97 * present_error or (error == 1 == present_error and cost < 0.95 * present_cost)

    def scale(self, quantity: Quantity) -> float:
        """Return a quantity's tolerance or, if there is only a budget, a size that makes it comparable."""
        if not self.standing.goal.has_tolerance:
            return max(quantity.size, quantity.spread) or 1.0
        # A value that cannot yet be told from zero may well be as large as its error.
        size = max(quantity.size, float(quantity.run_error.max()), ZERO * quantity.spread)
        return min(self.standing.goal.tolerance(quantity.output, size), 1e100) or 1.0

    @cached_property
    def _worths(self) -> Array:
        return np.array([max(runs.pool.worth, 1) for runs in self.standing.runs], float)

    @cached_property
    def _runs(self) -> Array:
        return np.minimum([len(runs.pool) for runs in self.standing.runs], np.ceil(self._worths))

    @cached_property
    def _worth_of_a_run(self) -> Array:
        groups = [term.fidelities for term in self.standing.plan.terms]
        return np.array([self.focus[group].worth if group in self.focus else 1.0 for group in groups])

    def _growth(self, worths: Array) -> Array:
        """Return the factor by which each group's runs must grow to have these worths."""
        return 1 + (worths - self._worths) / self._worth_of_a_run / self._runs

    def _with_learning(self, growth: Array) -> Array:
        if not (self.standing.goal.has_tolerance and any(quantity.corrected for quantity in self.short)):
            return growth
        powers = np.where(self._runs < FitBudget.runs, self.learning_power, 1)
        return np.maximum(growth ** (1 / powers), np.minimum(growth, LEAST_LEARNING))

    def _cost_of(self, growth: Array) -> float:
        return self.spent + float((self._runs * (growth - 1)) @ self.costs)

    def _whole(self, added: Array) -> Array:
        """Return whole numbers of further runs within the budget. Its last thousandth is not worth a round."""
        if np.ceil(added - 1e-6) @ self.costs <= self.left:
            return np.ceil(added - 1e-6)
        whole = np.floor(added * min(self.left / (added @ self.costs), 1) + 1e-9)
        return whole * (whole @ self.costs > 1e-3 * self.spent)

    def _wanted(self, least: Array, budget: float) -> Array:
        """Return the cheapest worths that would do if the variances stayed as they are."""
        problem, rooms = self.problem, np.concatenate([self._room(quantity) for quantity in self.drivers])
        errors = np.concatenate([quantity.run_error for quantity in self.drivers])
        standard = np.sqrt(problem.variances @ (1 / self._worths))
        excess = np.divide(errors, standard, out=np.zeros_like(errors), where=standard > 0) - NORMAL_MULTIPLIER
        # Student's factor and the correction for skewness both approach the normal one as one over the runs.
        growth = np.maximum(np.square(NORMAL_MULTIPLIER * standard / (AIM * rooms)), 1)
        multipliers = NORMAL_MULTIPLIER + excess / np.sqrt(growth)
        return optimal_counts(
            problem.variances * np.square(multipliers / (AIM * rooms))[:, None], problem.costs, least, budget
        )

    def _least(self) -> Array:
        """Return worths raised to bound a statistic that is not yet, and to thin out a group's few failures."""
        least = self._worths.copy()
        for quantity in self.drivers if self.standing.goal.has_tolerance else ():
            if not quantity.found.bounded.all():
                least[np.argmax([own.variance.max() for own in quantity.uncertainties])] *= LEAST_LEARNING
            for k, (runs, error) in enumerate(zip(self.standing.runs, quantity.failure_errors)):
                if error.max() > self.scale(quantity) / 2 and runs.failed < FEWEST_TO_STOP:
                    least[k] = 2 * self._worths[k]
        return least if self._cost_of(self._growth(least)) <= self.spent + self.left else self._worths

    def _irreducible(self, quantity: Quantity) -> Array:
        return quantity.failure_error + (0 if self.refinable else quantity.sampling_error - quantity.run_error)

    def _floor(self, quantity: Quantity) -> Array:
        """Return the error that runs will not remove. Far from the end, noise in the bias is not part of it."""
        near = quantity.run_error.max() <= self.scale(quantity)
        return (quantity.bias if near else quantity.sure_bias) + self._irreducible(quantity)

    def _room(self, quantity: Quantity) -> Array:
        """Return the half-width that the runs should reach."""
        scale = self.scale(quantity)
        if not self.standing.goal.has_tolerance:
            return np.full(len(quantity.value), 1e-9 * scale)
        room, least = scale - self._floor(quantity), LEAST_ROOM * scale
        hopeless = scale - quantity.sure_bias - self._irreducible(quantity) < least
        # If only a noisy bias stands in the way, more runs will tell, so go on by steps that halve the variance.
        probing = np.maximum(np.minimum(quantity.run_error, scale) / math.sqrt(2), least)
        return np.where(
            hopeless, np.maximum(scale, self._irreducible(quantity)) / 2, np.where(room < least, probing, room)
        )
