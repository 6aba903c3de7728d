"""The result of a calibration."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.calibration.measurements import POSITION
from neptune_uq.calibration.predictions import Prediction
from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, Table, interval_text, labelled
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.results import Result
from neptune_uq.learning.question import Learning

# What a summary and its charts show before they stop being easy to read. The tables hold every parameter.
MOST_SENTENCES = 6
MOST_MARGINALS = 12
MOST_PAIRED = 4
POINTS_DRAWN = 600


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """One unknown. `interval` holds 95% of its posterior. `standard_error` is that of `maximum_likelihood`."""

    mean: float
    std: float
    median: float
    interval: tuple[float, float]
    map: float
    maximum_likelihood: float
    standard_error: float | None
    r_hat: float | None
    effective_samples: float | None
    identified: bool
    unit: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Calibration(Result):
    """The posterior. `outputs` holds predictions at the measurements, and `predictions` those asked for elsewhere.

    `parameters` are the calibrated inputs, `nuisances` the other uncertain ones, and `errors` the unknowns of noise,
    discrepancy and embedded error. `draws` has them all as (chain, draw) arrays, which is the form that ArviZ takes.
    """

    algorithm: str
    parameters: Mapping[str, Parameter]
    nuisances: Mapping[str, Parameter]
    errors: Mapping[str, Parameter]
    fixed_errors: Mapping[str, float]
    log_evidence: float
    log_evidence_error: float
    max_log_likelihood: float
    predictions: Mapping[str, Prediction]
    check: Learning | None
    draws: Mapping[str, Array] = field(repr=False)
    prior: Inputs = field(repr=False)
    prior_draws: Mapping[str, Array] = field(repr=False)
    calibrated: Mapping[str, Array] = field(repr=False)

    def as_inputs(self) -> Inputs:
        """Return the inputs with the parameters' joint posterior, and any embedded error, in place of their priors."""
        from neptune_uq.calibration.posterior import posterior_inputs

        return posterior_inputs(self.prior, self.calibrated)

    def headline(self) -> list[str]:
        shown = list((self.parameters or self.errors).items())
        lines = [_sentence(name, parameter) for name, parameter in shown[:MOST_SENTENCES]]
        value, reach = self.log_evidence, 2 * self.log_evidence_error
        shown_value = interval_text(value, (value - reach, value + reach)) if reach > 0.005 else f"{value:.2f}"
        lines += [f"The log evidence is {shown_value}."] if math.isfinite(value) else []
        return lines + ([self.check.headline()] if self.check else [])

    def tables(self) -> list[Table]:
        unknowns = {**self.parameters, **self.nuisances, **self.errors}
        rows = [
            [
                labelled(name, p.unit),
                p.mean,
                p.interval,
                p.std,
                p.r_hat,
                p.effective_samples and round(p.effective_samples),
            ]
            for name, p in unknowns.items()
        ]
        points = [
            [labelled(name, p.unit), p.map, p.maximum_likelihood, p.standard_error, "yes" if p.identified else "no"]
            for name, p in self.parameters.items()
        ]
        tables = [
            Table("Posterior", ["unknown", "mean", "95% interval", "std", "R-hat", "effective samples"], rows),
            Table("Point estimates", ["parameter", "MAP", "maximum likelihood", "its std error", "identified"], points),
            Table("Errors held fixed", ["error term", "value"], [list(row) for row in self.fixed_errors.items()]),
            Table("Fit", ["output", "values", "RMS residual", "inside their 95% interval"], self._fit_rows()),
        ]
        for name, found in self.predictions.items():
            rows = [list(row) for row in zip(*found.at.values(), found.mean, map(tuple, found.interval))]
            tables.append(Table(f"Predicted {labelled(name, self.unit(name))}", [*found.at, "mean", "95%"], rows[:50]))
        return [table for table in tables if table.rows]

    def _fit_rows(self) -> list[list[object]]:
        rows: list[list[object]] = []
        for name, found in self.outputs.items():
            low, high = found.measurement_interval.T
            inside = int(np.count_nonzero((low <= found.measured) & (found.measured <= high)))
            residual = float(np.sqrt(np.mean((found.measured - found.mean) ** 2)))
            rows.append([labelled(name, self.unit(name)), len(low), residual, inside])
        return rows

    def charts(self) -> list[Chart]:
        unknowns = {**self.parameters, **self.errors}
        labels = {name: labelled(name, parameter.unit) for name, parameter in unknowns.items()}
        charts = [self._fit_chart(name, found, "Fit to the measurements") for name, found in self.outputs.items()]
        charts += [self._fit_chart(name, found, "Predictions") for name, found in self.predictions.items()]
        charts += [self._marginal_chart(name, labels[name]) for name in list(unknowns)[:MOST_MARGINALS]]
        for first, second in itertools.combinations(list(self.parameters)[:MOST_PAIRED], 2):
            x, y = (self.draws[name].ravel()[:: 1 + self.draws[name].size // POINTS_DRAWN] for name in (first, second))
            series, title = [Series(kind="points", x=x, y=y)], f"{first} and {second}"
            charts.append(
                Chart(title=title, series=series, x_label=labels[first], y_label=labels[second], panel="Pairs")
            )
        for name in list(self.parameters)[:3] if self.algorithm == "mcmc" else []:
            steps = np.arange(self.draws[name].shape[1])[:: 1 + self.draws[name].shape[1] // 300]
            series = [Series(kind="line", x=steps, y=chain[steps]) for chain in self.draws[name][:3]]
            charts.append(Chart(title=name, series=series, x_label="draw", y_label=labels[name], panel="Three chains"))
        return charts

    def _marginal_chart(self, name: str, label: str) -> Chart:
        draws = self.draws[name].ravel()
        low, high = np.quantile(draws, [0.001, 0.999])
        heights, edges = np.histogram(draws, 30, (low, high))
        series = [Series(kind="histogram", x=edges, y=heights / (draws.size * np.diff(edges)), label="posterior")]
        quantiles = self.prior_draws[name]
        shares = np.interp(edges, quantiles, (np.arange(len(quantiles)) + 0.5) / len(quantiles))
        series.append(
            Series(kind="line", x=(edges[1:] + edges[:-1]) / 2, y=np.diff(shares) / np.diff(edges), label="prior")
        )
        return Chart(title=name, series=series, x_label=label, y_label="density", panel="Posterior and prior")

    def _fit_chart(self, name: str, found: Prediction, panel: str) -> Chart:
        label, varied = labelled(name, self.unit(name)), [key for key, at in found.at.items() if np.ptp(at) > 0]
        low, high = (found.interval if found.measurement_interval is None else found.measurement_interval).T
        if len(varied) > 1 and found.measured is not None:
            ends = [found.measured.min(), found.measured.max()]
            shown = slice(None, None, 1 + len(low) // POINTS_DRAWN)
            x, y = found.measured[shown], found.mean[shown]
            series = [
                Series(kind="points", x=x, y=y, low=low[shown], high=high[shown], label="predicted, with 95% interval"),
                Series(kind="line", x=ends, y=ends, label="exact"),
            ]
            return Chart(title=name, series=series, x_label=f"measured {label}", y_label=label, panel=panel)
        x, x_label = np.arange(1, len(low) + 1), "row"
        if len(varied) == 1:
            declared, unit = self.declared_outputs.get(name), getattr(self.prior.entries.get(varied[0]), "unit", "")
            along = declared.coordinate_label if declared and varied[0] == POSITION else ""
            x, x_label = found.at[varied[0]], along or labelled(varied[0], unit)
        order = np.argsort(x, kind="stable")[:: 1 + len(x) // POINTS_DRAWN]
        x, y, low, high = x[order], found.mean[order], low[order], high[order]
        band = "predicted, with 95% interval"
        series = [Series(kind="line" if len(varied) == 1 else "points", x=x, y=y, low=low, high=high, label=band)]
        if found.discrepancy is not None:
            series.append(Series(kind="line", x=x, y=y - found.discrepancy[order], label="model alone"))
        if found.measured is not None:
            series.append(Series(kind="points", x=x, y=found.measured[order], label="measured"))
        return Chart(title=name, series=series, x_label=x_label, y_label=label, panel=panel)


def _sentence(name: str, parameter: Parameter) -> str:
    caveat = "" if parameter.identified else ", but the data cannot identify it"
    value = interval_text(parameter.median, parameter.interval, parameter.unit, "95% credible interval")
    return f"{name} is {value}{caveat}."
