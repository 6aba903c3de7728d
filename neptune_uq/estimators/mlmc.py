"""Multilevel Monte Carlo (Giles, 2008): the coarsest level, plus the differences between levels."""

import math
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import listing
from neptune_uq.core.fidelity import Group
from neptune_uq.estimators.allocation import SampleAllocator
from neptune_uq.estimators.convergence import FEWEST_REFINEMENTS, bounded_rate, decay_rate, refinements
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.loop import Strategy
from neptune_uq.estimators.plan import LIMIT, Plan, Term
from neptune_uq.estimators.standing import Standing
from neptune_uq.sampling.ensemble import Ensemble

# Early variances are rough, so a level goes only if that looks like saving this share of the whole cost.
CLEAR_SAVING = 0.2
# A field is judged on about this many of its entries.
ENTRIES = 64


@estimator
def mlmc(
    ensemble: Ensemble,
    goal: Goal,
    /,
    *,
    extrapolate: bool | None = None,
    min_levels: Annotated[int, Ge(FEWEST_REFINEMENTS)] = 4,
    drop: bool = True,
) -> Strategy:
    """Estimate statistics by multilevel Monte Carlo, with most samples on the cheap levels.

    Given three or more refinements of one model, it targets their fine-grid limit: it adds the extrapolated bias to
    the interval, and goes only as deep as the tolerance needs. Otherwise it targets the last fidelity.

    >>> def solve(x, steps):
    ...     return {"y": (1 + x["rate"] / steps) ** steps}
    >>> model = uq.Model(solve, fidelities=[{"steps": 4**k, "cost": 4**k} for k in range(1, 6)])
    >>> found = uq.mlmc(uq.Ensemble(model, uq.Inputs(rate=uq.Uniform(low=0, high=1))), rtol=0.01)
    >>> found.target, bool(found["y"].interval[0] < np.e - 1 < found["y"].interval[1])
    ('the fine-grid limit', True)

    Args:
        extrapolate: Whether the fidelities refine one model, each by the same factor. By default they do if every
            setting that changes is a geometric sequence, such as 8, 16, 32, or is called `level` and rises evenly.
        min_levels: When extrapolating, how many refinements to start with. Finer ones are added if they pay.
        drop: Leave out the coarsest levels if, judging by the runs so far, they cost more than they save.
    """
    return levels(ensemble.fidelities, refinements(ensemble.fidelities, extrapolate), min_levels, drop)


def levels(fidelities: Group, refined: int, least: int, drop: bool) -> Strategy:
    """Return MLMC's strategy. If the last `refined` fidelities are refinements, it starts with `least` of them."""
    unused = max(refined - least, 0)
    terms = _terms(fidelities[: len(fidelities) - unused])
    target, ladder = (LIMIT, refined - unused - 1) if refined else (fidelities[-1].label, len(terms) - 1)
    return Strategy(Plan(terms=terms, target=target, ladder=ladder), partial(_revised, fidelities, drop))


def _terms(fidelities: Group) -> tuple[Term, ...]:
    return tuple(Term.step(fidelities[max(level - 1, 0) : level + 1]) for level in range(len(fidelities)))


def _revised(fidelities: Group, drop: bool, allocator: SampleAllocator) -> Plan:
    plan = allocator.standing.plan
    if not allocator.drivers:
        return plan
    if drop and allocator.short and (first := _best_first_level(allocator)):
        path = tuple(term.fidelities[-1] for term in plan.terms)
        note = f"Dropped {listing(fidelity.label for fidelity in path[:first])}, which would cost more than it saves."
        ladder = min(plan.ladder, len(path) - first - 1)
        return replace(plan, terms=_terms(path[first:]), ladder=ladder, notes=(*plan.notes, note))
    last = fidelities.index(plan.terms[-1].fidelities[-1])
    deeper = Term.step(fidelities[last : last + 2])
    if last + 1 < len(fidelities) and _pays_to_add(deeper, allocator):
        return replace(plan, terms=(*plan.terms, deeper), ladder=plan.ladder + 1)
    return plan


def _best_first_level(allocator: SampleAllocator) -> int:
    """Return the level to start from for the least cost, which goes as (sum of sqrt(variance x cost))^2.

    A surrogate does much of a coarse level's work, so the variances are those that it leaves. They fall as runs are
    added, and a level on its own would have as many runs as the cost of those up to it could buy.
    """
    standing, plan, power = allocator.standing, allocator.standing.plan, allocator.learning_power
    counts = np.array([len(runs.pool) for runs in standing.runs])
    singly = np.array([allocator.price(term.fidelities[-1:]) for term in plan.terms])
    paid = np.cumsum(counts * allocator.costs)
    alone, steps = np.max([_spreads(standing, name) for name in standing.outputs], axis=0)
    learnt = alone * (counts * singly / paid) ** ((power - 1) / 2)
    # Levels have much the same variance, and the first has by far the most runs to show it.
    alone = np.maximum(learnt, alone[0] * (counts[0] * singly / paid) ** ((power - 1) / 2))
    for level in range(2, len(alone)):
        # A level is no easier to fit than the one before, but for their difference. Its few runs may say otherwise.
        alone[level] = max(alone[level], alone[level - 1] - steps[level])
    work = alone * np.sqrt(singly) + np.r_[np.cumsum((steps * np.sqrt(allocator.costs))[:0:-1])[::-1], 0]
    total = min(allocator.needed() or math.inf, allocator.spent + allocator.left)
    shares = (work / (work[0] or 1)) ** (2 / power) + (paid - counts * singly) / total
    # The bias is read from the last two differences, so their levels stay.
    best = int(shares[: len(work) - 2 * (plan.target == LIMIT)].argmin())
    return best if work[0] and shares[best] < 1 - CLEAR_SAVING and allocator.can_try(singly[best]) else 0


def _spreads(standing: Standing, output: str) -> Array:
    """Return what the surrogate leaves of each level's standard deviation, and of its difference's, on one scale."""
    entries, spreads = slice(None, None, max(math.prod(standing.shape_of(output)) // ENTRIES, 1)), []
    for term, runs in enumerate(standing.runs):
        group = (
            standing.correction.missed(term, output, entries) if standing.correction else runs.values(output, entries)
        )
        both = group.members[-1], group.combined
        squares = np.array([group.masses * np.square(y - group.masses @ y).sum(axis=1) for y in both])
        # There is no taking a level back, so the one run with the largest difference must not decide whether it goes.
        spreads.append(np.sqrt(squares.sum(axis=1) - bool(term) * squares[:, squares[1].argmax()]))
    return np.transpose(spreads) / (np.max(spreads) or 1)


def _pays_to_add(term: Term, allocator: SampleAllocator) -> bool:
    """Whether the next level is predicted to meet the goal for less, or to come closer to it."""
    problem, costs, rungs = allocator.problem, allocator.costs, allocator.standing.plan.ladder
    cost = allocator.model.declared_cost(term.fidelities) or costs[-1] ** 2 / costs[-2]
    falls, removed = [], []
    for quantity in allocator.drivers:
        beta = np.fmax(decay_rate([level.variance.sum() for level in quantity.plain.levels[-rungs:]]), 0)
        falls.append(np.full(len(quantity.value), 2**-beta))
        removed.append(quantity.sure_bias * (1 - 2 ** -bounded_rate(quantity.differences[-rungs:])))
    variances = problem.variances[:, -1] * np.concatenate(falls) * problem.costs[-1] / costs[-1]
    return allocator.prefers(problem.with_group(variances, cost, problem.floors - np.concatenate(removed)))
