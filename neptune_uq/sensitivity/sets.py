"""Designs whose runs come in sets that are made from one base point each, and the running of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.streams import Design, Stream
from neptune_uq.designs.tails import RUNS_REACH, SURROGATE_REACH, weights_of, widened
from neptune_uq.numerics.jackknife import block_ranges
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.stand_in import StandIn
from neptune_uq.surrogates.true_model import surrogate_in

# Powers of two, so that each block of a Sobol' sequence is itself evenly spread.
BLOCKS = 32
SEQUENCE_BLOCKS = 16
# With fewer copies of a design, Student's t takes back what their greater length gains.
COPIES = 8
# The jackknife then has three degrees of freedom.
FEWEST_SETS = 4
MOST_NAMED = 5
# The most numbers that a default design asks a surrogate to predict.
PREDICTION_WORK = 10**8


@dataclass(frozen=True)
class Copies:
    """Independent scramblings of a design, which take turns. Their spread measures the error of their mean.

    That of one sequence's blocks does not. It is mostly several times too wide, and yet it is blind to a pair of
    columns that is spread badly in every block, where intervals were seen to hold in two seeds of three.
    """

    design: Design

    @property
    def key(self) -> str:
        return f"{self.design.key}-copies"

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        u = np.empty((stop - start, dimension))
        for copy, rows in self.shared_out(start, stop):
            first = (start + rows.start) // COPIES
            u[rows] = self.design.points(entropy + copy, first, first + len(u[rows]), dimension)
        return u

    @staticmethod
    def shared_out(start: int, stop: int) -> list[tuple[int, slice]]:
        """Return each copy that has some of a range of points, and which of them it has."""
        return [((start + k) % COPIES, slice(k, None, COPIES)) for k in range(min(COPIES, stop - start))]


@dataclass(frozen=True)
class SetDesign:
    """A design of `width` runs a set. `derive` turns (sets, base_dimension) points into (sets, width, columns)."""

    name: str
    base: Design
    base_dimension: int
    width: int
    derive: Callable[[Array], Array] = field(compare=False)

    @property
    def key(self) -> str:
        return f"{self.name}-{self.base.key}"

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        first, last = start // self.width, -(-stop // self.width)
        sets = self.derive(self.base.points(entropy, first, last, self.base_dimension))
        return sets.reshape(-1, dimension)[start - first * self.width : stop - first * self.width]


@dataclass(frozen=True)
class SetBlock:
    """Consecutive sets. Each of `y` is (sets, width, entries), NaN for a failed run; `unit` gives their points.

    `independent` divides the sets among labels, such that those under different labels are independent. `weights` are
    the runs' importance weights, (sets, width).
    """

    y: dict[str, Array]
    shapes: dict[str, tuple[int, ...]]
    unit: Callable[[], Array]
    independent: list[tuple[int, slice]]
    weights: Array


class SetRuns:
    """The first `count` sets of a design, in blocks. A surrogate's are predicted a block at a time, and not kept."""

    def __init__(self, stand_in: StandIn, design: SetDesign, count: int, forecast: int = 0) -> None:
        self._stand_in, self._design, self._count = stand_in, design, count
        ensemble = stand_in.ensemble
        self._rows = None
        self._points: Design = design
        if isinstance(design.base, Copies):
            self._points = widened(design, stand_in.inputs, reach_of(stand_in), math.inf)
        if not stand_in.surrogate:
            stream = Stream((ensemble.fidelities[-1],), self._points)
            self._rows = ensemble.run({stream: count * design.width}, {stream: forecast * design.width})[stream]

    def __iter__(self) -> Iterator[SetBlock]:
        blocks = BLOCKS if self._design.base.key.startswith(("random", "lhs")) else SEQUENCE_BLOCKS
        return (self._block(start, stop) for start, stop in block_ranges(self._count, blocks))

    def _block(self, start: int, stop: int) -> SetBlock:
        design, ensemble, inputs = self._design, self._stand_in.ensemble, self._stand_in.inputs
        first, last = start * design.width, stop * design.width
        if self._rows is None:
            unit = self._points.points(int(ensemble.rng(design.key).integers(2**63)), first, last, inputs.dimension)
            outputs, weights = ensemble.evaluate(inputs.from_unit(unit)).outputs, weights_of(self._points, unit)
        else:
            outputs, weights = self._rows[first:last].members[0], self._rows[first:last].weights
        chosen = self._stand_in.chosen(outputs)

        def unit_points() -> Array:
            found = unit if self._rows is None else inputs.to_unit(self._rows[first:last].x)
            return found.reshape(stop - start, design.width, -1)

        return SetBlock(
            {name: values.reshape(stop - start, design.width, -1) for name, values in chosen.items()},
            {name: values.shape[1:] for name, values in chosen.items()},
            unit_points,
            Copies.shared_out(start, stop) if isinstance(design.base, Copies) else [(start, slice(None))],
            weights.reshape(stop - start, design.width),
        )

    def notes(self) -> tuple[str, ...]:
        """Return the sentence that names failed runs, if there are any."""
        if self._rows is None or self._rows.ok.all():
            return ()
        failed, columns = np.flatnonzero(~self._rows.ok).tolist(), self._stand_in.inputs.columns
        where = [f"{name} = {value:.6g}" for name, value in zip(columns, self._rows[failed[0] : failed[0] + 1].x[0])]
        named = ", ".join(map(str, failed[:MOST_NAMED])) + ", ..." * (len(failed) > MOST_NAMED)
        return (
            f"Left out {len(failed)} of {len(self._rows)} runs, which failed: run{'s' * (len(failed) > 1)} {named}, "
            f"counting from 0. Run {failed[0]} had {', '.join(where[:MOST_NAMED])}{', ...' * (len(where) > MOST_NAMED)}"
            ". The results describe the runs that succeeded.",
        )


def reach_of(stand_in: StandIn) -> float:
    """Return how far into the inputs' tails the sets go on purpose, in standard deviations.

    A share of the variance is a mean of squares, so a skewed output keeps much of it in rare runs. Plain sets that have
    met none of those give too low a share with too narrow an interval, which is just when a tolerance stops them.
    """
    return SURROGATE_REACH if stand_in.surrogate else RUNS_REACH


def direct_model(source: Any) -> Ensemble | None:
    """Return a source that is the model itself, and so is known in full before anything has run."""
    return source if isinstance(source, Ensemble) and surrogate_in(source) is None else None


def require_sets(count: int) -> None:
    if count < FEWEST_SETS:
        raise StudyError(f"{count} samples are too few for an interval; it takes at least {FEWEST_SETS}.")


def default_count(stand_in: StandIn, width: int, on_model: int, on_surrogate: int) -> int:
    """Return how many sets to run when the user does not say: more on a surrogate, unless its fields are large."""
    if stand_in.surrogate is None:
        return on_model
    outputs = stand_in.chosen(stand_in.surrogate.predict(stand_in.surrogate.inputs.median()))
    affordable = PREDICTION_WORK // (width * (stand_in.inputs.dimension + sum(y.size for y in outputs.values())))
    return min(on_surrogate, 1 << max(affordable, 256).bit_length() - 1)
