"""Runs that were made for another step, another study or elsewhere, as the present inputs would write them."""

from dataclasses import dataclass

import numpy as np

from neptune_uq.core.batches import Status
from neptune_uq.core.fidelity import Group
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.meaning import meaning_of, translated
from neptune_uq.core.model import Model
from neptune_uq.core.samples import Samples
from neptune_uq.core.streams import IMPORTED
from neptune_uq.sampling.table import RunTable


@dataclass(frozen=True)
class StoredRuns:
    """One stream or import, with `Samples` for each of its fidelities. Those carry the weights that were stored.

    `drawn` is false for points that a method chose, or made in sets. `drawn_for` has the inputs that the weights refer
    to. It is the Ensemble's own object if the two differ only in units or order, and None for an imported table.
    """

    key: str
    fidelities: Group
    members: tuple[Samples, ...]
    drawn: bool
    drawn_for: Inputs | None
    design: str
    replicate: int
    purpose: str
    imported: bool

    def __len__(self) -> int:
        return len(self.members[0])


def stored_runs(table: RunTable, count: int, model: Model, inputs: Inputs, listed: Group) -> StoredRuns | None:
    """Return those of a table's first rows that say something of these inputs. `listed` has the costs."""
    stream, outputs = table.stream, table.outputs(slice(count))
    true = [k for k, fidelity in enumerate(stream.fidelities) if "surrogate" not in fidelity.settings]
    if not true or (found := translated(table.x(0, count), stream.inputs, inputs)) is None:
        return None
    x, usable = found[0], found[1] & (table.status[:count] != Status.NOT_RUN)
    if not (table.status[:count][usable] == Status.OK).any():
        return None
    rows, weights = slice(None) if usable.all() else np.flatnonzero(usable), table.weights(0, count)
    members = tuple(Samples(inputs, x, outputs[k], model.outputs, weights).take(rows) for k in true)
    known = {fidelity: fidelity for fidelity in (*model.fidelities, *listed)}
    fidelities = tuple(known.get(stream.fidelities[k], stream.fidelities[k]) for k in true)
    drawn_for = inputs if meaning_of(stream.inputs) == meaning_of(inputs) else stream.inputs
    return StoredRuns(
        stream.key,
        fidelities,
        members,
        stream.drawn,
        None if stream.design.key == IMPORTED.key else drawn_for,
        stream.design.key,
        stream.replicate,
        stream.purpose,
        table.imported,
    )
