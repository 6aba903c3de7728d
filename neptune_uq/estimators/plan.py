"""A plan is all that tells one estimator from another: its terms, and its bias."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.fidelity import Group, group_label
from neptune_uq.estimators.convergence import Bias, Difference, remaining_bias
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.estimators.levels import LevelStatistics

LIMIT = "the fine-grid limit"


@dataclass(frozen=True, eq=False)
class Term:
    """Fidelities that are run on the same inputs. `weights` has one for each, or a table of those by output."""

    fidelities: Group
    weights: Sequence[float] | Mapping[str, Sequence[float]]

    @classmethod
    def step(cls, fidelities: Group) -> "Term":
        """Return the term of one fidelity, or of the second of two less the first."""
        return cls(fidelities, (-1.0, 1.0)[-len(fidelities) :])

    @property
    def label(self) -> str:
        return group_label(self.fidelities)

    def weights_for(self, output: str) -> Sequence[float]:
        """Any output's weights are unbiased for another, so one that has none borrows the first's."""
        if isinstance(self.weights, Mapping):
            return self.weights.get(output, next(iter(self.weights.values())))
        return self.weights


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A sum of terms, cheapest first, and what it estimates: a fidelity, or the LIMIT of a ladder.

    The last `ladder` terms are differences between successive refinements, from which rates and the bias are read.
    `links` are what the surrogate fits, if not the terms: each brings in one fidelity, as its last. `size` fixes the
    number of runs, and `pilot` too, in a plan that only serves to choose the next.
    `notes` say what was chosen, and `chosen` names the estimator.
    """

    terms: tuple[Term, ...]
    target: str
    ladder: int = 0
    links: tuple[Term, ...] = ()
    size: int | None = None
    pilot: int = 0
    notes: tuple[str, ...] = ()
    chosen: str = ""

    def probes(self, output: str, entries: slice, first: GroupValues) -> list[GroupValues]:
        """Return groups that are not in the sum, whose scores `bias` needs. `first` holds the first term's values."""
        return []

    def bias(self, differences: Sequence[Difference], probes: Sequence[LevelStatistics], one_sided: bool) -> Bias:
        """Return the bias of a mean score, from what each term shows. If `one_sided`, their signs count too."""
        if self.target != LIMIT:
            return Bias.of(np.zeros((2, 1)))
        return remaining_bias(differences[-self.ladder :], one_sided)

    def remedy_for_bias(self, bias: float) -> str:
        return (
            f"The bias beyond {self.terms[-1].fidelities[-1].label} is about {bias:.2g}. "
            "Add a finer fidelity, loosen the tolerance, or set extrapolate = false"
        )
