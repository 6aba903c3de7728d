"""One statistic of one output, estimated over all the terms of an estimator."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.control import Control, Effort
from neptune_uq.estimators.law import Law
from neptune_uq.estimators.scores import Quantile
from neptune_uq.estimators.statistics import MEAN, Estimate, Statistic
from neptune_uq.estimators.tally import Tally
from neptune_uq.estimators.terms import Term
from neptune_uq.numerics.intervals import Scatter, half_width

# An exact control variate leaves only round-off, which the interval must still cover.
ROUND_OFF = 8 * np.finfo(float).eps
# Roache's factor. Once a control variate has removed the noise, a bare estimate puts the limit on the interval's edge.
BIAS_SAFETY = 1.25


class Quantity:
    """Its arrays have a column for each entry of a field, or knot of a curve. One that `drives` has a tolerance.

    `sure_bias` is the part of `bias` that noise in the level means cannot explain.
    """

    def __init__(self, output: str, statistic: Statistic, drives: bool) -> None:
        self.output, self.statistic, self.drives = output, statistic, drives
        self.tallies: dict[Term, Tally] = {}
        self.summed: list[Tally] = []
        self.settled = False

    @property
    def label(self) -> str:
        return self.output if self.statistic is MEAN else f"{self.statistic.label} of {self.output}"

    @property
    def error(self) -> Array:
        return self.sampling_error + self.bias + self.failure_error

    @property
    def size(self) -> float:
        return float(np.abs(self.value).max())

    @property
    def variances(self) -> Array:
        """The (columns, terms) variance of one sample, in the statistic's own units."""
        return np.column_stack([tally.variance for tally in self.summed]) * np.square(self.slope)[:, None]

    @property
    def spread(self) -> float:
        """The standard deviation of one sample of plain Monte Carlo, roughly."""
        return float((self.slope * np.sqrt(np.max([tally.raw.variance for tally in self.summed], axis=0))).max())

    def update(
        self, terms: Sequence[Term], probes: Sequence[Term], law: Law, effort: Callable[[float], Effort | None]
    ) -> None:
        """Estimate from the rows now held. `effort` says how hard to fit a term with a given share of the work."""
        for term in (*terms, *probes):
            self.tallies.setdefault(term, Tally(term, self.output))
        self.summed = [self.tallies[term] for term in terms]
        self._rescore(law)
        self._refit(effort)
        self._measure(probes)
        if isinstance(self.score, Quantile):
            # A second Newton step, since the first began from a guess that had no control variate and not every row.
            self._rescore(law)
            self._measure(probes)
        law.known[self.statistic.label] = self.value
        law.known[f"variance of {self.statistic.label}"] = self.standard_error**2

    def set_bias(self, bias: Array | float, sure_bias: Array | float) -> None:
        """Take the extrapolated bias of the mean score, and give it a margin."""
        self.bias, self.sure_bias = self.slope * (BIAS_SAFETY * bias), self.slope * (BIAS_SAFETY * sure_bias)

    def multiplier(self, counts: Array) -> Array:
        """Return the half-width, in standard errors, that these counts would give."""
        scatters = []
        for tally, count in zip(self.summed, counts):
            now, growth = tally.scatter, count / tally.term.count
            draws = growth if len(tally.term.rows) == 1 else 1
            freedom, lean = now.freedom * draws, now.lean / math.sqrt(draws)
            scatters.append(Scatter(now.variance / growth, freedom, now.third / growth**2, lean))
        return half_width(scatters) / np.sqrt(np.maximum(sum(s.variance for s in scatters), 1e-300))

    def estimate(self) -> Estimate:
        shape = self.summed[0].term.shape_of(self.output)
        return Estimate.of(self.score, shape, self.value, self.sampling_error, self.bias, self.failure_error)

    def _rescore(self, law: Law) -> None:
        self.score = self.statistic.score(law)
        for tally in self.tallies.values():
            tally.use(self.score, same=self.statistic is MEAN)

    def _refit(self, effort: Callable[[float], Effort | None]) -> None:
        if self.settled or effort(1.0) is None:
            return
        for tally in self.summed:
            if not hasattr(tally, "scatter"):
                tally.measure()
        work = np.array(
            [math.sqrt(tally.scatter.variance.max() * tally.raw.count * tally.term.cost) for tally in self.summed]
        )
        fitted: list[Control] = []
        for tally, share in zip(self.summed, work / (work.sum() or 1)):
            if chosen := effort(share):
                # A level difference tends to look like the one before it, or like the output itself.
                tally.refit(list(dict.fromkeys(fitted[:1] + fitted[-1:])), chosen)
            fitted += [tally.control] if tally.control else []

    def _measure(self, probes: Sequence[Term]) -> None:
        ceiling: Array | float = math.inf
        largest_group = max(self.summed, key=lambda tally: tally.term.count)
        largest_group.measure()
        for tally in self.summed:
            difference = tally.term.part(self.output).is_difference
            tally.measure(ceiling if difference else math.inf, largest_group.raw.kurtosis)
            # A finer difference is not expected to vary more than the output or a coarser difference does.
            ceiling = np.minimum(ceiling, np.maximum(tally.raw.variance, tally.variance))
        heaviest = np.fmax.reduce([rows.kurtosis for tally in self.summed for rows in (tally.raw, tally.corrected)])
        for tally in self.summed:
            tally.allow_for_lean(heaviest)
        for term in probes:
            self.tallies[term].measure()
        scatters = [tally.scatter for tally in self.summed]
        self.value, slope = self.score.finish(np.sum([tally.corrected.mean for tally in self.summed], axis=0))
        self.slope = slope + np.zeros_like(self.value)
        self.standard_error = self.slope * np.sqrt(sum(scatter.variance for scatter in scatters))
        largest = sum(np.maximum(t.raw.high, -t.raw.low) for t in self.summed if t.control)
        self.sampling_error = self.slope * (half_width(scatters) + ROUND_OFF * largest)
        self.failure_error = self.slope * sum(tally.failure_error for tally in self.summed)
