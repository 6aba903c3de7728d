"""Rounds of runs that fill a large machine.

Idle workers can run ahead of a method whose runs follow a design. They cannot where each round's points depend on the
last round's results. There the round itself has to be as large as the machine, so that every run counts in the answer.
"""

import math

from neptune_uq.core.calls import CURRENT_CALL
from neptune_uq.core.keys import digest
from neptune_uq.core.meaning import meaning_of
from neptune_uq.sampling.ensemble import Ensemble

# Up to this many runs at once, larger rounds would save little time, and the number of workers enters no answer.
MOST_UNFILLED = 32
# A method that adapts keeps enough of its budget for this many rounds.
FEWEST_ROUNDS = 4
# A last wave that would be emptier than this is left out.
LEAST_FULL = 0.25


def room_to_fill(view: Ensemble) -> int | None:
    """Return how many runs of the last fidelity the workers hold at once, if they are many enough to need filling."""
    room = view.at_once(view.fidelities[-1]) if view.model.look_ahead and not view.model.vectorized else 1
    return room if room > MOST_UNFILLED else None


def default_batch(view: Ensemble, most_runs: float = math.inf) -> int | None:
    """Return the `batch` of a method that was given none, and that may make `most_runs` in all.

    It is settled when the step first starts, and is kept. So a step that is resumed or repeated on other workers
    chooses the same runs, and gives the same answer.
    """
    room = room_to_fill(view)
    if call := CURRENT_CALL.get():
        key = digest(call.key, view.seed, meaning_of(view.inputs), view.fidelities[-1].key)
        if key not in view.store.notes.get("batch", {}):
            view.store.note("batch", key, room or 0)
        room = view.store.notes["batch"][key]
    batch = int(min(room or 0, most_runs / FEWEST_ROUNDS))
    return batch if batch > MOST_UNFILLED else None


def whole_waves(count: float, wave: int) -> int:
    """Return about `count`, as a multiple of the number that run at once.

    >>> whole_waves(20, 511), whole_waves(520, 511), whole_waves(700, 511), whole_waves(20, 1)
    (511, 511, 1022, 20)
    """
    return wave * max(math.ceil(count / wave - LEAST_FULL), 1)
