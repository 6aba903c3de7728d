"""The terms of an estimator's sum: each is a group of fidelities, their weights, and the rows drawn for it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Group, group_label
from neptune_uq.core.samples import Rows
from neptune_uq.core.streams import Stream
from neptune_uq.designs import design_named
from neptune_uq.estimators.law import Part

REPLICATES = 8
# A picture of a distribution needs no more numbers than this from each member of a group.
HEAD_ENTRIES = 2**18
FEWEST_HEAD_ROWS = 2048


@dataclass(eq=False)
class Term:
    """`weights` has one weight a fidelity, or a table of those by output. `rows` has an entry a replicate.

    A term with a `size` takes exactly that many samples.
    """

    fidelities: Group
    weights: Sequence[float] | Mapping[str, Sequence[float]]
    purpose: str = ""
    size: int | None = None
    cost: float = math.nan
    rows: list[Rows] = field(default_factory=list)
    count: int = 0
    failed: int = 0
    _parts: dict[str, Part] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return group_label(self.fidelities)

    @property
    def output_names(self) -> list[str]:
        """The outputs that every member has."""
        members = self.rows[0].members
        return [name for name in members[-1] if all(name in member for member in members)]

    def weights_for(self, output: str) -> Sequence[float]:
        """Any output's weights are unbiased for another, so one that has none borrows the first's."""
        if isinstance(self.weights, Mapping):
            return self.weights.get(output, next(iter(self.weights.values())))
        return self.weights

    def demand(self, count: int, design: str) -> dict[Stream, int]:
        """Return the streams, and the rows of each, that make `count` samples."""
        replicates = 1 if design == "random" else min(REPLICATES, self.size or REPLICATES)
        sizes = [(count + replicates - 1 - replicate) // replicates for replicate in range(replicates)]
        return {
            Stream(self.fidelities, design_named(design, size if self.size else None), replicate, self.purpose): size
            for replicate, size in enumerate(sizes)
        }

    def receive(self, rows: list[Rows]) -> None:
        self.rows, self._parts = rows, {}
        self.count = sum(map(len, rows))
        self.failed = self.count - sum(int(np.count_nonzero(replicate.ok)) for replicate in rows)

    def shape_of(self, output: str) -> tuple[int, ...]:
        shapes = dict(zip(self.fidelities, (member[output].shape[1:] for member in self.rows[0].members)))
        if len(set(shapes.values())) > 1:
            found = ", and ".join(f"{shape} at {fidelity.label}" for fidelity, shape in shapes.items())
            raise StudyError(
                f'output "{output}" has shape {found}, so its fidelities cannot be compared. '
                "Return it on one fixed grid, or leave it out of `outputs`."
            )
        return shapes[self.fidelities[-1]]

    def part(self, output: str) -> Part:
        """Return one output's first successful rows."""
        if output not in self._parts:
            most = max(HEAD_ENTRIES // math.prod(self.shape_of(output)), FEWEST_HEAD_ROWS) // len(self.rows)
            pieces = [successes(replicate[:most], output) for replicate in self.rows]
            members = pieces[0] if len(pieces) == 1 else [np.concatenate(member) for member in zip(*pieces)]
            self._parts[output] = Part(self.fidelities, self.weights_for(output), members, self.count - self.failed)
        return self._parts[output]


def successes(rows: Rows, output: str) -> list[Array]:
    """Return each member's values of one output in the successful rows, as (rows, entries)."""
    members = [member[output].reshape(len(rows), math.prod(member[output].shape[1:])) for member in rows.members]
    return members if rows.ok.all() else [member[rows.ok] for member in members]
