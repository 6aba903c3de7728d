"""The variance of what a group's rows may all have missed. Zero seen is not zero variance.

A small group seldom has a row near a probability's limit, or where a flag changes, or in the far tail. The larger
sample of the surrogate, or of the coarsest level, says how much probability lies there, and the group's own rows say
how large its values are nearby. `benchmarks/few_runs.py ablation` shows what each term adds to the coverage.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.estimators.levels import LevelStatistics
from neptune_uq.estimators.scores import AtMost, Score, nearness
from neptune_uq.numerics.intervals import MeanUncertainty

# Agresti and Coull (1998) add two events to a count. With none seen, that gives the rule of three.
UNSEEN_EVENTS = 2.0
# A density, or the size of the errors somewhere, is read from no fewer than this many values.
FEWEST_NEIGHBOURS = 6
# How fast errors grow away from the runs. A difference between levels grows about as the output does. A fit's errors
# grow faster, since it cannot see a tail curve: with 0, 3, 5 and 8, the cvar of a log-normal sum of 20 inputs was
# covered 72%, 82%, 90% and 100% of the time.
FIT_GROWTH, DIFFERENCE_GROWTH = 7.0, 1.0
# Beyond the runs, four skewed outputs were missed by up to about this many times the distance.
STEEPEST = 2.0


def uncertainties_of(score: Score, levels: Sequence[LevelStatistics]) -> tuple[MeanUncertainty, ...]:
    """Return the uncertainty of each group's mean score: what its rows show, and what they may have missed."""
    groups, found = score.distribution.groups, []
    for group, level, *missed in zip(groups, levels, rare_events(score), near_the_limits(score, levels)):
        own = level.uncertainty
        if isinstance(score, AtMost) and group.is_difference:
            # Its few events have either sign, and their rate is predicted from all the rows.
            own = MeanUncertainty(own.variance, np.full(len(own.variance), len(group) - 1.0), 0 * own.variance)
        elif group.plain and score.knots is None:
            # Only a surrogate puts every fidelity on the target's scale, where values can be compared with its own.
            missed += [beyond_the_rows(score, group), between_the_refits(score, group)]
        variance = own.variance + sum(missed)
        # What was predicted from many rows is not as uncertain as what a few of them showed.
        seen = np.divide(own.variance, variance, out=np.ones_like(variance), where=variance > 0)
        dof = 1 / np.maximum(seen**2 / own.dof + (1 - seen) ** 2 / len(group), 1 / len(group))
        found.append(replace(own, variance=variance, dof=dof))
    return tuple(found)


def rare_events(score: Score) -> list[Array | float]:
    """Return the variance of changes that no row showed, in a plain probability or an output that jumps."""
    distribution, missed = score.distribution, list[Array | float]()
    chance: Array | float = math.inf
    for group in distribution.groups:
        plain = group.plain or group
        is_count = distribution.step is not None or (isinstance(score, AtMost) and not group.is_difference)
        # A fit, like a coarser level, has its jump in slightly the wrong place.
        misplaced = len(plain.members) > 1 or (group.shapes_the_fit and not isinstance(score, AtMost))
        jumps = np.asarray(is_count or (misplaced and np.greater(distribution.jump, 0)))
        missed.append(0.0)
        if jumps.any():
            mass = float(np.median(group.head.masses)) * len(group.head) / len(group)
            # A finer difference is taken to make the output jump at most half as often.
            chance = np.minimum(UNSEEN_EVENTS * mass, chance / 2 if group.refines else math.inf)
            missed[-1] = jumps * _variance_of_events(chance, mass) * np.square(score.jump())
            if plain.is_difference:
                chance = chance + plain.masses @ (np.abs(plain.combined) > distribution.jump / 2)
    return missed


def near_the_limits(score: Score, levels: Sequence[LevelStatistics]) -> list[Array | float]:
    """Return how far each difference's variance falls short of what its size, and the density at a limit, predict."""
    limits, groups = score.limits, score.distribution.groups
    if limits is None or not any(group.is_difference for group in groups):
        return [0.0] * len(groups)
    sizes = [group.is_difference * _size_at_the_limits(score, group) for group in groups]
    reference, errors = score.distribution.reference, np.linalg.norm(sizes, axis=0)
    nearest = min(FEWEST_NEIGHBOURS, len(reference) - 1)
    blur = np.maximum(errors, np.partition(np.abs(reference.members[0] - limits), nearest, axis=0)[nearest])
    missed: list[Array | float] = []
    for group, size, level in zip(groups, sizes, levels):
        mean_square = reference.masses @ score.mean_square_change(reference.members[0], size, blur)
        mass = _mean_near(group.head.masses[:, None], group.head, limits, errors) * len(group.head) / len(group)
        # The chance that an indicator changes is only predicted, and may be twice as high.
        variance = _variance_of_events(2 * mean_square, mass) / 2 if isinstance(score, AtMost) else mean_square * mass
        missed.append(np.maximum(variance - level.uncertainty.variance * level.gain, 0))
    return missed


def error_at_a_distance(size: Array, distance: Array, std: Array | float, growth: float = FIT_GROWTH) -> Array:
    """Return the error of a value some way from any that runs have shown, where the nearest runs' have this size.

    The error grows by `growth` times its size in each standard deviation of the output, and never by more than
    twice the distance.

    >>> error_at_a_distance(np.array([0.01, 0.5]), np.array([2.0]), 1.0)
    array([0.15, 4.5 ])
    """
    return size + distance * (growth * size / np.maximum(std, growth * size / STEEPEST + np.finfo(float).tiny))


def beyond_the_rows(score: Score, group: GroupValues) -> Array | float:
    """Return the squared error from the values beyond a difference's outermost rows, where a fit extrapolates."""
    rows, reference = group.head, score.distribution.reference
    count = min(max(FEWEST_NEIGHBOURS, math.isqrt(len(rows))), len(rows) // 2)
    places, values = rows.members[0], reference.members[0]
    order, squares = np.argsort(places, axis=0), np.square(rows.combined - rows.masses @ rows.combined)
    total = 0.0
    for outer, distance in (
        (order[:count], places.min(axis=0) - values),
        (order[-count:], values - places.max(axis=0)),
    ):
        size = np.sqrt(np.take_along_axis(squares, outer, axis=0).mean(axis=0))
        size = error_at_a_distance(size, np.maximum(distance, 0), score.distribution.std, _growth(group))
        total += np.square(reference.masses @ ((distance > 0) * np.sqrt(score.mean_square_change(values, size, size))))
    return total


def between_the_refits(score: Score, group: GroupValues) -> Array | float:
    """Return the variance of the mean score among the folds' fits. They share runs, so their errors do not cancel."""
    if (refits := group.refits) is None:
        return 0.0
    means = [refits.masses @ score.of(y, centring) for y, centring in zip(refits.members, refits.centrings)]
    return np.var(means - means[0], axis=0, ddof=1)


def _variance_of_events(chance: Array | float, mass: Array | float) -> Array:
    """Return the variance from events that no row showed. Those too rare to expect one shift a mean by their chance."""
    return chance * np.minimum(mass, chance)


def _size_at_the_limits(score: Score, group: GroupValues) -> Array:
    """Return a difference's mean size at each limit. It is often larger in the tails, so nearer rows count more."""
    assert score.limits is not None
    rows, std = group.head, score.distribution.std
    size = _mean_near(np.abs(rows.combined), rows, score.limits, std / 2)
    if not group.plain:
        return size
    inside = np.clip(score.limits, rows.members[0].min(axis=0), rows.members[0].max(axis=0))
    return error_at_a_distance(size, np.abs(score.limits - inside), std, _growth(group))


def _growth(group: GroupValues) -> float:
    return FIT_GROWTH if group.shapes_the_fit else DIFFERENCE_GROWTH


def _mean_near(values: Array, group: GroupValues, limits: Array, width: Array) -> Array:
    """Return, for each limit, the mean of values over the rows whose last member is near it."""
    weights = group.masses[:, None] * nearness(group.members[-1], limits, width) + np.finfo(float).tiny
    return (weights * values).sum(axis=0) / weights.sum(axis=0)
