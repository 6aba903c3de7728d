"""The pilot that runs every fidelity on the same inputs, and the plan that is chosen from it.

The weights are then frozen, and the pilot's rows take no part in the estimate or its interval.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.fidelity import Group
from neptune_uq.estimators.loop import Loop
from neptune_uq.estimators.plan import Plan
from neptune_uq.estimators.schemes import GroupCost, Scheme, plain_scheme
from neptune_uq.estimators.terms import Term
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER

MOST_FIDELITIES = 24
LARGEST_PILOT = 512
PILOT_SHARE = 0.02
# A fidelity whose correlation with the target is within this many standard errors of zero is no use.
SIGNIFICANT = 3.0

Chooser = Callable[[Array, GroupCost], Scheme]


def plan_from_pilot(loop: Loop, choosers: dict[str, Chooser], pilot: int | None) -> Plan:
    """Return the plan of the chooser that promises most, the simpler if they are close."""
    fidelities = loop.ensemble.fidelities
    if len(fidelities) > MOST_FIDELITIES:
        raise StudyError(f"there are {len(fidelities)} fidelities, and the limit is {MOST_FIDELITIES}.")
    if len(fidelities) == 1:
        return Plan([Term(fidelities, (1.0,))], fidelities[0].label, ["There is one fidelity, so this is MC."], "mc")
    loop.require_a_goal()
    term = Term(fidelities, np.eye(len(fidelities))[-1].tolist(), purpose="pilot")
    loop.draw({term: pilot or _first_size(loop, fidelities)}, {}, "random")
    plan, effort = _chosen(loop, term, choosers)
    if pilot is None and (size := min(int(PILOT_SHARE * effort / term.cost), LARGEST_PILOT)) > 1.5 * term.count:
        loop.draw({term: size}, {}, "random")
        plan = _chosen(loop, term, choosers)[0]
    return plan


def _first_size(loop: Loop, fidelities: Group) -> int:
    usual, fewest = 10 + 2 * len(fidelities), len(fidelities) + 3
    cost = loop.ensemble.model.declared_cost(fidelities) or 0.0
    if fewest * cost > loop.budget / 2:
        raise StudyError(
            f"budget = {loop.budget:g} is too small to choose weights: the least pilot costs {fewest * cost:.6g}. "
            "Raise it, or use mlmc, which has no pilot of its own."
        )
    return usual if 5 * usual * cost <= loop.budget else max(int(loop.budget / 5 / cost), fewest)


def _chosen(loop: Loop, pilot: Term, choosers: dict[str, Chooser]) -> tuple[Plan, float]:
    """Return the plan, and roughly what it will cost."""
    names = loop.goal.chosen(pilot.output_names)
    covariances = {name: _covariance(pilot.part(name).members) for name in names}
    varying = {name: c for name, c in covariances.items() if c[-1, -1] > 0}
    useful = _useful(np.array(list(varying.values())), pilot.count - pilot.failed, len(pilot.fidelities))
    fidelities = [fidelity for fidelity, kept in zip(pilot.fidelities, useful) if kept]
    stack = np.array([c[np.ix_(useful, useful)] / c[-1, -1] for c in varying.values()] or [np.ones((1, 1))])
    # A fidelity may be constant in one output and still serve another.
    np.einsum("oii->oi", stack)[np.einsum("oii->oi", stack) == 0] = 1

    def group(members: BoolArray) -> Group:
        return tuple(fidelity for fidelity, inside in zip(fidelities, members) if inside)

    priced = cache(loop.ensemble.cost)

    def cost(members: BoolArray) -> float:
        return priced(group(members))

    schemes = {"mc": plain_scheme(stack, cost)}
    schemes |= {name: choose(stack, cost) for name, choose in choosers.items() if len(fidelities) > 1}
    merits = {
        name: s.merit(stack) * (1.1**k if len(choosers) > 1 else 1) for k, (name, s) in enumerate(schemes.items())
    }
    chosen = min(merits, key=merits.__getitem__)
    scheme = schemes[chosen]
    terms = [
        Term(group(members), {name: w[g, members].tolist() for name, w in zip(varying or names, scheme.weights)})
        for g, members in sorted(enumerate(scheme.members), key=lambda entry: (entry[1][-1], cost(entry[1])))
    ]
    used = [fidelity for fidelity in pilot.fidelities if any(fidelity in term.fidelities for term in terms)]
    notes = [f"From a pilot of {pilot.count} samples, chose {chosen} on {listing(f.label for f in used)}."]
    for fidelity in pilot.fidelities:
        if fidelity not in used:
            reason = "costs more than it saves" if fidelity in fidelities else "shows no correlation with the target"
            notes.append(f"Dropped {fidelity.label}, which {reason}.")
    needs = [0.0 if loop.goal.has_tolerance else math.inf]
    for name in varying:
        y = pilot.part(name).members[-1]
        spread = float(y.std(axis=0).max())
        tolerance = loop.goal.tolerance(name, max(float(np.abs(y.mean(axis=0)).max()), spread / 4))
        needs.append((NORMAL_MULTIPLIER * spread / tolerance) ** 2 * scheme.variance(stack))
    effort = min(max(needs) / (4 if loop.tracker.effort and loop.goal.has_tolerance else 1), loop.budget)
    return Plan(terms, pilot.fidelities[-1].label, notes, chosen), effort


def _covariance(members: Sequence[Array]) -> Array:
    """Return the covariance between fidelities, summed over a field's entries."""
    values = np.array(members)
    values -= values[:, :1].copy()
    centred = (values - values.mean(axis=1, keepdims=True)).reshape(len(values), -1)
    centred /= np.abs(centred).max() or 1
    return centred @ centred.T


def _useful(covariances: Array, rows: int, count: int) -> BoolArray:
    useful = np.arange(count) == count - 1
    for covariance in covariances:
        squares = covariance[-1] ** 2 / np.maximum(covariance.diagonal() * covariance[-1, -1], 1e-300)
        useful |= squares * (rows - 2) > SIGNIFICANT**2 * (1 - squares)
    return useful
