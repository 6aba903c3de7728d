"""A rough picture of one output's distribution, from which each statistic takes its centres, knots and widths."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Part:
    """The first successful rows of one group: a (rows, entries) matrix and a weight for each fidelity.

    `count` is the number of all the group's rows.
    """

    fidelities: Sequence[Hashable]
    weights: Sequence[float]
    members: Sequence[Array]
    count: int

    @property
    def is_difference(self) -> bool:
        return abs(sum(self.weights)) < 1e-12

    @cached_property
    def combined(self) -> Array:
        return np.asarray(sum(weight * member for weight, member in zip(self.weights, self.members)))


@dataclass(eq=False)
class Law:
    """The signed measure that gives each row its fidelity's weight.

    `known` gathers better estimates as they come. `probes` are groups outside the sum, whose fidelities need offsets.
    """

    parts: Sequence[Part]
    known: dict[str, Array] = field(default_factory=dict)
    probes: Sequence[Part] = ()

    @property
    def count(self) -> int:
        """The size of the largest group."""
        return max(part.count for part in self.parts)

    @cached_property
    def rough_std(self) -> Array:
        """The standard deviation of the last fidelity of the group with most rows, or of any that varies."""
        ranked = sorted(self.parts, key=lambda part: -part.count)
        spreads = ((part.members[-1] - part.members[-1][0]).std(axis=0) for part in ranked)
        return next((spread for spread in spreads if spread.any()), np.zeros(ranked[0].members[0].shape[1]))

    @cached_property
    def step(self) -> float:
        """The smallest gap between the values of an output that takes few of them, such as a flag; otherwise 0."""
        values = np.concatenate([member[:64].ravel() for part in self.parts for member in part.members])
        distinct = np.unique(values)
        if len(distinct) == 1:
            return float(distinct[0] in (0, 1))
        rows = max(min(len(part.members[0]), 64) for part in self.parts)
        return float(np.diff(distinct).min()) if len(distinct) <= rows / 4 else 0.0

    @cached_property
    def offsets(self) -> dict[Hashable, Array]:
        """How far each fidelity's mean lies from the target's, by least squares on the differences within groups."""
        names = list(dict.fromkeys(fidelity for part in (*self.parts, *self.probes) for fidelity in part.fidelities))
        rows, gaps, totals = [], [], np.zeros(len(names))
        for part in (*self.parts, *self.probes):
            picks = np.eye(len(names))[[names.index(fidelity) for fidelity in part.fidelities]]
            totals += np.asarray(part.weights) @ picks * (part in self.parts)
            trust = np.sqrt(len(part.members[0]))
            rows += list(trust * np.diff(picks, axis=0))
            gaps += list(trust * np.diff([member.mean(axis=0) for member in part.members], axis=0))
        zeros = np.zeros(self.parts[0].members[0].shape[1])
        return dict(zip(names, np.linalg.lstsq(np.array([*rows, totals]), np.array([*gaps, zeros]))[0]))

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """Every value in order, and a distribution function at each that never falls."""
        values = np.concatenate([member for part in self.parts for member in part.members])
        masses = [np.full(len(m), w / len(m)) for part in self.parts for w, m in zip(part.weights, part.members)]
        order = np.argsort(values, axis=0, kind="stable")
        below = np.cumsum(np.concatenate(masses)[order], axis=0)
        # Negative weights make the sum wobble, so take the middle of its two monotone envelopes.
        rising, falling = np.maximum.accumulate(below), np.minimum.accumulate(below[::-1])[::-1]
        return np.take_along_axis(values, order, axis=0), np.clip((rising + falling) / 2, 0, 1)

    def quantile(self, levels: Array | float) -> Array:
        """Return (levels, entries) quantiles, for one level or for a matrix that broadcasts to that shape."""
        values, below = self._sorted
        wanted = np.broadcast_to(levels, (len(np.atleast_2d(levels)), values.shape[1])) - 1e-10
        at = np.column_stack([np.searchsorted(below[:, k], wanted[:, k]) for k in range(values.shape[1])])
        return np.take_along_axis(values, np.minimum(at, len(values) - 1), axis=0)

    def probability(self, knots: Array) -> Array:
        """Return the probability of being at or below each of (knots, entries) values."""
        values, below = self._sorted
        at = np.column_stack([np.searchsorted(values[:, k], knots[:, k], "right") for k in range(values.shape[1])])
        return np.where(at > 0, np.take_along_axis(below, np.maximum(at - 1, 0), axis=0), 0.0)

    def window(self, levels: Array | float, count: int) -> Array:
        """Return a half-width in probability about `levels` that shrinks fast enough for its bias not to matter."""
        tail = np.minimum(levels, 1 - np.asarray(levels))
        return tail * np.minimum(0.9, 1.5 / np.cbrt(np.maximum(count * tail, 1)))
