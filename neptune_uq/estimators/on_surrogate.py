"""Estimates whose source is a surrogate. However often that is sampled, its own error remains, as their bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.inputs import Inputs
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.estimators.convergence import Bias, Difference
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.estimators.levels import LevelStatistics
from neptune_uq.estimators.plan import Plan
from neptune_uq.numerics.intervals import MeanUncertainty, half_width


@dataclass(frozen=True, kw_only=True)
class OnSurrogate(Plan):
    """`as_fitted` says that the inputs are those that the surrogate's held-out runs were drawn from."""

    surrogate: Surrogate
    as_fitted: bool

    def probes(self, output: str, entries: slice, first: GroupValues) -> list[GroupValues]:
        """Return each part's held-out runs beside their predictions."""
        found, parts = [], [part for part in self.surrogate[output].held_out if len(part.actual) > 1]
        for part in parts:
            predicted, actual = part.predicted[:, entries], part.actual[:, entries]
            if len(self.surrogate[output].held_out) > 1:
                # A difference between levels has no place in the output's range, so its errors are tried at draws.
                draws, errors = np.resize(first.head.members[0], actual.shape), actual - predicted
                logged = output in getattr(self.surrogate, "logged", ())
                predicted, actual = draws, draws * np.exp(errors) if logged else draws + errors
            weights = np.ones(len(actual)) if part.weights is None else part.weights
            found.append(GroupValues([predicted, actual], (-1.0, 1.0), weights / weights.sum()))
        return found

    def bias(self, differences: Sequence[Difference], probes: Sequence[LevelStatistics], one_sided: bool) -> Bias:
        """Return the far end of the interval for what the surrogate misses, on average, of the mean score."""
        if not probes:
            return Bias(np.array([np.inf]), np.array([np.inf]), np.zeros(1))
        if self.as_fitted:
            bias = np.abs(sum(probe.mean for probe in probes)) + half_width([probe.uncertainty for probe in probes])
        else:
            # Under other inputs its errors need not cancel, so they count as if they were all one error.
            bias = half_width([MeanUncertainty(p.mean**2 + p.variance, p.uncertainty.dof) for p in probes])
        return Bias.of(np.array([bias, bias]))

    def remedy_for_bias(self, bias: float) -> str:
        return f"The surrogate's own error adds {bias:.2g}. Fit it to more runs, or make the model itself the source"


def with_its_error(plan: Plan, surrogate: Surrogate, inputs: Inputs) -> Plan:
    """Return the plan of sampling a surrogate, with its held-out error in the interval."""
    note = "The source is a surrogate. What it may miss of the true model, judged by its held-out runs, is the bias."
    return OnSurrogate(
        terms=plan.terms,
        target="the model behind the surrogate",
        size=plan.size,
        notes=(note,),
        surrogate=surrogate,
        as_fitted=inputs == surrogate.inputs,
    )
