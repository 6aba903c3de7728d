"""`neptune-uq export`."""

from pathlib import Path

from neptune_uq.archive.reader import Archive
from neptune_uq.core.errors import StudyError
from neptune_uq.report.cells import counted
from neptune_uq.tables import write_table

NOT_TABLES = (".h5", ".hdf5", ".nc", ".json", ".html", ".toml", ".py", ".xlsx", ".xls", ".parquet", ".journal")


def export(folder: Path, path: Path, step: str | None) -> None:
    if path.suffix.lower() in NOT_TABLES:
        raise StudyError(f"{path}: export writes a text table, so give a name that ends in .csv or .tsv.")
    with Archive(folder) as archive:
        frame = archive.to_frame(step)
    # A setting that some fidelities lack is an empty cell there.
    gappy = {name for name, column in frame.items() if column.dtype.name == "Int64" or column.dtype.kind == "O"}
    write_table(
        path, {name: c.to_numpy(object, na_value=None) if name in gappy else c.to_numpy() for name, c in frame.items()}
    )
    if path.is_file() and not path.is_symlink():
        print(f"Wrote {counted(len(frame), 'row')} to {path}")
