"""Calling a solver on a range of samples, so that whatever one sample does wrong costs that sample only."""

import hashlib
import math
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.batches import Batch, Failure, SampleFailure, Status
from neptune_uq.core.errors import Interrupted, StudyError
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.judging import checked_batch, plain_batch
from neptune_uq.core.keys import digest
from neptune_uq.core.launchers import launch_environment
from neptune_uq.core.machine_faults import status_of_error
from neptune_uq.core.model import Model
from neptune_uq.core.slots import Slot, environment_set, occupying
from neptune_uq.core.streams import Stream

# The characters kept of a traceback: about forty lines.
MAX_DETAILS = 4000
# Few enough that listing a folder stays quick on a shared file system.
SAMPLES_A_FOLDER = 1000
MUTABLE = (np.ndarray, list)
Returns = list[Any]
GroupSolver = Callable[[Any, int, Array, int, list[float]], Returns]
Evaluator = Callable[[int, Array], list[Batch]]


@dataclass(frozen=True)
class Place:
    """Where samples run. `comm` gives the communicator of the team's first few ranks, and `rank` is this one's."""

    folder: Path
    comm: Callable[[int], Any] = lambda ranks: None
    hosts: Sequence[str] = ("localhost",)
    rank: int = 0
    slots: Sequence[Slot] = ()

    def holding(self, slots: Sequence[Slot]) -> "Place":
        return replace(self, hosts=[slot.host for slot in slots], slots=slots) if slots else self

    def slots_of(self, fidelity: Fidelity) -> list[Slot]:
        """Return the part of the team's slots that one member of its group uses."""
        return [
            slot._replace(devices=slot.devices[: fidelity.gpus], threads=fidelity.threads or min(slot.threads, 1))
            for slot in self.slots[: fidelity.ranks]
        ]


def evaluator(model: Model, stream: Stream, place: Place, time_slice: float = math.inf) -> Evaluator:
    """Return a function that runs samples from an index. After `time_slice` seconds, it starts no more of them."""
    solve = _group_solver(model, stream, place)
    if _all_at_once(model, stream):
        return partial(_evaluate_together, model, stream, solve)
    return partial(_evaluate_in_turn, model, stream, solve, time_slice)


def _evaluate_in_turn(
    model: Model, stream: Stream, solve: GroupSolver, time_slice: float, start: int, x: Array
) -> list[Batch]:
    members = len(stream.fidelities)
    returned: list[Returns | Failure] = []
    seconds: list[float] = []
    begun = perf_counter()
    for row, values in enumerate(model_inputs(stream.inputs, x)):
        try:
            returned.append(solve(values, start + row, x, row, seconds))
        except (StudyError, Interrupted):
            raise
        except (Exception, SystemExit) as error:
            returned.append(failure_from(error))
            seconds += [0.0] * ((row + 1) * members - len(seconds))
        if perf_counter() - begun > time_slice:
            break
    return _collected(model, stream, start, returned, np.array(seconds, np.float32).reshape(-1, members))


def solve_one(model: Model, stream: Stream, index: int, x: Array, place: Place) -> Returns:
    """Return each member's outputs for the one row of `x`, unchecked, and letting the solver's exceptions through."""
    if not model.vectorized:
        return _group_solver(model, stream, place)(next(model_inputs(stream.inputs, x)), index, x, 0, [])
    returned = _group_solver(model, stream, place)(
        stream.inputs.unpack(x.copy()) | stream.inputs.fixed, index, x, 0, []
    )
    return [{name: y[0] if np.ndim(y) else y for name, y in outputs.items()} for outputs in returned]


def failure_from(error: BaseException) -> Failure:
    if isinstance(error, SampleFailure):
        return Failure(error.status, str(error), error.details[-MAX_DETAILS:])
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    reason = f"{type(error).__name__}: {error}"[:MAX_DETAILS]
    return Failure(status_of_error(error), reason, ("".join(traceback.format_list(frames)) + reason)[-MAX_DETAILS:])


def model_inputs(inputs: Inputs, x: Array) -> Iterator[dict[str, Any]]:
    """Yield each row of `x` as a solver receives it."""
    columns = inputs.unpack(x.copy())
    lists = [c.tolist() if isinstance(c, np.ndarray) and c.ndim == 1 else c for c in columns.values()]
    names, fixed = list(columns), inputs.fixed
    rows = (dict(zip(names, values)) for values in (zip(*lists) if lists else [()] * len(x)))
    return (row | fixed for row in rows) if fixed else rows


def sample_key(stream: Stream, index: int, x: Array) -> int:
    """Return the number that identifies a sample within its stream, in any run."""
    return int.from_bytes(hashlib.sha256(x.tobytes()).digest()[:8]) if stream.by_value else index


def sample_folder(runs: Path, stream: Stream, index: int, x: Array, member: int) -> Path:
    """Return where one fidelity of a sample runs. File systems slow down with many entries in one folder."""
    key = sample_key(stream, index, x)
    as_in_format_1 = f"{runs}/{stream.key}/{key}-{member}"
    part = f"{key >> 56:02x}" if stream.by_value else f"{index // SAMPLES_A_FOLDER:03d}"
    return Path(as_in_format_1 if os.path.exists(as_in_format_1) else f"{runs}/{stream.key}/{part}/{key}-{member}")


@lru_cache(maxsize=256)
def _shared_folder(runs: Path, fidelity: Fidelity) -> Path:
    return runs / "shared" / digest(fidelity.settings)


def supplied_to(model: Model, stream: Stream, place: Place, member: int, index: int, x: Array) -> dict[str, Any]:
    """Return the parameters that the solver asked for by name, for the samples `x` from `index`."""
    ranks, has_coarser = stream.fidelities[member].ranks, member > 0 and not stream.fidelities[member - 1].surrogate

    def generators() -> Any:
        keys = (sample_key(stream, index + row, x[row]) for row in range(len(x)))
        # A spawn key and not more entropy: a trailing 0 there would give sample 0 the design's own generator.
        found = [np.random.default_rng(np.random.SeedSequence(int(stream.key, 16), spawn_key=[key])) for key in keys]
        return found if model.vectorized else found[0]

    makers = {
        "comm": lambda: place.comm(ranks),
        "rng": generators,
        "hosts": lambda: list(place.hosts[:ranks]),
        "slots": lambda: place.slots_of(stream.fidelities[member]),
        "workdir": lambda: sample_folder(place.folder, stream, index, x[0], member),
        "coarser": lambda: sample_folder(place.folder, stream, index, x[0], member - 1) if has_coarser else None,
        "shared": lambda: _shared_folder(place.folder, stream.fidelities[member]),
        "number": lambda: sample_key(stream, index, x[0]) % 2**31 + 1,
    }
    return {name: makers[name]() for name in model.supplied}


def _group_solver(model: Model, stream: Stream, place: Place) -> GroupSolver:
    """Return a function that solves every member for one sample, or one vectorised batch, and notes their times."""
    solver, fidelities, supplied = model.solver, stream.fidelities, model.supplied
    members = [(k, f, model.arguments(f), _placed(solver, model, place, f)) for k, f in enumerate(fidelities)]
    many, last, leads = _all_at_once(model, stream), len(members) - 1, place.rank == 0

    def at_once(values: Any, index: int, x: Array, row: int, seconds: list[float]) -> Returns:
        extra = supplied_to(model, stream, place, -1, index, x if many else x[row : row + 1])
        begun = perf_counter()
        solve = _placed(solver.solve_group, model, place, fidelities[-1])
        returned = solve(values, [dict(f.settings) for f in fidelities], **model.call_options, **extra)
        seconds += [0.0] * last + [perf_counter() - begun]
        return list(returned) if leads else [{}] * len(members)

    def in_turn(values: Any, index: int, x: Array, row: int, seconds: list[float]) -> Returns:
        returned = []
        for member, fidelity, arguments, solve in members:
            if supplied:
                arguments = arguments | supplied_to(
                    model, stream, place, member, index, x if many else x[row : row + 1]
                )
            begun = perf_counter()
            if fidelity.surrogate is not None:
                outputs = fidelity.surrogate.solve(values, len(x) if many else 1)
                outputs = outputs if many else {name: value[0] for name, value in outputs.items()}
            elif place.rank >= fidelity.ranks:
                outputs = {}
            else:
                # Members must not see what another did to its inputs.
                outputs = solve(values if member == last else _copied(values), **arguments)
            seconds.append(perf_counter() - begun)
            # A solver may reuse its dict and arrays in the next call.
            returned.append(_copied(outputs) if leads else {})
        return returned

    grouped = last > 0 and "solve_group" in model.methods
    alike = grouped and all(f.surrogate is None and f.size == fidelities[-1].size for f in fidelities)
    return at_once if alike else in_turn


def _all_at_once(model: Model, stream: Stream) -> bool:
    """Whether one call solves a whole batch."""
    return model.vectorized or all(fidelity.surrogate is not None for fidelity in stream.fidelities)


def _placed(solve: Callable[..., Any], model: Model, place: Place, fidelity: Fidelity) -> Callable[..., Any]:
    """Return a solver that runs on a fidelity's cores and threads."""
    if not place.slots or place.rank >= len(slots := place.slots_of(fidelity)):
        return solve
    # A process keeps the devices that it first saw, so it is shown those of its whole group.
    own = slots[place.rank]._replace(devices=place.slots[place.rank].devices)
    if launches := len(slots) > 1 and "comm" not in model.supplied:
        own = own._replace(cores=tuple({core for slot in slots if slot.host == own.host for core in slot.cores}))

    def solve_there(*arguments: Any, **keywords: Any) -> Any:
        with environment_set(launch_environment(slots) if launches else os.environ), occupying(own):
            return solve(*arguments, **keywords)

    return solve_there


def _copied(values: Any) -> dict[str, Any]:
    if type(values) is not dict and not isinstance(values, Mapping):
        reason = f'the model returned {type(values).__name__}, not a dict of outputs such as {{"peak": 1.5}}'
        raise SampleFailure(reason, Status.WRONG_SHAPE)
    return {name: value.copy() if isinstance(value, MUTABLE) else value for name, value in values.items()}


def _evaluate_together(model: Model, stream: Stream, solve: GroupSolver, start: int, x: Array) -> list[Batch]:
    count, seconds = len(x), list[float]()
    try:
        values = stream.inputs.unpack(x.copy()) | stream.inputs.fixed
        returned = solve(values, start, x, 0, seconds)
        times = np.tile(np.array(seconds, np.float32) / count, (count, 1))
        return [checked_batch(model, stream, start, returned, times)]
    except (StudyError, Interrupted):
        raise
    except (Exception, SystemExit) as error:
        if count == 1:
            return [Batch.failed(start, len(stream.fidelities), failure_from(error))]
    half, again = count // 2, partial(_evaluate_together, model, stream, solve)
    return again(start, x[:half]) + again(start + half, x[half:])


def _collected(
    model: Model, stream: Stream, start: int, returned: list[Returns | Failure], seconds: Array
) -> list[Batch]:
    """Stack the samples' outputs, halving the range until each part has one layout."""
    count, members = seconds.shape
    if count == 1 == members and (batch := plain_batch(model, stream, start, returned[0], seconds)):
        return [batch]
    try:
        if Failure not in map(type, returned):
            by_member: list[Sequence[Any]] = list(zip(*returned))
            if all(len(set(map(len, rows))) == 1 for rows in by_member):
                stacked = [{name: [row[name] for row in rows] for name in rows[0]} for rows in by_member]
                return [checked_batch(model, stream, start, stacked, seconds)]
    except (KeyError, SampleFailure) as error:
        returned = [failure_from(error)] if count == 1 else returned
    if isinstance(returned[0], Failure) and count == 1:
        return [Batch.failed(start, members, returned[0], float(seconds.sum()))]
    half = count // 2
    return _collected(model, stream, start, returned[:half], seconds[:half]) + _collected(
        model, stream, start + half, returned[half:], seconds[half:]
    )
