"""An estimator's result as sentences and tables."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from neptune_uq.core.display import Table, interval_text, labelled
from neptune_uq.estimators.statistics import Estimate

if TYPE_CHECKING:
    from neptune_uq.estimators.result import EstimatorResult


def _at_peak(estimate: Estimate) -> list[Any]:
    """Return the value, its interval and its three errors, at the largest entry of a field."""
    peak, shape = int(np.abs(estimate.value).argmax()), np.shape(estimate.value)
    parts = estimate.value, *estimate.interval, estimate.sampling_error, estimate.bias, estimate.failure_error
    value, low, high, *errors = (float(np.broadcast_to(part, shape).flat[peak]) for part in parts)
    return [value, (low, high), *errors]


def headline(result: "EstimatorResult") -> list[str]:
    sentences = []
    for name, output in result.outputs.items():
        for label in result.asked[name]:
            estimate = output[label]
            if estimate.at is not None:
                sentences.append(f"The {label} of {name} is known to within {np.max(estimate.error):.2g}.")
                continue
            value, interval, *_ = _at_peak(estimate)
            unit = "" if label.lower().startswith(("probability", "variance")) else result.unit(name)
            verb = "peaks at" if np.ndim(estimate.value) else "is"
            sentences.append(f"The {label} of {name} {verb} {interval_text(value, interval, unit)}.")
    return sentences


def tables(result: "EstimatorResult") -> list[Table]:
    rows = [
        [labelled(name, result.unit(name)), label + " at its peak" * bool(np.ndim(e.value)), *_at_peak(e)]
        for name, output in result.outputs.items()
        for label, e in output.statistics.items()
        if e.at is None
    ]
    columns = ["output", "statistic", "value", "95% interval", "sampling", "bias", "failures"]
    found = [Table(f"Estimates for {result.target}", columns, rows)]
    return found + [_groups(result, name) for name in result.outputs] + [_diagnostics(result)]


def _groups(result: "EstimatorResult", name: str) -> Table:
    outputs = [group.outputs[name] for group in result.groups]
    columns: dict[str, list[Any]] = {
        "fidelities": [_group_text(g.fidelities, o.weights) for g, o in zip(result.groups, outputs)],
        "samples": [group.samples for group in result.groups],
        "failed": [group.failed or math.nan for group in result.groups],
        "cost each": [group.cost for group in result.groups],
        "mean": [output.mean for output in outputs],
        "variance": [output.variance for output in outputs],
        "with control": [o.corrected_variance if o.control_variate else math.nan for o in outputs],
        "kurtosis": [round(output.kurtosis, 1) for output in outputs],
        "correlation": [output.correlation for output in outputs],
        "check": [round(output.consistency, 2) for output in outputs],
    }
    shown = {k: [None if v != v else v for v in cells] for k, cells in columns.items() if any(v == v for v in cells)}
    return Table(f"Levels of {name}", list(shown), list(zip(*shown.values())))


def _group_text(fidelities: tuple[str, ...], weights: tuple[float, ...]) -> str:
    if weights in ((1.0,), (-1.0, 1.0)):
        return fidelities[-1] + " (step)" * (len(weights) > 1)
    if set(map(abs, weights)) == {1.0}:
        return f"{fidelities[-1]} (mixed step)"
    return ", ".join(f"{weight:+.3g} [{label}]" for label, weight in zip(fidelities, weights))


def _diagnostics(result: "EstimatorResult") -> Table:
    rates = list(next(iter(result.outputs.values())).rates)
    rows = [
        [name, *(round(v, 2) if math.isfinite(v) else None for v in (*map(o.rates.__getitem__, rates), o.saving))]
        for name, o in result.outputs.items()
    ]
    return Table("Efficiency", ["output", *rates, "times cheaper than plain MC"], rows)
