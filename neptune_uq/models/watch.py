"""Seeing which of the user's files a model really loads, and stopping if one of them changes during a run.

Python reports each file that it opens, runs or links to (PEP 578). A file that a compiled library opens by itself, as
HDF5 does, is not reported: `depends` is for those.
"""

import functools
import os
import shutil
import sys
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from neptune_uq.models.imports import is_own
from neptune_uq.models.pinned import GONE, ModelChanged, Pin, Pins, loaded_part

EVENTS = frozenset({"open", "exec", "import", "ctypes.dlopen", "subprocess.Popen"})
# Source counts when it is run, and not when a traceback quotes it. The rest are Python's and numba's caches, and logs.
NEVER_DATA = (".py", ".pyc", ".nbi", ".nbc", ".log")
SCRIPTS = (".py", ".sh", ".jl")
# Linux's CLOCK_REALTIME_COARSE, with which it stamps files. The precise clock runs some milliseconds ahead of it.
FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME

_active: list["FileWatch"] = []


class FileWatch:
    """Pins each of the user's files when it is first loaded, and refuses it if it has changed by a later time.

    Args:
        folder: Files in here are named by their relative paths.
        pins: The files that are already known, which must still be as they were.
        outputs: A folder of results, in which nothing is part of the model.
        listens: Whether what this process itself opens counts.
    """

    def __init__(
        self, folder: Path, pins: Pins | None = None, outputs: Path | None = None, listens: bool = True
    ) -> None:
        self.pins, self.listens = Pins(pins or {}), listens
        # Parts that may be read without Python's knowing, and so are looked at before and after each block.
        self.unseen: list[str] = []
        self._folder, self._outputs = folder, outputs and Path(os.path.abspath(outputs))
        self._parts = {pin.path: part for part, pin in self.pins.items()}
        self._ignored: set[Path] = set()
        self._new: list[str] = []
        self._since = 0
        self._refusal: ModelChanged | None = None

    def running(self) -> Self:
        """Return the context inside which what is loaded is watched. A generator would slow every quick task."""
        return self

    def __enter__(self) -> None:
        if self.unseen:
            self.pins.require_unchanged(self.unseen)
        if self.listens:
            _install_hook()
        self._since = time.clock_gettime_ns(FILE_CLOCK)
        _active.append(self)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _active.remove(self)
        if kind is not None:
            return
        # The model may have caught it.
        if self._refusal is not None:
            raise self._refusal
        if self.unseen:
            self.pins.require_unchanged(self.unseen)

    def news(self) -> dict[str, str]:
        """Return the parts of the model's identity that have been found since the last call."""
        new, self._new = self._new, []
        for part in new:
            # What has gone again was the model's own scratch file.
            if part in self.pins and not self.pins[part].path.exists():
                self._written(self.pins[part].path)
        return {part: self.pins[part].digest for part in new if part in self.pins}

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name, _, flags = arguments
            if (path := _path_of(name)) is not None and flags & (os.O_WRONLY | os.O_RDWR):
                self._written(path)
            elif path is not None and path.suffix not in NEVER_DATA:
                self._read(path)
            return
        for name in _named_by(event, arguments):
            if (path := _path_of(name)) is not None:
                self._read(path)

    def _read(self, path: Path) -> None:
        if path in self._parts:
            if changed := self.pins.changes([self._parts[path]]):
                self._refusal = ModelChanged.in_parts(changed)
                raise self._refusal
        elif self._may_count(path):
            # What was written since the sample began is its output, from a program that it started.
            if path.stat().st_ctime_ns >= self._since:
                self._ignored.add(path)
            elif (pin := Pin.of(path)).digest != GONE:
                part = self._parts[path] = loaded_part(path, self._folder)
                self.pins[part] = pin
                self._new.append(part)

    def _may_count(self, path: Path) -> bool:
        return path not in self._ignored and not self._is_output(path) and is_own(path) and os.path.isfile(path)

    def _written(self, path: Path) -> None:
        """A file that the model writes is its output or its scratch, even if it reads it too."""
        if not self._is_output(path) and self._parts.get(path) not in self.unseen:
            self._ignored.add(path)
            self.pins.pop(self._parts.pop(path, ""), None)

    def _is_output(self, path: Path) -> bool:
        return self._outputs is not None and path.is_relative_to(self._outputs)


def pins_of(paths: Collection[Path]) -> Pins:
    """Return those of these files that the running model is known to load."""
    return Pins({part: pin for watch in _active[-1:] for part, pin in watch.pins.items() if pin.path in paths})


def count_as_loaded(paths: Iterable[Path]) -> None:
    """Report files that the running model loaded through another program."""
    for watch in _active[-1:]:
        for path in paths:
            watch.hear("open", (path, "r", os.O_RDONLY))


def _path_of(name: Any) -> Path | None:
    return Path(os.path.abspath(os.fsdecode(name))) if isinstance(name, str | bytes | os.PathLike) else None


def _named_by(event: str, arguments: tuple[Any, ...]) -> list[Any]:
    """Return the files that an event runs or links to."""
    if event == "exec":
        return [getattr(arguments[0], "co_filename", None)]
    if event == "import":
        return [arguments[1]]
    if event == "subprocess.Popen":
        program, words, folder, _ = arguments
        names = [os.fsdecode(program), *(word for word in map(os.fsdecode, words[1:]) if word.endswith(SCRIPTS))]
        names[0] = names[0] if "/" in names[0] else shutil.which(names[0]) or ""
        return [os.path.join(os.fsdecode(folder or ""), name) for name in names]
    return [arguments[0]]


@functools.cache
def _install_hook() -> None:
    # Without this, debuggers and coverage tools do not see inside a hook.
    _hook.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active or event not in EVENTS or not _active[-1].listens or _hearing.busy:
        return
    # A watch opens files too, to digest them.
    _hearing.busy = True
    try:
        with suppress(OSError):
            _active[-1].hear(event, arguments)
    finally:
        _hearing.busy = False


class _Hearing(threading.local):
    busy = False


_hearing = _Hearing()
