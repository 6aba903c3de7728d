"""What the master, workers and model processes say to each other: pickled tuples that start with one of these kinds.

They hold built-in types only, so that a worker rank can relay them without importing NumPy.
"""

import os
import pickle
import select
import struct
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

# To a worker.
SETUP = 1  # the fields of Setup
JOB = 2  # stream key, packed Job
TASK = 3  # task number, stream key, first index, count, inputs as bytes, team (see host.py) or None
RETIRE = 4  # end the model process, to free its memory
CANCEL = 5  # drop all work and the set-up
EXIT = 6
# To the master.
HELLO = 11  # host name, bytes of memory available there
READY = 12  # the model is loaded
MEMORY = 13  # the most bytes that the model process has used
RESULT = 14  # task number, seconds, [(first index, count, layout, values, seconds, failures)]
DIED = 15  # task number, seconds, status name, reason, details
FATAL = 16  # a message for the user; the run stops
CANCELLED = 17

LENGTH = struct.Struct("<Q")
LONGEST_SLICE = 0.5


class Setup(NamedTuple):
    model: bytes
    path: list[str]
    folder: str
    isolate: bool
    timeout: float | None

    @property
    def time_slice(self) -> float:
        """How long a batch goes on starting samples. It bounds the finished work that a kill can lose."""
        return min(LONGEST_SLICE, (self.timeout or LONGEST_SLICE * 10) / 10)

    def time_limit(self, count: int) -> float | None:
        """Return the seconds after which some sample of a batch has certainly outrun the timeout."""
        return self.timeout and self.timeout + (self.time_slice if count > 1 else 0)


def pack(*message: Any) -> bytes:
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


unpack = pickle.loads


def pauses() -> Iterator[float]:
    """Yield the pauses of a wait that must poll. Each is a small part of the wait so far, so little time is lost."""
    begun = time.monotonic()
    while True:
        yield min(max((time.monotonic() - begun) / 8, 2e-5), 0.02)


class Channel:
    """Messages over a stream socket."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._buffer = bytearray()
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def send(self, message: bytes) -> None:
        data = memoryview(LENGTH.pack(len(message)) + message)
        while data:
            data = data[os.write(self.descriptor, data) :]

    def receive(self, seconds: float | None = None) -> bytes | None:
        """Return the next message, or None if none is whole in time. Raise EOFError when the other end has gone."""
        buffer = self._buffer
        while len(buffer) < LENGTH.size or len(buffer) < (end := LENGTH.size + LENGTH.unpack_from(buffer)[0]):
            if seconds is not None and not self._poll.poll(seconds * 1000):
                return None
            if not (data := os.read(self.descriptor, 1 << 16)):
                raise EOFError
            buffer += data
        message = bytes(buffer[LENGTH.size : end])
        del buffer[:end]
        return message
