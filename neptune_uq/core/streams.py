"""Streams: sequences of inputs in which each entry is a pure function of the seed, the stream and its index."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Group


class Design(Protocol):
    """A hashable rule for points in the unit cube."""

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
class Stream:
    """Streams that differ in any field are independent. `purpose` sets one apart, as for validation."""

    fidelities: Group
    design: Design = RANDOM
    replicate: int = 0
    purpose: str = ""
