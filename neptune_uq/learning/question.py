"""What a method tells the loop, and what it is told."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.samples import Samples
from neptune_uq.learning.emulator import Emulator
from neptune_uq.surrogates.true_model import scalar_output

Run: TypeAlias = Callable[[Array], Samples]
"""The model, or something that stands for it, at rows of its inputs."""
Round: TypeAlias = Callable[[Array], tuple[Array, Mapping[str, Array]]]
"""Runs a round of points, and returns them with their values. A resumed step gets the points that were first run."""
Fits: TypeAlias = Mapping[str, Emulator]


@dataclass(frozen=True)
class Finding:
    """An answer on the fits, with `candidates` for the next runs, drawn in proportion to the need for them.

    `doubt` is the fits' error in the answer, or its move since the last round if that is larger, over what is allowed.
    `unexplored` is how many more exploring runs it takes to trust that the fits have missed nothing.
    `correcting` is how many weighted runs would bring the answer within what is allowed, with the fits as they are.
    """

    answer: Any
    doubt: float
    candidates: Array
    unexplored: int = 0
    correcting: float = math.inf


class Question(ABC):
    """What a method wants to know of the model. A point is a row of `inputs`, and takes `runs_a_point` runs.

    `direct_runs` is about how many runs the method takes without a surrogate, and `reserved` how many it makes after
    the loop.
    """

    inputs: Inputs
    outputs: list[str]
    direct_runs: float
    runs_a_point = 1
    reserved = 0

    def values(self, run: Run, x: Array) -> dict[str, Array]:
        """Return each output's (points, columns) values. By default a point is one run, and an output one number."""
        runs = run(x)
        return {name: scalar_output(name, runs[name])[:, None] for name in self.outputs}

    def points_among(self, runs: Samples) -> Array | None:
        """Return the point that each stored run is, or None if single runs do not make points."""
        return runs.x

    def targets(self, values: Mapping[str, Array]) -> Mapping[str, Array]:
        """Return the values near which an output's fit matters most, given those so far."""
        return {}

    @abstractmethod
    def exploring(self, u: Array, last: Finding | None) -> Array:
        """Map points in the unit cube to points that are spread over wherever the fits could have missed something."""

    @abstractmethod
    def assess(self, fits: Fits, x: Array, last: Finding | None, count: int, rng: np.random.Generator) -> Finding:
        """Return the answer on fits to the runs at `x`, with about `count` candidates."""

    def corrected(self, found: Finding, run: Round, count: int, rng: np.random.Generator) -> Finding:
        """Return a finding that `count` fresh runs have corrected, if it says that they can."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Learning:
    """How a surrogate was learnt: from `stored` runs, `cheaper` ones of another fidelity, and `runs` new ones.

    It `agrees` if its error is within the tolerance, and the last of its `rounds` of runs did not move the answer.
    `batch` is the one that was given, or else chosen to fill the workers.
    """

    runs: int
    rounds: int
    stored: int
    cheaper: int
    batch: int | None
    agrees: bool

    def headline(self) -> str:
        others = [f"{count:,} {kind}" for count, kind in ((self.stored, "stored"), (self.cheaper, "cheaper")) if count]
        besides = f", with {' and '.join(others)} runs" if others else ""
        end = "The last round confirmed it" if self.agrees else "They do not confirm it"
        rounds = f"{self.rounds} round{'s' * (self.rounds != 1)}" + f" (batch = {self.batch})" * bool(self.batch)
        return f"This rests on a surrogate from {self.runs:,} runs of the true model in {rounds}{besides}. {end}."
