"""From whatever a method is given as its source to the runs that it can fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError, listing, located
from neptune_uq.core.fidelity import group_label
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Names, chosen_names
from neptune_uq.core.outputs import Output
from neptune_uq.core.samples import MultiSamples, Samples
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.sampling.ledger import Usage
from neptune_uq.sources.source import SAMPLES_WANTED, Source
from neptune_uq.surrogates.heavy_tails import heavy_tail_notes

Transform: TypeAlias = Literal["log"] | Mapping[str, Literal["log"]] | None
"""The scale on which outputs are fitted: "log" for all of them, or a table that names some."""

# One to fit, and one to hold out.
FEWEST_RUNS = 2
# So that a message stays short.
MOST_NAMED = 8


@dataclass(frozen=True)
class Part:
    """Successful runs. Each of `y` is (runs, entries), on the fitted scale; `rows` are their places in the source.

    For a difference between levels, `coarser` holds the coarser level's values, which are the earlier parts' sum.
    """

    label: str
    x: Array
    y: Mapping[str, Array]
    rows: IntArray
    weights: Array
    coarser: Mapping[str, Array] = field(default_factory=dict)

    def take(self, kept: IntArray) -> "Part":
        y, coarser = ({name: values[kept] for name, values in each.items()} for each in (self.y, self.coarser))
        return Part(self.label, self.x[kept], y, self.rows[kept], self.weights[kept], coarser)

    def __len__(self) -> int:
        return len(self.x)


@dataclass(frozen=True, kw_only=True)
class Training:
    """What a surrogate is fitted to. Fits to its independent `parts` add up to the target, on the fitted scale.

    Runs of one fidelity make one part. An estimator's samples make one for each group: for MLMC, the coarsest level
    and then the differences.
    """

    inputs: Inputs
    parts: tuple[Part, ...]
    shapes: Mapping[str, tuple[int, ...]]
    logged: tuple[str, ...]
    declared: Mapping[str, Output]
    notes: tuple[str, ...]
    left_out: int
    source: Source

    def restore(self, name: str, fitted: Array) -> Array:
        """Return (samples, entries) on the fitted scale as the output itself, in its own shape."""
        return restored(fitted, self.shapes[name], name in self.logged)

    def usage(self) -> Usage:
        """Return the runs that this step asked for. Those of an earlier step or a table cost nothing."""
        return self.source.usage(self.left_out)

    def fields(self, method: str, outputs: Mapping[str, Any], *notes: str) -> dict[str, Any]:
        """Return the keywords that every fitted surrogate takes."""
        about = {"method": method, "inputs": self.inputs, "outputs": outputs, "declared_outputs": self.declared}
        doubts = heavy_tail_notes(self.inputs, self.parts[0].x, self.parts[0].weights, self.parts[0].y)
        said = {"notes": (*self.notes, *doubts, *notes), "converged": not doubts}
        return about | said | {"logged": self.logged, **self.usage()}


def restored(fitted: Array, shape: tuple[int, ...], logged: bool) -> Array:
    """Return (samples, entries) on the fitted scale as an output of this shape."""
    return (np.exp(fitted) if logged else fitted).reshape(len(fitted), *shape)


def training_data(
    source: Any,
    *,
    outputs: Names = None,
    samples: int | None = None,
    design: str = "sobol",
    transform: Transform = None,
    seed: int | None = None,
    runs: Samples | MultiSamples | None = None,
) -> Training:
    """Return `samples` runs of a method's source as training data, or the `runs` that it has already taken from it."""
    source = Source.of(source, seed)
    runs = source.runs(samples, design) if runs is None else runs
    members = [runs] if isinstance(runs, Samples) else [member for group in runs.groups for member in group.members]
    names = chosen_names(outputs, runs.outputs if isinstance(runs, Samples) else runs.output_names)
    logged = logged_names(transform, names)
    if not runs.inputs.dimension:
        raise StudyError("every input is fixed, so there is nothing to fit. Give at least one a distribution.")
    for name in logged:
        for member in members:
            require_positive(name, member[name])
    parts, notes, left_out = [], [], 0
    for label, every in _fitted_scale(runs, names, logged).items():
        part = _successful(label, every)
        if len(part) < len(every):
            notes.append(_left_out_note(part, len(every)))
            left_out += len(every) - len(part)
        parts.append(part)
    _require_enough(parts, notes)
    if isinstance(runs, MultiSamples) and _is_ladder(runs, names):
        parts[1:] = [_with_coarser(part, group.members[0], logged) for part, group in zip(parts[1:], runs.groups[1:])]
    return Training(
        inputs=runs.inputs,
        parts=tuple(parts),
        shapes={name: members[0].outputs[name].shape[1:] for name in names},
        logged=logged,
        declared=runs.declared,
        notes=tuple(notes),
        left_out=left_out,
        source=source,
    )


def check_samples(source: Any, /, *, samples: int | None, **others: Any) -> None:
    """The check of a method that fits `samples` runs."""
    if isinstance(source, Ensemble) and samples is None:
        raise StudyError(SAMPLES_WANTED)


def logged_names(transform: Transform, names: list[str]) -> tuple[str, ...]:
    """Return the outputs whose logarithm is fitted."""
    if not transform:
        return ()
    with located("transform"):
        return tuple(names if isinstance(transform, str) else chosen_names(list(transform), names))


def require_positive(name: str, values: Array) -> None:
    """Refuse an output that has no logarithm. Failed runs pass."""
    entries = values.reshape(len(values), -1)
    if (bad := np.flatnonzero((entries <= 0).any(axis=1))).size:
        raise StudyError(
            f'transform = "log" needs positive values, but "{name}" is {np.nanmin(entries[bad[0]]):.4g} in run '
            f"{bad[0]} (not positive in {bad.size} of {len(values)}). Fit it without the transform; "
            'transform = { NAME = "log" } takes the logarithm of one output alone.'
        )


def _fitted_scale(runs: Samples | MultiSamples, names: list[str], logged: tuple[str, ...]) -> dict[str, Samples]:
    """Return each part's runs, by its label."""
    if isinstance(runs, Samples):
        outputs = {name: np.log(runs[name]) if name in logged else runs[name] for name in names}
        return {"": Samples(runs.inputs, runs.x, outputs, weights=runs.weights)}
    by_name = {name: runs.parts(name, np.log if name in logged else np.asarray) for name in names}
    return {
        group_label(group.fidelities): Samples(
            runs.inputs, group.members[0].x, {n: by_name[n][g][n] for n in names}, weights=group.members[0].weights
        )
        for g, group in enumerate(runs.groups)
    }


def _is_ladder(runs: MultiSamples, names: list[str]) -> bool:
    """Whether the groups are MLMC's: one level, and then each level less the one before."""
    first, *steps = runs.groups
    return all(list(first.weights[name]) == [1] for name in names) and all(
        step.fidelities[0] == before.fidelities[-1] and all(list(step.weights[name]) == [-1, 1] for name in names)
        for before, step in zip(runs.groups, steps)
    )


def _with_coarser(part: Part, runs: Samples, logged: tuple[str, ...]) -> Part:
    values = {name: runs[name][part.rows].reshape(y.shape) for name, y in part.y.items()}
    return replace(part, coarser={name: np.log(y) if name in logged else y for name, y in values.items()})


def _successful(label: str, runs: Samples) -> Part:
    kept = runs if runs.ok.all() else runs.take(runs.ok)
    y = {name: values.reshape(len(kept), math.prod(values.shape[1:])) for name, values in kept.outputs.items()}
    return Part(label, kept.x, y, np.flatnonzero(runs.ok), kept.weights)


def _left_out_note(part: Part, total: int) -> str:
    missing = np.setdiff1d(np.arange(total), part.rows).tolist()
    named = missing[:MOST_NAMED] + ([f"{len(missing) - MOST_NAMED} more"] if len(missing) > MOST_NAMED else [])
    where = f" at {part.label}" if part.label else ""
    return (
        f"Left out {len(missing)} of {total} runs{where}, which failed or hold a value that is not finite: "
        f"{'run' if len(missing) == 1 else 'runs'} {listing(named)}, counting from 0."
    )


def _require_enough(parts: list[Part], notes: list[str]) -> None:
    # A difference between fidelities is small, so even one run of it is worth more than none.
    for part, fewest in [(max(parts, key=len), FEWEST_RUNS), (min(parts, key=len), 1)]:
        if len(part) < fewest:
            where = f" at {part.label}" if part.label else ""
            problem = f"{len(part)} usable runs{where} are too few to fit; it takes at least {fewest}."
            raise StudyError(" ".join([problem, *notes]))
