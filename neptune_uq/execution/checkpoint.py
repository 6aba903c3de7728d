"""The archive as a checkpoint: what a run writes to it, and how a later run gets it back."""

import os
import shlex
import time

import numpy as np

from neptune_uq.archive.recorder import Recorder
from neptune_uq.archive.records import Chunk, group_key, layout_from
from neptune_uq.core.batches import TRANSIENT, Batch, Layout, Status, columns_of
from neptune_uq.core.evaluation import sample_key
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.model import Model
from neptune_uq.core.store import Track
from neptune_uq.execution.admission import admit, facets_of, outputs_read_from_files

# A crash ends every sample that is in flight, so one is blamed only after it has crashed when running alone.
CRASHES_TO_SUSPECT = 2
CRASHES_TO_BLAME = 3


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str], model: Model, inputs: Inputs, seed: int) -> None:
        facets = facets_of(model, inputs)
        self.recorder = Recorder(folder, lambda stored: admit(stored, model, facets))
        self.folder_as_typed = shlex.quote(os.fspath(folder))
        self.first_failure: dict[Track, int] = {}
        self._seed, self._expected = seed, outputs_read_from_files(model)
        note = self.recorder.note
        for name, value in facets.items():
            note("identity", name, value)
        for name, output in model.outputs.items():
            note("output", name, output)
        note("model", "inputs", inputs)
        note("model", "fidelities", [fidelity.settings for fidelity in model.fidelities])
        note("session", str(len(self.recorder.notes.get("session", ()))), time.time())

    def restore(self, track: Track) -> None:
        """Describe a stream in the archive, and fill its track with the rows that need not run again."""
        job, stream = track.job, track.stream
        description = {
            "fidelities": [fidelity.settings for fidelity in job.fidelities],
            "ranks": [fidelity.ranks for fidelity in job.fidelities],
            "design": "points" if job.by_value else stream.design.key,
            "replicate": stream.replicate,
            "purpose": stream.purpose,
            "seed": self._seed,
            "inputs": job.inputs,
        }
        self.recorder.note("stream", job.key, description)
        if len(track.group.tracks) == 1:
            self._restore_shapes(track)
        stored = self.recorder.stored
        track.reserve(stored.size(job.key))
        if job.by_value:
            track.points = [bytes(8 * job.inputs.dimension)] * stored.size(job.key)
        for chunk in stored.chunks(stored.streams[job.key]) if job.key in stored.streams else ():
            self._restore_rows(track, chunk.take(self._reusable(chunk)))
        if job.by_value:
            # A point that is missing gets a new index if it is asked for again, so nothing waits for these.
            track.status[track.status == Status.NOT_RUN] = Status.OK
            track.status[len(track.points) :] = Status.NOT_RUN
            track.forget(np.zeros(0, int))

    def keep(self, track: Track, batch: Batch, x: np.ndarray, worker: int, started: float, seconds: float) -> None:
        first = self.recorder.keep_rows(track.job.key, batch, x, worker, started, seconds)
        if batch.failures:
            self.first_failure.setdefault(track, first + min(batch.failures) - batch.start)

    def settle(self, track: Track, layout: Layout) -> Layout:
        """Record a group's shapes, and return them with any outputs that only its earlier rows have."""
        key = group_key(track.job.fidelities)
        note = self.recorder.notes.get("shapes", {}).get(key)
        earlier = layout_from(note["layout"]) if note else layout
        merged = tuple(tuple((dict(old) | dict(new)).items()) for old, new in zip(earlier, layout))
        optional = (_names(earlier) ^ _names(layout)) | set(note["optional"] if note else ())
        track.group.optional = _names(merged) - _names(layout)
        self.recorder.note("shapes", key, {"layout": merged, "optional": sorted(optional), "settled": True})
        return merged

    def in_flight(self, track: Track, index: int, starting: bool) -> None:
        """Count a start that has no end, as only a crash of the whole job leaves one."""
        key = self._flight_key(track, index)
        starts = self.recorder.notes.get("in_flight", {}).get(key) or 0
        self.recorder.note("in_flight", key, starts + (1 if starting else -1) or None)
        self.recorder.flush()

    def crashes(self, track: Track) -> dict[int, int]:
        """Return, by index, how many crashes of the job a stream's samples were in flight at."""
        notes, prefix = self.recorder.stored.notes.get("in_flight", {}), f"{track.job.key}:"
        found = {int(key.removeprefix(prefix)): count for key, count in notes.items() if key.startswith(prefix)}
        if not found or not track.job.by_value:
            return found
        keys = {i: sample_key(track.job, i, track.x(i, i + 1)[0]) for i in range(track.complete, len(track.points))}
        return {index: found[key] for index, key in keys.items() if key in found}

    def _flight_key(self, track: Track, index: int) -> str:
        return f"{track.job.key}:{sample_key(track.job, index, track.x(index, index + 1)[0])}"

    def _restore_shapes(self, track: Track) -> None:
        key = group_key(track.job.fidelities)
        note = self.recorder.notes.get("shapes", {}).get(key)
        if not note or not note["settled"]:
            return
        layout = layout_from(note["layout"])
        if self._expected and self._expected - _names(layout):
            self.recorder.note("shapes", key, note | {"settled": False})
            return
        track.group.optional = _names(layout) - self._expected if self._expected else frozenset()
        track.group.layout = layout
        track.adopt(None)

    def _reusable(self, chunk: Chunk) -> np.ndarray:
        status = chunk.status
        reusable = ~np.isin(status, TRANSIENT)
        if self._expected:
            # A row from before an output was declared runs again, which reads it from the sample's folder.
            needed = [at for (_, name), (at, _) in columns_of(chunk.layout).items() if name in self._expected]
            whole = np.logical_and.reduce([np.isfinite(chunk.values[:, at]).all(axis=1) for at in needed])
            reusable &= (status > Status.OK) | (whole & (self._expected <= _names(chunk.layout)))
        return reusable

    def _restore_rows(self, track: Track, chunk: Chunk) -> None:
        for run in chunk.runs():
            track.add(run.batch())
        if chunk.failures:
            self.first_failure.setdefault(track, int(chunk.sample[chunk.indices.searchsorted(min(chunk.failures))]))
        for index, row in zip(chunk.indices.tolist(), chunk.x) if track.job.by_value else ():
            track.points[index] = row.tobytes()
            track.point_index[track.points[index]] = index


def _names(layout: Layout) -> frozenset[str]:
    return frozenset(name for shapes in layout for name, _ in shapes)
