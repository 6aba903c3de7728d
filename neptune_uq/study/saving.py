"""Replacing a file so that a reader, or a crash, finds the old one or the new one and never half of either."""

import os
from errno import EDQUOT, ENOSPC
from pathlib import Path

from neptune_uq.core.errors import ArchiveError, Stopped


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno in (ENOSPC, EDQUOT):
            raise Stopped(f"Cannot write {path}: {error.strerror}. Free some space and repeat the command.") from None
        raise ArchiveError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()
