"""A low-rank approximation: a sum of products of one-input polynomials, whose size grows as the inputs do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import Le

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.products import Products, from_logarithm, refined, with_another
from neptune_uq.numerics.shares import Reference
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.encoding import Encoding
from neptune_uq.surrogates.regressed import Components, Regressed, fitted_by
from neptune_uq.surrogates.scaling import Scaling
from neptune_uq.surrogates.training import Transform, check_samples, training_data
from neptune_uq.surrogates.validation import folds_of, shaped

# What held-out runs choose among. Each choice costs a fit, so the higher degrees are spaced out.
DEGREES, MOST_RANK = (1, 2, 3, 4, 6, 8, 11, 15), 10
# A step takes time as the square of the coefficients. Past two for three runs, a fit follows its runs and nothing else.
MOST_COEFFICIENTS, COEFFICIENTS_A_RUN = 500, 2 / 3
# The search holds out one run in this many, and goes on while it gains a tenth of the squared error.
SEARCH_FOLDS, GAIN = 5, 0.9
EXACT = 1e-20


@storable("low_rank_fit")
@dataclass(frozen=True, eq=False)
class LowRankFit:
    encoding: Encoding
    constant: Array
    factors: Array

    def __call__(self, x: Array) -> Array:
        products = Products(self.constant, self.factors, np.ones((len(self.factors), 1)))
        return products(_table(self.encoding, x, self.factors.shape[2] - 1))[:, 0]


@storable("low_rank")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LowRank(Regressed):
    """`rank` and `degree` are each output's largest, over its levels and its principal components."""

    rank: Mapping[str, int]
    degree: Mapping[str, int]

    def products(self, name: str) -> tuple[Reference, Products]:
        """Return an output, on its fitted scale, as one sum over all the columns, and what it is measured from."""
        parts: Sequence[Components] = self.parts[name]
        fits = [(fit, mode) for part in parts for fit, mode in zip(part.fits, part.modes)]
        centre = np.sum([part.mean for part in parts], axis=0)
        unit = float(max((np.abs(mode).max() for _, mode in fits), default=1))
        factors = np.zeros((sum(len(fit.factors) for fit, _ in fits), self.inputs.dimension, self.degree[name] + 1))
        factors[..., 0], loadings = 1, list[Array]()
        for fit, mode in fits:
            rank, _, size = fit.factors.shape
            factors[len(loadings) : len(loadings) + rank, fit.encoding.columns, :size] = fit.factors
            loadings += [mode / unit] * rank
        constant = sum((fit.constant * mode / unit for fit, mode in fits), np.zeros(len(centre)))
        return Reference(centre, unit), Products(constant, factors, np.reshape(loadings, (-1, len(centre))))


@method
def low_rank(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    rank: Annotated[Count, Le(MOST_RANK)] | None = None,
    degree: Annotated[Count, Le(DEGREES[-1])] | None = None,
    transform: Transform = None,
    seed: int | None = None,
) -> LowRank:
    """Fit a sum of products of one-input polynomials. It suits many inputs that all act on each other, as factors do.

    Its moments and its Sobol indices follow exactly from the factors.

    >>> model = uq.Model(lambda x: {"y": x["a"].prod(axis=1)}, vectorized=True)
    >>> fit = uq.low_rank(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=2, size=8))), samples=100)
    >>> fit.rank["y"], round(fit["y"].mean, 6), round(fit["y"].std ** 2 / ((4 / 3) ** 8 - 1), 6)
    (1, 1.0, 1.0)

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        rank: The number of products. By default, held-out runs choose it.
        degree: The degree of each factor. By default, held-out runs choose it.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)
    regress = partial(fit_low_rank, Encoding.of(training.inputs, training.parts[0].x), rank=rank, degree=degree)
    keywords = fitted_by("low_rank", training, partial(Components.of, regress), Scaling.none(training.inputs))
    shapes = {name: [f.factors.shape for p in parts for f in p.fits] for name, parts in keywords["parts"].items()}
    sizes = {name: np.max([(0, 0, 1), *own], axis=0).tolist() for name, own in shapes.items()}
    fit = LowRank(**keywords, rank={n: s[0] for n, s in sizes.items()}, degree={n: s[2] - 1 for n, s in sizes.items()})
    return replace(fit, outputs={name: _with_exact_moments(fit, name) for name in fit.outputs})


checks(low_rank)(check_samples)


def fit_low_rank(
    encoding: Encoding, x: Array, y: Array, rank: int | None = None, degree: int | None = None
) -> LowRankFit:
    """Return the fit whose rank and degree do best on some held-out runs, refined on all of them."""
    held, trials = folds_of(x, SEARCH_FOLDS) == 0, list[tuple[float, Products]]()
    kept = held if held.all() else ~held
    affordable = min(COEFFICIENTS_A_RUN * kept.sum(), MOST_COEFFICIENTS) / len(encoding.columns)

    def tried(table: Array, *fits: Products) -> tuple[float, Products]:
        errors = [float(np.mean(np.square(y[held] - fit(table[:, held])[:, 0]))) for fit in fits]
        return min(errors), fits[np.argmin(errors)]

    for own in [degree] if degree else DEGREES:
        table, ranks = _table(encoding, x, own), rank or min(max(int(affordable / (own + 1)), 1), MOST_RANK)
        runs = table[:, kept], y[kept]
        fits = [tried(table, with_another(*runs, None), from_logarithm(*runs))]
        while len(fits) < ranks and (rank or not _stalled(fits)):
            fits.append(tried(table, with_another(*runs, fits[-1][1])))
        # Products that have found their shapes at a lower degree often lead further than a fresh start.
        earlier = [refined(*runs, fit) for _, fit in trials[-1:] if len(fit.factors) <= ranks]
        trials.append(tried(table, (fits[-1] if rank else _best(fits))[1], *earlier))
        if _stalled(trials) or own + 1 >= affordable:
            break
    fit = _best(trials)[1]
    fit = refined(_table(encoding, x, fit.factors.shape[2] - 1), y, fit)
    return LowRankFit(encoding, fit.constant, fit.factors)


def _best(trials: Sequence[tuple[float, Products]]) -> tuple[float, Products]:
    """Return the simplest fit that is about as good as any."""
    least = min(error for error, _ in trials)
    return next(trial for trial in trials if GAIN * trial[0] <= max(least, EXACT))


def _stalled(trials: Sequence[tuple[float, Products]]) -> bool:
    """Whether the last is exact, or the last two gained nothing. An even function gains nothing from an odd degree."""
    return trials[-1][0] < EXACT or not any(trial is _best(trials) for trial in trials[-2:])


def _table(encoding: Encoding, x: Array, degree: int) -> Array:
    basis, z = basis_of(encoding.inputs), encoding.variables(x)
    table = np.zeros((basis.dimension, len(x), degree + 1))
    for own, column, values in zip(table, basis.columns, z.T):
        highest = min(degree, column.polynomials.highest)
        own[:, : highest + 1] = column.polynomials.values((values - column.shift) / column.scale, highest)
    return table


def _with_exact_moments(fit: LowRank, name: str) -> Any:
    if name in fit.logged or not fit.inputs.independent:
        return fit[name]
    (centre, unit), products = fit.products(name)
    variance = products.variance_parts(np.zeros((0, fit.inputs.dimension), bool))["variance"]
    mean, std, shape = centre + unit * products.mean, unit * np.sqrt(np.maximum(variance, 0)), np.shape(fit[name].mean)
    return replace(fit[name], mean=shaped(mean, shape), std=shaped(std, shape))
