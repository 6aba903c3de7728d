"""The one loop behind every estimator: run, fit, measure, let the plan adapt, allocate, and again.

Every decision rests on complete prefixes of streams and on declared or archived costs, so that runs repeat.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from neptune_uq.core.fidelity import Group
from neptune_uq.estimators.allocation import Round, SampleAllocator
from neptune_uq.estimators.assessor import Assessor
from neptune_uq.estimators.first_round import FIRST_PILOT, first_runs, whole_runs
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.plan import Plan, Term
from neptune_uq.estimators.standing import Standing
from neptune_uq.estimators.summary import Spending
from neptune_uq.sampling.ensemble import MAX_ROWS, Ensemble
from neptune_uq.sources.inventory import Focus, Inventory

# How far a group may grow in a round: while a surrogate is learning, without one, and when a round takes days.
STRIDE, PLAIN_STRIDE, OFFLINE_STRIDE = 2.0, 8.0, 8.0
# With only a budget there is no stopping early, and nothing runs ahead, so rounds are made fewer.
BUDGET_STRIDE = 4.0
# A forecast from so few runs is rough. This many first rounds fill 512 workers.
MOST_AHEAD = 64
# A fixed number of runs is made in one go, unless it is this large or a statistic is decided near a limit.
FEWEST_TO_FOCUS = 512
# A tolerance is given up as out of reach only once the variances have been measured on this many runs.
RUNS_TO_GIVE_UP = 65_536

Reviser: TypeAlias = Callable[[SampleAllocator], Plan]
"""Returns the plan to follow in the light of the runs so far: the same object, if nothing changes."""


class Strategy(NamedTuple):
    """An estimator: its first plan, and how it revises that."""

    plan: Plan
    revise: Reviser | None = None


class EstimatorLoop:
    """One call of an estimator on an Ensemble."""

    def __init__(self, ensemble: Ensemble, goal: Goal, *, fitted: bool) -> None:
        self.ensemble, self.goal, self.budget, self.rounds = ensemble, goal, goal.budget or math.inf, 0
        self.notes: list[str] = []
        self.inventory = Inventory(
            ensemble, goal.design, replicates=goal.replicates, purposeful=fitted, question=goal.question
        )
        model = ensemble.model
        # No clock may decide, so a model counts as cheap if it is vectorised and nothing is said about its cost.
        cheap = model.vectorized and len(model.fidelities) == 1 and model.declared_cost(model.fidelities) is None
        entropy = int(ensemble.rng("integration").integers(2**63))
        self.assessor = Assessor(goal, ensemble.inputs, fitted, cheap, entropy, ensemble.map)

    def run(self, strategy: Strategy) -> tuple[Standing, Spending]:
        """Return the final standing, and what it took."""
        size = strategy.plan.size
        allocator = self._run_exactly(strategy.plan, size) if size else self._run_in_rounds(*strategy)
        standing, ensemble = allocator.standing, self.ensemble
        if stored := sum(len(own) for runs in standing.runs for own in self.inventory.stored_in(runs.pool)):
            self.notes.append(f"Counted {stored:,} runs that were already stored.")
        finest = ensemble.cost(standing.plan.terms[-1].fidelities[-1:])
        about = allocator.costs.tolist(), finest, self.rounds, allocator.needed(), self.notes
        return standing, Spending(ensemble.model.outputs, ensemble.usage(), *about)

    def _run_in_rounds(self, plan: Plan, revise: Reviser | None) -> SampleAllocator:
        """Sample until the goal is met, the budget is spent, or more runs cannot help."""
        self._start(plan)
        while True:
            allocator = self._allocator(self._standing(plan))
            if revise and (revised := revise(allocator)) is not plan:
                self._start(plan := revised)
            elif (coming := self._next(allocator)) is not None:
                self._draw(coming.worths, coming.forecast, allocator.focus)
            elif not self.assessor.refine(allocator.standing):
                return allocator

    def _draw(
        self,
        worths: Mapping[Group, float],
        forecast: Mapping[Group, float] | None = None,
        focus: Mapping[Group, Focus] | None = None,
    ) -> None:
        self.inventory.draw(worths, forecast, focus)
        self.rounds += 1

    def _spent(self, groups: Sequence[Group]) -> float:
        """Return the cost of this method's own runs, and of the stored ones that these groups count in full."""
        stored = [(pool.fidelities, self.inventory.stored_in(pool)) for pool in self.inventory.pools(groups)]
        counts = [(group, len(own)) for group, strata in stored for own in strata if own.origin is None]
        counts += [(own.fidelities, len(own)) for own in self.inventory.own]
        return sum(count * self.ensemble.cost(group) for group, count in counts)

    def _start(self, plan: Plan) -> None:
        """Give each term that has too few runs its first ones."""
        held = np.array([pool.worth for pool in self.inventory.pools([term.fidelities for term in plan.terms])])
        first = first_runs(plan, self.goal, self.ensemble.model, held, self._spent([]))
        may_run_ahead = len(first) > 1 and not (self.rounds or self.goal.budget or self.ensemble.offline)
        self._draw(first, self._first_forecast(plan.terms[0], first) if may_run_ahead else None)

    def _first_forecast(self, cheapest: Term, first: Mapping[Group, float]) -> dict[Group, float]:
        """Run the cheapest term first. What it alone would need keeps many workers busy until the dearest is done."""
        group = cheapest.fidelities
        self.inventory.draw(dict.fromkeys(first, 0.0) | {group: first[group]}, first)
        coming = self._allocator(self._standing(Plan(terms=(cheapest,), target=cheapest.label))).allocate()
        # That term's mean is no estimate of the target's, and its interval would be shown as if it were.
        self.ensemble.announce({})
        growth = coming.forecast[group] / first[group] if coming else 1
        return {own: min(growth, MOST_AHEAD) * count for own, count in first.items()}

    def _run_exactly(self, plan: Plan, size: int) -> SampleAllocator:
        """Make a fixed number of runs. If placing them may pay, that is tried after a quarter and after half."""
        group, inventory = plan.terms[0].fidelities, self.inventory
        inventory.sized, inventory.replicates = True, min(self.goal.replicates, size)
        self.assessor.expect(size)
        hopeful = self._may_focus and (size >= FEWEST_TO_FOCUS or self.goal.has_limits) and not self.ensemble.offline
        stops = [stop for stop in (size // 4, size // 2) if stop >= FIRST_PILOT and hopeful]
        focus: dict[Group, Focus] = {}
        for stop in [*stops, size]:
            pool = inventory.pools([group])[0]
            if stop < size and stop <= len(pool) and pool.worth:
                continue
            lacking = stop - (len(pool) if pool.has_focused_runs else min(pool.worth, len(pool)))
            if stops:
                self.ensemble.announce({}, (size - len(pool)) * (self.ensemble.model.declared_cost(group) or 1))
            worth = pool.worth + max(lacking, 0) * (focus[group].worth if focus else 1)
            self._draw({group: worth if focus or pool.has_focused_runs else stop}, None, focus)
            if stop < size:
                focus = replace(self._allocator(self._standing(plan, untiring=True)), left=math.inf).focus
        while self.assessor.refine(standing := self._standing(plan)):
            pass
        return self._allocator(standing)

    @property
    def _may_focus(self) -> bool:
        return self.goal.design == "sobol" and self.assessor.fitted

    def _standing(self, plan: Plan, untiring: bool = False) -> Standing:
        groups = [term.fidelities for term in plan.terms]
        outputs = self.goal.chosen(self.inventory.output_names(groups))
        self.inventory.keep_only(outputs)
        standing = self.assessor.standing(plan, outputs, self.inventory.pools(groups), self.inventory.holding)
        return replace(standing, goal=replace(self.goal, rtol=None, atol=None)) if untiring else standing

    def _allocator(self, standing: Standing) -> SampleAllocator:
        groups = [term.fidelities for term in standing.plan.terms]
        spent, ensemble = self._spent(groups), self.ensemble
        stride = STRIDE if self.goal.has_tolerance or self.goal.has_limits else BUDGET_STRIDE
        stride = OFFLINE_STRIDE if self.ensemble.offline else stride if standing.correction else PLAIN_STRIDE
        left, refinable = max(self.budget - spent, 0), self.assessor.is_refinable(standing)
        allocator = SampleAllocator(
            standing, ensemble.model, ensemble.cost, self.rounds, spent, left, stride, self._may_focus, refinable
        )
        peaks = [(quantity, int(np.abs(quantity.value).argmax())) for quantity in standing.drivers]
        estimates = {q.label: (float(q.value[peak]), float(q.error[peak])) for q, peak in peaks}
        needed = allocator.needed()
        self.ensemble.announce(estimates, further=needed and needed - spent)
        return allocator

    def _next(self, allocator: SampleAllocator) -> Round | None:
        coming, held = allocator.allocate(), max(len(runs.pool) for runs in allocator.standing.runs)
        if coming is None:
            return None
        if (total := sum(coming.forecast.values())) > MAX_ROWS and held >= RUNS_TO_GIVE_UP and not allocator.focus:
            self.notes.append(
                f"The tolerance takes about {total:.2g} samples, and the limit is {MAX_ROWS:.0e}. Loosen it."
            )
            return None
        if self.goal.replicates == 1:
            return coming
        now, worths = allocator.problem.counts, np.array(list(coming.worths.values()))
        for rounding in (np.ceil, np.floor):
            rounded = np.where(worths > now, np.maximum(whole_runs(worths, self.goal, rounding), now), now)
            if (rounded - now) @ allocator.costs <= allocator.left:
                break
        return coming._replace(worths=dict(zip(coming.worths, rounded.tolist()))) if (rounded > now).any() else None
