"""Where an estimator stands: every statistic that was asked for, its errors, and whether it meets its tolerance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.convergence import Bias, Difference
from neptune_uq.estimators.correction import Correction, TermRuns
from neptune_uq.estimators.distribution import EmpiricalDistribution
from neptune_uq.estimators.estimate import Measurement, estimate, side_by_side
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.jumps import step_of
from neptune_uq.estimators.plan import Plan
from neptune_uq.estimators.refitting import refitting_shift
from neptune_uq.estimators.scores import AtMost
from neptune_uq.estimators.statistics import MEAN, STD, Estimate, Statistic
from neptune_uq.numerics.intervals import MeanUncertainty, half_width

# A field is taken in blocks of entries, so that no array has many more numbers than this.
NUMBERS_A_BLOCK = 2**20
# The surrogate is set aside for a statistic if the plain runs have under this share of its variance. That happens where
# the output has an atom at a limit. Both variances are uncertain, so a narrower margin would pick the luckier.
PLAIN_ADVANTAGE = 0.4
# A value smaller than this share of one sample's standard deviation counts as zero, which has no relative error.
ZERO = 0.01
ROUND_OFF = 8 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Quantity:
    """One statistic of one output. One that `drives` was asked for, and has the tolerance.

    `found` is `plain`, or else the measurement on the surrogate, whose first level is the surrogate's own sample.
    A bias that is `one_sided` moves the value towards the limit, which the textbook method does not do.
    """

    output: str
    statistic: Statistic
    drives: bool
    shape: tuple[int, ...]
    plan: Plan
    failed_shares: Sequence[float]
    plain: Measurement
    found: Measurement
    one_sided: bool
    shift: Array | float = 0.0

    @property
    def label(self) -> str:
        return self.output if self.statistic is MEAN else f"{self.statistic.label} of {self.output}"

    @property
    def corrected(self) -> bool:
        return self.found is not self.plain

    @cached_property
    def value(self) -> Array:
        # The shift is trusted only as far as the held-out runs bear it out.
        shift = np.clip(self.shift, -self.run_error, self.run_error)
        return self.found.value + shift + self.found.tangent * self._bias.centre

    @property
    def size(self) -> float:
        return float(np.abs(self.value).max())

    @property
    def spread(self) -> float:
        """The standard deviation of one sample of plain Monte Carlo, roughly."""
        return float((self.found.slope * np.sqrt(np.max([own.variance for own in self.plain.levels], axis=0))).max())

    @cached_property
    def uncertainties(self) -> Sequence[MeanUncertainty]:
        """Each term's, in units of the score."""
        return self.found.uncertainties[self.corrected :]

    @cached_property
    def run_error(self) -> Array:
        """The half-width from the runs alone."""
        return self.found.slope * half_width(self.uncertainties)

    @cached_property
    def integration_error(self) -> Array:
        """The half-width from taking only so many points of the surrogate."""
        return self.found.slope * (half_width(self.found.uncertainties[:1]) if self.corrected else 0.0)

    @cached_property
    def sampling_error(self) -> Array:
        round_off = ROUND_OFF * np.abs(self.value) * self.corrected * (self.spread > 0)
        return self.found.slope * half_width(self.found.uncertainties) + round_off

    @cached_property
    def differences(self) -> list[Difference]:
        """What each term adds to the mean score."""
        own, terms = self.found.smoothed[self.corrected :], range(len(self.plan.terms))
        means, noises = [level.mean for level in own], [level.uncertainty.variance for level in own]
        for k, effect in zip(terms[1:], self.found.probes if self.corrected else ()):
            means[k], noises[k] = means[k] + effect.mean, noises[k] + effect.uncertainty.variance
        means[0] = np.sum([level.mean for level in self.found.levels], axis=0) - sum(means[1:])
        return [
            Difference(means[k], noises[k], raw.mean**2 + raw.variance) for k, raw in enumerate(self.plain.smoothed)
        ]

    @cached_property
    def _bias(self) -> Bias:
        return self.plan.bias(self.differences, self.plain.probes, self.one_sided)

    @property
    def bias(self) -> Array:
        return self.found.slope * self._bias.size

    @property
    def sure_bias(self) -> Array:
        """The part of the bias that noise in the level means cannot explain."""
        return self.found.slope * self._bias.sure

    @cached_property
    def failure_errors(self) -> list[Array]:
        """Each term's failed share, times the range of its other runs' scores."""
        return [
            self.found.slope * share * (own.high - own.low) for share, own in zip(self.failed_shares, self.plain.levels)
        ]

    @property
    def failure_error(self) -> Array:
        return np.sum(self.failure_errors, axis=0)

    @property
    def error(self) -> Array:
        return np.where(self.found.bounded, self.sampling_error, np.inf) + self.bias + self.failure_error

    def estimate(self) -> Estimate:
        errors = np.where(self.found.bounded, self.sampling_error, np.inf), self.bias, self.failure_error
        return Estimate.of(self.statistic, self.found.knots, self.shape, self.value, self.found.sides, *errors)


@dataclass(frozen=True, eq=False)
class Standing:
    """A goal, a plan, its terms' runs, and the surrogate that they correct, if any."""

    goal: Goal
    plan: Plan
    outputs: Sequence[str]
    runs: Sequence[TermRuns]
    correction: Correction | None

    @cached_property
    def drivers(self) -> list[Quantity]:
        return [quantity for name in self.outputs for quantity in self._quantities(name, self.asked(name))]

    @cached_property
    def quantities(self) -> Mapping[str, list[Quantity]]:
        """Each output's mean, then its standard deviation, then what else was asked for."""
        found = {}
        for name in self.outputs:
            own = {quantity.statistic: quantity for quantity in self.drivers if quantity.output == name}
            others = self._quantities(name, [statistic for statistic in (MEAN, STD) if statistic not in own])
            own |= {quantity.statistic: quantity for quantity in others}
            found[name] = [own[statistic] for statistic in dict.fromkeys([MEAN, STD, *own])]
        return found

    def asked(self, output: str) -> list[Statistic]:
        """Return the statistics asked of an output. A field has no curves."""
        is_field = math.prod(self.shape_of(output)) > 1
        return [s for s in self.goal.statistics_of(output) if not (s.curve and is_field)] or [MEAN]

    def shape_of(self, output: str) -> tuple[int, ...]:
        return [runs.pool.shape_of(output) for runs in self.runs][-1]

    def tolerance(self, quantity: Quantity) -> float:
        return self.goal.tolerance(quantity.output, quantity.size)

    def is_met(self, quantity: Quantity) -> bool:
        return bool(quantity.found.bounded.all() and quantity.error.max() <= self.tolerance(quantity))

    def is_zero(self, quantity: Quantity) -> bool:
        """Whether a relative tolerance has been asked of a value that is known to be as good as zero."""
        if self.is_met(quantity) or self.tolerance(quantity) > (self.goal.rtol or 0) * quantity.size:
            return False
        if not quantity.spread and not quantity.size:
            # Nothing but zeros so far. Look on for a rare event, unless other quantities are there to be served.
            return any(other.spread for other in self.drivers) or bool(quantity.run_error.max() < ZERO**2)
        return bool(max(quantity.size, quantity.sampling_error.max()) <= ZERO * quantity.spread)

    def distributions(self, output: str, entries: slice) -> list[EmpiricalDistribution]:
        """Return the distribution of some entries from the plain runs, and then on the surrogate if there is one."""
        plain = [runs.values(output, entries) for runs in self.runs]
        step = step_of([y for group in plain for y in group.members])
        corrected = [self.correction.groups(plain, output, entries)] if self.correction else []
        return [EmpiricalDistribution(groups, step) for groups in (plain, *corrected)]

    def _blocks(self, output: str) -> Iterator[slice]:
        rows = max(*(len(runs.pool) for runs in self.runs), len(self.correction.sample) if self.correction else 0)
        size = max(NUMBERS_A_BLOCK // rows, 1)
        return (slice(start, start + size) for start in range(0, math.prod(self.shape_of(output)), size))

    def _quantities(self, output: str, statistics: Sequence[Statistic]) -> list[Quantity]:
        pieces: dict[Statistic, list[tuple[Measurement, ...]]] = {statistic: [] for statistic in statistics}
        for entries in self._blocks(output) if statistics else ():
            distributions = self.distributions(output, entries)
            probes = [self.plan.probes(output, entries, distributions[0].groups[0]), []]
            if self.correction and not self.plan.links:
                probes[1] = self.correction.level_effects(distributions[1].groups[0], output, entries)
            for statistic, own in pieces.items():
                own.append(tuple(estimate(statistic, *each) for each in zip(distributions, probes)))
        return [self._quantity(output, statistic, side_by_side(own)) for statistic, own in pieces.items()]

    def _quantity(self, output: str, statistic: Statistic, found: tuple[Measurement, ...]) -> Quantity:
        drives, shares = statistic in self.asked(output), [runs.failed_share for runs in self.runs]
        shape, one_sided = self.shape_of(output), bool(self.goal.control_variate)
        plain = Quantity(output, statistic, drives, shape, self.plan, shares, found[0], found[0], one_sided)
        if self.correction is None:
            return plain
        corrected = replace(plain, found=found[1])
        variances = [sum(own.variance.sum() for own in quantity.uncertainties) for quantity in (plain, corrected)]
        if not issubclass(statistic.kind, AtMost):
            # The plain runs have missed the same values, and only lack a surrogate to tell them so.
            variances[1] = sum(level.uncertainty.variance.sum() for level in found[1].levels[1:])
        if variances[0] < PLAIN_ADVANTAGE * variances[1]:
            return plain
        shift = refitting_shift(self.correction, output) if statistic is MEAN else 0.0
        return replace(corrected, shift=shift)
