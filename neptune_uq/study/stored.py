"""The runs that a step's `table` or `archive` names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from neptune_uq.core.errors import StudyError, located
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Names, checked_arguments
from neptune_uq.core.outputs import Output
from neptune_uq.core.samples import MultiSamples, Samples
from neptune_uq.core.table_samples import read_samples
from neptune_uq.study.arguments import existing_path


def _table_keys(*, file: str, inputs: Names = None, fidelity: Names = None, levels: list[Any] | None = None) -> None:
    """Declare the keys of a step's `table`."""


def _archive_keys(*, folder: str, step: str | None = None) -> None:
    """Declare the keys of a step's `archive`."""


def table_samples(
    entry: str | Mapping[str, Any],
    folder: Path,
    inputs: Inputs,
    columns: Sequence[str],
    declared: Mapping[str, Output],
    arguments: Mapping[str, Any],
) -> Samples | MultiSamples:
    with located("table"):
        keys = checked_arguments(_table_keys, {"file": entry} if isinstance(entry, str) else entry)
    path, own = existing_path(keys.pop("file"), folder, "table"), keys.pop("inputs", None) or []
    outputs = arguments.get("outputs") or list(declared) or None
    columns = [*columns, *([own] if isinstance(own, str) else own)]
    if not (inputs.uncertain or columns) and outputs and declared:
        outputs = list(dict.fromkeys([*declared, *([outputs] if isinstance(outputs, str) else outputs)]))
    return read_samples(path, inputs, outputs=outputs, columns=columns, declared=declared, **keys)


def archive_samples(entry: str | Mapping[str, Any], folder: Path, fidelities: Sequence[Any] | None) -> Samples:
    from neptune_uq.archive.reader import Archive

    with located("archive"):
        keys = checked_arguments(_archive_keys, {"folder": entry} if isinstance(entry, str) else entry)
    if fidelities is not None and len(fidelities) != 1:
        raise StudyError("an archive gives the runs of one fidelity, so list one under fidelities.")
    with Archive(existing_path(keys["folder"], folder, "archive")) as archive:
        return archive.samples(fidelities[0] if fidelities else None, keys.get("step"))
