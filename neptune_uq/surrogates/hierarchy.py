"""The automatic surrogate's fits, part by part: the coarsest level, and then each difference between levels.

A difference has few runs, and so borrows from the fits before it. It is first regressed on their predictions, since it
tends to look like the difference before it, or like the output itself. What is left is fitted along the directions,
and on the hidden units, that the coarsest level's networks found. Where a coarse level is far out, its difference has
a harder shape than the output itself, so the finer level is also fitted whole, in the way that suited the coarsest.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray, IntArray
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.surrogates import learners
from neptune_uq.surrogates.blend import Candidate, FoldData, Map, Member, blended, fit_blend
from neptune_uq.surrogates.encoding import Encoding
from neptune_uq.surrogates.reduction import Modes, Reduction

# On fewer runs than these, a learner does no better than the mean, and its held-out error is only noise.
FEWEST_FOR_RIDGE, FEWEST_FOR_PROCESS, FEWEST_FOR_NETWORK = 8, 12, 20
MANY_RUNS = 256
# Values that lie within this factor of each other are nearly linear in their logarithm.
LEAST_RATIO_FOR_LOGARITHM = 1.1
# How many directions, networks and leading scores of the first part the differences are fitted on.
SHARED_DIRECTIONS, SHARED_NETWORKS, SHARED_SCORES = 8, 3, 3


@dataclass(frozen=True)
class FitBudget:
    """How hard to fit. A part's fit takes at most `runs`, past which the error of such small fits no longer falls.

    A Gaussian process takes time as the cube of its runs, so it is tried on `process_runs` at most.
    """

    runs: int = 16_384
    process_runs: int = 400
    network: bool = True


class Scored(NamedTuple):
    """One part's successful runs, with their outputs as scores.

    `parents` are the earlier parts that it resembles, and those `beneath` it add up with it to one whole fidelity.
    """

    x: Array
    scores: Array
    weights: Array
    folds: IntArray
    reduction: Reduction
    parents: tuple[int, ...]
    beneath: tuple[int, ...]


@storable("part_trend")
@dataclass(frozen=True, eq=False)
class CoupledTrend:
    """An offset, plus the scores of some earlier parts, each times a matrix."""

    parts: tuple[int, ...]
    matrices: tuple[Array, ...]
    offset: Array

    def __call__(self, scores: Sequence[Array], rows: int) -> Array:
        own = (scores[part] @ matrix for part, matrix in zip(self.parts, self.matrices))
        return sum(own, np.tile(self.offset, (rows, 1)))


@storable("part_fit")
@dataclass(frozen=True, eq=False)
class PartFit:
    """A part's scores are what is `inherited` plus its `members`. With those `beneath`, they are a whole fidelity's."""

    inherited: CoupledTrend
    beneath: CoupledTrend
    members: tuple[Member, ...]

    @property
    def width(self) -> int:
        return len(self.inherited.offset)

    def shares(self, columns: slice) -> dict[str, float]:
        """Return each kind of member's weight in the first of some columns, the largest first."""
        own = [m for m in self.members if m.columns.start <= columns.start < min(m.columns.stop, columns.stop)]
        found = {member.name: float(member.weights[columns.start - member.columns.start]) for member in own}
        return {name: found[name] for name in sorted(found, key=lambda name: -found[name]) if found[name]}


class Features(dict[str, Array]):
    """What the learners see of some points, by name. Each set is worked out when it is first asked for."""

    def __init__(self, makers: Mapping[str, Callable[[], Array]]) -> None:
        self.makers = makers

    def __missing__(self, name: str) -> Array:
        return self.setdefault(name, self.makers[name]())


@storable("hierarchy")
@dataclass(frozen=True, eq=False)
class Hierarchy:
    """One fit of every part."""

    encoding: Encoding
    parts: tuple[PartFit, ...]

    def scores(self, x: Array) -> list[Array]:
        """Return each part's (rows, columns) scores."""
        return self.evaluated(x)[1]

    def first(self, count: int) -> "Hierarchy":
        """Return the fit of the first few parts."""
        return replace(self, parts=self.parts[:count])

    def evaluated(self, x: Array) -> tuple[Features, list[Array]]:
        """Return the features of some points, and each part's scores there."""
        scores: list[Array] = []
        features: Features = Features(
            {
                "physical": lambda: self.encoding.physical(x),
                "variables": lambda: self.encoding.variables(x),
                "scaled": lambda: self.encoding.scaled(x),
                "hidden": lambda: np.hstack([net.hidden_units(features["scaled"]) for net in self.networks]),
                "active": lambda: np.hstack([self._along_directions(features["scaled"]), scores[0][:, :SHARED_SCORES]]),
            }
        )
        for part in self.parts:
            trend = part.inherited(scores, len(x))
            scores.append(trend + blended(part.members, features, trend + part.beneath(scores, len(x))))
        return features, scores

    @property
    def networks(self) -> list[Any]:
        """The first part's networks that carry most weight."""
        members = [m for part in self.parts[:1] for m in part.members if m.name.startswith("network")]
        members.sort(key=lambda member: -member.weights.sum())
        return [getattr(member.fit, "fit", member.fit) for member in members[:SHARED_NETWORKS]]

    def _along_directions(self, z: Array) -> Array:
        if z.shape[1] <= SHARED_DIRECTIONS or not self.networks:
            return z
        axes = np.linalg.svd(np.vstack([net.directions for net in self.networks]), full_matrices=False)[2]
        return z @ axes[:SHARED_DIRECTIONS].T


def fold_count(runs: int) -> int:
    """Return the number of folds. Few runs cannot spare a quarter, and many would be slow to fit eight times."""
    return 8 if runs <= MANY_RUNS else 4


def held_out_scores(fits: Sequence[Hierarchy], x: Array, folds: IntArray) -> list[Array]:
    """Return each part's scores at some points, each point's from the fit that left its fold out."""
    scores = [np.empty((len(x), part.width)) for part in fits[0].parts]
    for fold, fit in enumerate(fits):
        if len(rows := np.flatnonzero(folds == fold)):
            for whole, own in zip(scores, fit.scores(x[rows])):
                whole[rows] = own
    return scores


def cross_fit(
    inputs: Inputs,
    parts: Sequence[Scored],
    folds: int,
    budget: FitBudget,
    map_fits: Map = map,
    start: Sequence[Hierarchy] = (),
    earlier: Sequence[Reduction] = (),
) -> list[Hierarchy]:
    """Return `folds` fits. Fit k never sees a run whose fold is k, in any part; one past the last sees them all.

    `start` holds the fits of parts that come before these, and `earlier` their reductions.
    """
    fits = list(start) or [Hierarchy(Encoding.of(inputs, parts[0].x), ())] * folds
    reductions = [*earlier, *(part.reduction for part in parts)]
    for part in parts:
        couplings = [part.reduction.coupling(reductions[parent]) for parent in part.parents]
        lifts = tuple(part.reduction.coupling(reductions[k]) for k in part.beneath)
        centres = [part.reduction.centres(reductions[k]) for k in part.beneath]
        beneath = CoupledTrend(part.beneath, lifts, sum(centres, part.reduction.centres(part.reduction)))
        seen, inherited = zip(*(_fold(fit, part, couplings, beneath, part.folds != k) for k, fit in enumerate(fits)))
        runs = min(int(fold.training.sum()) for fold in seen)
        candidates = _candidates(fits[0], reductions[0], part, runs, budget) if runs else []
        blends = fit_blend(candidates, seen, part.weights, map_fits) if candidates else [()] * folds
        fits = [
            replace(fit, parts=(*fit.parts, PartFit(trend, beneath, members)))
            for fit, trend, members in zip(fits, inherited, blends)
        ]
    return fits


def _fold(
    fit: Hierarchy, part: Scored, couplings: Sequence[Array], beneath: CoupledTrend, training: BoolArray
) -> tuple[FoldData, CoupledTrend]:
    """Return what a fold has left to fit once its parents have explained what they can, and what they explain."""
    (features, earlier), matrices = fit.evaluated(part.x), tuple[Array, ...]()
    if part.parents:
        offered = np.array([earlier[parent] @ coupling for parent, coupling in zip(part.parents, couplings)])
        slopes = shrunk_slopes(offered[:, training], part.scores[training], part.weights[training])
        matrices = tuple(coupling * own for coupling, own in zip(couplings, slopes))
    inherited = CoupledTrend(part.parents, matrices, np.zeros(part.scores.shape[1]))
    trend = inherited(earlier, len(part.x))
    return FoldData(features, part.scores - trend, trend + beneath(earlier, len(part.x)), training), inherited


def shrunk_slopes(features: Array, y: Array, weights: Array) -> Array:
    """Return each column's least-squares slopes on (features, rows, columns), shrunk to zero unless they stand out.

    The shrinking is James and Stein's (1961): by the share of the explained variance that chance would explain.
    """
    count, rows, columns = features.shape
    if rows <= count + 2:
        return np.zeros((count, columns))
    shares, tiny = weights / weights.sum(), np.finfo(float).tiny
    roots = np.sqrt(shares)[:, None]
    centred, y = roots * (features - (shares @ features)[:, None]), roots * (y - shares @ y)
    sizes = np.where(np.ptp(features, axis=1) > 0, np.linalg.norm(centred, axis=1), np.inf)
    centred /= sizes[:, None] + tiny
    products = np.einsum("pnc,nc->cp", centred, y)
    inverse = np.linalg.pinv(np.einsum("pnc,qnc->cpq", centred, centred), rtol=1e-10, hermitian=True)
    slopes = (inverse @ products[..., None])[..., 0]
    explained = (slopes * products).sum(axis=1)
    by_chance = np.maximum(np.square(y).sum(axis=0) - explained, 0) * count / (rows - count - 1)
    return slopes.T / (sizes + tiny) * np.maximum(explained - by_chance, 0) / (explained + tiny)


def _candidates(before: Hierarchy, reduction: Reduction, part: Scored, runs: int, budget: FitBudget) -> list[Candidate]:
    """Return the ways to fit a part that are worth trying on this many runs. `reduction` is the first part's."""
    first, found = not before.parts, list[Candidate]()
    plain = partial(_plain_candidates, before, runs, budget)
    blocks = [(own, coarsest) for own, coarsest in zip(part.reduction.blocks, reduction.blocks) if len(own.shapes)]
    for block, coarsest in blocks:
        if coarsest.flag and (first or part.beneath) and budget.network:
            found += _flag_candidates(block, coarsest.flag, first, runs)
            continue
        found += plain(block.columns, first)
        if first and (zero := _zero_beside(block, part.scores)) is not None:
            found += [_in_logarithms(own, zero) for own in plain(block.columns, True)]
        if part.beneath and block.is_number and runs >= FEWEST_FOR_NETWORK:
            leader = list(before.parts[0].shares(coarsest.columns))[:1]
            ways = [way for own in plain(block.columns, True) for way in (own, _in_logarithms(own, 0.0))]
            found += [way._replace(name=f"{way.name}, whole", whole=True) for way in ways if way.name in leader]
    if len(blocks) > 1 and runs >= FEWEST_FOR_NETWORK and budget.network:
        # The outputs of one model turn on the same few directions, which each helps the others to find.
        every, smooth = slice(0, part.scores.shape[1]), "scaled" if first else "active"
        found.append(Candidate("network of all outputs", learners.network, smooth, every))
    return found


def _plain_candidates(before: Hierarchy, runs: int, budget: FitBudget, at: slice, output: bool) -> list[Candidate]:
    """Return the ways to fit some columns of an `output` itself, or else of a difference."""
    polynomial = partial(learners.polynomial, before.encoding.inputs)
    smooth, linear = ("scaled", "physical") if output else ("active", "hidden" if before.networks else "physical")
    found = [Candidate("polynomial", polynomial, "variables", slice(k, k + 1)) for k in range(at.start, at.stop)]
    if runs >= FEWEST_FOR_RIDGE:
        found.append(Candidate("linear", learners.ridge, linear, at))
    if FEWEST_FOR_PROCESS <= runs <= budget.process_runs:
        # A difference is seldom smooth enough for the choice of kernel to repay trying several.
        found.append(
            Candidate("kriging", partial(learners.process, kernel="auto" if output else "matern52"), smooth, at)
        )
    if runs >= FEWEST_FOR_NETWORK and budget.network:
        found.append(Candidate("network", learners.network, smooth, at))
    return found


def _flag_candidates(block: Modes, values: Sequence[float], first: bool, runs: int) -> list[Candidate]:
    """Return the ways to fit a flag, or its difference. Any other fit would ripple where the flag is sure."""
    ends = (np.array(values) - first * block.centre[0]) * block.projection[0, 0]
    odds = Candidate("network of the odds", partial(learners.classifier, *ends), "scaled", block.columns, not first)
    constant = Candidate("constant", learners.constant, "scaled", block.columns)
    return [constant] if runs < FEWEST_FOR_NETWORK else [odds] if first else [odds, constant]


def _in_logarithms(candidate: Candidate, zero: float) -> Candidate:
    learner = partial(learners.logarithmic, candidate.learner, zero)
    return candidate._replace(name=f"{candidate.name} of the logarithm", learner=learner)


def _zero_beside(block: Modes, scores: Array) -> float | None:
    """Return the score at which a number would be zero, if its logarithm is worth trying."""
    if not block.is_number:
        return None
    zero = float(-block.centre[0] * block.projection[0, 0])
    sizes = (scores[:, block.columns] - zero) * -np.sign(zero)
    # A run at exactly zero comes back from its score as round-off.
    positive = sizes.min() > 1e3 * np.finfo(float).eps * abs(zero)
    return zero if positive and sizes.max() > LEAST_RATIO_FOR_LOGARITHM * sizes.min() else None
