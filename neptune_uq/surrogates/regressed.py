"""What the surrogates that are plain regressions share: a fit for each part of the runs, and a held-out error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable
from neptune_uq.surrogates.scaling import Scaling
from neptune_uq.surrogates.training import Training, restored
from neptune_uq.surrogates.validation import (
    HELD_OUT_RUNS,
    ValidatedSurrogate,
    cross_validate,
    fitted_output,
    poor_fit_notes,
    sampled_moments,
)

Regression = Callable[[Array, Array], Any]
"""Takes scaled inputs and values of unit spread, and returns a dataclass that maps scaled inputs to such values."""

# Each fold and each of a field's components costs a fit, so both are few.
FOLDS = 8
MOST_COMPONENTS = 12
NEGLIGIBLE_VARIANCE = 1e-4
# With fewer runs, the surrogate is their mean.
FEWEST_TO_FIT = 8
MOMENT_SAMPLES = 2**13


@storable("regression_components")
@dataclass(frozen=True)
class Components:
    """A mean, plus a regression for each of a few principal components. A scalar has one."""

    mean: Array
    modes: Array
    fits: tuple[Any, ...]

    @classmethod
    def of(cls, regress: Regression, z: Array, y: Array) -> "Components":
        mean = y[0] + (y - y[0]).mean(axis=0)
        left, sizes, right = np.linalg.svd(y - mean, full_matrices=False)
        count = int(np.count_nonzero(sizes[:MOST_COMPONENTS] > np.sqrt(NEGLIGIBLE_VARIANCE) * sizes[0]))
        count, root = count if len(y) >= FEWEST_TO_FIT else 0, np.sqrt(len(y))
        fits = tuple(regress(z, root * scores) for scores in left.T[:count])
        return cls(mean, sizes[:count, None] / root * right[:count], fits)

    def __call__(self, z: Array) -> Array:
        return self.mean + np.array([fit(z) for fit in self.fits]).reshape(len(self.fits), len(z)).T @ self.modes


@storable("regression")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Regressed(ValidatedSurrogate):
    scaling: Scaling = field(repr=False)
    parts: Mapping[str, tuple[Any, ...]] = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        z = self.scaling(x)
        return {
            name: restored(np.sum([part(z) for part in parts], axis=0), np.shape(self[name].mean), name in self.logged)
            for name, parts in self.parts.items()
        }


def regressed(method: str, training: Training, regress: Regression, held: int = HELD_OUT_RUNS) -> dict[str, Any]:
    """Return the keywords of a Regressed surrogate, which is tested on at least `held` runs if it has them."""
    scaling = Scaling.of(training.inputs, max(training.parts, key=len).x)
    return fitted_by(method, training, partial(Components.of, regress), scaling, held)


def fitted_by(
    method: str,
    training: Training,
    fit: Regression,
    scaling: Scaling,
    held: int = HELD_OUT_RUNS,
    samples: int = MOMENT_SAMPLES,
) -> dict[str, Any]:
    """Return the same for a `fit` of an output's (runs, entries) as they are. Moments come from `samples` points."""
    parts, fitted = {}, {}
    for name in training.shapes:
        fits, held_out = [], []
        for part in training.parts:
            z, y = scaling(part.x), part.y[name]

            def predict(kept: Array, held: Array, z: Array = z, y: Array = y) -> Array:
                return fit(z[kept], y[kept])(z[held])

            held_out.append(cross_validate(predict, part, name, folds=FOLDS, enough=held))
            fits.append(fit(z, y))
        parts[name] = tuple(fits)

        def whole(x: Array, name: str = name) -> dict[str, Array]:
            return {name: training.restore(name, np.sum([part(scaling(x)) for part in parts[name]], axis=0))}

        moments = sampled_moments(whole, training.inputs, samples)[name]
        fitted[name] = fitted_output(training, name, held_out, *moments)
    return training.fields(method, fitted, *poor_fit_notes(fitted)) | {"scaling": scaling, "parts": parts}
