"""The statistics that can be estimated, as users name them, and their estimates."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.estimators import scores
from neptune_uq.estimators.law import Law, Part
from neptune_uq.numerics.intervals import Scatter, half_width
from neptune_uq.numerics.moments import Moments

FORMS = (
    *("mean", "variance", "std", "mean + 2 std", "probability > 5", "probability < 5"),
    *("quantile 0.95", "cvar 0.95", "cdf", "cdf 1 2 5", "density"),
)
COMPARISONS = {">": scores.Above, ">=": scores.AtLeast, "<": scores.Below, "<=": scores.AtMost}
# Fewer rows than these, in all or in a tail, give intervals that are too narrow.
ROWS_FOR_SPREAD = 128
ROWS_IN_TAIL = 20


@dataclass(frozen=True)
class Statistic:
    """`least` is the number of samples that its interval needs. A `curve` has knots, and suits only a scalar."""

    label: str
    kind: type[scores.Score]
    arguments: tuple[float, ...] = ()
    least: int = 0
    curve: bool = False

    def score(self, law: Law) -> scores.Score:
        return self.kind(law, *self.arguments)


MEAN = Statistic("mean", scores.Score)
STD = Statistic("std", scores.Std, least=ROWS_FOR_SPREAD)
VARIANCE = Statistic("variance", scores.Variance, least=ROWS_FOR_SPREAD)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A value and its 95% interval, whose half-width is the sum of the three errors. `at` holds a curve's knots."""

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
    def of(cls, score: scores.Score, shape: tuple[int, ...], value: Array, *errors: Array) -> "Estimate":
        """Return the estimate with a value and a sampling error, bias and failure error for each column."""
        shape = shape if score.knots is None else score.knots.shape
        flat = [*(np.clip(value + sign * sum(errors), *score.bounds) for sign in (0, -1, 1)), *errors]
        value, low, high, *errors = (column.reshape(shape) if shape else column.item() for column in flat)  # type: ignore[assignment]
        parts = dict(zip(("sampling_error", "bias", "failure_error"), errors))
        return cls(value=value, interval=(low, high), at=score.knots, **parts)


def statistic_named(text: str) -> Statistic:
    """Return the statistic that text such as "quantile 0.95" names."""
    words = " ".join(re.sub(r"[(),*]", " ", text.lower()).split())
    label = " ".join(text.split())
    if plain := {"mean": MEAN, "std": STD, "variance": VARIANCE}.get(words):
        return plain
    if found := re.fullmatch(r"mean ?([+-]) ?(\S*?) ?std", words):
        return Statistic(label, scores.MeanPlusStd, _numbers(text, found[1] + (found[2] or "1")), ROWS_FOR_SPREAD)
    if found := re.fullmatch(r"probability ?([<>]=?) ?(\S+)", words):
        return Statistic(label, COMPARISONS[found[1]], _numbers(text, found[2]), ROWS_FOR_SPREAD)
    if found := re.fullmatch(r"(quantile|cvar) (\S+)", words):
        (level,) = _numbers(text, found[2])
        if not 0 < level < 1:
            raise StudyError(f'statistic "{text}": the level must lie between 0 and 1, as in "{found[1]} 0.95".')
        kind = scores.Quantile if found[1] == "quantile" else scores.Cvar
        return Statistic(label, kind, (level,), round(ROWS_IN_TAIL / min(level, 1 - level)))
    if found := re.fullmatch(r"(cdf|density)( .+)?", words):
        curve = scores.Cdf if found[1] == "cdf" else scores.Density
        return Statistic(found[1], curve, _numbers(text, found[2] or ""), 2 * ROWS_FOR_SPREAD, curve=True)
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


def unseen_variance(jump: Array | float, moments: Moments, difference: bool) -> Array:
    """Return the variance to add to each row for jumps that did not happen to occur.

    On its own a group gets two of them, which gives the rule of three when none was seen. Level differences are many,
    and half a jump each is enough. The allowance fades as real jumps are seen.
    """
    allowance = (0.5 if difference else 2.0) * np.square(jump)
    return allowance * allowance / np.maximum(allowance + moments.m2 / 4, 1e-300) / max(moments.count, 1)


def estimate_of(values: Any, statistic: str | Statistic = "mean") -> Estimate:
    """Return a statistic of independent, finite (samples, ...) values, with its 95% interval."""
    values = np.asarray(values, dtype=float)
    if len(values) < 2:
        raise StudyError(f"a statistic with an interval needs at least 2 samples, not {len(values)}.")
    part = Part([None], [1.0], [values.reshape(len(values), -1)], len(values))
    return estimate_from(
        [part], statistic_named(statistic) if isinstance(statistic, str) else statistic, values.shape[1:]
    )


def estimate_from(parts: Sequence[Part], statistic: Statistic, shape: tuple[int, ...] = ()) -> Estimate:
    """Return a statistic of the sum of independent parts that are held whole, with no control variate."""
    law = Law(parts)
    for step in dict.fromkeys([MEAN, STD, statistic] if issubclass(statistic.kind, scores.Variance) else [statistic]):
        score, mean, scatters = step.score(law), np.zeros(1), list[Scatter]()
        for part in parts:
            each = [w * score.of(y, f, part) for w, y, f in zip(part.weights, part.members, part.fidelities)]
            moments = Moments.of(sum(each[1:], each[0]))
            unseen = unseen_variance(score.jump(part), moments, part.is_difference) / moments.count
            mean, scatters = mean + moments.mean, [*scatters, Scatter.of_mean(moments), Scatter(unseen, math.inf)]
        value, slope = score.finish(mean)
        law.known[step.label] = value
        law.known[f"variance of {step.label}"] = sum((scatter.variance for scatter in scatters[::2]), np.zeros(1))
    return Estimate.of(score, shape, value, slope * half_width(scatters))
