"""The example studies that ship with the solvers."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from neptune_uq.core.errors import StudyError, listing, unknown

BUILT_IN = "divertor"
FIRST_EXAMPLE = "tile"


def examples() -> dict[str, Path]:
    """Return each example's study file. The package that holds them is found, and not imported."""
    package = find_spec("neptune_kernels")
    assert package and package.origin
    files = sorted(Path(package.origin).with_name("examples").glob("*.toml"))
    return {path.stem: path for path in files if "\n[steps." in path.read_text(encoding="utf-8")}


def summary_of(study: Path) -> str:
    return study.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def files_of(name: str) -> list[Path]:
    """Return an example's study, then its other files: those named NAME.* or NAME_* that no longer name claims."""
    known = examples()
    if name not in known:
        raise unknown("example", name, known)

    def owner(path: Path) -> str:
        return max((other for other in known if path.name.startswith((f"{other}.", f"{other}_"))), key=len, default="")

    others = [path for path in sorted(known[name].parent.iterdir()) if path.is_file() and owner(path) == name]
    return list(dict.fromkeys([known[name], *others]))


def copy_example(name: str, folder: Path) -> list[Path]:
    """Write an example's files into a folder, unless that would replace any."""
    copies = {source: folder / source.name for source in files_of(name)}
    if taken := [copy for copy in copies.values() if copy.exists() or copy.is_symlink()]:
        raise StudyError(f"{listing(taken)} would be replaced, so nothing was written. Choose a folder with --into.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source, copy in copies.items():
            # Not the permissions: the installed file may be read-only.
            shutil.copyfile(source, copy)
            if source.read_bytes().startswith(b"#!"):
                copy.chmod(copy.stat().st_mode | 0o111)
    except OSError as error:
        raise StudyError(f"cannot write to {folder}: {error.strerror}. Choose a folder with --into.") from None
    return list(copies.values())
