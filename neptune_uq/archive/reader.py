"""Reading an output folder, finished or in use."""

import os
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.archive.contents import Contents
from neptune_uq.archive.frames import kept_folder, to_frame, to_xarray
from neptune_uq.archive.levels import gathered, telescoped
from neptune_uq.archive.lock import owner_of
from neptune_uq.archive.objects import decoded
from neptune_uq.archive.records import HDF5_NAME, Chunk, accepted_changes
from neptune_uq.core.arrays import Array
from neptune_uq.core.batches import Status
from neptune_uq.core.display import Progress
from neptune_uq.core.errors import ArchiveError
from neptune_uq.core.evaluation import model_inputs
from neptune_uq.core.fidelity import Fidelity, Group, group_label
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.meaning import meaning_of
from neptune_uq.core.method import chosen_names
from neptune_uq.core.outputs import Output
from neptune_uq.core.samples import GroupSamples, MultiSamples, Samples
from neptune_uq.core.streams import Stream


class GroupCount(NamedTuple):
    label: str
    ok: int
    failed: int


@dataclass(frozen=True)
class StoredSample:
    """One sample of an archive. `inputs` maps names to values, as the model received them."""

    number: int
    stream: Stream
    index: int
    x: Array
    status: str
    reason: str
    details: str
    worker: int
    version: int
    folder: str
    """Where its last fidelity that was reached ran, from the output folder, if that was kept."""

    @property
    def fidelities(self) -> Group:
        return self.stream.fidelities

    @property
    def label(self) -> str:
        return group_label(self.fidelities)

    @property
    def inputs(self) -> dict[str, Any]:
        return next(model_inputs(self.stream.inputs, self.x))


class Archive:
    """An output folder, as it stood when opened. Reading is safe while a run writes to it.

    >>> with uq.Ensemble(lambda x: {"y": 2 * x["a"]}, uq.Inputs(a=uq.Uniform(low=0, high=1)), output="out") as ensemble:
    ...     _ = ensemble.evaluate([[0.25]])
    >>> uq.Archive("out").to_frame()
       sample     a    y status
    0       1  0.25  0.5     ok
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).parent if Path(folder).name == HDF5_NAME else Path(folder)
        self.running = owner_of(self.folder) is not None
        if not self.folder.is_dir():
            raise ArchiveError(f"{folder} is not a folder. Give a run's output folder, such as study-results.")
        self._contents = Contents(self.folder)
        self.close = weakref.finalize(self, self._contents.close)
        if not self._contents.exists and not self.running:
            raise ArchiveError(f"{folder} holds no {HDF5_NAME}. Give a run's output folder, such as study-results.")

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def notes(self, kind: str) -> dict[str, Any]:
        return self._contents.notes.get(kind, {})

    @property
    def declared_outputs(self) -> dict[str, Output]:
        return {name: Output(**fields) for name, fields in self.notes("output").items()}

    def changes(self) -> list[str]:
        """Return a sentence for each change to the model that the user has accepted."""
        return accepted_changes(self._contents.notes)

    def progress(self) -> Progress | None:
        """Return the last moment that a run recorded."""
        note = self.notes("progress").get("last")
        return Progress(**note) if note else None

    def chunks(self, step: str | None = None, with_data: bool = True) -> Iterator[tuple[Stream, Chunk]]:
        """Yield all rows, or those that a step asked for."""
        asked = None if step is None else self.notes("step")[chosen_names(step, self.notes("step"), "step")[0]]
        for stream in self._contents.streams.values():
            if asked is None or stream.key in asked:
                for chunk in map(Chunk.masked, self._contents.chunks(stream, with_data)):
                    if asked is not None:
                        edges = np.ravel(asked[stream.key])
                        chunk = chunk.take(edges.searchsorted(chunk.indices, "right") % 2 == 1)
                    if len(chunk.indices):
                        yield stream, chunk

    def counts(self) -> list[GroupCount]:
        """Return how many samples of each group succeeded and failed."""
        total, failed = Counter[str](), Counter[str]()
        for stream, chunk in self.chunks(with_data=False):
            total[group_label(stream.fidelities)] += len(chunk.indices)
            failed[group_label(stream.fidelities)] += len(chunk.failures)
        return [GroupCount(label, count - failed[label], failed[label]) for label, count in total.items()]

    def core_seconds(self) -> float:
        """Return the time that the stored runs took, times their cores."""
        chunks = self.chunks(with_data=False)
        return float(
            sum(chunk.seconds.sum(axis=0, dtype=float) @ [f.cores for f in s.fidelities] for s, chunk in chunks)
        )

    def pending(self) -> int:
        """Return how many samples are waiting to be imported, or to be run again."""
        chunks = (chunk for stream in self._contents.streams.values() for chunk in self._contents.chunks(stream, False))
        return sum(failure.status == Status.PENDING for chunk in chunks for failure in chunk.failures.values())

    def failures(self, limit: int = 20) -> list[StoredSample]:
        """Return up to `limit` failed samples."""
        found: list[StoredSample] = []
        failing = {stream.key: stream for stream, chunk in self.chunks(with_data=False) if chunk.failures}
        for stream in failing.values():
            for chunk in map(Chunk.masked, self._contents.chunks(stream)):
                rows = chunk.indices.searchsorted(sorted(chunk.failures)[: limit - len(found)])
                found += [_stored_sample(self.folder, stream, chunk, row) for row in rows]
                if len(found) == limit:
                    break
        return sorted(found, key=lambda sample: sample.number)

    def sample(self, number: int) -> StoredSample:
        """Return the sample with a number from `export`, `status` or an error message."""
        for stream, chunk in self.chunks():
            for row in np.flatnonzero(chunk.sample == number):
                return _stored_sample(self.folder, stream, chunk, row)
        raise ArchiveError(f"{self.folder} has no sample {number}. `neptune-uq export` lists the samples that it has.")

    def samples(self, fidelity: Fidelity | Mapping[str, Any] | None = None, step: str | None = None) -> Samples:
        """Return the samples of one fidelity, by default the study's last, that were drawn from the study's inputs.

        With `step`, they are that step's samples, and they may be explicit points, such as a grid's.
        """
        streams = self._streams(step)
        chosen = self._chosen_fidelity(fidelity, streams)
        return self._gathered([stream for stream in streams if chosen in stream.fidelities], [chosen], step)[0]

    def levels(self, step: str | None = None) -> Samples | MultiSamples:
        """Return the samples with their levels, if they hold a chain of pairs as `mlmc` makes; otherwise `samples`."""
        streams = self._streams(step)
        groups = telescoped([stream.fidelities for stream in streams], self._chosen_fidelity(None, streams))
        if not groups:
            return self.samples(step=step)
        members = [
            self._gathered([s for s in streams if s.fidelities == g], g, step, streams[0].inputs) for g in groups
        ]
        signs = [dict.fromkeys(found[0].outputs, (-1.0, 1.0)[-len(found) :]) for found in members]
        return MultiSamples(tuple(map(GroupSamples, groups, members, signs)))

    def _streams(self, step: str | None) -> list[Stream]:
        streams = [s for s in self._contents.streams.values() if self._contents.size(s.key)]
        if step is not None:
            asked = self.notes("step")[chosen_names(step, self.notes("step"), "step")[0]]
            return [stream for stream in streams if stream.key in asked]
        own = meaning_of(Inputs.from_spec(self.notes("model").get("inputs", {})))
        return [s for s in streams if meaning_of(s.inputs) == own and s.drawn] or streams

    def _gathered(
        self, streams: list[Stream], fidelities: Sequence[Fidelity], step: str | None, inputs: Inputs | None = None
    ) -> tuple[Samples, ...]:
        own, inputs = Inputs.from_spec(self.notes("model").get("inputs", {})), inputs or streams[0].inputs
        keys = {stream.key for stream in streams if meaning_of(stream.inputs) == meaning_of(inputs)}
        parts = [(stream, chunk) for stream, chunk in self.chunks(step) if stream.key in keys]
        if not parts:
            raise ArchiveError(f"{self.folder} holds no finished runs at {group_label(tuple(fidelities))}.")
        inputs = own if meaning_of(own) == meaning_of(inputs) else inputs
        return tuple(gathered(parts, fidelity, inputs, self.declared_outputs) for fidelity in fidelities)

    def _chosen_fidelity(self, wanted: Fidelity | Mapping[str, Any] | None, streams: list[Stream]) -> Fidelity:
        stored = list(dict.fromkeys(fidelity for stream in streams for fidelity in stream.fidelities))
        if not stored:
            raise ArchiveError(f"{self.folder} holds no model runs.")
        if wanted is None:
            listed = [Fidelity(settings) for settings in self.notes("model").get("fidelities", [])]
            return ([fidelity for fidelity in listed if fidelity in stored] or stored)[-1]
        chosen_names(Fidelity.of(wanted).label, [fidelity.label for fidelity in stored], "fidelity")
        return Fidelity.of(wanted)

    def surrogate(self, name: str) -> Any:
        """Return the fit that a step stored."""
        return decoded(self._contents.surrogate(chosen_names(name, self._contents.surrogate_names(), "surrogate")[0]))

    def to_frame(self, step: str | None = None) -> Any:
        """Return a pandas DataFrame with a row an evaluation: sample, fidelity settings, inputs, outputs and status."""
        return to_frame(list(self.chunks(step)), self.folder)

    def replaced(self) -> Any:
        """Return, as `to_frame` does, the earlier rows of the samples that have been run again."""
        streams = self._contents.replaced.values()
        frame = to_frame(
            [(stream, chunk) for stream in streams for chunk in self._contents.chunks(stream)], self.folder
        )
        return frame.drop(columns="folder", errors="ignore")

    def to_xarray(self, step: str | None = None) -> Any:
        """Return an xarray Dataset along `evaluation`, in which fields keep their axes and variables their units."""
        return to_xarray(list(self.chunks(step)), self.folder, self.declared_outputs)

    def worker_use(self, bins: int = 200) -> tuple[Array, Array]:
        """Return the edges of time bins, in seconds of running, and the mean number of busy workers in each."""
        from neptune_uq.archive.timeline import worker_use

        return worker_use(lambda: self.chunks(with_data=False), sorted(self.notes("session").values()), bins)

    def failure_scatter(self, limit: int = 2000) -> tuple[list[str], Array, Array]:
        """Return input columns, points, and which failed: up to `limit` failures, and as many successes as fit."""
        failing = [stream for stream, chunk in self.chunks(with_data=False) if chunk.failures]
        if not failing:
            return [], np.empty((0, 0)), np.empty(0, bool)
        bad, good = [], []
        for stream in {stream.key: stream for stream in failing if stream.inputs == failing[0].inputs}.values():
            for chunk in map(Chunk.masked, self._contents.chunks(stream)):
                failed = chunk.status > Status.OK
                bad.append(chunk.x[failed][:limit])
                good.append(chunk.x[~failed][:limit])
        x_bad, x_good = np.concatenate(bad)[:limit], np.concatenate(good)[:limit]
        return (
            failing[0].inputs.columns,
            np.concatenate([x_bad, x_good]),
            np.arange(len(x_bad) + len(x_good)) < len(x_bad),
        )


def _stored_sample(folder: Path, stream: Stream, chunk: Chunk, row: Any) -> StoredSample:
    index = int(chunk.indices[row])
    status, reason, details = chunk.failures.get(index, (Status.OK, "", ""))
    name, x = Status(status).name.lower(), chunk.x[row : row + 1].copy()
    kept = [kept_folder(folder, stream, index, x[0], member) for member in range(len(stream.fidelities))]
    made = int(chunk.worker[row]), int(chunk.version[row]), next(filter(None, reversed(kept)), "")
    return StoredSample(int(chunk.sample[row]), stream, index, x, name, reason, details, *made)
