"""The runs that are held of one stream."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.batches import Batch, Failure, Layout, Status, all_finite, conformed, unpacked, width_of
from neptune_uq.core.streams import GivenPoints, Stream
from neptune_uq.sampling.gaps import OutputsInUse
from neptune_uq.sampling.row_array import RowArray, grown

# The shapes of a group's outputs are those that most of its first samples have, whichever finished first.
VOTERS = 9
# A design may keep an engine between calls, and the dispatching thread calls it too.
_DESIGNS = threading.RLock()


@dataclass
class GroupShapes:
    """What is settled about a group of fidelities. `optional` outputs may be absent from a sample."""

    layout: Layout | None = None
    optional: frozenset[str] = frozenset()
    tables: list["RunTable"] = field(default_factory=list)

    def settle(self, layout: Layout) -> None:
        self.layout = layout
        for table in self.tables:
            table.adopt()


class RunTable:
    """A stream's inputs and results, by index. Every row below `complete` is stored, or is dormant.

    A row's inputs and weight, once held, are the truth whatever the design says. They are not held for a new row of a
    plain design, which gives them again in less memory.

    A dormant row is one that an earlier run left without a usable result. Nothing runs it or waits for it until it is
    woken. `outdated` lists those of them that have a result, but from other output readers.

    Which rows have failed depends on the outputs `in_use`, unless that is None.
    """

    def __init__(self, stream: Stream, group: GroupShapes, folder: Path | None = None) -> None:
        self.stream, self.design, self.group, self._folder = stream, stream.design, group, folder
        self.status = np.zeros(0, np.uint8)
        self.present, self.held = np.zeros(0, bool), np.zeros(0, bool)
        self.seconds = np.zeros((0, len(stream.fidelities)), np.float32)
        self._values = RowArray(width_of(group.layout or ()), folder)
        self._x, self._weights = RowArray(stream.inputs.dimension, folder), np.zeros(0)
        self.failures: dict[int, Failure] = {}
        self.in_use: OutputsInUse | None = None
        # Whether any of its rows came from a table or another output folder.
        self.imported = False
        self._has_gaps = False
        # The values of the rows that have failed for a missing one. In `values` the whole row is NaN.
        self._blanked: dict[int, Array] = {}
        self.unsettled: list[Batch] = []
        self.complete = self.finished = self.dormant = 0
        self.outdated: set[int] = set()
        self.woken: list[int] = []
        self._point_index: dict[bytes, int] = {}
        self._next_free = 0
        group.tables.append(self)

    @property
    def values(self) -> Array:
        return self._values.rows

    @property
    def weighted(self) -> bool:
        return bool(len(self._weights))

    def outputs(self, rows: Any) -> tuple[dict[str, Array], ...]:
        """Return each fidelity's outputs in some rows. For a slice they are views, which cannot be written to."""
        values, optional = self.values[rows], self.group.optional
        values.flags.writeable = not isinstance(rows, slice)
        members = unpacked(values, self.group.layout or ((),) * len(self.stream.fidelities))
        if self._has_gaps and self.in_use and (unused := self.in_use.unused(self.group.layout or ())):
            # Left in, such an output would make a good sample look like a failed one.
            ok = self.status[rows] == Status.OK
            optional |= {k for m in members for k, y in m.items() if k in unused and not np.isfinite(y[ok]).all()}
        return tuple({k: y for k, y in m.items() if k not in optional} for m in members) if optional else members

    def release(self) -> None:
        self._values.release()

    def x(self, start: int, stop: int) -> Array:
        """Return the inputs of a range of samples."""
        if self._holds(start, stop):
            return self._x.rows[start:stop].copy()
        return self._overlaid(self.stream.inputs.from_unit(self._points(start, stop)), self._x.rows, start)

    def u(self, start: int, stop: int) -> Array:
        """Return the points in the unit cube behind `x`: the design's, wherever they lead to the inputs held."""
        inputs = self.stream.inputs
        if isinstance(self.design, GivenPoints):
            return inputs.to_unit(self.x(start, stop))
        u = self._points(start, stop)
        if len(at := np.flatnonzero(self.held[start:stop])):
            x = self._x.rows[start + at]
            # A copula's matrix product can round differently in a batch of another size.
            other = ~np.isclose(inputs.from_unit(u[at]), x, rtol=1e-12, atol=0).all(axis=1)
            if other.any():
                u = u.copy()
                u[at[other]] = inputs.to_unit(x[other])
        return u

    def weights(self, start: int, stop: int) -> Array:
        """Return the importance weights of a range of samples."""
        weigh = getattr(self.design, "weights", None)
        if weigh is None or self._holds(start, stop):
            return self._overlaid(np.ones(stop - start), self._weights, start)
        with _DESIGNS:
            return self._overlaid(np.array(weigh(self._points(start, stop), start), float), self._weights, start)

    def hold(self, rows: Any, stop: int, x: Array, weights: Array | None = None) -> None:
        """Fix the inputs and weights of some rows, all below `stop`, for good."""
        if stop > len(self.held):
            capacity = max(stop, len(self.held) * 5 // 4 + 16)
            self._x.reserve(capacity)
            self.held = grown(self.held, capacity)
        self._x.write(rows, x)
        self.held[rows] = True
        if weights is not None and (len(self._weights) or (weights != 1).any()):
            if len(self._weights) < stop:
                self._weights = np.concatenate([self._weights, np.ones(len(self.held) - len(self._weights))])
            self._weights[rows] = weights

    def indices_of(self, x: Array) -> IntArray:
        """Return the indices of explicit points, giving each new point the first that is free.

        So a run that is resumed gives the points that it lost the indices that they had.
        """
        if not self._point_index:
            self._point_index = {self._x.rows[i].tobytes(): i for i in np.flatnonzero(self.held).tolist()}
        # Adding zero turns -0.0 into 0.0, which has other bytes.
        x, known, indices, new = np.ascontiguousarray(x + 0.0), self._point_index, [], []
        for position, key in enumerate(row.tobytes() for row in x):
            if key not in known:
                while self._next_free < len(self.held) and self.held[self._next_free]:
                    self._next_free += 1
                known[key], self._next_free = self._next_free, self._next_free + 1
                new.append(position)
            indices.append(known[key])
        found = np.array(indices, np.int64)
        if new:
            self.hold(found[new], self._next_free, x[new])
        return found

    def reserve(self, count: int) -> None:
        if count > len(self.status):
            capacity = max(count, len(self.status) * 5 // 4 + 16)
            self._values.reserve(capacity)
            self.status, self.present, self.seconds = (
                grown(array, capacity) for array in (self.status, self.present, self.seconds)
            )

    def judged(self, batch: Batch) -> Batch:
        return batch if self.in_use is None else self.in_use.applied(batch, self.stream, self.group.optional)

    def use(self, in_use: OutputsInUse) -> None:
        """Judge the rows again, for a method that uses other outputs than the last one did."""
        self.in_use = in_use
        if not self._has_gaps:
            return
        layout, finished, before = self.group.layout, self.finished, self.values
        if layout is None:
            batches, self.unsettled = self.unsettled, []
        else:
            gappy = np.flatnonzero((self.status == Status.OK) & ~np.isfinite(before).all(axis=1)).tolist()
            rows = {index: before[index] for index in gappy} | self._blanked
            batches = [Batch(i, layout, row[None], self.seconds[i : i + 1], {}) for i, row in rows.items()]
            # Earlier results hold views of the values as they were.
            self._values = RowArray(width_of(layout), self._folder)
            self._values.reserve(len(before))
            self._values.write(slice(len(before)), before)
        for batch in batches:
            self.add(batch)
        self.finished = finished

    def add(self, batch: Batch) -> None:
        """Store results, in place of any that these indices had."""
        if not all_finite(batch.values):
            self._has_gaps, batch = True, self.judged(batch)
        start, stop = batch.start, batch.start + len(batch.values)
        if stop > len(self.status):
            self.reserve(stop)
        if self.group.layout is None:
            self.unsettled.append(batch)
        else:
            batch = conformed(batch, self.group.layout, self.group.optional)
            self._values.write(slice(start, stop), batch.values)
        if self.failures:
            for index in np.flatnonzero(self.status[start:stop] > Status.OK).tolist():
                del self.failures[start + index]
                self._blanked.pop(start + index, None)
        self.status[start:stop] = self.present[start:stop] = 1
        self.seconds[start:stop] = batch.seconds
        self.finished += stop - start
        for index, failure in batch.failures.items():
            self.status[index], self.failures[index] = failure.status, failure
            if failure.status == Status.NOT_FINITE and self.group.layout and not np.isnan(self.values[index]).all():
                self._blanked[index] = self.values[index].copy()
            self.values[index] = np.nan
        if start <= self.complete:
            self.complete = self.next_missing(max(stop, self.complete))

    def rest_below(self, stop: int) -> None:
        """Make dormant the rows below `stop` that have no result."""
        self.dormant = int(np.count_nonzero(~self.present[:stop]))
        self.present[:stop] = True
        self.complete = self.next_missing(stop)

    def wake(self, rows: int | IntArray) -> None:
        """Have any dormant ones among these rows, or among this many first rows, run when they are asked for."""
        if not self.dormant:
            return
        at = np.arange(min(rows, len(self.status))) if isinstance(rows, int) else rows[rows < len(self.status)]
        if len(at := np.unique(at[self.present[at] & (self.status[at] == Status.NOT_RUN)])):
            self.present[at] = False
            self.woken += at.tolist()
            self.outdated.difference_update(self.woken)
            self.dormant, self.complete = self.dormant - len(at), min(self.complete, int(at[0]))

    def next_missing(self, index: int) -> int:
        """Return the first index from `index` that is neither stored nor dormant."""
        present, window = self.present, 64
        while index < len(present) and present[index]:
            ahead = present[index : index + window]
            first = int(ahead.argmin())
            index += len(ahead) if ahead[first] else first
            window *= 4
        return index

    def commonest_layout(self, stop: int) -> Layout | None:
        """Return the layout that most of the first successful samples below `stop` have."""
        voters: list[Layout] = []
        for batch in sorted(self.unsettled, key=lambda batch: batch.start):
            successes = int(np.count_nonzero(self.status[batch.start : min(batch.stop, stop)] == Status.OK))
            voters += [batch.layout] * min(successes, VOTERS - len(voters))
        counts = Counter(tuple(frozenset(shapes) for shapes in layout) for layout in voters)
        return max(voters, key=lambda layout: counts[tuple(map(frozenset, layout))], default=None)

    def adopt(self) -> None:
        """Move the rows to the group's layout, which has just been settled."""
        self._values = RowArray(width_of(self.group.layout or ()), self._folder)
        self._values.reserve(len(self.status))
        batches, self.unsettled, finished = self.unsettled[::-1], [], self.finished
        while batches:
            self.add(batches.pop())
        self.finished = finished

    def _points(self, start: int, stop: int) -> Array:
        with _DESIGNS:
            return self.design.points(int(self.stream.key, 16), start, stop, self.stream.inputs.dimension)

    def _holds(self, start: int, stop: int) -> bool:
        return stop <= len(self.held) and (self.stream.by_value or bool(self.held[start:stop].all()))

    def _overlaid(self, made: Array, held: Array, start: int) -> Array:
        at = np.flatnonzero(self.held[start : min(start + len(made), len(held))])
        made[at] = held[start + at]
        return made


Demand = Mapping[RunTable, int]
"""For each stream, how many of its first samples are wanted."""
