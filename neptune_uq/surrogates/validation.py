"""How well a surrogate predicts runs that it was not fitted to, and how every surrogate shows that."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.display import Chart, Series, Table, labelled, positions_along, span_text
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.core.rounding import rounded_to_interval
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.designs.sequences import Sobol
from neptune_uq.designs.tails import SURROGATE_REACH, weights_of, widened
from neptune_uq.surrogates.training import Part, Training

# A fit with this error leaves a tenth of the variance unexplained, which is as much as a mid-ranking input has.
POOR_ERROR = 0.3
# A few runs hold most of a fit's squared error. With 20 held out, the stated error is half the true one in 1 fit of 6.
HELD_OUT_RUNS = 200
# Each two Sobol points mirror one another, and each four balance, in every input. A fit to three of them has as good
# as seen the fourth, so they are held out together. One at a time, the error in 100 inputs looked half what it was.
BALANCED_RUNS = 4
FEWEST_BLOCKS = 6
MOST_POINTS_DRAWN = 1500
MOMENT_SAMPLES = 2**15
FIRST_MOMENT_BLOCK = 32
MOMENT_ENTRIES = 2**18


@storable("held_out")
@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Runs, (runs, entries), beside their prediction by a fit that never saw them.

    `label` names a multilevel part. `weights` are the runs' importance weights, if they have any. For a
    difference between levels, `coarser_miss` is the coarser level's value less its own held-out prediction. `x` holds
    the runs' inputs, if they are draws from those of the fit.
    """

    actual: Array
    predicted: Array
    label: str = ""
    weights: Array | None = None
    coarser_miss: Array | None = None
    x: Array | None = None

    @property
    def mean_square(self) -> float:
        """The squared error, summed over a field's entries. It is NaN if no run could be spared."""
        squares = np.square(self.predicted - self.actual).sum(axis=1)
        return float(np.average(squares, weights=self.weights)) if len(squares) else math.nan


@storable("fitted_output")
@dataclass(frozen=True, kw_only=True)
class FittedOutput:
    """One output of a surrogate. `mean` and `std` are over the inputs' distribution, and are arrays for a field.

    `validation_error` is the held-out RMS error over the standard deviation, both pooled over a field's entries.
    """

    mean: Any
    std: Any
    validation_error: float
    held_out: tuple[HeldOut, ...] = field(default=(), repr=False)


def folds_of(x: Array, folds: int) -> IntArray:
    """Return each run's fold. Runs at the same point share one, or each would be predicted from its own copy.

    The folds are shuffled, always in the same way: every fifth point of a grid or a Sobol sequence is no fair sample.

    >>> folds = folds_of(np.array([[0.1], [0.2], [0.1], [0.3]]), 3)
    >>> bool(folds[0] == folds[2]), len(set(folds))
    (True, 3)
    """
    rows = np.ascontiguousarray(x + 0.0)
    _, first, point = np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel(), True, True)
    size = BALANCED_RUNS if len(first) >= FEWEST_BLOCKS * BALANCED_RUNS else 1
    shuffled = np.random.default_rng(len(first)).permutation(math.ceil(len(first) / size))
    return shuffled[np.argsort(np.argsort(first))[point] // size] % folds


def cross_validate(
    predict_held_out: Callable[[IntArray, IntArray], Array],
    part: Part,
    name: str,
    *,
    folds: int,
    enough: int = HELD_OUT_RUNS,
) -> HeldOut:
    """Return held-out predictions on the fitted scale, from as many folds as hold `enough` runs between them.

    `predict_held_out(kept, held)` fits and predicts rows.
    """
    y, labels, tested, predicted = part.y[name], folds_of(part.x, folds), np.zeros(0, int), [part.y[name][:0]]
    for fold in range(labels.max() + 1 if labels.any() else 0):
        if len(tested) < enough:
            kept, held = np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)
            tested = np.r_[tested, held]
            predicted.append(predict_held_out(kept, held).reshape(len(held), -1))
    runs = part.take(tested)
    return HeldOut(actual=y[tested], predicted=np.vstack(predicted), weights=runs.weights, label=part.label, x=runs.x)


def relative_error(mean_square: float, variance: float, mean_square_value: float) -> float:
    """Return RMS error over standard deviation. It is zero where the error is only the round-off of the values."""
    if mean_square <= (8 * np.finfo(float).eps) ** 2 * mean_square_value:
        return 0.0
    return math.sqrt(mean_square / variance) if variance > 0 else math.nan


def variance_of(y: Array, weights: Array | None) -> float:
    """Return the weighted variance of (runs, entries) values, summed over the entries."""
    rest = y - y[0]
    rest -= np.average(rest, axis=0, weights=weights)
    return float(np.average(np.vecdot(rest, rest), weights=weights))


def fitted_output(training: Training, name: str, held_out: Sequence[HeldOut], mean: Any, std: Any) -> FittedOutput:
    """Return an output's summary, from each part's held-out runs on the fitted scale and the surrogate's moments."""
    logged, shape = name in training.logged, training.shapes[name]
    square = float(np.sum(np.square(mean) + np.square(std)))
    if len(training.parts) == 1:
        y, weights = training.parts[0].y[name], training.parts[0].weights
        if logged:
            y = np.exp(y)
            held_out = [replace(h, actual=np.exp(h.actual), predicted=np.exp(h.predicted)) for h in held_out]
        error, variance = held_out[0].mean_square, variance_of(y, weights)
    else:
        # The parts' errors are independent. No run is of the target itself, so its variance is what the fit explains
        # plus what it misses; and an error in a logarithm is a relative one.
        error = float(np.nansum([part.mean_square for part in held_out])) * (square / np.size(mean) if logged else 1)
        variance = float(np.sum(np.square(std))) + error
    return FittedOutput(
        mean=shaped(mean, shape),
        std=shaped(std, shape),
        validation_error=relative_error(error, variance, square),
        held_out=tuple(held_out),
    )


def shaped(entries: Any, shape: tuple[int, ...]) -> Any:
    """Return one value an entry as a number, or as a field of this shape."""
    return np.reshape(entries, shape) if shape else float(np.ravel(entries)[0])


def sampled_moments(
    predict: Callable[[Array], Mapping[str, Array]], inputs: Inputs, samples: int = MOMENT_SAMPLES
) -> dict[str, tuple[Array, Array]]:
    """Return each output's mean and standard deviation, by quasi-Monte Carlo on a surrogate that has no formula."""
    design, total, start, step = widened(Sobol(), inputs, SURROGATE_REACH), 0.0, 0, FIRST_MOMENT_BLOCK
    origins: dict[str, Array] = {}
    sums: dict[str, Array] = {}
    while start < samples:
        u = design.points(0, start, min(start + step, samples), inputs.dimension)
        weights, found = weights_of(design, u), predict(inputs.from_unit(u))
        for name, y in found.items():
            # Taken about a typical value, so that a constant has exactly no variance and an offset costs no digits.
            rest = y - origins.setdefault(name, np.median(y, axis=0))
            sums[name] = sums.get(name, 0) + np.array([np.tensordot(weights, r, 1) for r in (rest, rest * rest)])
        total, start = total + weights.sum(), start + step
        step = max(MOMENT_ENTRIES // max(inputs.dimension, sum(map(np.size, origins.values()))), FIRST_MOMENT_BLOCK)
    return {
        name: (origins[name] + first / total, np.sqrt(np.maximum(second / total - (first / total) ** 2, 0)))
        for name, (first, second) in sums.items()
    }


def poor_fit_notes(outputs: Mapping[str, FittedOutput]) -> tuple[str, ...]:
    """Return a sentence for each output that is fitted too poorly to rely on."""
    return tuple(
        f"The fit of {name} is poor: its held-out error is {output.validation_error:.0%} of the standard deviation, so "
        "its own standard deviation and any ranking are unreliable. Add runs, or try a transform or another surrogate."
        for name, output in outputs.items()
        if output.validation_error > POOR_ERROR
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValidatedSurrogate(Surrogate):
    """A surrogate whose `outputs` are FittedOutputs. `logged` names those that were fitted as logarithms."""

    logged: tuple[str, ...] = ()

    def headline(self) -> list[str]:
        return [self._sentence(name, output) for name, output in self.outputs.items()]

    def tables(self) -> list[Table]:
        rows = [
            [labelled(name, self.unit(name)), *_table_moments(output), _defined(output.validation_error)]
            for name, output in self.outputs.items()
        ]
        return [Table("Surrogate", ["output", "mean", "std", "held-out error / std"], rows)]

    def charts(self) -> list[Chart]:
        charts = []
        for name, output in self.outputs.items():
            in_logs = name in self.logged and len(output.held_out) > 1
            label = f"log of {name}" if in_logs else labelled(name, self.unit(name))
            charts += [held_out_chart(name, label, output.held_out)] if output.held_out else []
            charts += [self._profile_chart(name, output)] if np.ndim(output.mean) == 1 else []
        return charts

    def _sentence(self, name: str, output: FittedOutput) -> str:
        unit = f" {self.unit(name)}" if self.unit(name) else ""
        if np.ndim(output.mean):
            moments = f"has a mean from {span_text(output.mean.min(), output.mean.max())}{unit} along the profile"
        else:
            # The fit's own error, which bounds that of its moments, says how many of their digits mean anything.
            reach = np.nan_to_num(output.validation_error) * output.std
            mean, std = (rounded_to_interval(v, (v - reach, v + reach))[0] for v in (output.mean, output.std))
            moments = f"has mean {mean}{unit} and standard deviation {std}{unit}"
        if not math.isfinite(output.validation_error):
            return f"{name} {moments}; the surrogate's error could not be measured."
        error = f"{100 * output.validation_error:{'.2g' if output.validation_error < 0.99 else '.0f'}}"
        return f"{name} {moments}; the surrogate misses held-out runs by {error}% of the standard deviation."

    def _profile_chart(self, name: str, output: FittedOutput) -> Chart:
        x, x_label = positions_along(self.declared_outputs.get(name), len(output.mean))
        band = Series(kind="line", x=x, y=output.mean, low=output.mean - output.std, high=output.mean + output.std)
        return Chart(
            title=f"{name}: mean and one standard deviation",
            series=[band],
            x_label=x_label,
            y_label=labelled(name, self.unit(name)),
        )


def held_out_chart(name: str, label: str, held_out: Sequence[HeldOut]) -> Chart:
    """Return the chart of predictions against the runs that they never saw."""
    series = []
    for part in held_out:
        count, most = part.actual.size, MOST_POINTS_DRAWN // len(held_out)
        shown = np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else slice(None)
        x, y = part.actual.ravel()[shown], part.predicted.ravel()[shown]
        series += [Series(kind="points", x=x, y=y, label=part.label)] if count else []
    ends = [min(points.x.min() for points in series), max(points.x.max() for points in series)]
    return Chart(
        title=f"{name}: surrogate against held-out runs",
        series=[*series, Series(kind="line", x=ends, y=ends, label="exact")],
        x_label=f"run: {label}",
        y_label=f"surrogate: {label}",
    )


def _table_moments(output: FittedOutput) -> list[Any]:
    if np.ndim(output.mean):
        return [span_text(values.min(), values.max()) for values in (output.mean, output.std)]
    return [output.mean, output.std]


def _defined(value: float) -> float | None:
    return value if math.isfinite(value) else None
