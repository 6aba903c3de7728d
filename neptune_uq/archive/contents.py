"""One view of an archive: the HDF5 file, with the journal laid over it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neptune_uq.archive import format_1
from neptune_uq.archive.hdf5_reader import Hdf5Reader
from neptune_uq.archive.journal_reader import JournalReader
from neptune_uq.archive.objects import Encoded
from neptune_uq.archive.records import (
    AGAIN,
    HDF5_NAME,
    JOURNAL_NAME,
    Chunk,
    Notes,
    layout_from,
    shapes_key,
    stream_from,
)
from neptune_uq.core.batches import Layout, Status
from neptune_uq.core.errors import ArchiveError
from neptune_uq.core.streams import Stream


class Contents:
    """An archive as it stood when opened, whatever a run does to the folder afterwards."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The journal first: if a run folds it in meanwhile, its rows are seen twice, and not missed.
        try:
            self._journal_file: BinaryIO | None = open(folder / JOURNAL_NAME, "rb")  # noqa: SIM115
        except FileNotFoundError:
            self._journal_file = None
        try:
            self._hdf5 = Hdf5Reader(folder / HDF5_NAME)
            self.journal = JournalReader(self._journal_file)
        except ArchiveError:
            if self._journal_file:
                self._journal_file.close()
            raise
        self.exists = bool(self._hdf5.file or self._journal_file)
        self.last_sample = max(self._hdf5.last_sample, self.journal.last_sample)
        self.notes: Notes = {}
        for kind in {**self._hdf5.notes, **self.journal.notes}:
            merged = self._hdf5.notes.get(kind, {}) | self.journal.notes.get(kind, {})
            self.notes[kind] = {key: value for key, value in merged.items() if value is not None}
        format_1.migrate(self.notes)
        notes = self.notes.get("stream", {})
        self.streams = {key: stream_from(key, note) for key, note in notes.items() if "replaces" not in note}
        # Rows that have been run again.
        self.replaced = {key: stream_from(key, note) for key, note in notes.items() if "replaces" in note}
        # The note of the model as it last ran.
        self.version: dict[str, Any] = self.notes.get("version", {}).get(
            str(self.notes.get("model", {}).get("version")), {}
        )

    def close(self) -> None:
        self._hdf5.close()
        if self._journal_file:
            self._journal_file.close()

    def size(self, key: str) -> int:
        """Return one more than the highest index stored for a stream."""
        return max(self._hdf5.size(key), self.journal.sizes.get(key, 0))

    def counted(self, stream: Stream) -> int:
        """Return how many of a stream's first rows were asked for, and have all been run."""
        size = self.size(stream.key)
        wanted, counted = self.notes.get("asked", {}).get(stream.key, (size, 0))
        if stream.by_value or wanted <= counted:
            return min(wanted, size) if stream.by_value else counted
        # A request was cut short. Rows past the first gap finished sooner than others, and so are no fair sample.
        ran = np.zeros(size + 1, bool)
        for chunk in self.chunks(stream, with_data=False):
            ran[chunk.indices] = True
            ran[[i for i, f in chunk.failures.items() if f.status == Status.PENDING and f.reason != AGAIN]] = False
        return min(wanted, int(ran.argmin()))

    def shapes_note(self, stream: Stream) -> dict[str, Any]:
        return self.notes.get("shapes", {}).get(shapes_key(stream), {})

    def layouts(self, stream: Stream) -> list[Layout]:
        """Return the group's settled layout or, before that, each layout that this stream's successes have."""
        note = self.shapes_note(stream)
        if note.get("settled"):
            return [layout_from(note["layout"])]
        found = {tuple(map(frozenset, a)): a for a in self.journal.layouts(stream.key) + self._hdf5.layouts(stream.key)}
        return [layout for layout in found.values() if any(layout)] or [((),) * len(stream.fidelities)]

    def chunks(self, stream: Stream, with_data: bool = True) -> Iterator[Chunk]:
        """Yield each stored row once, in its latest version, and in its group's layout where that is settled."""
        note = self.shapes_note(stream)
        for chunk in self._latest_chunks(stream, with_data):
            if note.get("settled") and (with_data or any(chunk.layout)):
                chunk = chunk.conformed(layout_from(note["layout"]), frozenset(note["optional"]))
            if len(chunk.indices):
                yield chunk

    def _latest_chunks(self, stream: Stream, with_data: bool) -> Iterator[Chunk]:
        latest = np.zeros(self.size(stream.key), np.uint32)
        for chunks in self.journal.newest_first(stream):
            for chunk, places in chunks:
                np.maximum.at(latest, chunk.indices, places)
            for chunk, places in chunks:
                kept = np.flatnonzero(latest[chunk.indices] == places)
                is_ready = len(kept) == len(places) and (np.diff(chunk.indices) > 0).all()
                yield chunk if is_ready else chunk.take(kept[np.argsort(chunk.indices[kept], kind="stable")])
        for chunk in self._hdf5.chunks(stream, with_data):
            replaced = latest[chunk.indices] > 0
            yield chunk.take(~replaced) if replaced.any() else chunk

    def surrogate_names(self) -> list[str]:
        return list(dict.fromkeys(self._hdf5.surrogate_names() + self.journal.surrogate_names()))

    def surrogate(self, name: str) -> Encoded:
        return (self.journal if name in self.journal.surrogate_names() else self._hdf5).surrogate(name)
