"""A failure probability on a learnt surrogate, with true runs only where the sign of the margin is in doubt.

The idea is that of AK-MCS (Echard, Gayton and Lemaire, 2011), with batches in place of single runs. The bounds are
those of Schobi, Sudret and Marelli (2016): the probability if the fit errs by its whole interval, everywhere at once.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import normal_scores
from neptune_uq.learning.emulator import SURE, Emulator
from neptune_uq.learning.question import Finding, Fits, Question, Round
from neptune_uq.rare_events.correction import Doubts, sureness
from neptune_uq.rare_events.importance import importance_sampling
from neptune_uq.rare_events.limit_state import FailureProbability, LimitState

# The part of the tolerance that is left for the fit's error. Sampling the fit is cheap, and gets the rest.
FIT_SHARE = 0.7
# The fit and the sampling of it share one 5% chance of a miss, so the sampling's interval is widened to 99%.
TO_99 = 2.576 / SURE
POPULATION = 1000
# A correction's runs are drawn from a pool this many times as large, whose own error then adds little to theirs.
POOL_A_RUN = 100
# They aim this far within the tolerance, so that one round usually does.
AIM = 0.8
# An exploring run falls in a half-space of a given reliability index with this chance, in any dimension.
HIT_CHANCE = 0.1
# Of the half-spaces that would matter, in so many directions, this share may hold no run. A region of failure there is
# missed only if the output gives no sign of it nearer in.
DIRECTIONS, UNVISITED = 512, 0.1
# The index that is explored for before any probability is known: 3e-5.
FIRST_INDEX = 4.0


class ProbabilityBounds(NamedTuple):
    """A fit's probability, a `factor` that corrects it, and the shares by which the truth may lie below and above."""

    fit: Emulator
    probability: float
    below: float
    above: float
    factor: float = 1.0

    def widened(self, found: FailureProbability, rtol: float) -> FailureProbability:
        """Return a probability that was sampled on the fit, with the fit's error added to its interval."""
        if found.interval is None:
            return found
        # Failed runs are in both errors, and count once.
        unknown = float(found.weights[np.isnan(found.margins)].sum())
        reaches = TO_99 * (np.array(found.interval) - [found.probability, found.probability + unknown])
        value = min(self.factor * found.probability, 1.0)
        low, high = value + self.factor * reaches
        high = max(high * (1 + self.above), high + unknown) if math.isfinite(self.above) else 1.0
        low, high = float(max(low, 0) * max(1 - self.below, 0)), float(min(high, 1))
        met = max(value - low, high - value) <= rtol * value > 0
        return replace(found, probability=value, interval=(low, high), converged=met)


def with_error(found: FailureProbability, error: float, rtol: float) -> FailureProbability:
    """Return a probability that was sampled on an unchecked surrogate, widened by that one's held-out RMS error."""
    if found.interval is None or not found.probability:
        return found
    least, most = (found.weights[found.margins < side * SURE * error].sum() / found.probability for side in (-1, 1))
    close = max(1 - least, most - 1) <= FIT_SHARE * rtol
    interval = float(found.interval[0] * least), min(float(found.interval[1] * most), 1.0)
    return replace(found, interval=interval, converged=found.converged and bool(close))


class FailureQuestion(Question):
    direct_runs = 5000

    def __init__(self, margin: LimitState, rtol: float) -> None:
        self.margin, self.rtol, self.inputs, self.outputs = margin, rtol, margin.view.inputs, [margin.output]
        self._smooth = ~self.inputs.discrete
        directions = margin.view.rng("directions").standard_normal((self._smooth.sum(), DIRECTIONS))
        self._directions, self._furthest = directions / np.linalg.norm(directions, axis=0), np.zeros(DIRECTIONS)

    def targets(self, values: Mapping[str, Array]) -> Mapping[str, Array]:
        return {self.margin.output: np.array([self.margin.limit])}

    def exploring(self, u: Array, last: Finding | None) -> Array:
        # As far out as a region that would change the answer by the tolerance.
        index = _index_of(self.rtol * last.answer.probability) if last and last.answer.probability else FIRST_INDEX
        return self.inputs.from_normal(far_out(u, index))

    def assess(self, fits: Fits, x: Array, last: Finding | None, count: int, rng: np.random.Generator) -> Finding:
        fit, margin = fits[self.margin.output], self.margin
        z, weights = self._pool(fit, POPULATION, rng)
        ends = self._band(fit, self.inputs.from_normal(z))
        middle = ends[1]
        most, value, least = (ends < 0) @ weights
        before = weights @ (replace(margin, fit=last.answer.fit)(z) < 0) if last else value
        below, above, moved = (
            (np.abs([value - least, most - value, value - before]) / value).tolist() if value else [np.inf] * 3
        )
        margin.view.announce({"probability": (value, max(most - value, value - least))})
        need, allowed = weights * ndtr(-sureness(ends)), FIT_SHARE * self.rtol
        correcting = (SURE * Doubts.of(ends, weights).mass / (AIM * allowed * value)) ** 2 if value else math.inf
        # A fit that is sure of every sign is tested where it is closest to the limit.
        need += weights * (np.abs(middle) <= np.quantile(np.abs(middle), 0.05)) * (0.01 if need.any() else 1)
        candidates = self.inputs.from_normal(z[rng.choice(len(z), count, p=need / need.sum())])
        answer, doubt = ProbabilityBounds(fit, value, below, above), max(below, above, moved) / allowed
        return Finding(answer, doubt, candidates, self._unexplored(x, value), correcting)

    def corrected(self, found: Finding, run: Round, count: int, rng: np.random.Generator) -> Finding:
        fit = found.answer.fit
        z, weights = self._pool(fit, max(POPULATION, POOL_A_RUN * count), rng)
        ends = self._band(fit, x := self.inputs.from_normal(z))
        doubts = Doubts.of(ends, weights)
        need, value = weights * doubts.roots(ends), weights @ (ends[1] < 0)
        if not (need.any() and value):
            return replace(found, doubt=math.inf)
        x, values = run(x[rng.choice(len(x), count, p=need / need.sum())])
        shift, reach = doubts.correction(self.margin.of(values[self.margin.output][:, 0]), self._band(fit, x))
        share = reach / (value + shift) if value + shift > 0 else math.inf
        answer = ProbabilityBounds(fit, value, share, share, float(1 + shift / value))
        return replace(found, answer=answer, doubt=share / (FIT_SHARE * self.rtol))

    def _band(self, fit: Emulator, x: Array) -> Array:
        ends = np.sort(self.margin.of(fit.band(x)), axis=0)
        # Among failed runs the margin may have either sign.
        return np.where(np.isnan(ends), np.array([[-1], [0], [1]]) * np.finfo(float).tiny, ends)

    def _pool(self, fit: Emulator, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return weighted normal scores about the widest event that the fit allows, so that new regions draw some."""

        def least(z: Array) -> Array:
            return self._band(fit, self.inputs.from_normal(z))[0]

        widest = importance_sampling(least, self.inputs.dimension, size, 0.05, 12 * size, rng)
        return widest.points, widest.weights

    def _unexplored(self, x: Array, probability: float) -> int:
        """Return about how many more exploring runs it takes. A cheaper fidelity's runs count."""
        scores = self.inputs.to_normal(x)[:, self._smooth].clip(-10, 10)
        self._furthest = np.maximum(self._furthest, (scores @ self._directions).max(axis=0))
        unvisited = np.mean(self._furthest < _index_of(2 * self.rtol * probability))
        if unvisited <= UNVISITED or not (probability and self._smooth.any()):
            return 0
        return math.ceil(math.log(UNVISITED / unvisited) / math.log(1 - HIT_CHANCE))


def _index_of(probability: float) -> float:
    return -float(ndtri(np.clip(probability, 1e-15, 0.01)))


def far_out(u: Array, index: float) -> Array:
    """Return normal scores on the sphere that a half-space at `index` cuts HIT_CHANCE of, but for every fourth.

    Those lie inside it. No one input goes much past the index, since a model may fail at values that never occur.
    """
    from scipy.special import betaincinv

    dimension, z = u.shape[1], normal_scores(u)
    # The squared cosine between a random direction and a fixed one has a beta distribution.
    cosine = math.sqrt(betaincinv(0.5, (dimension - 1) / 2, 1 - 2 * HIT_CHANCE)) if dimension > 1 else 1.0
    lengths = np.linalg.norm(z, axis=1, keepdims=True)
    shares = np.where(np.arange(len(z))[:, None] % 4 == 3, 0.7 * np.minimum(lengths / math.sqrt(4 * dimension), 1), 1)
    if dimension == 1:
        shares = shares * np.sqrt(np.abs(2 * u - 1))
    return np.clip(z / lengths * shares * index / cosine, -1.1 * index, 1.1 * index)
