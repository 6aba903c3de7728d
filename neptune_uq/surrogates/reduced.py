"""A reduced-basis model of a linear system: its Galerkin projection on the leading modes of some solutions.

With modes V, it solves V' A(x) V c = V' b(x), and u = V c. The system is affine, so each term is projected once,
and a solve then costs nothing that grows with the mesh (Quarteroni, Manzoni and Negri, 2016).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, Probability, checks, method
from neptune_uq.core.samples import as_matrix
from neptune_uq.designs import DesignName, design_named
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.linear_system import STATE, AboutTheMean, system_of
from neptune_uq.surrogates.regressed import FOLDS, MOMENT_SAMPLES
from neptune_uq.surrogates.training import restored, training_data
from neptune_uq.surrogates.validation import (
    ValidatedSurrogate,
    cross_validate,
    fitted_output,
    poor_fit_notes,
    sampled_moments,
)

# 8 MB for the reduced matrices of a block of points.
NUMBERS_A_BLOCK = 2**20
ESTIMATED_POINTS = 256


@storable("projected_system")
@dataclass(frozen=True, eq=False)
class Projected:
    """The projected matrices and loads: at the `centre`, and then for each column."""

    centre: Array
    matrices: Array
    loads: Array

    @classmethod
    def of(cls, about: AboutTheMean, modes: Array) -> "Projected":
        return cls(
            about.centre, np.array([modes @ (matrix @ modes.T) for matrix in about.matrices]), about.loads @ modes.T
        )

    def multipliers(self, x: Array) -> Array:
        return np.c_[np.ones(len(x)), x - self.centre]

    def __call__(self, x: Array) -> Array:
        """Return the modes' coefficients."""
        blocks = np.array_split(self.multipliers(x), 1 + len(x) * self.matrices[0].size // NUMBERS_A_BLOCK)
        solved = [np.linalg.solve(np.tensordot(t, self.matrices, 1), (t @ self.loads)[..., None]) for t in blocks]
        return np.concatenate(solved)[..., 0]


@storable("reduced_system")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReducedSystem(ValidatedSurrogate):
    """`estimated_error` is the largest `error_estimate` at 256 draws of the inputs."""

    modes: int
    estimated_error: float
    projected: Projected = field(repr=False)
    readouts: Mapping[str, Array] = field(repr=False)
    residuals: Array = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        found = self.projected(x)
        return {name: restored(found @ own, np.shape(self[name].mean), False) for name, own in self.readouts.items()}

    def error_estimate(self, x: Any) -> Array:
        """Return the solution's relative error at some points, estimated from its residual without a full solve.

        It is |A0^-1 (b - A u)| / |u|, which would be exact if the matrix were A0, the one at the inputs' means.
        """
        return _estimated(self.projected, self.residuals, as_matrix(self.inputs, x))

    def headline(self) -> list[str]:
        estimate = f"its residual puts the solution's relative error at up to {self.estimated_error:.1e}"
        return [*super().headline(), f"The reduced system has {self.modes} modes, and {estimate}."]


@method
def reduced(
    source: Ensemble,
    /,
    *,
    outputs: Names = None,
    samples: Annotated[Count, Ge(2)] = 32,
    design: DesignName = "sobol",
    modes: Count | None = None,
    rtol: Probability = 1e-4,
) -> ReducedSystem:
    """Project a LinearSystem on the leading modes of some of its solutions. It suits changes of the matrix of any size.

    >>> system = uq.LinearSystem(np.eye(50), np.ones(50), matrices={"k": np.diag(np.linspace(0, 1, 50))})
    >>> fit = uq.reduced(uq.Ensemble(system, uq.Inputs(k=uq.Uniform(low=0, high=9))), samples=16)
    >>> fit.modes, fit["u"].validation_error < 0.01
    (5, True)

    Args:
        outputs: The outputs to give. By default, all.
        samples: How many solutions to find the modes from. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        modes: How many modes to keep, at most.
        rtol: Without `modes`, keep those whose singular values are above this share of the largest.
    """
    system, names = system_of(source, "reduced", outputs)
    about = system.about_the_mean(source.inputs)
    training = training_data(source, outputs=list({STATE: None} | dict.fromkeys(names)), samples=samples, design=design)
    (runs,) = training.parts

    def modes_of(states: Array) -> Array:
        _, sizes, shapes = np.linalg.svd(states, full_matrices=False)
        return shapes[: modes or max(np.count_nonzero(sizes > rtol * sizes[0]), 1)]

    def left_out(kept: Array, held: Array) -> Array:
        fewer = modes_of(runs.y[STATE][kept])
        return Projected.of(about, fewer)(runs.x[held]) @ fewer

    basis, states = modes_of(runs.y[STATE]), cross_validate(left_out, runs, STATE, folds=FOLDS)
    projected, readouts = Projected.of(about, basis), {name: system.read(name, basis) for name in names}

    def predict(x: Array) -> dict[str, Array]:
        found = projected(x)
        return {name: found @ own for name, own in readouts.items()}

    moments, fitted = sampled_moments(predict, source.inputs, MOMENT_SAMPLES), {}
    for name in names:
        held_out = replace(
            states, actual=system.read(name, states.actual), predicted=system.read(name, states.predicted)
        )
        fitted[name] = fitted_output(training, name, [held_out], *moments[name])
    # The residual is a sum of these vectors. Its length comes from their triangular factor, which loses no digits.
    pieces = [np.c_[load, -(matrix @ basis.T)] for matrix, load in zip(about.matrices, about.loads)]
    residuals = np.linalg.qr(about.solve(np.hstack(pieces)), mode="r")
    draws = source.inputs.from_unit(design_named("sobol").points(1, 0, ESTIMATED_POINTS, source.inputs.dimension))
    return ReducedSystem(
        **training.fields("reduced", fitted, *poor_fit_notes(fitted)),
        modes=len(basis),
        estimated_error=float(_estimated(projected, residuals, draws).max()),
        projected=projected,
        readouts=readouts,
        residuals=residuals,
    )


@checks(reduced)
def _check(source: Any, /, *, outputs: Names, samples: int, modes: int | None, **others: Any) -> Any:
    system_of(source, "reduced", outputs)
    if modes and modes > samples:
        raise StudyError(f"{samples} solutions cannot give modes = {modes}. Raise samples.")
    return {source.fidelities[-1:]: samples}


def _estimated(projected: Projected, residuals: Array, x: Array) -> Array:
    found = projected(x)
    weights = projected.multipliers(x)[:, :, None] * np.c_[np.ones(len(x)), found][:, None]
    sizes = np.linalg.norm(found, axis=1) + np.finfo(float).tiny
    return np.linalg.norm(weights.reshape(len(x), -1) @ residuals.T, axis=1) / sizes
