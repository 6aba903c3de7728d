"""Outputs as a few columns of unit spread, so that the work of fitting does not grow with their number or length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable

# Up to this many outputs are fitted one by one, each on the scale that suits it. More are taken as one field.
MOST_SEPARATE_OUTPUTS = 8
# Each costs a sparse polynomial a fold. Past this many, what a few hundred runs can predict of a mode is slight.
MOST_MODES = 24
MOST_MODES_IN_ALL = 48
# Modes below this share of the first one's size are left out: 1e-8 of the variance.
SMALLEST_MODE = 1e-4
# The modes are found from about this many numbers at most, which bounds the memory that a long field takes.
MOST_SNAPSHOT_ENTRIES = 2**23
MOST_SNAPSHOTS = 1024


@storable("output_modes")
@dataclass(frozen=True, eq=False)
class Modes:
    """Some outputs, side by side, as `centre + scores @ shapes`. `columns` are those scores among a part's.

    `projection` is the (entries, modes) matrix that gives the scores of centred outputs. A flag, which is a number
    that takes two values, has them in `flag`.
    """

    entries: Mapping[str, slice]
    columns: slice
    centre: Array
    shapes: Array
    projection: Array
    flag: tuple[float, ...] = ()

    @property
    def is_number(self) -> bool:
        """Whether this is one output of one entry, whose score is the output itself, standardised."""
        return self.shapes.shape == (1, 1)


@storable("output_reduction")
@dataclass(frozen=True, eq=False)
class Reduction:
    """The map between outputs, each (rows, entries), and one matrix of scores."""

    blocks: tuple[Modes, ...]

    @classmethod
    def of(cls, y: Mapping[str, Array]) -> "Reduction":
        """Return the principal components (Pearson, 1901) of each output, or of them all if there are many."""
        sets = [[name] for name in y] if len(y) <= MOST_SEPARATE_OUTPUTS else [list(y)]
        fields = sum(len(names) > 1 or y[names[0]].shape[1] > 1 for names in sets)
        blocks: list[Modes] = []
        for names in sets:
            first = blocks[-1].columns.stop if blocks else 0
            blocks.append(_modes_of(y, names, first, min(MOST_MODES, MOST_MODES_IN_ALL // max(fields, 1))))
        return cls(tuple(blocks))

    def scores(self, y: Mapping[str, Array]) -> Array:
        """Return the (rows, columns) scores of outputs."""
        return np.hstack(
            [
                sum((y[name] - block.centre[at]) @ block.projection[at] for name, at in block.entries.items())
                for block in self.blocks
            ]
        )

    def block_of(self, name: str) -> Modes:
        return next(block for block in self.blocks if name in block.entries)

    def output(self, scores: Array, name: str, entries: slice = slice(None)) -> Array:
        """Return some of one output's entries, from scores."""
        block = self.block_of(name)
        at = block.entries[name]
        return block.centre[at][entries] + scores[:, block.columns] @ block.shapes[:, at][:, entries]

    def coupling(self, other: "Reduction") -> Array:
        """Return the matrix that turns another reduction's scores into those that the same changes have in this."""
        from scipy.linalg import block_diag

        return block_diag(*(theirs.shapes @ own.projection for own, theirs in zip(self.blocks, other.blocks)))

    def centres(self, other: "Reduction") -> Array:
        """Return the change in these scores that adding another reduction's centres would make."""
        return np.concatenate([theirs.centre @ own.projection for own, theirs in zip(self.blocks, other.blocks)])


def snapshot_count(entries: int) -> int:
    """Return how many runs of outputs with this many entries the modes are found from."""
    return min(max(MOST_SNAPSHOT_ENTRIES // entries, 2 * MOST_MODES), MOST_SNAPSHOTS)


def _modes_of(y: Mapping[str, Array], names: Sequence[str], first: int, most: int) -> Modes:
    ends = np.cumsum([y[name].shape[1] for name in names]).tolist()
    entries = {name: slice(start, stop) for name, start, stop in zip(names, [0, *ends], ends)}
    rest = np.hstack([y[name][: snapshot_count(ends[-1]) if ends[-1] > 1 else None] for name in names])
    values = np.unique(rest).tolist() if ends[-1] == 1 else []
    # Taken about a run, so that a constant has exactly no spread; and scaled before squaring, which could overflow.
    centre = rest[0] + (rest - rest[0]).mean(axis=0)
    rest -= centre
    rest[:, np.abs(rest).max(axis=0) <= 8 * np.finfo(float).eps * np.abs(centre)] = 0
    units = np.empty(len(centre))
    for at in entries.values():
        largest = np.abs(rest[:, at]).max()
        units[at] = largest * np.linalg.norm(rest[:, at] / largest) / np.sqrt(len(rest)) if largest else 1.0
    rest /= units
    _, sizes, axes = np.linalg.svd(rest, full_matrices=False)
    count = min(int(np.count_nonzero(sizes > SMALLEST_MODE * sizes[0])), most)
    sizes, axes = sizes[:count, None] / np.sqrt(len(rest)), axes[:count]
    axes *= np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])[:, None]
    shapes, projection = sizes * axes * units, (axes / sizes / units).T
    return Modes(entries, slice(first, first + count), centre, shapes, projection, tuple(values) * (len(values) == 2))
