"""Proper orthogonal decomposition: a field as a few modes, with another surrogate for their coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, positions_along
from neptune_uq.core.errors import located
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, Probability, checks, method
from neptune_uq.core.samples import GroupSamples, MultiSamples, Samples
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.designs import DesignName
from neptune_uq.methods import method_named
from neptune_uq.sources.source import AnySource, Source
from neptune_uq.surrogates.training import Transform, check_samples, restored, training_data
from neptune_uq.surrogates.validation import (
    HeldOut,
    ValidatedSurrogate,
    fitted_output,
    folds_of,
    poor_fit_notes,
    relative_error,
    sampled_moments,
)

# These bound the time: of the decomposition, and of the fit that each mode needs.
MOST_SNAPSHOTS = 2000
MOST_MODES = 50
MODES_DRAWN = 4


@storable("reduced_basis")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReducedBasis(ValidatedSurrogate):
    """Each output is its `centres` entry plus coefficients times its `shapes`, (modes, entries), of unit norm."""

    modes: Mapping[str, int]
    centres: Mapping[str, Array] = field(repr=False)
    shapes: Mapping[str, Array] = field(repr=False)
    coefficients: Surrogate = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        fields = _fields(self.coefficients, self.centres, self.shapes, x)
        return {name: restored(y, np.shape(self[name].mean), name in self.logged) for name, y in fields.items()}

    def charts(self) -> list[Chart]:
        charts = super().charts()
        for name, shapes in self.shapes.items():
            if np.ndim(self[name].mean) == 1:
                x, x_label = positions_along(self.declared_outputs.get(name), shapes.shape[1])
                lines = [
                    Series(kind="line", x=x, y=y, label=f"mode {k}") for k, y in enumerate(shapes[:MODES_DRAWN], 1)
                ]
                charts.append(Chart(title=f"Leading modes of {name}", series=lines, x_label=x_label, y_label="mode"))
        return charts


def _keys(name: str, shapes: Array) -> list[str]:
    return [f"{name} mode {k + 1}" for k in range(len(shapes))]


def _fields(fit: Surrogate, centres: Mapping[str, Array], shapes: Mapping[str, Array], x: Array) -> dict[str, Array]:
    found = fit.predict(x)
    return {name: centres[name] + np.column_stack([found[k] for k in _keys(name, s)]) @ s for name, s in shapes.items()}


@method
def pod(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    modes: Count | None = None,
    energy: Probability = 0.9999,
    surrogate: Literal["surrogate", "pce", "kriging", "neural_network", "mars", "mart"] = "surrogate",
    options: Mapping[str, Any] | None = None,
    transform: Transform = None,
    seed: int | None = None,
) -> ReducedBasis:
    """Reduce fields to their leading modes, and fit another surrogate to each mode's coefficient.

    The held-out error covers both the fits and what the modes leave out.

    >>> model = uq.Model(lambda x: {"y": x["a"][:, None] + np.outer(x["b"], [0, 0.5, 1])}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.pod(uq.Ensemble(model, inputs), samples=30)
    >>> fit["y"].mean.round(2).tolist()
    [1.0, 2.0, 3.0]

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        modes: How many modes to keep.
        energy: Without `modes`, keep the fewest, up to 50, that hold this share of the variance.
        surrogate: The method that fits the coefficients.
        options: That method's own keys.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    given = Source.of(source, seed)
    runs = given.runs(samples, design)
    training = training_data(given, outputs=outputs, transform=transform, runs=runs)
    members = [runs] if isinstance(runs, Samples) else [member for group in runs.groups for member in group.members]

    def flat(member: Samples, name: str) -> Array:
        y = member[name].reshape(len(member), -1)
        return np.log(y) if name in training.logged else y

    centres, shapes, missed = {}, {}, {}
    for name in training.shapes:
        y = np.concatenate([flat(member, name)[: MOST_SNAPSHOTS // len(members)] for member in members])
        y = y[np.isfinite(y).all(axis=1)]
        centres[name], shapes[name] = _modes(y, modes, energy)
        held = folds_of(y, 8) == 0
        centre, fewer = _modes(y if held.all() else y[~held], len(shapes[name]), energy)
        missed[name] = float(np.square((y[held] - centre) - (y[held] - centre) @ fewer.T @ fewer).sum() / held.sum())

    def reduced(member: Samples) -> Samples:
        columns = (zip(_keys(name, s), s @ (flat(member, name) - centres[name]).T) for name, s in shapes.items())
        scores = {key: values for pairs in columns for key, values in pairs}
        return Samples(member.inputs, member.x, scores, weights=member.weights)

    def reduced_group(group: GroupSamples) -> GroupSamples:
        weights = {key: group.weights[name] for name, s in shapes.items() for key in _keys(name, s)}
        return GroupSamples(group.fidelities, tuple(map(reduced, group.members)), weights)

    small = reduced(runs) if isinstance(runs, Samples) else MultiSamples(tuple(map(reduced_group, runs.groups)))
    with located("options"):
        fit = method_named(surrogate)(small, **{"seed": seed, **(options or {})})
    moments = sampled_moments(
        lambda x: {name: training.restore(name, y) for name, y in _fields(fit, centres, shapes, x).items()},
        training.inputs,
        2**12,
    )
    fitted = {}
    for name, s in shapes.items():
        held_out = [
            HeldOut(
                actual=centres[name] * (not part) + np.hstack([h.actual for h in found]) @ s,
                predicted=centres[name] * (not part) + np.hstack([h.predicted for h in found]) @ s,
                label=found[0].label,
                weights=found[0].weights,
            )
            for part, found in enumerate(zip(*(fit[key].held_out for key in _keys(name, s))))
        ]
        output = fitted_output(training, name, held_out, *moments[name])
        y = max(training.parts, key=len).y[name]
        truncation = relative_error(missed[name], float(y.var(axis=0).sum()), float(np.square(y).sum() / len(y)))
        fitted[name] = replace(output, validation_error=float(np.hypot(output.validation_error, truncation)))
    return ReducedBasis(
        **training.fields("pod", fitted, *poor_fit_notes(fitted)),
        modes={name: len(s) for name, s in shapes.items()},
        centres=centres,
        shapes=shapes,
        coefficients=fit,
    )


checks(pod)(check_samples)


def _modes(y: Array, count: int | None, energy: float) -> tuple[Array, Array]:
    centre = y[0] + (y - y[0]).mean(axis=0)
    _, sizes, shapes = np.linalg.svd(y - centre, full_matrices=False)
    held = np.cumsum(np.square(sizes / (sizes[0] or 1)))
    return centre, shapes[: count or min(int(np.searchsorted(held, energy * held[-1])) + 1, MOST_MODES)]
