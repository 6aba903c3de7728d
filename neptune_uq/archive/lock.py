"""One run at a time in an output folder."""

import fcntl
import os
import socket
import time
from pathlib import Path

from neptune_uq.core.errors import ArchiveError

NAME = "archive.lock"
# Some cluster file systems lock within a node only, or not at all, so the owner also touches the file as it runs.
STALE_AFTER = 30.0


def owner_of(folder: Path) -> tuple[str, int] | None:
    """Return the host and process of the run that is using a folder, if one is."""
    try:
        host, process = (folder / NAME).read_text().split()
        if time.time() - (folder / NAME).stat().st_mtime > STALE_AFTER:
            return None
        if host == socket.gethostname():
            os.kill(int(process), 0)
    except PermissionError:
        return "another user's machine", 0
    except (OSError, ValueError):
        return None
    return host, int(process)


class FolderLock:
    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        while True:
            self._file = open(self._path, "a", buffering=1)  # noqa: SIM115
            taken = self._is_taken(folder)
            # The last owner may have removed the file between our opening it and our locking it.
            if taken or os.fstat(self._file.fileno()).st_nlink:
                break
            self._file.close()
        if taken:
            self._file.close()
            host, process = owner_of(folder) or ("this machine", "unknown")
            raise ArchiveError(
                f"{folder} is in use by another run (process {process} on {host}). Wait for it, or choose another "
                f"folder with --output. A run that was killed on another node counts for {STALE_AFTER:.0f} s."
            )
        self._file.truncate(0)
        self._file.write(f"{socket.gethostname()} {os.getpid()}\n")

    def _is_taken(self, folder: Path) -> bool:
        owner = owner_of(folder)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            return owner is not None
        return owner is not None and owner[0] != socket.gethostname()

    def touch(self) -> None:
        os.utime(self._file.fileno())

    def release(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()
