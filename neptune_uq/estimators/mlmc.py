"""Multilevel Monte Carlo: the coarsest level, plus the differences between levels."""

import math
from itertools import pairwise
from typing import Annotated

import numpy as np
from annotated_types import Ge

from neptune_uq.core.errors import listing
from neptune_uq.core.fidelity import Group
from neptune_uq.estimators.convergence import FEWEST_REFINEMENTS, bounded_rate, decay_rate, refinements
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.loop import Loop
from neptune_uq.estimators.pacing import Pacer
from neptune_uq.estimators.plan import LIMIT, Plan
from neptune_uq.estimators.terms import Term

# Pilot variances are rough, so a level goes only if that looks like saving this much of sum sqrt(variance x cost).
CLEAR_SAVING = 0.1
OPEN_SHARE = 0.2


@estimator
def mlmc(
    loop: Loop,
    /,
    *,
    extrapolate: bool = True,
    min_levels: Annotated[int, Ge(FEWEST_REFINEMENTS)] = 4,
    drop: bool = True,
) -> Plan:
    """Estimate statistics by multilevel Monte Carlo, with most samples on the cheap levels.

    Given three or more refinements of one model, it targets their fine-grid limit: it adds the extrapolated bias to
    the interval, and goes only as deep as the tolerance needs. Otherwise it targets the last fidelity.

    Args:
        extrapolate: `false` targets the last fidelity, even of a sequence of refinements.
        min_levels: When extrapolating, how many refinements to start with. Finer ones are added if they pay.
        drop: Leave out levels that, judging by the pilot, cost more than they save.
    """
    fidelities = loop.ensemble.fidelities
    refined = refinements(fidelities)
    if not extrapolate or refined < FEWEST_REFINEMENTS:
        return Levels(fidelities, len(fidelities), None, drop)
    first = len(fidelities) - refined
    return Levels(fidelities, min(first + min_levels, len(fidelities)), first, drop)


class Levels(Plan):
    """A path through the first `depth` levels. When extrapolating, the refinements start at level `first`."""

    def __init__(self, fidelities: Group, depth: int, first: int | None, drop: bool) -> None:
        super().__init__([], fidelities[-1].label if first is None else LIMIT)
        self.fidelities, self.depth, self.first = fidelities, depth, first
        self._edges: dict[tuple[int, int], Term] = {}
        self._path = list(range(depth))
        self._judged: set[tuple[float, ...]] = set()
        self._stages = [self._probe_shortcuts, self._take_shortcuts] if drop else []
        self._drop = drop
        self._follow()

    def revise(self, loop: Loop) -> bool:
        pacer = loop.pacer(self)
        if not pacer.drivers:
            return False
        while self._stages:
            if self._stages.pop(0)(loop, pacer):
                return True
        # A pilot misses the heavy tails of level differences, so the choice stays open while little has been spent.
        plain = not any(tally.control for quantity in pacer.drivers for tally in quantity.summed)
        if (
            self._drop
            and plain
            and pacer.spent < OPEN_SHARE * pacer.needs().outlook()[1]
            and self._take_shortcuts(loop, pacer)
        ):
            return True
        return self.first is not None and self.depth < len(self.fidelities) and self._deepen(loop, pacer)

    def _edge(self, coarse: int, fine: int) -> Term:
        """Return the term that steps from one level to another. Level -1 is nothing."""
        if (coarse, fine) not in self._edges:
            levels = [level for level in (coarse, fine) if level >= 0]
            group = tuple(self.fidelities[level] for level in levels)
            self._edges[coarse, fine] = Term(group, (-1.0, 1.0)[-len(levels) :])
        return self._edges[coarse, fine]

    def _follow(self) -> None:
        self.terms = [self._edge(*edge) for edge in pairwise([-1, *self._path])]
        self.ladder = [self._edge(level - 1, level) for level in range((self.first or 0) + 1, self.depth)]
        self.probes = [term for term in self.ladder if term not in self.terms]

    def _deepen(self, loop: Loop, pacer: Pacer) -> bool:
        """Add the next level if that is predicted to meet the goal for less, or to come closer to it."""
        ladder, needs = self.ladder, pacer.needs()
        cost = loop.ensemble.model.declared_cost(self.fidelities[self.depth - 1 : self.depth + 1])
        cost = cost or ladder[-1].cost ** 2 / ladder[-2].cost
        variances, removed = [], []
        for quantity in pacer.drivers:
            tallies = [quantity.tallies[term] for term in ladder]
            beta = np.fmax(decay_rate([tally.raw.variance.sum() for tally in tallies]), 0)
            variances.append(quantity.variances[:, -1] / 2**beta)
            removed.append(quantity.sure_bias * (1 - 2 ** -bounded_rate(tallies)))
        deeper = needs.with_group(np.concatenate(variances), cost, needs.floors - np.concatenate(removed))
        if not pacer.prefers(deeper, needs):
            return False
        self._path.append(self.depth)
        self.depth += 1
        self._follow()
        return True

    def _probe_shortcuts(self, loop: Loop, pacer: Pacer) -> bool:
        """Try stepping over each level that brings its neighbours no closer, if much could be saved."""
        roots = [self._root_variance(pacer, term) for term in self.terms]
        total = sum(root * math.sqrt(term.cost) for root, term in zip(roots, self.terms))
        for level in range(1, self._last_optional() + 1):
            into, out = self.terms[level], self.terms[level + 1]
            now = roots[level] * math.sqrt(into.cost) + roots[level + 1] * math.sqrt(out.cost)
            at_best = abs(roots[level] - roots[level + 1]) * math.sqrt(out.cost)
            if (
                roots[level + 1] > 0.7 * roots[level]
                and now - at_best > 3 * CLEAR_SAVING * total
                and loop.can_try(out.cost * (len(self.probes) + 1))
            ):
                self.probes.append(self._edge(level - 1, level + 1))
        return bool(self.probes)

    def _take_shortcuts(self, loop: Loop, pacer: Pacer) -> bool:
        """Follow the path with the least sum of sqrt(variance x cost)."""
        lengths = {edge: self._root_variance(pacer, term) * math.sqrt(term.cost) for edge, term in self._edges.items()}
        full = sum(lengths[edge] for edge in pairwise([-1, *self._path]))
        for level in range(1, self._last_optional() + 2):
            if (-1, level) not in lengths and loop.can_try(cost := loop.ensemble.cost((self.fidelities[level],))):
                lengths[-1, level] = self._root_variance(pacer, self._edge(level - 1, level), alone=True) * math.sqrt(
                    cost
                )
        best: dict[int, tuple[float, list[int]]] = {-1: (0.0, [])}
        for fine in range(self.depth):
            ways = [(best[c][0] + length, [*best[c][1], fine]) for (c, f), length in lengths.items() if f == fine]
            best[fine] = min(ways)
        length, path = best[self.depth - 1]
        # Each path's lengths are judged from the present one, so two can each prefer the other until more is sampled.
        self._judged.add((loop.spent, *self._path))
        if shorter := length < (1 - CLEAR_SAVING) * full and (loop.spent, *path) not in self._judged:
            dropped = listing(self.fidelities[level].label for level in range(self.depth) if level not in path)
            self.notes = [note for note in self.notes if not note.startswith("Dropped")]
            self.notes += [f"Dropped {dropped}, which would cost more than it saves."] * (len(path) < self.depth)
            self._path = path
        self._follow()
        return shorter

    def _last_optional(self) -> int:
        """The finest level that may go. The bias is read from the last difference, so both its levels stay."""
        return self.depth - (2 if self.first is None else 3)

    def _root_variance(self, pacer: Pacer, term: Term, alone: bool = False) -> float:
        """Return the worst standard deviation, over its scale, of a term's raw scores or those of its fine level."""
        worst = 0.0
        for quantity in pacer.drivers:
            tally, part = quantity.tallies[term], term.part(quantity.output)
            variance = (
                quantity.score.of(part.members[-1], part.fidelities[-1], part).var(axis=0)
                if alone
                else tally.raw.variance
            )
            # The pilot of a rare jump may show none, and then its allowance is all there is to go by.
            if alone:
                # Levels have much the same variance, and the first has by far the most samples to show it.
                variance = np.maximum(
                    variance, quantity.summed[0].raw.variance * (part.count < 0.5 * quantity.summed[0].raw.count)
                )
            variance = np.maximum(variance, 0 if tally.control else tally.variance * (not alone))
            worst = max(worst, float((quantity.slope * np.sqrt(variance)).max()) / pacer.scale(quantity))
        return worst
