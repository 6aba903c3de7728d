"""The store with an archive behind it: what a run writes there, and how a later run gets it back."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neptune_uq.archive.recorder import DryRecorder, Recorder
from neptune_uq.archive.records import AGAIN, RUNS_NAME, Chunk, Origin, layout_from, shapes_key, stream_note
from neptune_uq.core.arrays import IntArray
from neptune_uq.core.batches import JUDGED, TRANSIENT, Batch, Failure, Layout, Status, names_in
from neptune_uq.core.calls import CURRENT_CALL
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.model import Model
from neptune_uq.core.streams import IMPORTED
from neptune_uq.execution.admission import admitted, move_aside, reads_the_same
from neptune_uq.execution.crashes import CRASHES_TO_BLAME, CRASHES_TO_SUSPECT, crashes_in, flight_key, note_flight
from neptune_uq.execution.revision import Revision
from neptune_uq.models.identity import ModelWatch, files_of, readers_of
from neptune_uq.models.pinned import ModelChanged
from neptune_uq.sampling.executor import Task
from neptune_uq.sampling.store import Store
from neptune_uq.sampling.table import Demand, RunTable


class Checkpoint(Store):
    """With `dry`, the folder may be in use, and is left as it is."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: Model,
        inputs: Inputs,
        seed: int,
        *,
        accept_changes: str | None = None,
        retry_failed: bool = False,
        redo: Collection[int] = (),
        dry: bool = False,
    ) -> None:
        super().__init__(model, seed)
        self.recorder = DryRecorder(folder) if dry else Recorder(folder)
        self.folder_as_typed = shlex.quote(os.fspath(folder))
        # The numbers of stored rows that have no usable result, by stream and index. They keep them.
        self.numbers: dict[str, dict[int, int]] = defaultdict(dict)
        # The fidelities of pending samples whose results have been imported.
        self.partly_done: dict[tuple[str, int], set[int]] = {}
        # The groups whose outputs were settled before the model was edited, and that have not run since.
        self._edited: set[str] = set()
        self._reviving = retry_failed or bool(redo)
        try:
            self._begin(inputs, accept_changes, retry_failed, redo)
        except BaseException:
            self.recorder.close()
            raise

    def _begin(self, inputs: Inputs, accept_changes: str | None, retry_failed: bool, redo: Collection[int]) -> None:
        recorder, model = self.recorder, self.model
        version = admitted(recorder.stored, model, accept_changes, self.folder_as_typed)
        if version is None or not recorder.stored.exists:
            move_aside(recorder.stored, "failed" if version is None else "earlier")
            recorder.start_afresh()
        self.notes = recorder.notes
        version = version or admitted(recorder.stored, model, "another model", self.folder_as_typed) or {}
        if version is not recorder.stored.version:
            self.note("model", "version", recorder.add_version(version))
        self._version = self.notes["model"]["version"]
        self._revision = Revision(recorder, model, readers_of(model), self._version)
        for name, output in (dict.fromkeys(self.notes.get("output", ())) | model.outputs).items():
            self.note("output", name, output)
        self._revision.judge_again()
        self._revision.read_again()
        self._revision.revive(redo, retry_failed)
        self.note("model", "inputs", inputs)
        self.note("model", "fidelities", [fidelity.settings for fidelity in model.fidelities])
        self.note("session", str(len(self.notes.get("session", ()))), time.time())
        self.watch = partial(ModelWatch, files=files_of(model, version["parts"]), outputs=recorder.folder)
        for key, stream in recorder.stored.streams.items():
            self.know(stream)
            if count := recorder.stored.counted(stream):
                self.counted[key] = count

    def note(self, kind: str, key: str, value: Any) -> None:
        if not self.recorder.closed:
            self.recorder.note(kind, key, value)

    def runs_folder(self) -> Path:
        return self.recorder.folder / RUNS_NAME

    def asked(self, demand: Demand, forecast: Demand) -> None:
        for table, count in () if self.recorder.closed else (*demand.items(), *forecast.items()):
            self.recorder.numbering.extend(table.stream.key, count)
        for table, count in demand.items():
            wanted, counted = self.notes["asked"].get(table.stream.key, (0, 0))
            if count > wanted:
                self.note("asked", table.stream.key, [count, counted])

    def answered(self, demand: Demand) -> None:
        super().answered(demand)
        if (call := CURRENT_CALL.get()) and call.outputs:
            for table in (table for table in demand if table.group.layout):
                offered = names_in(table.group.layout or ()) - table.group.optional
                self._revision.explain_absent(table.stream, call.outputs - offered, offered)
        for key in (table.stream.key for table in demand if not table.stream.by_value):
            self.note("asked", key, [self.notes["asked"][key][0], self.counted.get(key, 0)])

    def number_of(self, table: RunTable, index: int) -> int:
        return self.numbers[table.stream.key].get(index) or self.recorder.numbering.of(table.stream.key, index)

    def keep(self, task: Task, batches: list[Batch], started: float, seconds: float) -> None:
        key, table = task.stream.key, self.tables[task.stream.key]
        each = seconds / (batches[-1].stop - task.start) if batches else 0.0
        for batch in batches:
            if self._edited and len(batch.failures) < len(batch.values):
                self._admit_outputs(table, batch)
            stretches = self.recorder.numbering.stretches(key, batch.start, batch.stop)
            if (kept := self.numbers.get(key)) and not kept.keys().isdisjoint(range(batch.start, batch.stop)):
                stretches = [
                    (index, index + 1, self.number_of(table, index)) for index in range(batch.start, batch.stop)
                ]
            for start, stop, number in stretches:
                rows = slice(start - task.start, stop - task.start)
                origin = Origin(
                    number, task.workers[0], started + rows.start * each, (stop - start) * each, self._version
                )
                weights = None if task.weights is None else task.weights[rows]
                self.recorder.keep_rows(key, batch.between(start, stop), task.x[rows], weights, origin)
        super().keep(task, batches, started, seconds)

    def loaded(self, parts: Mapping[str, str]) -> None:
        version = self.notes["version"][str(self._version)]
        if changed := [name for name, value in parts.items() if version["parts"].get(name, value) != value]:
            raise ModelChanged.in_parts(changed)
        self.note("version", str(self._version), version | {"parts": version["parts"] | dict(parts)})

    def revived(self) -> dict[RunTable, IntArray]:
        stored, found = self.recorder.stored, {}
        for stream in stored.streams.values() if self._reviving else ():
            chunks = stored.chunks(stream, with_data=False)
            if again := [i for chunk in chunks for i, failure in chunk.failures.items() if failure.reason == AGAIN]:
                found[self.opened(stream)] = np.array(again)
        return found

    def replay_hint(self, tables: Iterable[RunTable]) -> str:
        numbers = [self.number_of(table, min(table.failures)) for table in tables if table.failures]
        return f"Run one alone with: neptune-uq replay {self.folder_as_typed} {min(numbers)}" if numbers else ""

    def in_flight(self, task: Task, starting: bool) -> None:
        note_flight(self.recorder, task, starting)

    def suspects(self, table: RunTable) -> set[int]:
        crashes = crashes_in(self.recorder, table)
        for index in [index for index, count in crashes.items() if count >= CRASHES_TO_BLAME]:
            table.reserve(index + 1)
            if not table.status[index]:
                table.wake(np.array([index]))
                table.woken = [other for other in table.woken if other != index]
                failure = Failure(Status.CRASHED, "the job crashed three times in this sample, once with it alone")
                task = Task(0, table.stream, index, table.x(index, index + 1), [0], table.weights(index, index + 1))
                self.keep(task, [Batch.failed(index, len(table.stream.fidelities), failure)], time.time(), 0.0)
                self.note("in_flight", flight_key(task), None)
        return {index for index, count in crashes.items() if count >= CRASHES_TO_SUSPECT}

    def close(self) -> None:
        self.recorder.close()

    def _settled(self, table: RunTable, layout: Layout) -> Layout:
        merged = layout if self.recorder.closed else self.recorder.settle(table.stream, layout, self._version)
        table.group.optional = names_in(merged) - names_in(layout)
        return merged

    def _restore(self, table: RunTable) -> None:
        stream, stored = table.stream, self.recorder.stored
        self.note("stream", stream.key, stream_note(stream))
        table.imported = stream.design.key == IMPORTED.key or stream.key in self.notes.get("merged", {})
        if stream.key not in self.notes.get("asked", {}):
            self.note("asked", stream.key, [self.counted.get(stream.key, 0)] * 2)
        if len(table.group.tables) == 1:
            self._restore_shapes(table)
        if size := stored.size(stream.key):
            table.reserve(size)
            for chunk in stored.chunks(stored.streams[stream.key]):
                self._restore_rows(table, chunk)
            table.rest_below(size)

    def _restore_shapes(self, table: RunTable) -> None:
        note, readers = self.notes.get("shapes", {}).get(shapes_key(table.stream)), self._revision.readers
        if not note or not note["settled"]:
            return
        layout, version = layout_from(note["layout"]), self.notes["version"].get(str(note.get("version", 0)), {})
        if readers and table.stream.design.key != IMPORTED.key:
            if not reads_the_same(version, readers) or set(readers) - names_in(layout):
                self.note("shapes", shapes_key(table.stream), note | {"settled": False})
                return
            table.group.optional = names_in(layout) - set(self.model.outputs)
        elif note["optional"] or note.get("version", 0) != self._version:
            if next(self._revision.good_rows(table.stream), None) is None:
                self.note("shapes", shapes_key(table.stream), note | {"settled": False})
                return
            lacks = partial(self._revision.samples_lacking, table.stream)
            table.group.optional = frozenset(filter(lacks, note["optional"]))
            self._edited |= {shapes_key(table.stream)} if note.get("version", 0) != self._version else set()
        table.group.settle(layout)

    def _admit_outputs(self, table: RunTable, batch: Batch) -> None:
        """A Python model that has been edited may return more outputs than its stored rows hold, or fewer."""
        if (key := shapes_key(table.stream)) in self._edited and (old := table.group.layout):
            self._edited.remove(key)
            shapes = (dict(member) for member in old)
            new = tuple(tuple((k, was.get(k, v)) for k, v in member) for was, member in zip(shapes, batch.layout))
            self.recorder.settle(table.stream, new, self._version)
            table.group.optional |= names_in(old) - names_in(new)

    def _restore_rows(self, table: RunTable, chunk: Chunk) -> None:
        indices, status, key = chunk.indices, chunk.status, table.stream.key
        whole = indices[-1] - indices[0] + 1 == len(indices)
        table.hold(
            slice(indices[0], indices[-1] + 1) if whole else indices, int(indices[-1]) + 1, chunk.x, chunk.weight
        )
        outdated = self._revision.outdated(table.stream, chunk)
        unusable = outdated | np.isin(status, (*TRANSIENT, Status.PENDING)) if chunk.failures else outdated
        unnumbered = unusable | (status != Status.OK)
        self.numbers[key] |= dict(zip(indices[unnumbered].tolist(), chunk.sample[unnumbered].tolist()))
        table.outdated.update(indices[outdated & np.isin(status, JUDGED)].tolist())
        for row in np.flatnonzero(status == Status.PENDING).tolist():
            self.partly_done[key, int(indices[row])] = chunk.members_done(row)
        for run in (chunk.take(~unusable) if unusable.any() else chunk).runs():
            table.add(run.batch())
