"""One term's share of one quantity: the running moments of its weighted scores, less its control variate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.control import FOLDS, Control, Effort, Points, cross_fit, training_size
from neptune_uq.estimators.law import Part
from neptune_uq.estimators.scores import Score
from neptune_uq.estimators.statistics import unseen_variance
from neptune_uq.estimators.terms import Term, successes
from neptune_uq.numerics.intervals import Scatter, lean
from neptune_uq.numerics.moments import Accumulator, Moments

# Folds share their training rows, and a run stops when its few replicates happen to agree. Either makes the variance
# look about this much smaller than it is.
INFLATION = 1.3
REFIT_GROWTH = 1.4
# Bounds on the allowances for heavy tails: a multiple of the variance seen, and a divisor of its degrees of freedom.
MOST_FOR_TAIL = 3.0
MOST_DOUBT = 5.0
REPLICATE_TAIL = 0.7


class Tally:
    """`raw` and `corrected` are the moments without and with the control variate. `scatter` is that of the mean."""

    raw: Moments
    corrected: Moments
    scatter: Scatter

    def __init__(self, term: Term, output: str) -> None:
        self.term, self.output = term, output
        self.control: Control | None = None
        self.measured = self.trained = 0
        self._fit: Control | None = None
        self._parents: Sequence[Control] = ()
        self._accumulators: list[Accumulator] = []

    @property
    def variance(self) -> Array:
        """The variance of the mean times the number of samples: what one more sample is worth."""
        return self.scatter.variance * self.term.count

    @property
    def failure_error(self) -> Array:
        """A failed sample could have been anywhere in the range that the others span."""
        return self.term.failed / self.term.count * (self.raw.high - self.raw.low)

    def use(self, score: Score, *, same: bool) -> None:
        """Take this round's score. Unless it is the `same` function as before, every row is read again."""
        self.score = score
        if not same:
            self._restart()

    def refit(self, parents: Sequence[Control], effort: Effort) -> None:
        """Fit the control variate again, if there is notably more to learn from."""
        size = training_size(self.term.count, effort)
        if size < REFIT_GROWTH * self.trained and list(parents) == list(self._parents):
            return
        each = -(-size // len(self.term.rows))
        pieces = [(self._points(r, 0, each), self._scores(r, 0, each)) for r in range(len(self.term.rows))]
        points, scores = Points.joined([piece[0] for piece in pieces]), np.concatenate([piece[1] for piece in pieces])
        self._fit = cross_fit(points, scores, parents, effort, self._fit)
        control = self._fit if self._fit and self._fit.unexplained * INFLATION < effort.worthwhile else None
        if control is not self.control:
            self._restart()
        self.control, self.trained, self._parents = control, size, parents

    def measure(self, ceiling: Array | float = math.inf, kurtosis: Array | float = 0.0) -> None:
        """Bring the moments up to date, with an allowance for what the rows so far may have missed.

        `ceiling` bounds the variance allowed for rare jumps. `kurtosis` is what a larger group has shown.
        """
        term, part = self.term, self.term.part(self.output)
        if self.measured != term.count:
            self._accumulate()
        unseen = unseen_variance(self.score.jump(part), self.raw, part.is_difference)
        unseen = np.minimum(unseen, ceiling) / self.raw.count
        # A group with fewer rows than the output's kurtosis has seldom met the tail, which holds most of its variance.
        tail = np.clip(np.nan_to_num(kurtosis - self.raw.kurtosis) / self.raw.count, 0, MOST_FOR_TAIL)
        if tail.max() > 0.01:
            tail = tail * _shares_the_tail(part)
        seen, total = self._seen, self._seen.variance + np.where(unseen > 0, unseen, tail * self._seen.variance)
        # The allowance is not an estimate, so it adds no doubt.
        freedom = seen.freedom * np.square(np.minimum(total / np.maximum(seen.variance, 1e-300), 1e3)).clip(1)
        self.scatter = Scatter(total, freedom, seen.third)

    def allow_for_lean(self, kurtosis: Array) -> None:
        """Mark how the mean leans, given the heaviest tail in any group."""
        if (replicates := len(self.term.rows)) == 1:
            self.scatter = replace(self.scatter, lean=lean(self.raw.skewness, kurtosis, self.raw.count))
            return
        # A quasi-random design's error lies in its outermost cells at any size, so its replicates stay skewed.
        shortfall = lean(self.raw.skewness, kurtosis, replicates)
        variance = self.scatter.variance * (1 + REPLICATE_TAIL * shortfall**2)
        self.scatter = replace(self.scatter, variance=variance, lean=shortfall / 2)

    def _restart(self) -> None:
        self._accumulators, self.measured = [], 0

    def _accumulate(self) -> None:
        term = self.term
        columns = self._scores(0, 0, 0).shape[1]
        if not self._accumulators:
            width = columns * (2 if self.control else 1)
            self._accumulators = [Accumulator(partial(self._read, r), width) for r in range(len(term.rows))]
        doubling = len(term.rows) > 1 and term.size is None
        halves = [a.up_to(len(rows) // 2) for a, rows in zip(self._accumulators, term.rows) if doubling]
        wholes = [a.up_to(len(rows)) for a, rows in zip(self._accumulators, term.rows)]
        pooled = sum(wholes[1:], wholes[0])
        self.raw, self.corrected, self.measured = pooled[:columns], pooled[-columns:], term.count
        inflation = INFLATION if self.control or doubling else 1.0
        if len(wholes) == 1:
            seen = Scatter.of_mean(self.corrected)
            # A fit takes away the bulk and leaves the tail, whose weight the rows so far understate.
            doubt = np.clip(np.nan_to_num(self.raw.kurtosis) / 3, 1, MOST_DOUBT) if self.control else 1
            freedom = np.maximum(seen.freedom / doubt, np.minimum(seen.freedom, 3))
            self._seen = Scatter(inflation * seen.variance, freedom, seen.third)
        else:
            # No design here gains more than a factor of 4 from a doubling with any reliability.
            variance = np.maximum(_replicate_variance(wholes), _replicate_variance(halves) / 4)[-columns:]
            self._seen = Scatter(inflation * variance, len(wholes) - 1)

    def _read(self, replicate: int, start: int, stop: int) -> Array:
        scores = self._scores(replicate, start, stop)
        if self.control is None:
            return scores
        return np.concatenate([scores.T, (scores - self.control.held_out(self._points(replicate, start, stop))).T]).T

    def _scores(self, replicate: int, start: int, stop: int) -> Array:
        part = self.term.part(self.output)
        members = successes(self.term.rows[replicate][start:stop], self.output)
        scores = [w * self.score.of(y, f, part) for w, y, f in zip(part.weights, members, part.fidelities)]
        return sum(scores[1:], scores[0])

    def _points(self, replicate: int, start: int, stop: int) -> Points:
        rows = self.term.rows[replicate][start:stop]
        # Every fourth point of a low-discrepancy design covers only part of the cube, so those fold by replicate.
        keys = np.arange(start, start + len(rows)) if len(self.term.rows) == 1 else np.full(len(rows), replicate)
        points = Points(rows.u, keys % FOLDS)
        return points if rows.ok.all() else Points(points.u[rows.ok], points.folds[rows.ok])


def _shares_the_tail(part: Part) -> float:
    """Return how far, from 0 to 1, a group's samples grow with the output. Those that are mere noise do not."""
    sizes = [np.abs(y - y.mean(axis=0)).sum(axis=1) for y in (part.combined, part.members[-1])]
    return float(np.clip(3 * np.corrcoef(sizes)[0, 1], 0, 1)) if all(map(np.ptp, sizes)) else 0.0


def _replicate_variance(replicates: Sequence[Moments]) -> Array | float:
    means = [moments.mean for moments in replicates if moments.count]
    return Moments.of(np.array(means)).variance / len(means) if len(means) > 1 else 0.0
