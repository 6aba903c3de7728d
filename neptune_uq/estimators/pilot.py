"""The pilot that runs every fidelity on the same inputs, and the plan that is chosen from it.

The weights are then frozen. The pilot's runs go on to count for the group that holds the target.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.fidelity import Group
from neptune_uq.estimators.allocation import SampleAllocator
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.loop import Strategy
from neptune_uq.estimators.plan import Plan, Term
from neptune_uq.estimators.schemes import GroupCost, Scheme, plain_scheme
from neptune_uq.sampling.ensemble import Ensemble

# The pilot runs every fidelity, and the groups to choose among grow as the cube of their number.
MOST_FIDELITIES = 24
# Weights from a pilot of n runs add about fidelities / n to the variance, so a small share of the work is enough.
LARGEST_PILOT = 512
PILOT_SHARE = 0.02
# A fidelity whose correlation with the target is within this many standard errors of zero is no use.
SIGNIFICANT = 3.0
# A pilot flatters the more intricate of two schemes, so that one must promise this much more.
CHARGE_A_SCHEME = 1.1
# A field's covariance is read from about this many of its entries.
ENTRIES = 256

Chooser = Callable[[Array, GroupCost], Scheme]


def from_a_pilot(ensemble: Ensemble, goal: Goal, choosers: Mapping[str, Chooser], size: int | None) -> Strategy:
    """Return the strategy of running a pilot, and then the scheme of the chooser that promises most."""
    fidelities, target = ensemble.fidelities, ensemble.fidelities[-1].label
    if len(fidelities) > MOST_FIDELITIES:
        raise StudyError(f"there are {len(fidelities)} fidelities, and the limit is {MOST_FIDELITIES}.")
    term = Term(fidelities, np.eye(len(fidelities))[-1].tolist())
    if len(fidelities) == 1:
        return Strategy(
            Plan(terms=(term,), target=target, notes=("There is one fidelity, so this is MC.",), chosen="mc")
        )
    usual, fewest = 10 + 2 * len(fidelities), len(fidelities) + 3
    cost, budget = ensemble.model.declared_cost(fidelities) or 0.0, goal.budget or np.inf
    if (size or fewest) * cost > budget / (1.25 if size else 2):
        raise StudyError(
            f"budget = {budget:g} is too small to choose weights: the pilot costs {(size or fewest) * cost:.6g}. "
            "Raise it, or use mlmc, which has no pilot of its own."
        )
    first = size or (usual if 2 * usual * cost <= budget else int(budget / 2 / cost))
    # With a surrogate the whole work is far less than the pilot's variances suggest, and the weights matter less.
    may_grow = size is None and not goal.control_variate
    return Strategy(Plan(terms=(term,), target=target, pilot=first), partial(_revised, choosers, may_grow))


def _revised(choosers: Mapping[str, Chooser], may_grow: bool, allocator: SampleAllocator) -> Plan:
    pilot = allocator.standing.plan
    if not pilot.pilot:
        return pilot
    plan, variance = _chosen(allocator, choosers)
    # What the target alone would cost, times the scheme's saving.
    alone = allocator.problem.outlook()[1] / allocator.costs[0] if allocator.drivers else 0.0
    work = min(alone * variance if allocator.standing.goal.has_tolerance else np.inf, allocator.left)
    size = min(int(PILOT_SHARE * work / allocator.costs[0]), LARGEST_PILOT)
    return replace(pilot, pilot=size) if may_grow and allocator.rounds == 1 and size > 1.5 * pilot.pilot else plan


def _chosen(allocator: SampleAllocator, choosers: Mapping[str, Chooser]) -> tuple[Plan, float]:
    """Return the plan, and its variance at unit cost over that of one run of the target."""
    standing, runs, every = allocator.standing, allocator.standing.runs[0], allocator.standing.runs[0].term.fidelities
    steps = {name: max(int(np.prod(standing.shape_of(name))) // ENTRIES, 1) for name in standing.outputs}
    covariances = {name: _covariance(runs.values(name, slice(None, None, step))) for name, step in steps.items()}
    varying = {name: c for name, c in covariances.items() if c[-1, -1] > 0}
    useful = _useful(list(varying.values()), len(runs.masses), len(every))
    fidelities = tuple(fidelity for fidelity, kept in zip(every, useful) if kept)
    stack = np.array([c[np.ix_(useful, useful)] / c[-1, -1] for c in varying.values()] or [np.ones((1, 1))])
    # A fidelity may be constant in one output and still serve another.
    np.einsum("oii->oi", stack)[np.einsum("oii->oi", stack) == 0] = 1
    names, priced = list(varying or covariances), cache(allocator.price)

    def group(members: BoolArray) -> Group:
        return tuple(fidelity for fidelity, inside in zip(fidelities, members) if inside)

    def cost(members: BoolArray) -> float:
        return priced(group(members))

    schemes = {"mc": plain_scheme(stack, cost)}
    schemes |= {name: choose(stack, cost) for name, choose in choosers.items() if len(fidelities) > 1}
    charge = CHARGE_A_SCHEME if len(choosers) > 1 else 1
    merits = {name: scheme.merit(stack) * charge**k for k, (name, scheme) in enumerate(schemes.items())}
    chosen = min(merits, key=merits.__getitem__)
    scheme = schemes[chosen]
    order = sorted(range(len(scheme.members)), key=lambda g: (scheme.members[g, -1], cost(scheme.members[g])))
    terms = tuple(
        Term(group(scheme.members[g]), dict(zip(names, scheme.weights[:, g, scheme.members[g]].tolist())))
        for g in order
    )
    used = [fidelity for fidelity in every if any(fidelity in term.fidelities for term in terms)]
    notes = [f"From a pilot of {len(runs.pool)} samples, chose {chosen} on {listing(f.label for f in used)}."]
    for fidelity in every:
        if fidelity not in used:
            reason = "costs more than it saves" if fidelity in fidelities else "shows no correlation with the target"
            notes.append(f"Dropped {fidelity.label}, which {reason}.")
    links = _links(scheme, stack, fidelities, names)
    plan = Plan(terms=terms, target=every[-1].label, links=links, notes=tuple(notes), chosen=chosen)
    return plan, scheme.variance(stack)


def _links(scheme: Scheme, covariances: Array, fidelities: Group, names: Sequence[str]) -> tuple[Term, ...]:
    """Return what to fit: each fidelity less the one with more runs that it is most often run with, on one scale."""
    joint = np.einsum("g,gi,gj->ij", scheme.counts, scheme.members, scheme.members)
    order = [int(f) for f in np.argsort(-joint.diagonal(), kind="stable") if joint[f, f]]
    slopes = covariances[:, -1] / np.einsum("oii->oi", covariances)
    scales, links = np.where(slopes == 0, 1, slopes), []
    for place, own in enumerate(order):
        below = max(order[:place][::-1], key=lambda other: joint[own, other], default=own)
        pair = [below, own] if below != own and joint[own, below] else [own]
        weights = scales[:, pair] * [-1, 1][-len(pair) :]
        links.append(Term(tuple(fidelities[f] for f in pair), dict(zip(names, weights.tolist()))))
    return tuple(links)


def _covariance(group: GroupValues) -> Array:
    """Return the covariance between fidelities, summed over a field's entries."""
    centred = np.array([y - own.mean for y, own in zip(group.members, group.centrings)])
    centred = (centred * np.sqrt(group.masses)[:, None]).reshape(len(centred), -1)
    centred /= np.abs(centred).max() or 1
    return centred @ centred.T


def _useful(covariances: Sequence[Array], rows: int, count: int) -> BoolArray:
    useful = np.arange(count) == count - 1
    for covariance in covariances:
        squares = covariance[-1] ** 2 / np.maximum(covariance.diagonal() * covariance[-1, -1], 1e-300)
        useful |= squares * (rows - 2) > SIGNIFICANT**2 * (1 - squares)
    return useful
