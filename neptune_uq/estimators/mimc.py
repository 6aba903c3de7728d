"""Multi-index Monte Carlo (Haji-Ali, Nobile and Tempone, 2016): mixed differences over a grid of fidelities.

No sample is fine along every axis at once.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.core.method import Count
from neptune_uq.estimators.allocation import SampleAllocator
from neptune_uq.estimators.convergence import (
    Bias,
    Difference,
    bounded_rate,
    common_sign,
    decay_rate,
    mean_sizes,
    refinements,
)
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.levels import LevelStatistics
from neptune_uq.estimators.loop import Strategy
from neptune_uq.estimators.plan import LIMIT, Plan, Term
from neptune_uq.numerics.index_sets import DownwardClosedSet, Index, corners, stepped
from neptune_uq.sampling.ensemble import Ensemble

# A mixed difference takes 2^axes runs, and every index is listed at the start.
MOST_AXES = 4
MOST_INDICES = 2000


@estimator
def mimc(
    ensemble: Ensemble,
    goal: Goal,
    /,
    *,
    index_set: Literal["adaptive", "total", "full"] = "adaptive",
    level: Count | None = None,
    extrapolate: bool | None = None,
) -> Strategy:
    """Estimate statistics by multi-index Monte Carlo, over the model's `axes`.

    What the indices left out would add is extrapolated, and is part of the interval.

    >>> def solve(x, nx, nt):
    ...     return {"y": x["a"] * (1 + nx**-2) * (1 + 1 / nt)}
    >>> model = uq.Model(solve, axes={"nx": [4, 8, 16, 32], "nt": [16, 32, 64, 128]})
    >>> low, high = uq.mimc(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=2))), rtol=0.05)["y"].interval
    >>> bool(low < 1 < high)
    True

    Args:
        index_set: "adaptive" adds the indices that remove most bias for their cost. "total" takes those whose levels
            sum to at most `level`, and "full" the whole grid.
        level: For "total". By default, the length of the longest axis less one.
        extrapolate: Whether to target the limit beyond the grid's finest corner. By default, along geometric axes.
    """
    names = [name for name, values in ensemble.axes.items() if len(values) > 1]
    limits = tuple(len(ensemble.axes[name]) - 1 for name in names)
    if not names:
        raise StudyError("mimc needs a grid of fidelities, as in axes = { nx = [8, 16, 32], ny = [4, 8, 16] }.")
    if level is not None and index_set != "total":
        raise StudyError('level goes with index_set = "total".')
    if len(names) > MOST_AXES or math.prod(limit + 1 for limit in limits) > MOST_INDICES:
        raise StudyError(f"axes: the limits are {MOST_AXES} axes that vary, and {MOST_INDICES} fidelities in all.")
    lines = [[Fidelity({name: value}) for value in ensemble.axes[name]] for name in names]
    refined = [refinements(line, extrapolate) for line in lines]
    total = {"adaptive": 2, "total": max(level or max(limits), 2), "full": sum(limits)}[index_set]
    # Rates need two differences along each axis, and every kind of mixed difference must have been seen. Along an
    # axis that is no sequence of refinements, nothing can be said of what is left out, so nothing is.
    counted = np.array([count == len(line) or extrapolate is False for count, line in zip(refined, lines)])
    every = sorted(itertools.product(*(range(limit + 1) for limit in limits)), key=sum)
    first = [index for index in every if counted @ index <= total or max(counted * index) <= 1]
    target = LIMIT if any(refined) else _term_at(ensemble, limits).fidelities[-1].label
    plan = Indices(terms=(), target=target, indices=(), limits=limits, unbounded=tuple(map(bool, refined)))
    return Strategy(_with(plan, first, ensemble), partial(_revised, ensemble) if index_set == "adaptive" else None)


@dataclass(frozen=True, kw_only=True)
class Indices(Plan):
    """A downward-closed set of `indices`, one for each term. `unbounded` says along which axes the limit is sought."""

    indices: tuple[Index, ...]
    limits: tuple[int, ...]
    unbounded: tuple[bool, ...]

    def along(self, axis: int) -> list[int]:
        """Return the places of the terms that are differences along one axis alone."""
        return [k for k, index in enumerate(self.indices) if index[axis] == sum(index) > 0]

    def left_out(self, differences: Sequence[Difference], one_sided: bool) -> dict[Index, Bias]:
        """Return the bias from each missing mean. The outermost stand for all beyond them too."""
        factors = [2 ** bounded_rate([differences[k] for k in self.along(axis)]) for axis in range(len(self.limits))]
        ends = [limit + beyond for limit, beyond in zip(self.limits, self.unbounded)]
        own = dict(zip(self.indices, map(mean_sizes, differences)))
        signs = {index: one_sided * difference.sign for index, difference in zip(self.indices, differences)}
        sizes: dict[Index, Array] = {}
        missing = {}
        for index in itertools.product(*(range(end + 1) for end in ends)):
            # A member's mean may be small by chance, so those just before it stand in for it.
            known, steps = own if index in own else sizes, [k for k, level in enumerate(index) if level > 1]
            before = [known[stepped(index, k, -1)] / factors[k] for k in steps]
            if index in own:
                sizes[index] = np.maximum(own[index], np.min(before, axis=0)) if before else own[index]
                continue
            sizes[index] = np.mean(before, axis=0)
            last_two = [stepped(index, k, -back) for k in steps for back in (1, 2) if index[k] > back]
            signs[index] = common_sign([signs[earlier] for earlier in last_two])
            tails = [f / (f - 1) for f, level, limit in zip(factors, index, self.limits) if level > limit]
            missing[index] = Bias.of(sizes[index] * math.prod(tails), signs[index])
        return missing

    def bias(self, differences: Sequence[Difference], probes: Sequence[LevelStatistics], one_sided: bool) -> Bias:
        return Bias(*sum(map(np.array, self.left_out(differences, one_sided).values()), np.zeros((3, 1))))


def _term_at(ensemble: Ensemble, index: Index) -> Term:
    def fidelity(corner: Index) -> Fidelity:
        levels = dict(zip((name for name, values in ensemble.axes.items() if len(values) > 1), corner))
        return ensemble.model.fidelity({name: values[levels.get(name, 0)] for name, values in ensemble.axes.items()})

    places, signs = zip(*corners(index))
    return Term(tuple(map(fidelity, places)), tuple(map(float, signs)))


def _with(plan: Indices, indices: Sequence[Index], ensemble: Ensemble) -> Indices:
    terms = (*plan.terms, *(_term_at(ensemble, index) for index in indices))
    return replace(plan, terms=terms, indices=(*plan.indices, *indices))


def _revised(ensemble: Ensemble, allocator: SampleAllocator) -> Plan:
    """Add the indices that remove most bias for their work, if that meets the goal for less or comes closer to it."""
    plan = allocator.standing.plan
    assert isinstance(plan, Indices)
    members = DownwardClosedSet(len(plan.limits), plan.limits)
    for index in plan.indices:
        members.accept(index)
    if not (members.frontier and allocator.drivers):
        return plan
    problem, missing = allocator.problem, [plan.left_out(q.differences, q.one_sided) for q in allocator.drivers]

    def prediction(index: Index) -> tuple[Array, float, Array]:
        """Return a new index's variances and cost, and the bias that it would remove."""
        axis, costs = int(np.argmax(index)), allocator.costs
        parent, line = plan.indices.index(stepped(index, axis, -1)), plan.along(axis)
        falls, removed = [], []
        for quantity, left_out in zip(allocator.drivers, missing):
            beta = np.fmax(decay_rate([quantity.plain.levels[k].variance.sum() for k in line]), 0)
            falls.append(np.full(len(quantity.value), 2**-beta))
            removed.append(quantity.found.slope * left_out[index].sure)
        cost = allocator.model.declared_cost(_term_at(ensemble, index).fidelities)
        variances = problem.variances[:, parent] * np.concatenate(falls) * problem.costs[parent] / costs[parent]
        return variances, cost or costs[parent] * costs[line[-1]] / costs[line[-2]], np.concatenate(removed)

    options = {index: prediction(index) for index in members.frontier}

    def profit(index: Index) -> float:
        variances, cost, removed = options[index]
        work = math.sqrt(cost * (variances / problem.scales**2).max()) + 1e-300
        return float((removed / problem.scales).max()) / work

    # One index alone may gain too little to show, so the best few are tried together as well.
    order, wider = sorted(options, key=profit, reverse=True), problem
    for count, index in enumerate(order, 1):
        variances, cost, removed = options[index]
        wider = wider.with_group(variances, cost, np.maximum(wider.floors - removed, 0))
        if allocator.prefers(wider):
            return _with(plan, order[:count], ensemble)
    return plan
