"""How many samples each group should have."""

import math
from dataclasses import dataclass, replace

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER

FEWEST = 12
BALANCING_STEPS = 24
# When bias and failures leave less than this share of a tolerance, more samples are no way to meet it.
LEAST_ROOM = 0.1


def optimal_counts(loads: Array, costs: Array, least: Array, budget: float = math.inf) -> Array:
    """Return the cheapest counts, no fewer than `least`, for which sum(loads / counts) <= 1 in every row of loads.

    If the budget cannot pay for those, return the counts within it that come closest.
    """
    # Rows that are met already, and all but the worst of a field's many, cannot change the answer by much.
    used = loads @ (1 / least)
    loads = loads[np.argsort(-used)[: min(np.count_nonzero(used > 1), 32)]]
    if not len(loads):
        return least.astype(float)
    shares = np.full(len(loads), 1 / len(loads))
    for _ in range(BALANCING_STEPS if len(loads) > 1 else 1):
        counts = _square_root_rule(shares @ loads, costs, least, budget)
        used = loads @ (1 / counts)
        shares = shares * (used / used.max()) ** 2 + 1e-12
        shares /= shares.sum()
    return _square_root_rule(max(used.max() / (shares @ used), 1) * (shares @ loads), costs, least, budget)


def _square_root_rule(load: Array, costs: Array, least: Array, budget: float) -> Array:
    """Return counts in proportion to sqrt(load / cost), apart from those that `least` holds up."""
    shape, free = np.sqrt(load / costs), load > 0
    while free.any():
        effort = shape[free] @ costs[free]
        spare = max(1 - load[~free] @ (1 / least[~free]), 1e-12)
        scale = min(effort / spare, (budget - least[~free] @ costs[~free]) / effort)
        held = free & (scale * shape < least)
        if not held.any():
            return np.where(free, scale * shape, least)
        free &= ~held
    return least.astype(float)


@dataclass(frozen=True)
class Needs:
    """All that decides an allocation. Each row is one number to be estimated, and each column a group.

    `variances` are those of one sample. `floors` are the errors that sampling does not shrink. With `bounded`,
    `scales` are tolerances; without, they only make the rows comparable, and the whole budget is spent.
    """

    variances: Array
    costs: Array
    counts: Array
    scales: Array
    floors: Array
    bounded: bool
    budget: float

    def with_group(self, variances: Array, cost: float, floors: Array) -> "Needs":
        """Return the needs with one more group, which has yet to be run."""
        costs, counts = np.append(self.costs, cost), np.append(self.counts, FEWEST)
        columns = np.column_stack([self.variances, variances])
        return replace(self, variances=columns, costs=costs, counts=counts, floors=floors)

    def rooms(self) -> Array:
        """Return the half-width that sampling may have in each row."""
        if not self.bounded:
            return 1e-9 * self.scales
        room = self.scales - self.floors
        return np.where(room >= LEAST_ROOM * self.scales, room, self.scales / 2)

    def outlook(self) -> tuple[float, float]:
        """Return the worst error over its scale (1 for any that is met), and the cost. The smaller pair is better."""
        if (spent := float(self.counts @ self.costs)) > self.budget:
            return math.inf, spent
        loads = self.variances * np.square(NORMAL_MULTIPLIER / self.rooms())[:, None]
        counts = optimal_counts(loads, self.costs, self.counts, self.budget)
        worst = float(((self.floors + NORMAL_MULTIPLIER * np.sqrt(self.variances @ (1 / counts))) / self.scales).max())
        if self.bounded and (floor := float((self.floors / self.scales).max())) > 1 - LEAST_ROOM:
            worst = max(worst, floor + 0.5)
        return (1.0 if self.bounded and worst < 1.02 else worst), float(counts @ self.costs)


def cheap_top_up(loads: Array, costs: Array, counts: Array, wanted: Array) -> Array:
    """Return nearly as cheap counts as those wanted that leave the dearest groups alone, if there are any.

    A last few dear samples would keep hundreds of workers waiting, where cheap ones finish together.
    """
    for limit in np.unique(costs)[:-1]:
        free = costs <= limit
        spare = 1 - loads[:, ~free] @ (1 / counts[~free])
        if spare.min() > 0:
            trial = counts.astype(float)
            trial[free] = optimal_counts(loads[:, free] / spare[:, None], costs[free], counts[free])
            if trial @ costs <= 1.02 * (wanted @ costs):
                return trial
    return wanted


def doubled_counts(loads: Array, costs: Array, counts: Array, budget: float, gain: float) -> Array:
    """Return counts reached by doubling whichever group gains most for its cost, as replicated designs need.

    A doubling is expected to divide a group's variance by `gain`.
    """
    counts = counts.astype(float)
    shares = loads / counts
    while (used := shares.sum(axis=1)).max() > 1 and counts.max() < 2**40:
        price = counts * costs
        profit = np.where(price.sum() + price <= budget, shares[used.argmax()] / price, 0)
        if not profit.any():
            break
        counts[profit.argmax()] *= 2
        shares[:, profit.argmax()] /= gain
    return counts
