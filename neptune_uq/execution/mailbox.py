"""MPI messages without blocking calls, which spin at full CPU, hold up signals, and wait for ever on a frozen host."""

import time
from collections import deque
from typing import Any

from mpi4py import MPI

from neptune_uq.core.timing import pauses

# Message tags, far from the small ones that a model is likely to use.
WORK, CONTROL = 7401, 7402
# Before version 4, MPI counts a message's bytes in a C int. A piece of just this length is followed by another.
PIECE = 1 << 30


class Mailbox:
    def __init__(self, world: Any) -> None:
        self._world, self._status = world, MPI.Status()
        self._sending: list[tuple[Any, Any]] = []
        # By sender and tag: the pieces that have begun to arrive, in order, and the start of a message of several.
        self._arriving: dict[tuple[int, int], deque[tuple[Any, bytearray]]] = {}
        self._begun: dict[tuple[int, int], bytearray] = {}

    def send(self, rank: int, message: bytes, tag: int = WORK) -> None:
        for piece in (message,) if len(message) < PIECE else _pieces(message):
            request = self._world.Isend(piece, rank, tag)
            if not request.Test():
                self._sending.append((request, piece))

    def poll(self, tag: int = WORK) -> tuple[int, bytearray] | None:
        """Return the sender and the text of a message that has arrived, if any has."""
        # Some MPI libraries notice a message only in the call after the one that takes it from the network.
        for _ in range(2):
            if (found := self._world.Improbe(MPI.ANY_SOURCE, tag, self._status)) is not None:
                piece, key = bytearray(self._status.Get_count()), (self._status.Get_source(), tag)
                request = found.Irecv(piece)
                if not (self._arriving or self._begun) and len(piece) < PIECE and request.Test():
                    return key[0], piece
                self._arriving.setdefault(key, deque()).append((request, piece))
                break
        for key, pieces in self._arriving.items():
            if key[1] == tag and pieces[0][0].Test():
                return self._take(key)
        return None

    def wait(self, seconds: float) -> tuple[int, bytearray] | None:
        """Return the next message, or None if none comes in time."""
        deadline = time.monotonic() + seconds
        for pause in pauses():
            if (found := self.poll()) or time.monotonic() >= deadline:
                return found
            time.sleep(min(pause, 1e-3) if self.is_sending() or self._arriving else pause)
        return None

    def is_sending(self) -> bool:
        """Push on with long messages, and say whether any is still on its way."""
        if self._sending:
            self._sending = [entry for entry in self._sending if not entry[0].Test()]
        return bool(self._sending)

    def is_cancelled(self) -> bool:
        return (0, CONTROL) in self._arriving or any(self._world.Iprobe(0, CONTROL) for _ in range(2))

    def _take(self, key: tuple[int, int]) -> tuple[int, bytearray] | None:
        _, piece = self._arriving[key].popleft()
        if not self._arriving[key]:
            del self._arriving[key]
        if key in self._begun:
            self._begun[key] += piece
        else:
            self._begun[key] = piece
        return None if len(piece) == PIECE else (key[0], self._begun.pop(key))


def _pieces(message: bytes) -> list[memoryview]:
    return [memoryview(message)[start : start + PIECE] for start in range(0, len(message) + 1, PIECE)]
