"""`estimate`: from groups of values to a statistic, and the uncertainty of each group's share in it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.core.errors import StudyError
from neptune_uq.estimators.distribution import EmpiricalDistribution, GroupValues
from neptune_uq.estimators.jumps import step_of
from neptune_uq.estimators.levels import LevelStatistics, summarise
from neptune_uq.estimators.statistics import Estimate, Statistic, statistic_named
from neptune_uq.estimators.unseen import uncertainties_of
from neptune_uq.numerics.intervals import MeanUncertainty, half_width


@dataclass(frozen=True)
class Measurement:
    """A statistic, with a column for each entry of a field or knot of a curve.

    `levels` describe the groups' scores, and `uncertainties` their means. `slope` turns an
    error in the mean score into one in the statistic, and `tangent` a shift. The bias is read from `smoothed` scores.
    `sides` are the shares of the sampling error below and above the value.
    `probes` describe further groups, which are not in the sum.
    """

    value: Array
    slope: Array
    tangent: Array
    bounded: BoolArray
    sides: tuple[Array, Array]
    knots: Array | None
    levels: tuple[LevelStatistics, ...]
    uncertainties: tuple[MeanUncertainty, ...]
    smoothed: tuple[LevelStatistics, ...]
    probes: tuple[LevelStatistics, ...]


def estimate(
    statistic: Statistic, distribution: EmpiricalDistribution, probes: Sequence[GroupValues] = ()
) -> Measurement:
    """Return a statistic of the distribution that some independent groups add up to."""
    score = statistic.score(distribution)
    levels = tuple(summarise(group, score) for group in distribution.groups)
    mean, uncertainties = np.sum([level.mean for level in levels], axis=0), uncertainties_of(score, levels)
    value, slope, bounded, *sides = score.finish(mean, half_width(uncertainties))
    ones, probed = np.ones(len(mean)), tuple(summarise(probe, score) for probe in probes)
    ramp = score.smoothed() if len(levels) > 1 else score
    pairs = zip(distribution.groups, levels)
    smoothed = tuple(
        summarise(group, ramp) if ramp is not score and group.is_difference else own for group, own in pairs
    )
    # The slope is widened with the interval, and a shift must not be.
    tangent = score.direction * np.minimum(slope, score.finish(mean, 0 * ones).slope) * ones
    linearised = value, slope * ones, tangent, bounded & (ones > 0), (sides[0] * ones, sides[1] * ones)
    return Measurement(*linearised, score.knots, levels, uncertainties, smoothed, probed)


def side_by_side(pieces: Sequence[Any]) -> Any:
    """Return records of arrays, each for some of a field's entries, as one record for them all."""
    first = pieces[0]
    if len(pieces) == 1 or first is None:
        return first
    if isinstance(first, tuple):
        return tuple(map(side_by_side, zip(*pieces)))
    if dataclasses.is_dataclass(first):
        names = [field.name for field in dataclasses.fields(first)]
        return type(pieces[0])(*(side_by_side([getattr(piece, name) for piece in pieces]) for name in names))
    return np.concatenate(pieces)


def estimate_from(groups: Sequence[GroupValues], statistic: Statistic, shape: tuple[int, ...] = ()) -> Estimate:
    """Return a statistic of groups that are held whole, with its 95% interval."""
    found = estimate(statistic, EmpiricalDistribution(groups, step_of([y for g in groups for y in g.members])))
    error = np.where(found.bounded, found.slope * half_width(found.uncertainties), np.inf)
    return Estimate.of(statistic, found.knots, shape, found.value, found.sides, error)


def estimate_of(values: Any, statistic: str | Statistic = "mean") -> Estimate:
    """Return a statistic of independent, finite (samples, ...) values, with its 95% interval.

    >>> found = estimate_of([1.0, 2.0, 3.0, 4.0, 5.0])
    >>> found.value, round(found.error, 3)
    (3.0, 1.963)
    """
    values = np.asarray(values, dtype=float)
    if len(values) < 2:
        raise StudyError(f"a statistic with an interval needs at least 2 samples, not {len(values)}.")
    named = statistic_named(statistic) if isinstance(statistic, str) else statistic
    return estimate_from([GroupValues.of([values.reshape(len(values), -1)], [1.0])], named, values.shape[1:])
