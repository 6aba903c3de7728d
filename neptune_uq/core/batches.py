"""Batches: the results of consecutive samples of one stream, as workers return them and archives keep them."""

import functools
import math
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array

Shapes: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]
Layout: TypeAlias = tuple[Shapes, ...]
"""For each fidelity of a group, the names and shapes of its outputs, in the order of a row of values."""


class Status(IntEnum):
    """What became of a sample. These numbers are stored in archives."""

    NOT_RUN = 0
    OK = 1
    EXCEPTION = 2
    NOT_FINITE = 3
    WRONG_SHAPE = 4
    OUT_OF_RANGE = 5
    CRASHED = 6
    TIMEOUT = 7
    KILLED = 8
    NOT_LAUNCHED = 9
    MACHINE = 10
    PENDING = 11


# The machine caused these, and the model is not to blame.
BY_THE_MACHINE = (Status.KILLED, Status.NOT_LAUNCHED, Status.MACHINE)
# These may well not happen again, so a resumed run tries them again.
TRANSIENT = (Status.TIMEOUT, *BY_THE_MACHINE)
# With these a sample has values, which are stored, and which another valid range may judge otherwise.
JUDGED = (Status.OK, Status.NOT_FINITE, Status.OUT_OF_RANGE)


class SampleFailure(Exception):
    """Raised by a solver to fail one sample with a status of its choice. `details` stands in for a traceback.

    >>> def solve(x):
    ...     if x["density"] <= 0:
    ...         raise uq.SampleFailure("there is no plasma")
    ...     return {"y": np.log(x["density"])}
    """

    def __init__(self, reason: str, status: Status = Status.EXCEPTION, details: str = "") -> None:
        super().__init__(reason)
        self.status, self.details = status, details


class Failure(NamedTuple):
    status: int
    reason: str
    details: str = ""


class Batch(NamedTuple):
    """`values` is (samples, width of the layout), `seconds` is (samples, fidelities), and `failures` is by index."""

    start: int
    layout: Layout
    values: Array
    seconds: Array
    failures: dict[int, Failure]

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    def between(self, start: int, stop: int) -> "Batch":
        if stop - start == len(self.values):
            return self
        rows = slice(start - self.start, stop - self.start)
        failures = {index: failure for index, failure in self.failures.items() if start <= index < stop}
        return Batch(start, self.layout, self.values[rows], self.seconds[rows], failures)

    @classmethod
    def failed(cls, index: int, members: int, failure: Failure, seconds: float = 0.0) -> "Batch":
        """Return the batch of one failed sample."""
        times = np.full((1, members), seconds / members, np.float32)
        return cls(index, ((),) * members, np.empty((1, 0)), times, {index: failure})


@functools.lru_cache(maxsize=1024)
def columns_of(layout: Layout) -> dict[tuple[int, str], tuple[slice, tuple[int, ...]]]:
    """Return the columns and the shape of each (member, output)."""
    columns, width = {}, 0
    for member, shapes in enumerate(layout):
        for name, shape in shapes:
            columns[member, name] = slice(width, width + math.prod(shape)), shape
            width += math.prod(shape)
    return columns


@functools.lru_cache(maxsize=1024)
def width_of(layout: Layout) -> int:
    return sum(math.prod(shape) for shapes in layout for _, shape in shapes)


def all_finite(values: Array) -> bool:
    # On the few numbers of a quick task, counting takes a third of the time of `all`.
    return np.count_nonzero(np.isfinite(values)) == values.size


def names_in(layout: Layout) -> frozenset[str]:
    return frozenset(name for shapes in layout for name, _ in shapes)


def unpacked(values: Array, layout: Layout) -> tuple[dict[str, Array], ...]:
    """Return each member's outputs by name, as views of `values`."""
    members: tuple[dict[str, Array], ...] = tuple({} for _ in layout)
    for (member, name), (columns, shape) in columns_of(layout).items():
        members[member][name] = values[:, columns].reshape(len(values), *shape)
    return members


def conformed(batch: Batch, layout: Layout, optional: frozenset[str] = frozenset()) -> Batch:
    """Return a batch in another layout. Its samples fail if an output has another shape, or is absent and needed."""
    if batch.layout == layout:
        return batch
    values = np.full((len(batch.values), width_of(layout)), np.nan)
    found, problem = columns_of(batch.layout), ""
    for (member, name), (columns, shape) in columns_of(layout).items():
        source, found_shape = found.get((member, name), (slice(0), None))
        if found_shape == shape:
            values[:, columns] = batch.values[:, source]
        elif found_shape is not None:
            problem = f'output "{name}" has shape {found_shape}, where other samples have {shape}'
        elif name not in optional:
            problem = f'output "{name}" is missing, though other samples have it'
    failures = batch.failures
    if problem:
        failures = dict.fromkeys(range(batch.start, batch.stop), Failure(Status.WRONG_SHAPE, problem)) | failures
    return Batch(batch.start, layout, values, batch.seconds, failures)
