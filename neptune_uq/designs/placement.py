"""Points placed where a given function says that they are needed, with the weights that make up for it.

This is two-phase sampling. Many candidates are drawn from the inputs, and a few are kept by systematic sampling with
unequal probabilities (Madow, 1949). Each is weighted by the inverse of its chance (Horvitz and Thompson, 1952).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.inputs import Inputs
from neptune_uq.designs.sequences import Sobol
from neptune_uq.designs.tails import weights_of, widened

# This share of the points follows the inputs, so that no weight is above 5 however wrong the function is.
DEFENSIVE_SHARE = 0.2
# The candidates' number caps the gain at this factor. They are limited in all, as each costs a surrogate's prediction.
CANDIDATES_A_POINT = 128
# With this many candidates for each plain run that the points are worth, their own variance adds at most 6%.
CANDIDATES_A_PLAIN_RUN = 16
FEWEST_CANDIDATES, MOST_CANDIDATES = 2**12, 2**17
CANDIDATES_A_BLOCK = 2**12
MOST_PLACED = MOST_CANDIDATES // 4


@dataclass(frozen=True)
class PlacedPoints:
    """A design of so many points and no more."""

    key: str
    u: Array = field(compare=False, repr=False)
    importance: Array = field(compare=False, repr=False)

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        return self.u[start:stop].copy()

    def weights(self, u: Array, start: int) -> Array:
        return self.importance[start : start + len(u)]


def defended(need: Array, mean_need: float) -> Array:
    """Return the density of placed points over that of the inputs."""
    return DEFENSIVE_SHARE + (1 - DEFENSIVE_SHARE) * (need / mean_need if mean_need else np.ones(len(need)))


def placed(
    key: str,
    inputs: Inputs,
    need: Callable[[Array], Array],
    count: int,
    rng: np.random.Generator,
    worth: float = np.inf,
) -> PlacedPoints:
    """Return points whose density is that of the inputs times `need(x)`, but for the defensive share.

    `worth` is how many plain runs each is expected to be worth.

    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=1))
    >>> design = placed("example", inputs, lambda x: 1.0 * (x[:, 0] > 0.9), 100, np.random.default_rng(0))
    >>> beyond = design.u[:, 0] > 0.9
    >>> int(beyond.sum()), float((design.importance @ beyond / 100).round(2))
    (82, 0.1)
    """
    design, entropy = widened(Sobol(), inputs), int(rng.integers(2**63))
    wanted = round(min(CANDIDATES_A_PLAIN_RUN * worth, CANDIDATES_A_POINT) * count)
    total = min(max(1 << (wanted - 1).bit_length(), FEWEST_CANDIDATES), MOST_CANDIDATES)

    def block(start: int) -> Array:
        return design.points(entropy, start, start + CANDIDATES_A_BLOCK, inputs.dimension)

    # The candidates are made twice and not kept, since with thousands of inputs they would fill the memory.
    starts = range(0, total, CANDIDATES_A_BLOCK)
    masses, needs = np.hstack([(weights_of(design, u), need(inputs.from_unit(u))) for u in map(block, starts)])
    masses /= masses.sum()
    chances = _capped(masses * defended(needs, masses @ needs), count)
    # In order of need, so that every level of need gets its due number to within one.
    order = np.lexsort((rng.random(total), needs))
    steps = np.minimum(np.searchsorted(np.cumsum(chances[order]), rng.random() + np.arange(count)), total - 1)
    kept = np.sort(order[steps])
    u = np.concatenate([block(s)[kept[(s <= kept) & (kept < s + CANDIDATES_A_BLOCK)] - s] for s in starts])
    return PlacedPoints(key, u, count * masses[kept] / chances[kept])


def _capped(shares: Array, count: int) -> Array:
    """Return chances that sum to `count`, in proportion to the shares but for those that would pass 1."""
    certain = np.zeros(len(shares), bool)
    while True:
        chances = np.where(certain, 1, shares * (count - certain.sum()) / shares[~certain].sum())
        if chances.max() <= 1:
            return chances
        certain |= chances >= 1
