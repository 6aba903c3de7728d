"""Derivatives at the inputs' means, and the moments of the Taylor series that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import ModelFailures, StudyError, listing
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Names, Probability, checks, method
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.ranking import ByInput, Intervals, Ranked, Ranking, constant_notes, ranked
from neptune_uq.sensitivity.sets import direct_model
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.stand_in import model_behind, require_uncertain
from neptune_uq.surrogates.training import Transform

# The trapezium rule in the normal score, out to probabilities of 1e-12, gives the inputs' moments.
SCORES = np.linspace(-7, 7, 2801)
# Terms of Mehler's series. Each is a further power of a correlation.
HERMITE_NODES = 24


@dataclass(frozen=True, kw_only=True)
class Derivatives(Ranked):
    """`share` is each input's (derivative x std)^2 over their sum. The interval comes from halving the step.

    `value` is the output at the means, `mean` its Taylor mean to second order, and `std` that to first order.
    """

    ranked_by: ClassVar[str] = "share"

    share: ByInput
    derivative: ByInput
    derivative_interval: Intervals
    value: Any = None
    mean: Any = None
    std: Any = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocalResult(Ranking):
    title: ClassVar[str] = "Local sensitivities"
    headings: ClassVar[Mapping[str, str]] = {"share": "linear share", "derivative": "derivative"}
    drawn: ClassVar[tuple[str, ...]] = ("share",)

    def headline(self) -> list[str]:
        return super().headline() + [
            f"A Taylor series gives {self.subject(name)} mean {o.mean:.5g} and standard deviation {o.std:.4g}."
            for name, o in self.outputs.items()
            if not np.ndim(o.mean)
        ]


@method
def local(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    step: Probability = 0.02,
    transform: Transform = None,
    seed: int | None = None,
) -> LocalResult:
    """Find derivatives at the inputs' means by central differences, in four runs an input, and Taylor moments.

    Args:
        outputs: The outputs to analyse. By default, all.
        step: The step, in standard deviations of each input. Raise it for a noisy model.
        transform: "log" analyses the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for fitting stored runs.

    Example:
        >>> unit, model = uq.Uniform(low=0, high=1), uq.Model(lambda x: {"y": x["a"] + 2 * x["b"]}, vectorized=True)
        >>> found = uq.local(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)))["y"]
        >>> round(found.derivative["a"], 1), round(found.derivative["b"], 1)
        (1.0, 2.0)
    """
    stand_in = model_behind(source, outputs=outputs, transform=transform, seed=seed)
    inputs = stand_in.inputs
    _require_suited(inputs)
    means, stds, root = _moments(inputs)
    # Along the covariance's own axes, so that the curvatures alone give the second-order mean.
    steps = step * np.array([1, -1, 0.5, -0.5])[:, None, None] * root.T * stds
    runs = stand_in.ensemble.evaluate(np.vstack([means, means + steps.reshape(-1, len(means))]))
    if not runs.ok.all():
        raise ModelFailures("A run beside the inputs' means failed, so a derivative is undefined. Try another step.")
    found = {}
    for name, values in stand_in.chosen(runs.outputs).items():
        shape, values = values.shape[1:], values.reshape(len(values), -1)
        up, down, half_up, half_down = (values[1:] - values[0]).reshape(4, len(means), -1)
        coarse, fine = (up - down) / (2 * step), (half_up - half_down) / step
        # Richardson's step removes the error of second order.
        along = fine + (fine - coarse) / 3
        scaled, truncation_error = np.linalg.solve(root.T, along), np.abs(np.linalg.solve(root.T, fine - coarse))
        unit = float(np.abs(scaled).max() or 1)
        squares = np.square(scaled / unit)
        slopes, errors = (np.c_[v, v.mean(axis=1)] / stds[:, None] for v in (scaled, truncation_error))
        shares = Reference(values[0] / step, unit).shares(squares, squares.sum(axis=0))
        measures: dict[str, Any] = {"share": shares, "derivative": Bracketed.about(slopes, errors)}
        output = ranked(Derivatives, inputs.columns, shape, measures, stand_in.error(name), inputs.unused)
        taylor = values[0], values[0] + (up + down).sum(axis=0) / (2 * step**2), np.hypot.reduce(along, initial=0)
        value, mean, std = (entries.reshape(shape) if shape else entries.item() for entries in taylor)
        found[name] = replace(output, value=value, mean=mean, std=std)
    logged = tuple(filter(stand_in.logs, found))
    return LocalResult(method="local", outputs=found, logged=logged, **stand_in.record(*constant_notes(found)))


@checks(local)
def _check(source: Any, /, **others: Any) -> Any:
    if (model := direct_model(source)) is None:
        return None
    _require_suited(model.inputs)
    return {model.fidelities[-1:]: 4 * model.inputs.dimension + 1}


def _require_suited(inputs: Inputs) -> None:
    require_uncertain(inputs)
    if separate := [name for name, distribution in inputs.uncertain.items() if distribution.discrete]:
        raise StudyError(f"{listing(separate)} takes separate values, so it has no derivative. Fix it for this step.")
    if heavy := [name for name, distribution in inputs.uncertain.items() if distribution.finite_moments <= 2]:
        raise StudyError(f"{listing(heavy)} has no finite variance to weigh a derivative by. Give it a low and a high.")
    if inputs.correlation is None:
        raise StudyError("local needs Gaussian dependence, and these inputs have another kind. Use rank_regression.")


def _moments(inputs: Inputs) -> tuple[Array, Array, Array]:
    """Return the columns' means and standard deviations, and the Cholesky factor of their correlation."""
    weights = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
    marginals = inputs.replace(correlation=[]).from_normal(SCORES[:, None] + np.zeros(inputs.dimension))
    means = weights @ marginals
    stds = np.sqrt(weights @ np.square(marginals - means))
    assert inputs.correlation is not None
    # Mehler's formula turns the correlation of normal scores into that of the values.
    from neptune_uq.numerics.polynomials import hermite

    terms = (hermite().values(SCORES, HERMITE_NODES).T * weights) @ ((marginals - means) / stds)
    correlation = sum(np.outer(terms[k], terms[k]) * inputs.correlation**k for k in range(1, HERMITE_NODES + 1))
    return means, stds, np.linalg.cholesky(np.where(np.eye(len(means)), 1, correlation))
