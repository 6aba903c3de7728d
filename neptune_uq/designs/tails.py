"""Designs that visit the tails of unbounded inputs more often than chance would, and weight their points to match.

A fit is at its worst beyond its outermost runs, and that is where a skewed output keeps much of its mean. Each
unbounded input's normal score is therefore drawn from a defensive mixture (Hesterberg, 1995) of the standard normal
with a flat density out to `reach`. The mixture's quantile function is applied to the design's points, which keeps them
evenly spread.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import normal_probabilities, normal_scores
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.streams import Design

# The flat part's share, divided among the inputs. It costs an output that is pure noise a fifth more variance.
FLAT_SHARE = 0.25
# Runs go no further than 16,000 plain draws would, since a model may not have been meant for values beyond.
RUNS_REACH = 4.0
# A surrogate can be evaluated anywhere. This far out, a probability in double precision still gives its normal score
# back to within the slack.
SURROGATE_REACH, SLACK = 7.0, 1e-4
# Divided among more inputs than this, the flat part hardly changes how far some hundred runs see any of them.
MOST_WIDENED = 8
TABLE = np.linspace(-8.5, 0, 2177)


@dataclass(frozen=True)
class WidenedTails:
    """Another design, with the tails of some columns widened."""

    design: Design
    columns: tuple[int, ...]
    reach: float

    @property
    def key(self) -> str:
        return f"{self.design.key}-tails"

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        u = self.design.points(entropy, start, stop, dimension)
        own = u[:, self.columns]
        tail = np.minimum(own, 1 - own)
        z = np.interp(normal_scores(tail), normal_scores(self._below(TABLE)), TABLE)
        # One Newton step takes the table's error of 1e-5 to 1e-10.
        z -= (self._below(z) - tail) / (_normal_density(z) * self._ratio(z))
        u[:, self.columns] = normal_probabilities(np.where(own < 0.5, z, -z))
        return u

    def weights(self, u: Array, start: int) -> Array:
        """Return each point's density under the inputs over its density under this design."""
        return 1 / self._ratio(normal_scores(u[:, self.columns])).prod(axis=1)

    def _below(self, z: Array) -> Array:
        share = FLAT_SHARE / len(self.columns)
        return (1 - share) * normal_probabilities(z) + share * np.maximum(z + self.reach, 0) / (2 * self.reach)

    def _ratio(self, z: Array) -> Array:
        share = FLAT_SHARE / len(self.columns)
        return 1 - share + share * (np.abs(z) < self.reach + SLACK) / (2 * self.reach * _normal_density(z))


def widened(design: Design, inputs: Inputs, reach: float = RUNS_REACH, most: float = MOST_WIDENED) -> Design:
    """Return a design with the inputs' tails widened, or the design itself if they have none, or over `most`.

    >>> from neptune_uq.designs import design_named
    >>> design = widened(design_named("sobol"), uq.Inputs(a=uq.Normal(mean=0, std=1)))
    >>> u = design.points(0, 0, 64, 1)
    >>> bool(u.max() > 0.999), float(design.weights(u, 0).mean().round(2))
    (True, 1.0)
    """
    columns = _unbounded_columns(inputs)
    return WidenedTails(design, columns, reach) if 0 < len(columns) <= most else design


def weights_of(design: Design, u: Array) -> Array:
    """Return the importance weights of a design's points."""
    return design.weights(u, 0) if isinstance(design, WidenedTails) else np.ones(len(u))


@functools.lru_cache(maxsize=32)
def _unbounded_columns(inputs: Inputs) -> tuple[int, ...]:
    """Return the columns that go on for half an interquartile range beyond their outermost thousandth."""
    levels = np.array([1e-9, 1e-3, 0.25, 0.75, 1 - 1e-3, 1 - 1e-9])
    found: list[int] = []
    for name, distribution in inputs.uncertain.items():
        gaps = np.diff(distribution.ppf(levels))
        if max(gaps[0], gaps[-1]) > gaps[2] / 2:
            found += range(inputs.dimension)[inputs.slices[name]]
    return tuple(found)


def _normal_density(z: Array) -> Array:
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)
