"""Screening: fixing the inputs that do not matter, so that a later step has fewer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.sensitivity.ranking import Ranking

NEGLIGIBLE = 0.01
# Many small effects add up: together, the fixed inputs may reach this many thresholds and no more.
JOINT_ALLOWANCE = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Screen(Ranking):
    """A ranking by total effects, interactions included. Only such a one can show that an input does not matter."""

    def _totals(self, output: Any) -> Mapping[str, float]:
        return output.total

    def negligible(self, threshold: float = NEGLIGIBLE) -> list[str]:
        """Return the inputs whose total index is below `threshold` for every output, least important first."""
        if not 0 < threshold < 1:
            raise StudyError(f"threshold = {threshold} must be a share of the variance, between 0 and 1.")
        if poor := [name for name, output in self.outputs.items() if not output.reliable]:
            raise StudyError(
                f"the surrogate of {poor[0]} is too poor to screen by: it may have missed an input that matters. "
                "Fit it to more runs, or leave that output out of the ranking."
            )
        totals = [self._totals(output.whole) for output in self.outputs.values() if output.ranking]
        if not totals:
            raise StudyError("every output of the ranking is constant, so it cannot tell which inputs matter.")
        labels = list(self.members)
        shares = np.array([[total[label] for total in totals] for label in labels])
        order = np.argsort(shares.max(axis=1), kind="stable")
        small = (shares[order] < threshold) & (shares[order].cumsum(axis=0) < JOINT_ALLOWANCE * threshold)
        return [name for factor in order[small.all(axis=1)] for name in self.members[labels[factor]]]

    def screened(self, inputs: Inputs, threshold: float = NEGLIGIBLE) -> Inputs:
        """Return `inputs` with the negligible ones fixed at their medians."""
        names = [name for name in self.negligible(threshold) if name in inputs.uncertain]
        medians = inputs.unpack(inputs.median())
        return inputs.replace(**{name: np.asarray(medians[name])[:1].tolist()[0] for name in names})
