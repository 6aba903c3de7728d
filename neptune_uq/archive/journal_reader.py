"""The notes, rows and surrogates in a journal."""

import io
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from neptune_uq.archive import format_1
from neptune_uq.archive.journal import read_records
from neptune_uq.archive.objects import Encoded
from neptune_uq.archive.records import CHUNK_BYTES, NOTE, ROWS, ROWS_HEADER, Chunk, Notes, layout_from
from neptune_uq.core.arrays import IntArray
from neptune_uq.core.batches import Failure, Layout, width_of
from neptune_uq.core.streams import Stream

# The weight of a sample in a record that stores none.
ONE = np.ones(1, "<f8").tobytes()
Span = tuple[int, int]
Record = tuple[Any, ...]
"""A record of rows: its place among its stream's, its header from the first index on, and all its bytes."""


class JournalReader:
    """An index of a journal as it stood when opened. Rows are read when asked for, so memory stays small."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        self._spans: dict[str, list[Span]] = defaultdict(list)
        self._surrogates: dict[str, Span] = {}
        self._layouts: dict[int, Layout] = {}
        self._used: dict[str, set[int]] = defaultdict(set)
        self.notes: Notes = defaultdict(dict)
        self.sizes: dict[str, int] = defaultdict(int)
        self.last_sample = self.whole_up_to = 0
        for offset, payload in read_records(file) if file else ():
            self._index(offset, payload)
            self.whole_up_to = offset + len(payload)

    def _index(self, offset: int, payload: bytes) -> None:
        if payload[:1] in (ROWS, format_1.ROWS):
            _, raw_key, layout, start, count, sample, *_ = _header(payload)
            key = raw_key.decode()
            self._spans[key].append((offset, len(payload)))
            self._used[key].add(layout)
            self.sizes[key] = max(self.sizes[key], start + count)
            self.last_sample = max(self.last_sample, sample + count - 1)
        elif payload[:1] == NOTE:
            kind, key, value = json.loads(payload[1:])
            if kind == "layout":
                self._layouts[int(key)] = layout_from(value)
            else:
                self.notes[kind][key] = value
        else:
            skipped = payload.index(b"\n") + 1
            self._surrogates[json.loads(payload[1:skipped])] = offset + skipped, len(payload) - skipped

    @property
    def layout_count(self) -> int:
        return max(self._layouts, default=-1) + 1

    def layouts(self, key: str) -> list[Layout]:
        return [self._layouts[number] for number in sorted(self._used.get(key, ()))]

    def surrogate_names(self) -> list[str]:
        return list(self._surrogates)

    def surrogate(self, name: str) -> Encoded:
        arrays = dict(np.load(io.BytesIO(self._read(self._surrogates[name]))))
        return Encoded(arrays.pop("structure").tobytes().decode(), arrays)

    def _read(self, span: Span) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), span[1], span[0])

    def newest_first(self, stream: Stream) -> Iterator[list[tuple[Chunk, IntArray]]]:
        """Yield a stream's records, last first and some megabytes at a time, merged into one chunk a layout.

        With each chunk goes the place of each row's record among the stream's, from 1.
        """
        by_layout: dict[int, list[Record]] = defaultdict(list)
        spans, held = self._spans.get(stream.key, []), 0
        for position in reversed(range(len(spans))):
            payload = self._read(spans[position])
            header = _header(payload)
            by_layout[header[2]].append((position + 1, *header[3:], payload))
            held += len(payload)
            if held > CHUNK_BYTES or position == 0:
                yield [_merged(stream, self._layouts[number], found[::-1]) for number, found in by_layout.items()]
                by_layout.clear()
                held = 0


def _header(payload: bytes) -> tuple[Any, ...]:
    """Return the fields of ROWS_HEADER, and the header's length."""
    if payload[:1] == format_1.ROWS:
        return *format_1.ROWS_HEADER.unpack_from(payload), 0, False, format_1.ROWS_HEADER.size
    return *ROWS_HEADER.unpack_from(payload), ROWS_HEADER.size


def _merged(stream: Stream, layout: Layout, records: list[Record]) -> tuple[Chunk, IntArray]:
    widths = stream.inputs.dimension, width_of(layout), len(layout)
    columns = [np.array(column) for column in list(zip(*records))[:-1]]
    order = columns[1].argsort()
    # Where no record replaces another's rows, sorting the records saves sorting the rows.
    if ((columns[1] + columns[2])[order[:-1]] <= columns[1][order[1:]]).all():
        records, columns = [records[k] for k in order.tolist()], [column[order] for column in columns]
    places, starts, counts, samples, workers, started, durations, versions, *_ = columns
    xs, weights, values, seconds = [], [], [], []
    failures: dict[int, Failure] = {}
    for _, start, count, _, _, _, _, _, weighted, begin, payload in records:
        x_end = begin + 8 * count * widths[0]
        weights_end = x_end + 8 * count * weighted
        values_end = weights_end + 8 * count * widths[1]
        seconds_end = values_end + 4 * count * widths[2]
        xs.append(payload[begin:x_end])
        weights.append(payload[x_end:weights_end] if weighted else ONE * count)
        values.append(payload[weights_end:values_end])
        seconds.append(payload[values_end:seconds_end])
        if failures and count < len(failures):
            for index in range(start, start + count):
                failures.pop(index, None)
        elif failures:
            failures = {index: failure for index, failure in failures.items() if not start <= index < start + count}
        if seconds_end < len(payload):
            failures |= {index: Failure(*failure) for index, *failure in json.loads(payload[seconds_end:])}
    total = int(counts.sum())
    within = np.arange(total) - np.repeat(np.cumsum(counts) - counts, counts)
    chunk = Chunk(
        layout,
        failures,
        np.repeat(starts, counts) + within,
        np.repeat(samples, counts) + within,
        np.repeat(workers.astype(np.int32), counts),
        np.repeat(started, counts) + within * np.repeat(durations / counts, counts),
        np.frombuffer(b"".join(seconds), "<f4").reshape(total, widths[2]),
        np.repeat(versions.astype(np.uint16), counts),
        np.frombuffer(b"".join(weights), "<f8"),
        np.frombuffer(b"".join(xs), "<f8").reshape(total, widths[0]),
        np.frombuffer(b"".join(values), "<f8").reshape(total, widths[1]),
    )
    return chunk, np.repeat(places.astype(np.uint32), counts)
