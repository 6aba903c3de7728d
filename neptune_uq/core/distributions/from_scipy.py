"""Any distribution of scipy.stats, by name."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.discrete import MAX_ATOMS, as_whole
from neptune_uq.core.distributions.family import Truncatable, frozen
from neptune_uq.core.errors import StudyError, listing, unknown

PREFIX = "scipy."
# Each is a hundredth of the last, so that the gaps between their quantiles give a tail's power.
FAR_TAIL = np.array([1e-6, 1e-8, 1e-10, 1e-12])


@functools.cache
def scipy_families() -> dict[str, Any]:
    from scipy import stats

    return {
        name: kind for name, kind in vars(stats).items() if isinstance(kind, stats.rv_continuous | stats.rv_discrete)
    }


def parameter_names(family: str) -> list[str]:
    """Return a family's parameters, in scipy's order."""
    kind = scipy_families()[family]
    return [*(kind.shapes or "").replace(",", " ").split(), "loc", *["scale"] * hasattr(kind, "pdf")]


@dataclass(frozen=True, kw_only=True)
class Scipy(Truncatable):
    """The scipy.stats distribution `family`, with `parameters` under scipy's names. `low` and `high` truncate it.

    >>> uq.Scipy(family="rayleigh", parameters={"scale": 1}).ppf(np.array([0.5])).round(3).tolist()
    [1.177]
    """

    name = "scipy"
    family: str
    parameters: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.family not in scipy_families():
            raise unknown("scipy.stats distribution", self.family, scipy_families())
        names = parameter_names(self.family)
        for name in self.parameters:
            if name not in names:
                raise unknown("key", name, [*names, "low", "high", "unit", "size"])
        if missing := [name for name in names[: names.index("loc")] if name not in self.parameters]:
            raise StudyError(f"{listing(missing)} must be given.")
        try:
            valid = all(map(math.isfinite, self._scipy.ppf([0.25, 0.75])))
        except (ArithmeticError, RuntimeError, TypeError, ValueError):
            valid = False
        if not valid:
            given = listing(f"{name} = {value}" for name, value in self.parameters.items())
            raise StudyError(f"{given} do not make a distribution. See the help for scipy.stats.{self.family}.")
        super().__post_init__()

    @classmethod
    def of(cls, given: Any) -> "Scipy":
        """Return the distribution that `scipy.stats.rayleigh(scale=2)` and the like stand for."""
        if given.dist.name not in scipy_families():
            raise StudyError("only scipy.stats' own families can be stored. Describe this one by Quantiles.")
        parameters = dict(zip(parameter_names(given.dist.name), given.args)) | given.kwds
        if any(np.ndim(value) for value in parameters.values()):
            raise StudyError("its parameters must be single numbers.")
        return cls(family=given.dist.name, parameters={name: float(value) for name, value in parameters.items()})

    @property
    def _scipy(self) -> Any:
        return frozen(self.family, **self.parameters)

    @property
    def discrete(self) -> bool:
        return not hasattr(self._scipy, "pdf")

    @property
    def finite_moments(self) -> float:
        least = math.inf
        for above, end in ((False, self.low), (True, self.high)):
            # scipy finds a count's far quantiles by summing up to them, which a heavy tail makes endless.
            if math.isinf(end) and not self.discrete:
                # A tail that falls as x^-a has quantiles whose steps grow by 100^(1/a) for each factor of 100.
                with np.errstate(all="ignore"):
                    rates = np.diff(np.log(np.abs(np.diff(self._quantile(FAR_TAIL, above))))) / math.log(100)
                if rates.min() > 0.01 and np.ptp(rates) < 0.01 * rates.min():
                    least = min(least, round(1 / float(rates[-1]), 2))
        return least

    def _ends(self) -> Array:
        # Truncation keeps a count that equals `low`.
        return super()._ends() - (1e-6, 0) if self.discrete else super()._ends()

    def to_unit(self, x: Array) -> Array:
        return (self.cdf(x) + self.cdf(x - 1)) / 2 if self.discrete else self.cdf(x)

    def atoms(self) -> tuple[Array, Array]:
        if not self.discrete:
            return super().atoms()
        first, last = self.ppf(np.array([1e-14, 1 - 1e-14]))
        if not last - first < MAX_ATOMS:
            raise StudyError(f"this method lists the values of {self.family}, and they are too many. Give it a `high`.")
        values = np.arange(first, last + 1)
        weights = self._scipy.pmf(values)
        return values[weights > 0], weights[weights > 0] / weights.sum()

    def decode(self, x: Array) -> Any:
        return as_whole(x) if self.discrete and self.parameters.get("loc", 0) % 1 == 0 else x
