"""Standardised regression, and plain and partial correlations, of the values and of their ranks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.core.samples import MultiSamples
from neptune_uq.designs import DesignName
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.ranking import ByInput, Intervals, Ranked, Ranking, constant_notes, ranked
from neptune_uq.sensitivity.regression import Regressors, weighted_ranks
from neptune_uq.sensitivity.sets import direct_model
from neptune_uq.sources.source import AnySource, Source
from neptune_uq.surrogates.training import Transform, training_data

# Below this share of the ranks' variance, the output is not monotone enough for the coefficients to rank by.
ENOUGH_EXPLAINED = 0.5
# The usual least for a regression whose coefficients are to be read.
RUNS_A_COLUMN = 5
# Fractions that sum to 1, printed to three decimals, miss that sum by less than this share of their variance.
COLLINEAR = 1e-4
ON_SURROGATE = 4096


@dataclass(frozen=True, kw_only=True)
class RegressionCoefficients(Ranked):
    """Each measure of the ranks, then of the values. `variance_explained` is adjusted for the number of inputs."""

    ranked_by: ClassVar[str] = "rank_coefficient"

    rank_coefficient: ByInput
    rank_coefficient_interval: Intervals
    rank_correlation: ByInput
    rank_partial_correlation: ByInput
    rank_variance_explained: Any
    coefficient: ByInput
    correlation: ByInput
    partial_correlation: ByInput
    variance_explained: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionResult(Ranking):
    title: ClassVar[str] = "Rank regression"
    headings: ClassVar[Mapping[str, str]] = {
        "rank_coefficient": "rank coefficient",
        "rank_correlation": "Spearman",
        "rank_partial_correlation": "partial, ranks",
        "coefficient": "coefficient",
        "correlation": "Pearson",
        "partial_correlation": "partial",
    }
    drawn: ClassVar[tuple[str, ...]] = ("rank_coefficient", "rank_partial_correlation")

    def _axis(self, name: str) -> str:
        return "standardised coefficient"

    def _cell(self, value: Any) -> Any:
        return super()._cell(tuple(np.round(value, 3).tolist()) if isinstance(value, tuple) else round(value, 3))

    def _sentence(self, name: str, output: Any) -> str:
        share = output.whole.rank_variance_explained
        if output.reliable:
            return super()._sentence(name, output) + f" The ranks explain {share:.0%}." * bool(output.ranking)
        amount = f"only {share:.0%}" if share >= 0.05 else "nothing"
        return f"Rank regression explains {amount} of {self.subject(name)}, so it cannot rank the inputs. Use sobol."


@method
def rank_regression(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "lhs",
    transform: Transform = None,
    seed: int | None = None,
) -> RegressionResult:
    """Rank inputs by their monotone effect, from any runs, and say how much of the variance that explains.

    An input with labels has no sign: its measures are those of all its labels together.

    Args:
        outputs: The outputs to analyse. By default, all.
        samples: How many runs to make of a model, or to take from those stored.
        design: How the inputs of new runs are drawn.
        transform: "log" takes the logarithm of each output for the plain measures; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.

    Example:
        >>> unit, model = uq.Uniform(low=0, high=1), uq.Model(lambda x: {"y": x["a"] + 2 * x["b"]}, vectorized=True)
        >>> found = uq.rank_regression(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)), samples=1000)["y"]
        >>> round(found.coefficient["b"] / found.coefficient["a"], 2), found.ranking
        (2.0, ('b', 'a'))
    """
    given, notes = Source.of(source, seed), []
    runs = given.runs(samples or (ON_SURROGATE if given.surrogate else None), design)
    if isinstance(runs, MultiSamples):
        enough = [f for f in runs.fidelities if len(runs.at(f)) >= RUNS_A_COLUMN * runs.inputs.dimension]
        fidelity = (enough or runs.fidelities[:1])[-1]
        runs, notes = runs.at(fidelity), [f"The runs are those at {fidelity.label}, the finest that has enough."]
    training = training_data(given, outputs=outputs, transform=transform, runs=runs)
    part, columns = training.parts[0], training.inputs.columns
    weights, labelled = part.weights, training.inputs.labelled
    plain = Regressors.of(part.x, labelled, weights)
    _require_enough(plain, columns)
    found, ranks = {}, Regressors.of(np.where(labelled, part.x, weighted_ranks(part.x, weights)), labelled, weights)
    for name, y in part.y.items():
        reference = Reference.of(y)
        y = reference.measure(y)
        variances = np.average(np.square(y - np.average(y, axis=0, weights=weights)), axis=0, weights=weights)
        variances = np.where(reference.varies(variances), variances, 0)
        measures = {f"rank_{k}": v for k, v in ranks.measures(weighted_ranks(y, weights), variances).items()}
        measures |= {k: v.value if isinstance(v, Bracketed) else v for k, v in plain.measures(y, variances).items()}
        output = ranked(RegressionCoefficients, columns, training.shapes[name], measures, without=runs.inputs.unused)
        found[name] = replace(output, reliable=not output.whole.rank_variance_explained < ENOUGH_EXPLAINED)
    return RegressionResult(
        method="rank_regression",
        outputs=found,
        logged=training.logged,
        notes=(*notes, *training.notes, *constant_notes(found)),
        declared_outputs=training.declared,
        **training.usage(),
    )


@checks(rank_regression)
def _check(source: Any, /, *, samples: int | None, **others: Any) -> Any:
    if (model := direct_model(source)) is None:
        return None
    if (samples or 0) < (fewest := model.inputs.dimension + 3):
        raise StudyError(f"samples must be given, and {fewest} or more. Or work from an earlier step, or a table.")
    return {model.fidelities[-1:]: samples}


def _require_enough(regressors: Regressors, columns: list[str]) -> None:
    if regressors.dof < 2:
        runs, worth = len(regressors.weights), regressors.draws
        weighted = f", worth {worth:.0f} with their weights," * (worth < runs - 0.5)
        fewest = len(regressors.owner) + 3
        raise StudyError(f"{runs} runs{weighted} are too few for {len(columns)} inputs. It takes at least {fewest}.")
    if tied := regressors.tied(COLLINEAR):
        raise StudyError(
            f"a weighted sum of {listing(columns[k] for k in tied)} is constant, so a regression cannot tell their "
            "effects apart. Leave one of them out of the inputs."
        )
