"""Choosing groups and weights from the fidelities' covariance. The last fidelity is the target.

`covariances` is (outputs, fidelities, fidelities), each scaled so that the target's variance is 1.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray

GroupCost: TypeAlias = Callable[[BoolArray], float]

# The groups double with each fidelity, so beyond this many only the small ones are listed.
EVERY_SUBSET_UP_TO = 8
# Any counts give an unbiased estimate, so the search for the best may stop short.
BLUE_STEPS = 150
# A group with less than this share of the cost would spend more on its own pilot than it saves.
LEAST_SHARE = 0.004
JITTER = 1e-13
# A pilot flatters each further fidelity, so it must promise this much.
CHARGE_A_FIDELITY = 1.03


class Scheme(NamedTuple):
    """`members` is (groups, fidelities), `weights` (outputs, groups, fidelities), and `counts` cost 1 in all."""

    members: BoolArray
    weights: Array
    counts: Array

    def variance(self, covariances: Array) -> float:
        """Return the worst output's variance at unit cost."""
        each = np.einsum("ogi,oij,ogj->og", self.weights, covariances, self.weights)
        return float((each / self.counts).sum(axis=1).max())

    def merit(self, covariances: Array) -> float:
        return self.variance(covariances) * CHARGE_A_FIDELITY ** int(self.members.any(axis=0).sum())


def plain_scheme(covariances: Array, cost: GroupCost) -> Scheme:
    members = np.eye(covariances.shape[1], dtype=bool)[-1:]
    return Scheme(members, np.tile(members.astype(float), (len(covariances), 1, 1)), np.array([1 / cost(members[0])]))


def _cheap_subsets(count: int) -> Iterator[tuple[int, ...]]:
    sizes = range(1, count if count <= EVERY_SUBSET_UP_TO else 4)
    return (subset for size in sizes for subset in itertools.combinations(range(count - 1), size))


def _controlled(covariances: Array, cost: GroupCost, shifts: Array, sizes: Array) -> Scheme:
    """Return the target's mean over the first group plus the best multiple of each fidelity's zero-mean `shifts`."""
    used = np.flatnonzero(shifts.any(axis=0))
    members = shifts != 0
    members[0, -1] = True
    counts = sizes / (sizes @ [cost(group) for group in members])
    overlap = (shifts[:, used].T / counts) @ shifts[:, used]
    system = covariances[:, used[:, None], used] * overlap * (1 + JITTER * np.eye(len(used)))
    pulls = covariances[:, used, -1] * shifts[0, used] / counts[0]
    weights = np.zeros((len(covariances), *shifts.shape))
    weights[:, :, used] = shifts[:, used] * -np.linalg.solve(system, pulls[..., None]).transpose(0, 2, 1)
    weights[:, 0, -1] = 1
    return Scheme(members, weights, counts)


def _nested_shifts(order: Sequence[int], sizes: Array, count: int, against_previous: bool) -> Array:
    """Fidelity order[k] runs on the first k + 2 slices. Its mean there is set against its mean on fewer."""
    shifts = np.zeros((len(sizes), count))
    for k, fidelity in enumerate(order):
        fewer = k + 1 if against_previous else 1
        shifts[: k + 2, fidelity] = sizes[: k + 2] / sizes[: k + 2].sum()
        shifts[:fewer, fidelity] -= sizes[:fewer] / sizes[:fewer].sum()
    return shifts


def _squared_correlations(covariances: Array) -> Array:
    return (covariances[:, -1] ** 2 / np.einsum("oii->oi", covariances)).mean(axis=0)


def mfmc_scheme(covariances: Array, cost: GroupCost) -> Scheme:
    """Return the best subset's multifidelity scheme (Peherstorfer, Willcox and Gunzburger, 2016)."""
    count, squares = covariances.shape[1], _squared_correlations(covariances)
    costs = np.array([cost(alone) for alone in np.eye(count, dtype=bool)])
    schemes = [plain_scheme(covariances, cost)]
    for subset in _cheap_subsets(count):
        order = sorted(subset, key=lambda fidelity: -squares[fidelity])
        gains = np.maximum(-np.diff([1, *squares[order], 0]), JITTER)
        sizes = np.diff(np.sqrt(gains / costs[[-1, *order]]), prepend=0)
        if (sizes > 0).all():
            schemes.append(_controlled(covariances, cost, _nested_shifts(order, sizes, count, True), sizes))
    return min(schemes, key=lambda scheme: scheme.merit(covariances))


def acv_scheme(covariances: Array, cost: GroupCost, independent: bool) -> Scheme:
    """Return approximate control variates (Gorodetsky and others, 2020), without the fidelities that do not pay."""
    from scipy.optimize import minimize

    count = covariances.shape[1]
    costs = np.array([cost(alone) for alone in np.eye(count, dtype=bool)])

    def scheme_at(order: list[int], log_sizes: Array) -> Scheme:
        sizes = np.exp(np.r_[0, log_sizes])
        if not independent:
            return _controlled(covariances, cost, _nested_shifts(order, sizes, count, False), sizes)
        shifts, own = np.zeros((len(sizes), count)), sizes[1:] / (1 + sizes[1:])
        shifts[0, order], shifts[np.arange(1, len(sizes)), order] = -own, own
        return _controlled(covariances, cost, shifts, sizes)

    def best_for(order: list[int]) -> Scheme:
        if not order:
            return plain_scheme(covariances, cost)
        start = np.clip(np.log(9 * costs[-1] / costs[order]) / 2, -2, 20)
        found = minimize(
            lambda at: np.log(scheme_at(order, at).variance(covariances)), start, bounds=[(-2, 20)] * len(order)
        )
        return scheme_at(order, found.x)

    kept = sorted(range(count - 1), key=lambda fidelity: -costs[fidelity])
    best = best_for(kept)
    while kept:
        trials = {left: best_for([fidelity for fidelity in kept if fidelity != left]) for left in kept}
        left = min(trials, key=lambda left: trials[left].merit(covariances))
        if trials[left].merit(covariances) >= best.merit(covariances):
            break
        best = trials[left]
        kept.remove(left)
    return best


def blue_scheme(covariances: Array, cost: GroupCost) -> Scheme:
    """Return the best linear unbiased scheme (Schaden and Ullmann, 2020).

    The best weights for given counts, and the square-root rule for given weights, are taken in turn. Each lowers the
    variance, and the problem is convex, so no semidefinite program is needed.
    """
    outputs, count, _ = covariances.shape
    cheap = list(_cheap_subsets(count))
    subsets = [*cheap, *((*subset, count - 1) for subset in [(), *cheap])]
    members = np.array([[fidelity in subset for fidelity in range(count)] for subset in subsets])
    costs, inside = np.array([cost(group) for group in members]), members[:, :, None] & members[:, None, :]
    padded = np.where(inside, covariances[:, None] * (1 + JITTER * np.eye(count)), np.eye(count))
    precisions, counts = np.linalg.inv(padded) * inside, 1 / costs / len(costs)
    target, floor = np.eye(count)[-1], np.eye(count) * 1e-14 * counts.min()

    def pulls() -> tuple[Array, Array]:
        information = (counts @ precisions.reshape(outputs, len(counts), -1)).reshape(outputs, count, count)
        multipliers = np.linalg.solve(information + floor, target)
        return multipliers, (precisions @ multipliers[:, None, :, None])[..., 0]

    for step in range(BLUE_STEPS):
        multipliers, directions = pulls()
        loads = np.maximum(np.vecdot(directions, multipliers[:, None]), 0)
        # Squaring the step speeds up the slow fading of groups that are nearly as good as the best.
        counts = counts * (multipliers[:, -1] @ loads / costs) ** (0.9 if step % 3 else 0.5)
        counts /= counts @ costs
        if step >= BLUE_STEPS // 2 and step % 5 == 0:
            shares = counts * costs
            kept = (shares >= LEAST_SHARE * step / BLUE_STEPS) | (shares == shares[members[:, -1]].max())
            members, costs, precisions, counts = members[kept], costs[kept], precisions[:, kept], counts[kept]
    weights = counts[:, None] * pulls()[1]
    # Round-off in nearly singular covariances must not bias the sum.
    shares = members * counts[:, None]
    weights += (target - weights.sum(axis=1))[:, None] * shares / np.maximum(shares.sum(axis=0), 1e-300)
    return Scheme(members, weights, counts)
