"""What `evidence` bounds, as a function of the unknowns of the imprecise inputs, on the model or on a surrogate."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.imprecise import Imprecise, ProbabilityBox
from neptune_uq.decisions.focal_search import SIGNS, Extremes, extremes, placed
from neptune_uq.decisions.goals import DesignQuantity, part_of
from neptune_uq.learning.emulator import SURE, Band
from neptune_uq.learning.question import Finding, Fits, Question
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.true_model import scalar_output

# This bounds the memory that a batch takes.
RUNS_AT_ONCE = 2**19
# The probabilities at which a probability box is given.
LEVELS = (np.arange(50) + 0.5) / 50
# A round's search need only say where to run. It takes few draws, about so many predictions, and a long last step.
DRAWS, PREDICTIONS, LAST_STEP = 64, 8192, 0.01
# A bound is wrong if the model passes it at any one of many places. This many standard deviations share a 5% chance
# among 37 of them. With 1.96, a function of many similar peaks lost its highest in 3 seeds of 20.
SURE_EVERYWHERE = 3.0


@dataclass(frozen=True)
class BoundedQuantity:
    """The output, or its statistic over the draws `u` of the random inputs. `seen` holds what each point gave."""

    view: Ensemble
    imprecise: Mapping[str, Imprecise]
    measure: DesignQuantity
    u: Array
    band: Band | None = None
    seen: dict[bytes, tuple[Array, float, Array]] = field(default_factory=dict)

    def __call__(self, unknowns: Array) -> Array:
        return self.ends(unknowns)[1]

    def ends(self, unknowns: Array) -> Array:
        """Return the (3, rows) least value that a surrogate's error allows, the value, and the greatest."""
        keys, name = _keys(unknowns), self.measure.output or ""
        new = np.unique(unknowns[[key not in self.seen for key in keys]] + 0.0, axis=0)
        for some in np.array_split(new, math.ceil(len(new) * len(self.u) / RUNS_AT_ONCE)) if len(new) else ():
            x = self.points(some, self.u).reshape(-1, self.view.inputs.dimension)
            y = self.band(x) if self.band else np.tile(scalar_output(name, self.view.evaluate(x)[name]), (3, 1))
            self.seen.update(zip(_keys(some), self._summaries(y.reshape(3, len(some), -1).swapaxes(0, 1))))
        return np.array([self.seen[key][0] for key in keys]).T

    def points(self, unknowns: Array, u: Array) -> Array:
        """Return the model's (rows, draws, columns) inputs, from draws for all rows or from (rows, 1, columns)."""
        inputs, column = self.view.inputs, 0
        shape = (len(unknowns), *u.shape[-2:])
        x = np.broadcast_to(inputs.from_unit(u.reshape(-1, inputs.dimension)).reshape(u.shape), shape).copy()
        for name, distribution in self.imprecise.items():
            at, width = inputs.slices[name].start, 1
            if isinstance(distribution, ProbabilityBox):
                width = distribution.focal_elements()[0].shape[1]
                rows = zip(unknowns[:, column : column + width], np.broadcast_to(u, shape))
                x[:, :, at] = [distribution.member(row).ppf(own[:, at]) for row, own in rows]
            else:
                x[:, :, at] = unknowns[:, column, None]
            column += width
        return x

    def sampling_error(self, unknowns: Array) -> float:
        return max(self.seen[key][1] for key in _keys(unknowns))

    def overshoots(self, found: Extremes) -> tuple[Array, Array]:
        """Return the points seen, and how far a surrogate's error at each could move a bound of a box that holds it."""
        points = np.frombuffer(b"".join(self.seen)).reshape(len(self.seen), -1)
        low, _, high = np.array([entry[0] for entry in self.seen.values()]).T
        beyond = np.zeros(len(points))
        for box, (least, most), at in zip(found.boxes, found.values.T, found.points.swapaxes(0, 1)):
            inside = ((box[:, 0] <= points) & (points <= box[:, 1])).all(axis=1)
            # At a bound itself, an error either way counts.
            inward = np.fmax(*((points == at[:, None]).all(axis=2) * np.array([high - least, most - low])))
            beyond = np.fmax(beyond, inside * np.fmax(np.fmax(least - low, high - most), inward))
        return points, beyond

    def _summaries(self, bands: Array) -> Iterable[tuple[Array, float, Array]]:
        """With no random input, each point has one value, and thousands are taken at once."""
        if len(self.u) > 1:
            return map(self._summary, bands)
        return zip(bands[:, :, 0], repeat(0.0), np.broadcast_to(bands[:, 1], (len(bands), len(LEVELS))))

    def _summary(self, band: Array) -> tuple[Array, float, Array]:
        """Return the ends, the sampling error and the quantiles."""
        y = band[1, np.isfinite(band[1])]
        if len(y) < 2:
            return band[:, np.isfinite(band[1]).argmax()], 0.0, np.full(len(LEVELS), y[0] if len(y) else np.nan)
        found = self.measure.of([part_of([y[:, None]])])
        ends = self.measure.within(band, None) if self.band else np.full(3, found.value)
        return ends, found.error, np.quantile(y, LEVELS)


def _keys(rows: Array) -> list[bytes]:
    """Return each row's bytes. Adding zero makes -0.0 the same as 0.0."""
    return np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}").ravel().tolist()


class BoundsQuestion(Question):
    """Runs go where the fit's error leaves room for a value beyond a bound."""

    def __init__(self, quantity: BoundedQuantity, boxes: Array, rtol: float) -> None:
        self.quantity, self.boxes, self.rtol = quantity, boxes, rtol
        self.inputs, self.outputs = quantity.view.inputs, [quantity.measure.output or ""]
        # Where each round found the extremes. Every later search tries these, on a fit or on the model.
        self.known = np.zeros((0, boxes.shape[1]))
        self.direct_runs = 1000 * len(boxes) * len(quantity.u)

    def exploring(self, u: Array, last: Finding | None) -> Array:
        rng = np.random.default_rng(int(2**32 * u[0, 0]))
        # Each imprecise input's own column places its first unknown, which keeps the points evenly spread.
        shares, column = rng.random((len(u), self.boxes.shape[1])), 0
        for name, distribution in self.quantity.imprecise.items():
            if not isinstance(distribution, ProbabilityBox):
                shares[:, column] = u[:, self.inputs.slices[name].start]
            column += distribution.focal_elements()[0].shape[1]
        return self.quantity.points(placed(rng.choice(self.boxes, len(u)), shares), u[:, None])[:, 0]

    def assess(self, fits: Fits, x: Array, last: Finding | None, count: int, rng: np.random.Generator) -> Finding:
        # A statistic takes the fit to err one way at all its draws, which is cautious enough.
        band = partial(fits[self.outputs[0]].band, sure=SURE_EVERYWHERE if len(self.quantity.u) == 1 else SURE)
        quantity = replace(self.quantity, u=self.quantity.u[:DRAWS], band=band, seen={})
        found = extremes(
            quantity,
            self.boxes,
            LAST_STEP,
            rng,
            scatter=PREDICTIONS // len(quantity.u) // len(self.boxes),
            known=self.known,
        )
        self.known = np.unique(np.vstack([self.known, found.outermost]), axis=0)
        points, beyond = quantity.overshoots(found)
        moved = np.nanmax(np.abs(found.values - last.answer)) if last else 0.0
        doubt = max(beyond.max(), moved / 2) / self.allowed(quantity, found)
        need = np.square(beyond / (beyond.max() or 1)) + 1e-9
        # A bound may lie at a single corner, so the points that could move one most are all offered.
        rows = np.r_[np.argsort(-beyond)[: count // 8], rng.choice(len(points), count, p=need / need.sum())]
        u = rng.random((len(rows), 1, self.inputs.dimension))
        return Finding(found.values, doubt, quantity.points(points[rows], u)[:, 0])

    def allowed(self, quantity: BoundedQuantity, found: Extremes) -> float:
        """Return the error that the fit may have: rtol of the whole range, or else what sampling leaves anyway."""
        sampling = quantity.sampling_error(found.outermost) * math.sqrt(len(quantity.u) / len(self.quantity.u))
        return max(self.rtol * float(-SIGNS @ found.bounds), sampling, np.finfo(float).tiny)
