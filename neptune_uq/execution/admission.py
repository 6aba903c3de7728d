"""Whether an output folder's rows came from this study, so that rows of different models are never mixed."""

import itertools
from typing import Any

from neptune_uq.archive.contents import Contents
from neptune_uq.archive.records import HDF5_NAME, JOURNAL_NAME, layout_from
from neptune_uq.core.errors import ArchiveError
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.keys import canonical
from neptune_uq.core.model import Model
from neptune_uq.models.identity import identity_of

OUTPUT_FACET = "outputs."


def facets_of(model: Model, inputs: Inputs) -> dict[str, str]:
    """Return, by name, everything that decides what a stored row means."""
    described = {f"inputs.{name}": canonical(spec) for name, spec in inputs.spec().items()}
    return identity_of(model) | described | {"the order of the inputs": ", ".join(inputs.uncertain)}


def outputs_read_from_files(model: Model) -> frozenset[str] | None:
    """Return the outputs of a solver that works in folders, which can gain and lose outputs; otherwise None."""
    return frozenset(getattr(model.solver, "outputs", ())) or None if "workdir" in model.supplied else None


def admit(stored: Contents, model: Model, facets: dict[str, str]) -> bool:
    """Refuse another study's archive. One that holds nothing but failures is moved aside instead: then return True."""
    if stored.notes.get("identity", facets) == facets:
        return False
    chunks = (chunk for stream in stored.streams.values() for chunk in stored.chunks(stream, with_data=False))
    if any(len(chunk.failures) < len(chunk.indices) for chunk in chunks):
        if not (changes := _changes(stored, model, facets)):
            return False
        raise ArchiveError(
            f"{stored.folder} holds runs of another model or other inputs, and they would not mix with new ones:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Nothing there was changed. Undo the change to resume, or start afresh in another folder with --output."
        )
    aside = next(p for number in itertools.count(1) if not (p := stored.folder / f"failed-{number}").exists())
    aside.mkdir()
    for name in HDF5_NAME, JOURNAL_NAME, "runs":
        if (stored.folder / name).exists():
            (stored.folder / name).rename(aside / name)
    return True


def _changes(stored: Contents, model: Model, facets: dict[str, str]) -> list[str]:
    before: dict[str, Any] = stored.notes.get("identity", {})
    layouts = [layout_from(note["layout"]) for note in stored.notes.get("shapes", {}).values()]
    stored_outputs = {name for layout in layouts for shapes in layout for name, _ in shapes}
    changes = []
    for name in {**before, **facets} if before else ():
        old, new = before.get(name), facets.get(name)
        comes_or_goes = outputs_read_from_files(model) and None in (old, new)
        if name.startswith(OUTPUT_FACET) and (comes_or_goes or name.removeprefix(OUTPUT_FACET) not in stored_outputs):
            continue
        if old is None or new is None:
            changes.append(f"{name} {'is new' if old is None else 'is gone'}")
        elif old != new:
            shown = name.startswith("inputs.") and len(old + new) < 300
            changes.append(f"{name} was {old}, and is now {new}" if shown else f"{name} has changed")
    renamed = any(change.startswith("inputs.") for change in changes)
    return [change for change in changes if not (renamed and change.startswith("the order"))]
