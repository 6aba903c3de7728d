"""Where further runs would tell most: where the surrogate errs most, and where its errors change a score most.

The best density for a weighted mean is the inputs' times the size of what is averaged (Kahn and Marshall, 1953). That
size is modelled as a function of the surrogate's own value, which tells tails, fronts and limits apart from the rest.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Group
from neptune_uq.designs.placement import CANDIDATES_A_POINT, defended
from neptune_uq.estimators.control import shuffled_folds
from neptune_uq.estimators.correction import Correction
from neptune_uq.estimators.standing import Quantity, Standing
from neptune_uq.estimators.unseen import error_at_a_distance
from neptune_uq.sources.inventory import Focus

# Placed runs are not evenly spread, cannot be run ahead, and serve other questions badly, so they must gain this much.
LEAST_GAIN = 2.0
# The size of the errors about a value is read from this many runs at least.
FEWEST_NEIGHBOURS = 24
# Errors that come as a few large ones, as at a jump, must be averaged over several times as many.
SMOOTHINGS = (1, 3, 9)
# A need is worked out for each of the quantities that are furthest from their tolerance.
MOST_QUANTITIES = 8
# The largest term's profile counts for as much as this many of a term's own errors.
BORROWED_ERRORS = 4
# A gain needs to be known only roughly.
POINTS_TO_JUDGE = 2**13

Need = Callable[[Array], Array]
"""The mean square error of a score, as a function of the surrogate's value."""


class View(NamedTuple):
    """Which runs a profile of the errors is read from, and over how many times the usual number of neighbours."""

    rows: slice
    smoothing: int


def focus_of(standing: Standing, quantities: Sequence[Quantity], scales: Sequence[float]) -> dict[Group, Focus]:
    """Return where to place the runs of each group that would gain by it. `scales` are the quantities' tolerances."""
    if standing.correction is None or not quantities or not all(quantity.corrected for quantity in quantities):
        return {}
    shortfalls = np.array([float(quantity.run_error.max()) / scale for quantity, scale in zip(quantities, scales)])
    worst = np.argsort(-shortfalls)[:MOST_QUANTITIES]
    models, leader, found = [_ErrorModel(standing, quantities[k]) for k in worst], quantities[worst[0]], {}
    for k, (term, level) in enumerate(zip(standing.plan.terms, leader.found.levels[1:])):
        if len(standing.runs[k].masses) < FEWEST_NEIGHBOURS and not standing.goal.has_limits:
            continue
        gain, density = _gain_and_density(standing.correction, models, shortfalls[worst] ** 2, k)
        if (worth := gain / max(float(level.gain[leader.run_error.argmax()]), 1)) >= LEAST_GAIN:
            found[term.fidelities] = Focus(density, float(f"{worth:.4g}"))
    return found


class _ErrorModel:
    """One quantity's held-out errors in each term, beside the surrogate's value at those runs."""

    def __init__(self, standing: Standing, quantity: Quantity) -> None:
        assert standing.correction is not None
        correction, control, output = standing.correction, standing.correction.control, quantity.output
        entry = 0 if quantity.statistic.curve else int(quantity.run_error.argmax())
        self.value_at = partial(correction.target, output=output, entries=slice(entry, entry + 1))
        if control.reductions[0].block_of(output).flag:
            # Only the first fit of a flag says how far off its change is. The differences' fits would blur that.
            self.value_at = partial(control.predicted, term=control.links[0], output=output, entries=slice(1))
        distribution = standing.distributions(output, slice(entry, entry + 1))[1]
        self.score = quantity.statistic.score(distribution)
        self.values = [self.value_at(scores)[:, 0] for scores in correction.held_out]
        self.errors = [(group.combined - group.masses @ group.combined)[:, 0] for group in distribution.groups[1:]]
        self.largest = int(np.argmax([len(own) for own in self.errors]))
        self.blur_at = error_profile(self.values[self.largest], self.errors[self.largest])
        # In order, since a profile is then looked up several times faster.
        sample = self.value_at([scores[:POINTS_TO_JUDGE] for scores in correction.sample.scores])
        self.order = np.argsort(sample[:, 0])
        self.sample, self.masses = sample[self.order], correction.sample.weights[self.order]
        self.masses /= self.masses.sum()
        self._blur, self._known = self.blur_at(self.sample), dict[tuple[int, View], tuple[Need, Array]]()

    def need(self, term: int, view: View) -> tuple[Need, Array]:
        """Return a term's need, with a mean of 1, and its values at the sample's points.

        Where the term has shown few errors, the largest term's stands in.
        """
        squares = np.square(self.errors[term][view.rows] / (np.abs(self.errors[term]).max() or 1))
        seen = squares.sum() ** 2 / (squares @ squares or 1)
        # Errors that are far smaller than a term's own, such as round-off, say nothing of where those lie.
        own_size, size = self.errors[term].std(), self.errors[self.largest].std()
        borrowed = BORROWED_ERRORS * (size / own_size if size < own_size else 1)
        (own, at_points), (other, others_at_points) = self._own_need(term, view), self._own_need(self.largest, view)
        sampled = np.array([at_points, others_at_points])
        means = sampled @ self.masses
        factors = np.array([seen, borrowed]) / (seen + borrowed or 1) / np.where(means > 0, means, 1)
        found = np.empty(len(self.order))
        found[self.order] = factors @ sampled
        return lambda values: factors @ [own(values), other(values)], found

    def _own_need(self, term: int, view: View) -> tuple[Need, Array]:
        if (term, view) not in self._known:
            size_at = error_profile(self.values[term][view.rows], self.errors[term][view.rows], view.smoothing)

            def at(values: Array, blur: Array | None = None) -> Array:
                sizes = size_at(values)
                blur = np.maximum(sizes, self.blur_at(values) if blur is None else blur)
                return self.score.mean_square_change(values, sizes, blur).sum(axis=1)

            self._known[term, view] = at, at(self.sample, self._blur)
        return self._known[term, view]


def _gain_and_density(
    correction: Correction, models: Sequence[_ErrorModel], shares: Array, term: int
) -> tuple[float, Callable[[Array], Array]]:
    """Return how many plain runs of a term a placed one is worth, and the density to place them by.

    A few large errors make any profile look peaked, so the density from half the runs is judged by the other half.
    That also chooses how far to smooth it.
    """
    control, weights = correction.control, correction.sample.weights[:POINTS_TO_JUDGE]
    masses = weights / weights.sum()

    def halves(smoothing: int) -> Array:
        views = [View(slice(k, None, 2), smoothing) for k in (0, 1)]
        return np.array([shares @ [model.need(term, view)[1] for model in models] for view in views])

    def gain(smoothing: int) -> float:
        densities = [defended(size, masses @ size) for size in np.sqrt(halves(smoothing))]
        placed = (judges / np.minimum(densities[::-1], CANDIDATES_A_POINT)).sum(axis=0) @ masses
        return float(judges.sum(axis=0) @ masses / placed) if placed else 1.0

    judges = halves(1)
    best, smoothing = max((gain(smoothing), smoothing) for smoothing in SMOOTHINGS)

    def density(x: Array) -> Array:
        scores = control.scores(x, shuffled_folds(len(x), len(control.fits), "0"))
        view = View(slice(None), smoothing)
        return np.sqrt(shares @ [model.need(term, view)[0](model.value_at(scores)) for model in models])

    return best, density


def error_profile(predicted: Array, errors: Array, smoothing: int = 1) -> Callable[[Array], Array]:
    """Return the RMS error as a function of the prediction: a running mean, which grows on beyond the outermost runs.

    >>> predicted = np.linspace(0, 1, 1001)
    >>> error_profile(predicted, 0.1 * predicted)(np.array([0.25, 0.5])).round(3)
    array([0.025, 0.05 ])
    """
    order = np.argsort(predicted)
    window = min(smoothing * max(FEWEST_NEIGHBOURS, math.isqrt(len(order))), len(order))
    sums = np.cumsum(np.pad([predicted[order], np.square(errors[order])], ((0, 0), (1, 0))), axis=1)
    centres, squares = (sums[:, window:] - sums[:, :-window]) / window
    ends, spread = predicted[order[[0, -1]]], predicted.std()

    def size_at(values: Array) -> Array:
        sizes = np.sqrt(np.interp(values, centres, np.maximum(squares, 0)))
        return error_at_a_distance(sizes, np.abs(values - np.clip(values, *ends)), spread)

    return size_at
