"""Scores: each statistic is a smooth function of the mean of a score, so one estimator of means serves them all."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.law import Law, Part

KNOTS = 33
KNOT_SPAN = np.array([[0.005], [0.995]])


class Score:
    """The score of the mean, which is the output itself. `bounds` hold the statistic, and `knots` index a curve."""

    bounds = (-math.inf, math.inf)
    knots: Array | None = None

    def __init__(self, law: Law) -> None:
        self.law = law

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        """Return the (rows, columns) scores of one member of a group."""
        return y

    def jump(self, part: Part) -> Array | float:
        """Return the size of a rare change in a group's score, which its rows so far may all have missed."""
        return self.law.step

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        """Return the statistic, and its slope with respect to the mean score."""
        return mean, 1.0


class Variance(Score):
    """Squares about each fidelity's own mean, so that a cheap model's offset adds no noise."""

    bounds = (0.0, math.inf)

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        return np.square(y - (self.law.known["mean"] + self.law.offsets[fidelity]))

    def jump(self, part: Part) -> Array | float:
        return self.law.step**2

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        # For plain Monte Carlo, the second term is the step from n to n - 1 in the denominator.
        return np.maximum(mean + self.law.known["variance of mean"], 0), 1.0


class Std(Variance):
    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        std = np.sqrt(super().finish(mean)[0])
        return std, 0.5 * _reciprocal(np.where(std > 0, std, np.maximum(self.law.rough_std, self.law.step)))


class MeanPlusStd(Variance):
    bounds = Score.bounds

    def __init__(self, law: Law, factor: float) -> None:
        super().__init__(law)
        self.factor, self.slope = factor, factor / 2 * _reciprocal(law.known["std"])

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        return y + self.slope * super().of(y, fidelity, part)

    def jump(self, part: Part) -> Array | float:
        return self.law.step + np.abs(self.slope) * self.law.step**2

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        known = self.law.known
        return mean + self.slope * known["variance of mean"] + self.factor / 2 * known["std"], 1.0


class AtMost(Score):
    """The indicator of y <= limit, for (limits, entries) limits.

    A level difference of sharp indicators is almost always 0 and now and then 1, which is dear to estimate. So
    differences use a ramp, narrow enough that its bias is far below their sampling error. Other groups stay sharp.
    """

    bounds = (0.0, 1.0)

    def __init__(self, law: Law, limits: Array | float) -> None:
        super().__init__(law)
        self.limits = np.atleast_2d(limits) + np.zeros_like(law.rough_std)
        self.ramps = {part: self._ramp(part) for part in (*law.parts, *law.probes) if part.is_difference}

    def _ramp(self, part: Part) -> Array:
        """Return half-widths that stop short of the ends of the distribution, and of any value with its own mass."""
        level = self.law.probability(self.limits)
        window = self.law.window(level, part.count)
        down, up = self.limits - self.law.quantile(level - window), self.law.quantile(level + window) - self.limits
        return np.maximum(np.minimum(down, up), 0)

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        room = self.limits - y[:, None, :]
        score = (room >= 0).astype(float)
        if (ramp := self.ramps.get(part)) is not None:
            s = np.clip(room * _reciprocal(ramp), -1, 1)
            score = np.where(ramp > 0, 0.5 + s * (3 - s * s) / 4, score)
        return score.reshape(len(y), self.limits.size)

    def jump(self, part: Part) -> Array | float:
        if (ramp := self.ramps.get(part)) is None:
            return 1.0
        shift = np.maximum(np.sqrt(np.square(part.combined).mean(axis=0)), self.law.step)
        return np.where(ramp > shift, shift * _reciprocal(ramp), 1.0).ravel()


class Above(AtMost):
    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        return 1 - mean, 1.0


class Below(AtMost):
    def __init__(self, law: Law, limit: float) -> None:
        super().__init__(law, math.nextafter(limit, -math.inf))


class AtLeast(Below, Above):
    pass


class Cdf(AtMost):
    def __init__(self, law: Law, *knots: float) -> None:
        self.knots = _knots(law, knots)
        super().__init__(law, self.knots[:, None])

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        return np.sort(mean), 1.0


class Quantile(AtMost):
    """One Newton step on the distribution function, from the best guess so far."""

    bounds = Score.bounds

    def __init__(self, law: Law, level: float) -> None:
        self.level, self.name = level, f"guess at quantile {level}"
        super().__init__(law, law.known.get(self.name, law.quantile(level)))
        window = law.window(level, min(law.count, max(len(part.members[0]) for part in law.parts)))
        self.slope = ((law.quantile(level + window) - law.quantile(level - window)) / (2 * window))[0]

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        # An output with few values has one of them as its quantile.
        self.law.known[self.name] = self.limits[0] + (0 if self.law.step else self.slope * (self.level - mean))
        return self.law.known[self.name], self.slope


class Cvar(Score):
    """The mean beyond a quantile is the least value of t + E[(y - t)+] / (1 - level), so errors in t hardly count."""

    def __init__(self, law: Law, level: float) -> None:
        super().__init__(law)
        self.tail, self.start = 1 - level, law.quantile(level)[0]

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        return np.maximum(y - self.start, 0) / self.tail

    def jump(self, part: Part) -> Array | float:
        shift = np.sqrt(np.square(part.combined).mean(axis=0)) if part.is_difference else 0.0
        return np.maximum(shift, self.law.step) / self.tail

    def finish(self, mean: Array) -> tuple[Array, Array | float]:
        return self.start + mean, 1.0


class Density(Score):
    """A Gaussian kernel at each knot, half as wide as Silverman's rule so that the smoothing hides little."""

    bounds = (0.0, math.inf)

    def __init__(self, law: Law, *knots: float) -> None:
        super().__init__(law)
        self.knots = _knots(law, knots)
        quartiles = float(np.ptp(law.quantile(np.array([[0.25], [0.75]])))) / 1.34
        spread = min((s for s in (float(law.rough_std[0]), quartiles) if s > 0), default=1.0)
        self.width = 0.45 * spread * law.count**-0.2

    def of(self, y: Array, fidelity: Hashable, part: Part) -> Array:
        return np.exp(-np.square((y - self.knots) / self.width) / 2) / (self.width * math.sqrt(2 * math.pi))

    def jump(self, part: Part) -> Array | float:
        shift = math.sqrt(np.square(part.combined).mean()) / self.width if part.is_difference else 1.0
        return 0.25 * min(shift, 1.0) / self.width


def _knots(law: Law, given: Sequence[float]) -> Array:
    low, high = law.quantile(KNOT_SPAN)[:, 0]
    return np.unique(given) if given else np.linspace(low, high, KNOTS)


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0)
