"""From an estimator's runs, and its surrogate if it has one, to the groups of values that a statistic is read from.

With a surrogate g of each fidelity, a run's output Q is moved to the target's scale, as g_target + (Q - g). Then

    statistic = its value on g_target + the sum over terms of their weighted moved runs, less g_target at those runs.

The fidelities' moved outputs differ only by what the surrogate misses, and the terms still telescope, so the sum is
right however poor the fit. This is the difference estimator of survey sampling (Cassel, Sarndal and Wretman, 1976).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.designs.sequences import Sobol
from neptune_uq.designs.tails import SURROGATE_REACH, weights_of, widened
from neptune_uq.estimators.control import Control, pool_folds, shuffled_folds
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.estimators.plan import Plan, Term
from neptune_uq.sources.strata import Pool, sobol_blocks

# The surrogate is sampled in blocks, so that the memory does not grow with the points.
POINTS_A_BLOCK = 2**13
# What a level adds to the bias needs to be known only roughly.
POINTS_FOR_A_LEVEL = 2**14
# Up to this many runs, holding some out costs the mean accuracy. Beyond, it costs next to none.
FEW_RUNS = 256
# The folds' fits are compared at four times as many points, so that the points' own error hardly shows.
COMMON_POINTS = 4 * FEW_RUNS


@dataclass(frozen=True, eq=False)
class SurrogateSample:
    """A control's scores at many quasi-random points, which the folds' fits share out, with the points' weights.

    `by_fold` holds every fit's scores at the first few points.
    """

    scores: Sequence[Array]
    weights: Array
    by_fold: Sequence[Sequence[Array]]

    def __len__(self) -> int:
        return len(self.weights)


def sampled(
    control: Control, inputs: Inputs, count: int, entropy: int, start: SurrogateSample | None = None
) -> SurrogateSample:
    """Return the control at its first `count` points. `start` holds some of them already."""
    design, folds = widened(Sobol(), inputs, SURROGATE_REACH), shuffled_folds(count, len(control.fits), "0")
    if start and len(start) >= count:
        return start
    pieces = [(*start.scores, start.weights)] if start else []
    for first in range(len(start or ()), count, POINTS_A_BLOCK):
        u = design.points(entropy, first, min(first + POINTS_A_BLOCK, count), inputs.dimension)
        pieces.append((*control.scores(inputs.from_unit(u), folds[first : first + len(u)]), weights_of(design, u)))
    *scores, weights = map(np.concatenate, zip(*pieces))
    common = inputs.from_unit(design.points(entropy, 0, COMMON_POINTS, inputs.dimension))
    return SurrogateSample(scores, weights, start.by_fold if start else [fit.scores(common) for fit in control.fits])


@dataclass(frozen=True, eq=False)
class TermRuns:
    """A term's runs, of which those that are `usable` succeeded and can occur."""

    term: Term
    pool: Pool
    usable: BoolArray
    refines: bool

    @classmethod
    def of(cls, term: Term, pool: Pool, outputs: Sequence[str], refines: bool) -> "TermRuns":
        usable = pool.succeeded(outputs) & (pool.masses > 0)
        if (count := np.count_nonzero(usable)) < 2:
            raise StudyError(f"{count} of {len(pool)} samples at {term.label} can be used, and an interval needs 2.")
        return cls(term, pool, usable, refines)

    @property
    def are_few(self) -> bool:
        return self.pool.worth <= FEW_RUNS

    @cached_property
    def failed(self) -> int:
        return int(np.count_nonzero(~self.usable & (self.pool.masses > 0)))

    @cached_property
    def failed_share(self) -> float:
        return float(self.pool.masses[~self.usable].sum() / self.pool.masses.sum())

    @cached_property
    def masses(self) -> Array:
        return self.kept(self.pool.masses) / self.kept(self.pool.masses).sum()

    @cached_property
    def blocks(self) -> IntArray | None:
        bounds = self.pool.blocks()
        return bounds if bounds is None or self.usable.all() else np.r_[0, np.cumsum(self.usable)][bounds]

    def kept(self, rows: Array) -> Array:
        return rows if self.usable.all() else rows[self.usable]

    def values(self, output: str, entries: slice) -> GroupValues:
        members = [self.kept(y) for y in self.pool.values(output, entries)]
        return GroupValues(members, self.term.weights_for(output), self.masses, self.blocks, self.refines)


@dataclass(frozen=True, eq=False)
class Correction:
    """A control, with its held-out scores at each term's runs, and its sample."""

    plan: Plan
    control: Control
    runs: Sequence[TermRuns]
    held_out: Sequence[Sequence[Array]]
    sample: SurrogateSample

    @classmethod
    def of(cls, plan: Plan, control: Control, runs: Sequence[TermRuns], sample: SurrogateSample) -> "Correction":
        folds = len(control.fits)
        held_out = [control.scores(own.kept(own.pool.x()), own.kept(pool_folds(own.pool, folds))) for own in runs]
        return cls(plan, control, runs, held_out, sample)

    def target(self, scores: Sequence[Array], output: str, entries: slice) -> Array:
        """Return the surrogate of the target, which is the sum of all the terms."""
        fidelities = tuple(fidelity for term in self.plan.terms for fidelity in term.fidelities)
        weights = [weight for term in self.plan.terms for weight in term.weights_for(output)]
        return self.control.predicted(scores, Term(fidelities, weights), output, entries)

    def groups(self, plain: Sequence[GroupValues], output: str, entries: slice) -> list[GroupValues]:
        """Return the group of the surrogate's own values, and then each term's correction."""
        masses = self.sample.weights / self.sample.weights.sum()
        own = self.target(self.sample.scores, output, entries)
        found = [GroupValues([own], [1.0], masses, sobol_blocks(len(masses)))]
        largest = max(plain, key=len)
        for runs, scores, group in zip(self.runs, self.held_out, plain):
            refits = self._refits(runs.term, output, entries) if runs.are_few else None
            target, members, weights = self.target(scores, output, entries), [], []
            for fidelity, y, weight in zip(runs.term.fidelities, group.members, group.weights):
                scale = self.control.scale(fidelity, output)
                shift = target - self.control.predicted(scores, Term((fidelity,), (scale,)), output, entries)
                members.append(scale * y + shift)
                weights.append(weight / scale)
            if abs(sum(weights)) > 1e-9:
                members, weights = [target, *members], [-sum(weights), *weights]
            found.append(
                replace(
                    group, members=members, weights=weights, refits=refits, shapes_the_fit=group is largest, plain=group
                )
            )
        return found

    def missed(self, term: int, output: str, entries: slice) -> GroupValues:
        """Return a term's runs, each fidelity's less its own held-out surrogate."""
        runs, scores = self.runs[term], self.held_out[term]
        group = runs.values(output, entries)
        fits = [self.control.predicted(scores, Term.step((own,)), output, entries) for own in runs.term.fidelities]
        return replace(group, members=[y - fit for y, fit in zip(group.members, fits)])

    def level_effects(self, whole: GroupValues, output: str, entries: slice) -> list[GroupValues]:
        """Return, for each difference, the target's surrogate less what that would be without the difference."""
        scores, masses = [own[:POINTS_FOR_A_LEVEL] for own in self.sample.scores], whole.masses[:POINTS_FOR_A_LEVEL]
        target, blocks = whole.members[0][:POINTS_FOR_A_LEVEL], sobol_blocks(len(masses))
        without = [target - self.control.predicted(scores, term, output, entries) for term in self.plan.terms[1:]]
        return [GroupValues([y, target], (-1.0, 1.0), masses / masses.sum(), blocks) for y in without]

    @cached_property
    def refitted(self) -> list[list[Array]]:
        """The scores at each term's runs, averaged over all the folds' fits. A term with many runs has none."""
        return [self.control.mean_scores(r.kept(r.pool.x())) if r.are_few else [] for r in self.runs]

    def _refits(self, term: Term, output: str, entries: slice) -> GroupValues:
        """Return the target's surrogate, with one term's part of it taken from each fold's fit in turn."""
        own = np.array([self.control.predicted(scores, term, output, entries) for scores in self.sample.by_fold])
        target = self.target([np.mean(each, axis=0) for each in zip(*self.sample.by_fold)], output, entries)
        weights = self.sample.weights[:COMMON_POINTS]
        return GroupValues(list(target + own - own.mean(axis=0)), [1 / len(own)] * len(own), weights / weights.sum())
