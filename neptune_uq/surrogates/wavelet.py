"""An adaptive Haar expansion, for outputs that jump.

Each term is a low power of the inputs on a box, and is zero outside. A new one is an old one that is cut in two along
an input, or multiplied by a power of it. Made orthogonal to those before, a cut is an unbalanced Haar wavelet
(Fryzlewicz, 2007), and the powers are the higher moments of Alpert's (1993) multiwavelets. The cuts fall wherever the
runs put them, so a jump takes one term, where wavelets on a dyadic grid would take one for each level.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.regressed import Regressed, regressed
from neptune_uq.surrogates.training import Transform, check_samples, training_data
from neptune_uq.surrogates.validation import sampled_moments

# A term may be multiplied by a cubic, so that a smooth trend need not be built of steps.
HIGHEST_POWER = 3
# A box with fewer runs than these cannot tell a level, or a power, from chance.
FEWEST_FOR_A_CUT, FEWEST_FOR_A_POWER = 2, 12
# A term may pay only once others have joined it, so the search goes this far past its best.
PATIENCE = 6
# A power may soar in a corner of its box that has no runs, so predictions keep within this share of the runs' range.
MARGIN = 0.25
# Squared lengths below this share are round-off.
RESOLUTION = 1e-10


@storable("haar_term")
class HaarTerm(NamedTuple):
    """The product of each column to its power, within a box.

    A jump is known only to lie between two runs, so each side of the box is a straight ramp from one to the other:
    the mean of the steps that they allow. `ramps` has a row for each: its column, and where it is 0 and where 1.
    """

    powers: Array
    ramps: Array

    def __call__(self, z: Array) -> Array:
        used, (columns, zeros, ones) = np.flatnonzero(self.powers), self.ramps.T
        inside = ((z[:, columns.astype(int)] - zeros) / (ones - zeros)).clip(0, 1)
        return inside.prod(axis=1) * (z[:, used] ** self.powers[used]).prod(axis=1)


@storable("haar_expansion")
@dataclass(frozen=True, eq=False)
class HaarExpansion:
    terms: tuple[HaarTerm, ...]
    coefficients: Array
    bounds: tuple[float, float]

    def __call__(self, z: Array) -> Array:
        return np.clip(sum(weight * term(z) for term, weight in zip(self.terms, self.coefficients)), *self.bounds)

    def sharpened(self) -> "HaarExpansion":
        """Return the same with each ramp made a step at its middle."""
        squeeze = np.array([[1, 0, 0], [0, 0.5 + 1e-4, 0.5 - 1e-4], [0, 0.5 - 1e-4, 0.5 + 1e-4]])
        return replace(self, terms=tuple(term._replace(ramps=term.ramps @ squeeze) for term in self.terms))


@method
def wavelet(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    max_terms: Count = 60,
    transform: Transform = None,
    seed: int | None = None,
) -> Regressed:
    """Fit an adaptive Haar expansion. It suits an output that jumps where an input passes a threshold.

    >>> model = uq.Model(lambda x: {"y": (x["a"] > 0.3) + x["b"]}, vectorized=True)
    >>> unit = uq.Uniform(low=0, high=1)
    >>> fit = uq.wavelet(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)), samples=128)
    >>> fit.predict([[0.28, 0.5], [0.32, 0.5]])["y"].round(6)
    array([0.5, 1.5])

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        max_terms: The most terms to try. Those that do not stand out from what is left are dropped.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)
    # Only the two runs beside a jump show its error, so every run is held out in turn.
    every = max(map(len, training.parts))
    return _with_doubt_of_jumps(
        Regressed(**regressed("wavelet", training, partial(fit_haar, max_terms=max_terms), every))
    )


checks(wavelet)(check_samples)


def _with_doubt_of_jumps(fit: Regressed) -> Regressed:
    """Raise the held-out errors to what the jumps' unknown places alone cause, which two runs may miss by luck.

    If a jump may lie anywhere on its ramp, the mean square error is twice that of the ramp from a step at its middle.
    """
    parts = {
        n: tuple(replace(p, fits=tuple(f.sharpened() for f in p.fits)) for p in own) for n, own in fit.parts.items()
    }
    sharp, outputs = replace(fit, parts=parts), {}

    def apart(x: Array) -> dict[str, Array]:
        steps = sharp.predict(x)
        return {name: y - steps[name] for name, y in fit.predict(x).items()}

    for name, (_, spread) in sampled_moments(apart, fit.inputs).items():
        doubt = math.sqrt(2 * np.square(spread).sum() / (np.square(fit[name].std).sum() or 1))
        outputs[name] = replace(fit[name], validation_error=max(fit[name].validation_error, doubt))
    return replace(fit, outputs=outputs)


def fit_haar(z: Array, y: Array, max_terms: int = 60) -> HaarExpansion:
    """Return the expansion that orthogonal least squares grows, with the terms that pass the universal threshold.

    That is 2 log(candidates) times the residual variance (Donoho and Johnstone, 1994).
    """
    rows, columns = z.shape
    terms = [HaarTerm(np.zeros(columns, int), np.zeros((0, 3)))]
    axes, rest, penalty = [np.full(rows, rows**-0.5)], y - y.mean(), 2 * math.log(rows * columns)
    floor, order = RESOLUTION**2 * (y @ y), np.argsort(z.T, axis=1, kind="stable")

    def score(squares: Any, count: int) -> float:
        return rows * math.log(squares + floor) + penalty * count

    parents, scores = [_Parent(terms[0], z, order, axes)], [score(rest @ rest, 1)]
    while (
        len(terms) < min(max_terms, rows // 2) and len(scores) - np.argmin(scores) <= PATIENCE and rest @ rest > floor
    ):
        gain, children = max((parent.best(rest) for parent in parents), key=lambda found: found[0])
        if gain <= 0:
            break
        axis = children[0](z)
        for _ in range(2):
            axis = axis - np.array(axes) @ axis @ np.array(axes)
        axes.append(axis := axis / np.linalg.norm(axis))
        terms.append(children[0])
        rest = rest - (rest @ axis) * axis
        scores.append(score(rest @ rest, len(terms)))
        for parent in parents:
            parent.remove(axis)
        parents += [_Parent(child, z, order, axes) for child in children]
    terms = terms[: np.argmin(scores) + 1]
    matrix = np.column_stack([term(z) for term in terms])
    margin = MARGIN * np.ptp(y)
    while True:
        # An early cut is often made needless by later terms.
        inverse = np.linalg.pinv(matrix)
        coefficients = inverse @ y
        losses, squares = coefficients**2 / np.square(inverse).sum(axis=1), np.sum(np.square(y - matrix @ coefficients))
        if len(terms) == 1 or score(squares + losses.min(), 0) > score(squares, 1):
            return HaarExpansion(tuple(terms), coefficients, (y.min() - margin, y.max() + margin))
        del terms[losses.argmin()]
        matrix = np.delete(matrix, losses.argmin(), axis=1)


class _Parent:
    """The terms that one term could give, with the squared length of each that is orthogonal to the terms so far.

    For each column, they are a cut after each of the runs in its box, in their order, and then the powers.
    """

    def __init__(self, term: HaarTerm, z: Array, order: Array, axes: list[Array]) -> None:
        values = term(z)
        self.term, self.order = term, order[values[order] != 0].reshape(len(order), -1)
        self.z, self.values = np.take_along_axis(z.T, self.order, 1), values[self.order]
        self.powers = self.z[:, None] ** np.arange(1, HIGHEST_POWER + 1)[:, None]
        self.left = np.hstack([np.cumsum(self.values**2, 1), np.einsum("cpn,cn->cp", self.powers**2, self.values**2)])
        count = self.z.shape[1]
        below = np.arange(1, count + 1)
        cuts = (np.diff(self.z, append=-np.inf) > 0) & (np.minimum(below, count - below) >= FEWEST_FOR_A_CUT)
        powers = (term.powers[:, None] + np.arange(1, HIGHEST_POWER + 1) <= 2 * HIGHEST_POWER) & (
            count >= FEWEST_FOR_A_POWER
        )
        self.least = np.where(np.hstack([cuts, powers]), RESOLUTION * self.left, np.inf)
        for axis in axes:
            self.remove(axis)

    def products(self, vector: Array) -> Array:
        weighted = vector[self.order] * self.values
        return np.hstack([np.cumsum(weighted, 1), (self.powers @ weighted[..., None])[..., 0]])

    def remove(self, axis: Array) -> None:
        self.left -= self.products(axis) ** 2

    def best(self, rest: Array) -> tuple[float, list[HaarTerm]]:
        """Return the largest fall in the squared error, and the term that gives it. A cut comes with its other side."""
        gains = self.products(rest) ** 2 / np.where(self.left > self.least, self.left, np.inf)
        column, place = np.unravel_index(gains.argmax(), gains.shape)
        own, term = np.arange(len(self.z)) == column, self.term
        if (power := place + 1 - self.z.shape[1]) > 0:
            return gains.max(), [term._replace(powers=term.powers + power * own)]
        ends = self.z[column, place : place + 2]
        return gains.max(), [HaarTerm(term.powers, np.r_[term.ramps, [[column, *side]]]) for side in (ends[::-1], ends)]
