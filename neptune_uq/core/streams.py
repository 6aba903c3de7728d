"""Streams: sequences of inputs in which each entry is a pure function of the seed, the stream and its index."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Group, size_of
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.keys import digest
from neptune_uq.core.slots import Size


class Design(Protocol):
    """A hashable rule for points in the unit cube.

    One that does not draw them uniformly also has `weights(u, start)`, which returns the importance weights p / q of
    its rows `u`, from row `start`. An adaptive one keeps its key, while later objects define more of its rows.
    """

    @property
    def key(self) -> str:
        """Its name and all that its points depend on, its size too where they do: "sobol", "lhs-64"."""

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        """Return rows `start` to `stop`. A row must not depend on the range in which it is asked for."""


@dataclass(frozen=True)
class RandomDesign:
    """Independent uniform points."""

    key: str = "random"

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        # PCG64 spends exactly one step on each double, so any row can be reached directly.
        return np.random.Generator(np.random.PCG64(entropy).advance(start * dimension)).random(
            (stop - start, dimension)
        )


RANDOM = RandomDesign()


@dataclass(frozen=True)
class GivenPoints:
    """Stands for a design whose points are not to be had from it: they are stored, or sent with each task."""

    key: str

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        return np.full((stop - start, dimension), 0.5)


EXPLICIT = GivenPoints("points")
"""The design of explicit points, which are told apart by their values and not by their indices."""
IMPORTED = GivenPoints("imported")
"""The design of rows from a table, of which nothing says how they were drawn."""
IN_SETS = ("pick-freeze", "morris")
"""How the keys begin of designs whose rows come in sets, with most of their inputs in common."""


@dataclass(frozen=True)
class Stream:
    """Streams that differ in any field are independent. `purpose` sets one apart, as for validation.

    A method gives the first four fields. The Ensemble binds the stream to its own inputs and seed, which gives it the
    `key` under which workers and archives know it.
    """

    fidelities: Group
    design: Design = RANDOM
    replicate: int = 0
    purpose: str = ""
    inputs: Inputs = field(default=Inputs(), compare=False, repr=False)
    seed: int = field(default=0, compare=False, repr=False)
    key: str = ""

    def bound(self, inputs: Inputs, seed: int) -> "Stream":
        members = [fidelity.settings for fidelity in self.fidelities]
        key = digest(seed, members, self.design.key, self.replicate, self.purpose, inputs.key)
        return replace(self, inputs=inputs, seed=seed, key=key)

    def detached(self) -> "Stream":
        """Return this stream without its design, which may hold a whole fit."""
        return replace(self, design=GivenPoints(self.design.key))

    @property
    def by_value(self) -> bool:
        return self.design.key == EXPLICIT.key

    @property
    def drawn(self) -> bool:
        """Whether the rows can stand for a sample of the inputs, each as a draw of its own."""
        return not (self.by_value or self.design.key.startswith(IN_SETS))

    @property
    def size(self) -> Size:
        return size_of(self.fidelities)
