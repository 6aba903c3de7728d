"""Sobol indices in closed form: from the coefficients of a polynomial chaos, or the factors of a low-rank fit."""

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.method import chosen_names
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.blend_sums import factors_used
from neptune_uq.sensitivity.indices import SobolIndices
from neptune_uq.sensitivity.other_fits import FitError
from neptune_uq.sensitivity.ranking import ranked
from neptune_uq.sensitivity.redraws import Hybrids
from neptune_uq.surrogates.low_rank import LowRank
from neptune_uq.surrogates.stand_in import StandIn


def closed_forms(stand_in: StandIn, redraws: Hybrids) -> dict[str, SobolIndices]:
    """Return the indices of the outputs whose fit has a formula for the very quantity, under the very inputs."""
    fit, fit_error, found = stand_in.surrogate, FitError(stand_in, redraws), {}
    if fit is None or stand_in.inputs != fit.inputs:
        return {}
    for name in chosen_names(stand_in.outputs, fit.outputs):
        if stand_in.logs(name) == (name in getattr(fit, "logged", ())) and (known := _parts(fit, name, redraws)):
            reference, parts = known
            variance, error = parts.pop("variance"), stand_in.error(name)
            shares = {kind: reference.shares(each, variance) for kind, each in parts.items()}
            exact, variance = {kind: Bracketed(s, s, s) for kind, s in shares.items()}, reference.variance(variance)
            measures = fit_error.added(name, exact, variance)
            labels, shape = redraws.factors.labels, np.shape(fit[name].mean)
            found[name] = ranked(SobolIndices, labels, shape, {**measures, "variance": variance}, error)
    return found


def _parts(fit: Surrogate, name: str, redraws: Hybrids) -> tuple[Reference, dict[str, Array]] | None:
    if isinstance(fit, LowRank) and fit.inputs.independent:
        reference, products = fit.products(name)
        return reference, products.variance_parts(redraws.factors.columns, redraws.pairs)
    if (expansion := getattr(fit, "expansions", {}).get(name)) is None:
        return None
    reference = Reference(expansion.mean, float(np.abs(expansion.coefficients[1:]).max(initial=0) or 1))
    squares = np.square(expansion.coefficients[1:] / reference.unit)
    return reference, redraws.exact_parts(factors_used(expansion, redraws.factors.columns), squares)
