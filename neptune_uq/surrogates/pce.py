"""Polynomial chaos by regression, or by projection on a quadrature rule."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.numerics.basis import Basis, basis_of
from neptune_uq.numerics.candidates import Candidates
from neptune_uq.numerics.expansion import Expansion, added
from neptune_uq.numerics.index_sets import degree_set, degree_set_size
from neptune_uq.numerics.polynomials import HIGHEST_DEGREE
from neptune_uq.numerics.regression import REGRESSIONS
from neptune_uq.numerics.shares import ROUND_OFF
from neptune_uq.numerics.sparse_fit import fit_entries, fit_sparse
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.chaos import PolynomialChaos, chaos_fields, chaos_output
from neptune_uq.surrogates.training import Part, Transform, check_samples, training_data
from neptune_uq.surrogates.validation import HeldOut, cross_validate, poor_fit_notes, variance_of

# A basis is refused before it fills the memory. The largest matrix takes 1.6 GB.
MAX_TERMS = 1_000_000
MAX_INDEX_ENTRIES = 100_000_000
MAX_MATRIX_ENTRIES = 200_000_000
# The search for a dense solver's degree goes no further than this.
MOST_SEARCHED_TERMS = 2000
FOLDS = 10

Fit = Callable[[Array, Array, Array, Expansion | None], Expansion]
"""Takes the basis's variables, the values, their importance weights, and an earlier fit to start from."""


@method
def pce(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    degree: Annotated[int, Ge(0), Le(HIGHEST_DEGREE)] | None = None,
    q_norm: Annotated[float, Gt(0), Le(1)] = 1.0,
    interactions: Count | None = None,
    solver: Literal["pursuit", "least_squares", "ridge", "lasso", "threshold", "best_subset", "quadrature"] = "pursuit",
    transform: Transform = None,
    seed: int | None = None,
) -> PolynomialChaos:
    """Fit a sparse polynomial chaos expansion, whose coefficients give moments and Sobol indices.

    Each input gets the polynomials that are orthonormal for its distribution. From an estimator's samples, each
    level's difference is fitted and the coefficients are added.

    >>> model = uq.Model(lambda x: {"y": x["a"] * x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.pce(uq.Ensemble(model, inputs), samples=30)
    >>> round(fit["y"].mean, 6), round(fit["y"].std ** 2 * 9, 6)
    (2.0, 28.0)

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        degree: The highest total degree of the candidate terms. By default the basis adapts to the data.
        q_norm: Below 1, thins out the candidates that mix several inputs.
        interactions: The most inputs in one term.
        solver: "pursuit" is matching pursuit that also drops terms; "threshold" is sequentially thresholded least
            squares. "quadrature" runs the model on a Gauss grid for `degree`, and takes no `samples`.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    if solver == "quadrature":
        from neptune_uq.surrogates.sparse_grid import projected

        assert degree is not None
        return projected(source, outputs, degree, transform, seed)
    shape = (q_norm, interactions)
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)
    # Dependent inputs have orthonormal polynomials only in their independent scores, but a model is often simpler in
    # the inputs themselves: fractions that sum to one have no third score at all.
    bases = [basis_of(inputs) for inputs in dict.fromkeys([training.inputs, training.inputs.replace(correlation=[])])]
    expansions, fitted = {}, {}
    for name in training.shapes:
        trials = [[_fit_part(basis, part, name, solver, degree, shape) for part in training.parts] for basis in bases]
        exact = ROUND_OFF**2 * variance_of(training.parts[0].y[name], None)
        pieces = min(trials, key=lambda trial: max(np.nansum([held.mean_square for _, held in trial]), exact))
        expansions[name] = added([expansion for expansion, _ in pieces])
        fitted[name] = chaos_output(training, name, expansions[name], [held_out for _, held_out in pieces])
    return PolynomialChaos(**training.fields("pce", fitted, *poor_fit_notes(fitted)), **chaos_fields(expansions))


@checks(pce)
def _check(source: Any, /, *, samples: int | None, degree: int | None, solver: str, **others: Any) -> None:
    shape = others["q_norm"], others["interactions"]
    if solver == "quadrature":
        if samples is not None or degree is None:
            raise StudyError('solver = "quadrature" chooses its own points, so give degree and no samples.')
        return
    if degree is None and solver == "pursuit" and shape != (1, None):
        raise StudyError("q_norm and interactions shape the candidates of a given degree, so give degree too.")
    if degree is not None and hasattr(source, "inputs"):
        _candidates(tuple(basis_of(source.inputs).highest.tolist()), degree, *shape)
    check_samples(source, samples=samples)


def _fit_part(
    basis: Basis, part: Part, name: str, solver: str, degree: int | None, shape: tuple[float, int | None]
) -> tuple[Expansion, HeldOut]:
    """Return the fit to all of a part's runs, and how fits to most of them predict the rest."""
    y, limits, latest = part.y[name], tuple(basis.highest.tolist()), list[Expansion | None]([None])
    z, weights = basis.checked_variables(part.x), part.weights

    def validated(fit: Fit) -> HeldOut:
        def predict(kept: IntArray, held: IntArray) -> Array:
            # Not from another fold's fit, which has seen these rows.
            latest[0] = found = fit(z[kept], y[kept], weights[kept], None)
            return found.values(z[held])

        return cross_validate(predict, part, name, folds=FOLDS)

    if solver == "pursuit":
        candidates = None if degree is None else _candidates(limits, degree, *shape)

        def pursue(z: Array, y: Array, weights: Array, start: Expansion | None) -> Expansion:
            return fit_sparse(basis, z, y, weights=weights, candidates=candidates, start=start)

        held_out = validated(pursue)
        return pursue(z, y, weights, latest[0]), held_out
    trials: list[tuple[Fit, HeldOut]] = []
    for trial in range(HIGHEST_DEGREE) if degree is None else [degree]:
        count = degree_set_size(limits, trial, *shape)
        too_many = solver == "least_squares" and count > 0.9 * len(z) - 1
        if degree is None and trials and (too_many or count > min(MOST_SEARCHED_TERMS, 5 * len(z))):
            break
        if solver == "least_squares" and count > len(z):
            raise StudyError(
                f"degree {degree} has {count:,} terms, and least squares needs more runs than that, not {len(z):,}. "
                "Leave solver out, and the terms that matter are selected."
            )
        fit: Fit = partial(_regressed, basis, _candidates(limits, trial, *shape), REGRESSIONS[solver])
        trials.append((fit, validated(fit)))
        errors = [held_out.mean_square for _, held_out in trials]
        # An even or an odd function gains nothing from every other degree.
        if len(errors) - np.argmin(errors) > 3 or errors[-1] <= 1e-24 * y.var(axis=0).sum():
            break
    fit, held_out = min(trials, key=lambda trial: trial[1].mean_square)
    return fit(z, y, weights, None), held_out


@lru_cache(maxsize=8)
def _candidates(limits: tuple[int, ...], degree: int, q_norm: float, interactions: int | None) -> Candidates:
    count = degree_set_size(limits, degree, q_norm, interactions)
    if count > (most := min(MAX_TERMS, MAX_INDEX_ENTRIES // max(len(limits), 1))):
        raise StudyError(
            f"degree {degree} in {len(limits)} inputs has {count:,} terms, and the limit is {most:,}. "
            "Leave degree out, so that the basis adapts, or lower it, q_norm or interactions."
        )
    return Candidates.sorted(degree_set(limits, degree, q_norm, interactions))


def _regressed(
    basis: Basis,
    terms: Candidates,
    regress: Callable[[Array, Array], Array],
    z: Array,
    y: Array,
    weights: Array,
    start: object,
) -> Expansion:
    """The dense solvers take no weights. Their fit is then closest where the runs are densest, and no less valid."""
    if len(z) * len(terms) > MAX_MATRIX_ENTRIES or (regress is REGRESSIONS["best_subset"] and len(terms) > 5000):
        raise StudyError(f"{len(z):,} runs by {len(terms):,} terms is too large for this solver. Leave solver out.")
    matrix = terms.matrix(basis.recurrences, z)

    def fit_scalar(values: Array, resolution: float) -> tuple[IntArray, Array, float]:
        coefficients = regress(matrix, values) if len(terms) > 1 else np.array([values.mean()])
        kept = np.abs(coefficients) > resolution
        kept[0] = True
        return terms.indices[kept], coefficients[kept], float(np.square(values - matrix @ coefficients).mean())

    return fit_entries(basis, y, fit_scalar)
