"""Sample numbers. They are given out as rows are asked for or forecast, so they never depend on who finishes first."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any


class Numbering:
    """Each stream's rows are numbered in blocks of (first index, first number, count), which the archive keeps."""

    def __init__(self, notes: Mapping[str, Any], last: int, note: Callable[[str, str, Any], None]) -> None:
        self._blocks: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        self._note, self._last = note, last
        for name, (first, count) in notes.items():
            key, start = name.split(":")
            bisect.insort(self._blocks[key], (int(start), first, count))
            self._last = max(self._last, first + count - 1)

    def extend(self, key: str, count: int) -> None:
        """See that a stream's first rows have numbers."""
        blocks = self._blocks[key]
        start, first, length = blocks[-1] if blocks else (0, -1, 0)
        if count > start + length:
            if first + length == self._last + 1:
                blocks.pop()
            else:
                start, first = start + length, self._last + 1
            blocks.append((start, first, count - start))
            self._last = first + count - start - 1
            self._note("numbers", f"{key}:{start}", [first, count - start])

    def stretches(self, key: str, start: int, stop: int) -> list[tuple[int, int, int]]:
        """Return (start, stop, first number) for each stretch of a range of rows whose numbers are consecutive."""
        blocks = self._blocks[key]
        begin, first, count = blocks[-1] if blocks else (0, 0, 0)
        if begin <= start < stop <= begin + count:
            return [(start, stop, first + start - begin)]
        self.extend(key, stop)
        reached = blocks[bisect.bisect(blocks, (start + 1,)) - 1 : bisect.bisect(blocks, (stop,))]
        return [(low := max(start, at), min(stop, at + size), number + low - at) for at, number, size in reached]

    def of(self, key: str, index: int) -> int:
        return self.stretches(key, index, index + 1)[0][2]
