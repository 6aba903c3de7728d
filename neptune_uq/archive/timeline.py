"""How many workers were busy, over the time that runs were going."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from neptune_uq.archive.records import Chunk
from neptune_uq.core.arrays import Array
from neptune_uq.core.streams import Stream

Chunks = Callable[[], Iterable[tuple[Stream, Chunk]]]


def worker_use(chunks: Chunks, session_starts: list[float], bins: int) -> tuple[Array, Array]:
    """Return bin edges and each bin's mean number of busy workers. The waits between runs are cut out."""
    starts = np.array(session_starts or [0.0])

    def spans() -> Iterator[tuple[int, Array, Array, int]]:
        for stream, chunk in chunks():
            # Imported rows ran elsewhere.
            chunk = chunk if chunk.started.all() else chunk.take(chunk.started > 0)
            sessions = np.maximum(starts.searchsorted(chunk.started, "right") - 1, 0)
            seconds, ranks = chunk.seconds.sum(axis=1), max(fidelity.ranks for fidelity in stream.fidelities)
            for session in np.flatnonzero(np.bincount(sessions)).tolist():
                begun = np.maximum(chunk.started[own := sessions == session] - starts[session], 0)
                yield session, begun, begun + seconds[own], ranks

    lengths = np.zeros(len(starts))
    for session, _, ended, _ in spans():
        lengths[session] = max(lengths[session], ended.max())
    if not lengths.any():
        return np.zeros(0), np.zeros(0)
    offsets, width = np.cumsum(lengths) - lengths, lengths.sum() / bins
    busy = np.zeros(bins + 2)
    for session, begun, ended, ranks in spans():
        for times, sign in (begun, ranks), (ended, -ranks):
            # A step up or down part-way through a bin counts in that bin for the part that is left.
            whole = (places := (times + offsets[session]) / width).astype(int)
            parts = np.bincount(whole, places - whole, bins + 2)
            busy += sign * (np.bincount(whole, minlength=bins + 2) - parts + np.roll(parts, 1))
    return np.arange(bins + 1) * width, np.maximum(np.cumsum(busy)[:bins], 0)
