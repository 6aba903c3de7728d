"""The statistics that can be estimated, as users name them, and their estimates."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.estimators import scores
from neptune_uq.estimators.distribution import EmpiricalDistribution

FORMS = (
    *("mean", "variance", "std", "mean + 2 std", "probability > 5", "probability < 5"),
    *("quantile 0.95", "cvar 0.95", "cdf", "cdf 1 2 5", "density"),
)
COMPARISONS = {">": scores.Above, ">=": scores.AtLeast, "<": scores.Below, "<=": scores.AtMost}


@dataclass(frozen=True)
class Statistic:
    """A kind of score, and its numbers. A `curve` has knots, and suits only a scalar."""

    label: str
    kind: type[scores.Score]
    arguments: tuple[float, ...] = ()
    curve: bool = False

    def score(self, distribution: EmpiricalDistribution) -> scores.Score:
        return self.kind(distribution, *self.arguments)


MEAN = Statistic("mean", scores.Score)
STD = Statistic("std", scores.Std)
VARIANCE = Statistic("variance", scores.Variance)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A value and its 95% interval, whose half-width is the sum of the three errors. `at` holds a curve's knots.

    A spread, a quantile or a cvar has a lopsided interval, and the errors are then those of its longer side. With too
    few runs to give an interval, the sampling error is infinite.
    """

    value: Any
    interval: tuple[Any, Any]
    sampling_error: Any
    bias: Any = 0.0
    failure_error: Any = 0.0
    at: Array | None = None

    @property
    def error(self) -> Any:
        """The whole half-width."""
        return self.sampling_error + self.bias + self.failure_error

    @classmethod
    def of(
        cls,
        statistic: Statistic,
        knots: Array | None,
        shape: tuple[int, ...],
        value: Array,
        sides: tuple[Array, Array],
        *errors: Array,
    ) -> "Estimate":
        """Return the estimate with a value and a sampling error, bias and failure error for each column.

        `sides` are the shares of the sampling error that lie below and above the value.
        """
        shape = shape if knots is None else knots.shape
        below, above = (errors[0] * np.where(np.isinf(errors[0]), 1, side) + sum(errors[1:]) for side in sides)
        ends = value, value - below, value + above
        flat = [*(np.clip(end, *statistic.kind.bounds) for end in ends), *errors]
        value, low, high, *errors = (column.reshape(shape) if shape else column.item() for column in flat)  # type: ignore[assignment]
        parts = dict(zip(("sampling_error", "bias", "failure_error"), errors))
        return cls(value=value, interval=(low, high), at=knots, **parts)


def statistic_named(text: str) -> Statistic:
    """Return the statistic that text such as "quantile 0.95" names.

    >>> statistic_named("Mean - 2 std").arguments
    (-2.0,)
    """
    words = " ".join(re.sub(r"[(),*]", " ", text.lower()).split())
    label = " ".join(text.split())
    if plain := {"mean": MEAN, "std": STD, "variance": VARIANCE}.get(words):
        return plain
    if found := re.fullmatch(r"mean ?([+-]) ?(\S*?) ?std", words):
        return Statistic(label, scores.MeanPlusStd, _numbers(text, found[1] + (found[2] or "1")))
    if found := re.fullmatch(r"probability ?([<>]=?) ?(\S+)", words):
        return Statistic(label, COMPARISONS[found[1]], _numbers(text, found[2]))
    if found := re.fullmatch(r"(quantile|cvar) (\S+)", words):
        (level,) = _numbers(text, found[2])
        if not 0 < level < 1:
            raise StudyError(f'statistic "{text}": the level must lie between 0 and 1, as in "{found[1]} 0.95".')
        kind = scores.Quantile if found[1] == "quantile" else scores.Cvar
        return Statistic(label, kind, (level,))
    if found := re.fullmatch(r"(cdf|density)( .+)?", words):
        curve = scores.Cdf if found[1] == "cdf" else scores.Density
        return Statistic(found[1], curve, _numbers(text, found[2] or ""), curve=True)
    forms = listing(f'"{form}"' for form in FORMS)
    raise StudyError(f'unknown statistic "{text}". The forms, with numbers of your choice, are {forms}.')


def _numbers(text: str, words: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(word) for word in words.split())
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise StudyError(f'statistic "{text}": "{words.strip()}" stands where finite numbers are needed.')
    return numbers
