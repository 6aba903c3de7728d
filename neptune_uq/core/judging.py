"""Turning what a solver returned into a batch of numbers, and finding the samples that their values fail."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.batches import Batch, Failure, Layout, SampleFailure, Status, all_finite, columns_of
from neptune_uq.core.errors import StudyError
from neptune_uq.core.model import Model
from neptune_uq.core.outputs import MAX_ENTRIES, Output
from neptune_uq.core.streams import Stream
from neptune_uq.tables import number_in

# Each output is a dataset of each stream in the archive, and a row of each table.
MAX_OUTPUTS = 1000
SEQUENCES = (list, tuple)
MAY_HOLD_GAPS = (type(None), np.ma.MaskedArray, type(np.ma.masked), *SEQUENCES)


def _with_gaps_as_nan(value: Any) -> Array:
    """Return values as an array, with NaN for None and for what is masked, as a NetCDF library masks its fills."""
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan) if value.dtype.kind in "biuf" else value.data
    if isinstance(value, SEQUENCES) and not {*map(type, value)}.isdisjoint(MAY_HOLD_GAPS):
        value = [_with_gaps_as_nan(entry) for entry in value]
    return np.asarray(np.nan if value is None else value)


def _is_label(value: Any) -> bool:
    """Whether an output is words, such as a regime's name. Text that holds a number is a slip, and fails its sample."""
    entries = value if isinstance(value, SEQUENCES) else np.ravel(value) if isinstance(value, np.ndarray) else [value]
    if not len(entries) or not isinstance(entries[0], str):
        return False
    return all(isinstance(entry, str) and not _holds_number(entry) for entry in entries)


def _holds_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and number_in(text) is not None


def _numbers(name: str, value: Any, count: int) -> Array:
    try:
        array = _with_gaps_as_nan(value)
    except ValueError:
        raise SampleFailure(f'output "{name}" is ragged', Status.WRONG_SHAPE) from None
    if array.dtype.kind not in "biuf":
        raise SampleFailure(f'output "{name}" is not made of real numbers: {value!r:.60}', Status.WRONG_SHAPE)
    if array.ndim == 0:
        return np.full(count, array)
    if array.size > MAX_ENTRIES * count:
        raise StudyError(
            f'output "{name}" has {array.size // count:,} entries, and the limit is {MAX_ENTRIES:,}. Reduce it.'
        )
    if len(array) != count or array.size == 0:
        raise SampleFailure(f'output "{name}" has shape {array.shape} for {count} samples', Status.WRONG_SHAPE)
    return array


def checked_batch(
    model: Model, stream: Stream, start: int, members: Sequence[Mapping[str, Any]], seconds: Array
) -> Batch:
    count = len(seconds)
    if (names := max(map(len, members))) > MAX_OUTPUTS:
        raise StudyError(
            f"the model returns {names:,} outputs, and the limit is {MAX_OUTPUTS:,}. Return them as arrays."
        )
    layout: Layout = ()
    flat = []
    for found in members:
        shapes = []
        # A label is no output, unless it is all that there is, or stands where a declared number should.
        for name in [name for name in found if name in model.outputs or not _is_label(found[name])] or found:
            array = _numbers(name, found[name], count)
            shapes.append((str(name), array.shape[1:]))
            flat.append(array.reshape(count, -1))
        layout += (tuple(shapes),)
    values = np.concatenate(flat, axis=1, dtype=float) if flat else np.empty((count, 0))
    return Batch(start, layout, values, seconds, judged(model.outputs, stream, layout, start, values))


def plain_batch(model: Model, stream: Stream, start: int, returned: Any, seconds: Array) -> Batch | None:
    """Return one run's batch if its outputs are all floats. They need no checks of their shape, which take a while."""
    if type(returned) is Failure or {*map(type, found := returned[0].values())} != {float} or len(found) > MAX_OUTPUTS:
        return None
    layout, values = (tuple([(str(name), ()) for name in returned[0]]),), np.array([[*found]])
    return Batch(start, layout, values, seconds, judged(model.outputs, stream, layout, start, values))


def judged(
    declared: Mapping[str, Output],
    stream: Stream,
    layout: Layout,
    start: int,
    values: Array,
    unused: Collection[str] = (),
) -> dict[int, Failure]:
    """Return, by index, the samples that their values fail. Stored values are judged again if a range changes."""
    failures: dict[int, Failure] = {}
    if not all_finite(values) or (declared and any(output.valid for output in declared.values())):
        for (member, name), (columns, _) in columns_of(layout).items():
            # A surrogate may stray outside a valid range, and that is no failed run.
            output = None if "surrogate" in stream.fidelities[member].settings else declared.get(name)
            failures |= {} if name in unused else _bad_values(output, name, start, values[:, columns])
    return failures


def _bad_values(output: Output | None, name: str, start: int, values: Array) -> dict[int, Failure]:
    low, high = (output and output.valid) or (-math.inf, math.inf)
    bad = ~(np.isfinite(values) & (values >= low) & (values <= high))
    failures = {}
    for row in np.flatnonzero(bad.any(axis=1)).tolist():
        value = values[row, bad[row].argmax()]
        if math.isfinite(value):
            reason = f'output "{name}" is {value:.6g}, outside valid = [{low:g}, {high:g}]'
            failures[start + row] = Failure(Status.OUT_OF_RANGE, reason)
        else:
            failures[start + row] = Failure(Status.NOT_FINITE, f'output "{name}" is {value}')
    return failures
