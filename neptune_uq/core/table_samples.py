"""Runs that were made elsewhere, read from a text table."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions import Categorical, Distribution, Empirical, Quantiles
from neptune_uq.core.distributions.base import normal_scores
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.core.inputs import CORRELATION, Inputs
from neptune_uq.core.method import Names
from neptune_uq.core.outputs import Output
from neptune_uq.core.samples import GroupSamples, MultiSamples, Samples
from neptune_uq.tables import Table, number_in, read_table

BOOKKEEPING = ("sample", "status", "eval_id", "interface", "id", "run", "run_id", "index")
FIDELITY_COLUMNS = ("fidelity", "level")
SUCCESS = ("ok", "", "0", "success", "succeeded", "done", "completed", "converged", "true")
FEW_VALUES = 12
MOST_LEVELS = 64
# Columns count as correlated beyond this many standard errors, and this size.
SIGNIFICANT = 4.5
NOTABLE = 0.1


def read_samples(
    file: str | os.PathLike[str],
    inputs: Inputs | None = None,
    *,
    outputs: Names = None,
    columns: Sequence[str] = (),
    fidelity: Names = None,
    levels: Sequence[Any] | None = None,
    declared: Mapping[str, Output] | None = None,
) -> Samples | MultiSamples:
    """Return a table's runs. A row with a missing output, or a status that is not a success, is a failed run.

    Args:
        outputs: The output columns. By default, the numeric columns that are nothing else.
        columns: Input columns that have no declared distribution, and so take their own. With no inputs at all, these
            are the columns that are not outputs.
        fidelity: The column, or columns, that tell levels apart. One named "fidelity" or "level" is found unasked.
            Rows with the same inputs at two neighbouring levels make a pair.
        levels: That column's values, cheapest first. By default, the levels with more rows are the cheaper.
    """
    inputs, named = inputs or Inputs(), _listed(outputs)
    table = read_table(file, [*inputs.uncertain, *columns, *named])
    claimed = [*inputs.entries, *columns, *named]
    settings = _listed(fidelity) or _fidelity_columns(table, claimed)
    rest = _others(table, [*claimed, *settings, *BOOKKEEPING])
    if not inputs.uncertain and not columns:
        if not named:
            raise StudyError(f"{file}: nothing says which columns are outputs. Give outputs, or name the inputs.")
        columns, rest = rest, []
    named = named or [name for name in rest if table.is_numeric(name)]
    if not named or not (inputs.uncertain or columns):
        raise StudyError(f"{file}: its columns, {listing(table.variables)}, leave no {'input' if named else 'output'}.")
    inputs = _with_own_distributions(table, inputs, columns)
    values = {name: table.numbers(name) for name in named}
    if "status" in table and "status" not in claimed:
        failed = np.array([status.lower() not in SUCCESS for status in table.text("status")])
        for y in values.values():
            y[failed] = np.nan
    units = {name: Output(unit=table.unit(name)) for name in named if table.unit(name)}
    samples = Samples(inputs, points_in(table, inputs), values, units | dict(declared or {}))
    return _by_level(table, samples, settings, levels) if settings else samples


def points_in(table: Table, inputs: Inputs) -> Array:
    """Return a table's input columns as a matrix. Every cell must be there, and within its distribution's range."""
    x = np.empty((len(table), inputs.dimension))
    for name, distribution in inputs.uncertain.items():
        if getattr(distribution, "labelled", False):
            x[:, inputs.slices[name].start] = _labels(table, name, distribution)
            continue
        values = table.numbers(name, finite=True).reshape(len(table), -1)
        if values.shape[1] != (distribution.size or 1):
            raise StudyError(f'{table.source}: "{name}" has {values.shape[1]} columns, not {distribution.size or 1}.')
        x[:, inputs.slices[name]] = values
    return x


def _labels(table: Table, name: str, distribution: Any) -> Array:
    known = {str(value).lower(): value for value in distribution.values}
    cells = [cell.lower() for cell in table.text(name)]
    for row, cell in enumerate(cells):
        if cell not in known:
            raise table.error(row, name, f"is not one of {listing(distribution.values)}.")
    return distribution.encode([known[cell] for cell in cells])


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _others(table: Table, names: Sequence[str]) -> list[str]:
    taken = {position for name in names if name in table for position in table.positions(name).flat}
    return [name for name in table.variables if table.positions(name).flat[0] not in taken]


def _fidelity_columns(table: Table, claimed: Sequence[str]) -> list[str]:
    free = _others(table, claimed)
    if table.variables[:1] == ["sample"] and "status" in table and len(free) < len(table.variables) - 1:
        # As `export` writes them: the settings stand between the sample's number and the first input.
        first = next(k for k, name in enumerate(table.variables) if name not in free)
        return [name for name in table.variables[1:first] if len(set(table.text(name))) <= MOST_LEVELS]
    return [name for name in free if name.lower() in FIDELITY_COLUMNS]


def _with_own_distributions(table: Table, inputs: Inputs, columns: Sequence[str]) -> Inputs:
    entries: dict[str, Any] = {name: _own_distribution(table, name) for name in columns}
    smooth = [name for name, entry in entries.items() if isinstance(entry, Quantiles) and not entry.size]
    if len(smooth) > 1 and inputs.independent:
        scores = [normal_scores(entries[name].cdf(table.numbers(name)).clip(1e-4, 1 - 1e-4)) for name in smooth]
        matrix = np.corrcoef(scores)
        linked = np.abs(matrix - np.eye(len(smooth))).max(axis=0) > max(SIGNIFICANT / math.sqrt(len(table)), NOTABLE)
        if (at := np.flatnonzero(linked)).size:
            entries[CORRELATION] = {(smooth[i], smooth[j]): float(matrix[i, j]) for i in at for j in at if i < j}
    return inputs.replace(**entries)


def _own_distribution(table: Table, name: str) -> Distribution | float | str:
    if not table.is_numeric(name):
        labels, counts = np.unique([cell.lower() for cell in table.text(name)], return_counts=True)
        if len(labels) > MOST_LEVELS:
            raise table.error(0, name, "is text, in a column with too many values for a category. Name the inputs.")
        shares = (counts / counts.sum()).tolist()
        return Categorical(values=labels.tolist(), probabilities=shares) if len(labels) > 1 else str(labels[0])
    values = table.numbers(name, finite=True)
    common: dict[str, Any] = {"unit": table.unit(name), "size": values[0].size if values.ndim > 1 else None}
    distinct = len(np.unique(values[:100_000]))
    if not np.ptp(values):
        return float(values.flat[0])
    few = distinct <= min(FEW_VALUES, len(values) / 2)
    return Empirical(values=values.ravel(), **common) if few else Quantiles.of(values.ravel(), **common)


def _by_level(
    table: Table, samples: Samples, settings: list[str], order: Sequence[Any] | None
) -> Samples | MultiSamples:
    def value(cell: str) -> Any:
        number = number_in(cell) if cell else None
        return cell.lower() if number is None else int(number) if number.is_integer() else number

    codes: dict[tuple[str, ...], int] = {}
    spelt = np.array([codes.setdefault(cells, len(codes)) for cells in zip(*map(table.text, settings))])
    if len(codes) > MOST_LEVELS:
        raise StudyError(f"{table.source}: {listing(settings)} takes {len(codes):,} values, too many for levels.")
    meant = [tuple(map(value, cells)) for cells in codes]
    rows = {level: np.flatnonzero(np.isin(spelt, [k for k, m in enumerate(meant) if m == level])) for level in meant}
    found = sorted(rows, key=lambda level: (-len(rows[level]), [(isinstance(v, str), v) for v in level]))
    levels = found if order is None else [tuple(value(str(v)) for v in np.atleast_1d(level)) for level in order]
    if absent := [level for level in levels if level not in rows]:
        raise StudyError(f"{table.source}: no row has the level {listing(absent[0])}.")
    if len(levels) == 1:
        return samples.take(rows[levels[0]])
    fidelities = [Fidelity({name: v for name, v in zip(settings, level) if v != ""}) for level in levels]
    point = np.unique(samples.x, axis=0, return_inverse=True)[1].ravel()
    # Finest first. A point serves one group only, so that groups stay independent.
    groups, used = [], np.zeros(point.max() + 1, bool)
    for coarse, fine in reversed(list(pairwise(range(len(levels))))):
        free = [at[~used[point[at]]] for at in (rows[levels[coarse]], rows[levels[fine]])]
        shared, *places = np.intersect1d(point[free[0]], point[free[1]], return_indices=True)
        if len(shared) < 2:
            raise StudyError(
                f"{table.source}: {len(shared)} runs at {fidelities[fine].label} have a twin with the same inputs at "
                f"{fidelities[coarse].label}, and a difference needs 2 or more. Give levels, cheapest first."
            )
        used[shared] = True
        members = tuple(samples.take(at[place]) for at, place in zip(free, places))
        weights = dict.fromkeys(samples.outputs, (-1.0, 1.0))
        groups.append(GroupSamples((fidelities[coarse], fidelities[fine]), members, weights))
    base = samples.take(rows[levels[0]][~used[point[rows[levels[0]]]]])
    if len(base) < 2:
        return samples.take(rows[levels[-1]])
    first = GroupSamples((fidelities[0],), (base,), dict.fromkeys(samples.outputs, (1.0,)))
    return MultiSamples((first, *reversed(groups)))
