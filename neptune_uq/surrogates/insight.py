"""What a MARS or MART fit says about the inputs: importance, partial dependence, and how the ranking settles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, Table, labelled
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.designs import design_named
from neptune_uq.numerics.pick_freeze import PickFreeze, hybrids, picks
from neptune_uq.numerics.shares import Reference
from neptune_uq.surrogates.regressed import Components, Regressed, Regression, regressed
from neptune_uq.surrogates.training import Training

# These size the charts' sampling of the surrogate. They rank the inputs and draw curves, and enter no interval.
BASE_SAMPLES = 2048
BLOCKS = 8
BACKGROUND = 64
CURVE_POINTS = 25
MAP_POINTS = 13
MOST_CURVES = 6
# The smallest share of the runs that is refitted, to show whether the ranking has settled.
FEWEST_RUNS = 30


@storable("insight")
@dataclass(frozen=True, kw_only=True)
class Insight:
    """One output, by input. A field's entries are pooled, and its dependence is that of their mean.

    `influence` is the fit's own measure, and sums to 1. `first_order` and `total` are its ANOVA indices, where the
    inputs are independent. `settling` is the influence from the first runs alone, by their number. `dependence` holds
    (values, mean output) for the leading columns, and `joint_dependence` (x, y, means) for the leading two.
    """

    variance_explained: float
    influence: Mapping[str, float]
    first_order: Mapping[str, float] | None
    total: Mapping[str, float] | None
    settling: Mapping[int, Mapping[str, float]]
    dependence: Mapping[str, tuple[Array, Array]]
    joint_dependence: tuple[Array, Array, Array] | None


@storable("explained_regression")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explained(Regressed):
    insight: Mapping[str, Insight] = field(default_factory=dict)

    def headline(self) -> list[str]:
        sentences = super().headline()
        for name, found in self.insight.items():
            leader, share = next(iter(found.influence.items()))
            explained = f"The fit explains {found.variance_explained:.1%} of the held-out variance of {name}"
            sentences.append(f"{explained}, and {leader} has most influence ({share:.3g}).")
        return sentences

    def tables(self) -> list[Table]:
        tables = super().tables()
        for name, found in self.insight.items():
            shown = {"influence": found.influence, "first-order index": found.first_order, "total index": found.total}
            columns = {heading: values for heading, values in shown.items() if values}
            rows = [[label, *(round(values[label], 4) for values in columns.values())] for label in found.influence]
            tables.append(Table(f"Importance for {name}", ["input", *columns], rows))
        return tables

    def charts(self) -> list[Chart]:
        return super().charts() + [chart for name in self.insight for chart in self._insight_charts(name)]

    def _insight_charts(self, name: str) -> list[Chart]:
        found, axis = self.insight[name], labelled(name, self.unit(name))
        labels = {column: self.inputs.label(self.inputs.columns.index(column)) for column in found.dependence}
        leaders, runs = list(found.influence)[:MOST_CURVES], list(found.settling)
        lines = [Series(kind="line", x=runs, y=[found.settling[n][k] for n in runs], label=k) for k in leaders]
        title = f"How the ranking for {name} settles"
        charts = [Chart(title=title, series=lines, x_label="runs", y_label="influence", log_x=True)] * (len(runs) > 1)
        for column, (x, y) in found.dependence.items():
            series, panel = [Series(kind="line", x=x, y=y)], f"Partial dependence of {name}"
            charts.append(Chart(title=column, series=series, x_label=labels[column], y_label=axis, panel=panel))
        if found.joint_dependence is not None:
            (x, y, z), (first, second, *_) = found.joint_dependence, labels.values()
            series = [Series(kind="map", x=x, y=y, z=z, label=axis)]
            charts.append(Chart(title=f"Two-way dependence of {name}", series=series, x_label=first, y_label=second))
        return charts


def explained(method: str, training: Training, regress: Regression) -> Explained:
    """Return a fit with its insight. The regression's result has an `influence` for each column."""
    keywords = regressed(method, training, regress)
    fit, inputs, insight = Regressed(**keywords), training.inputs, {}
    largest = max(training.parts, key=len)

    def by_input(columns: Array) -> dict[str, float]:
        shares = {name: float(columns[where].sum() / (columns.sum() or 1)) for name, where in inputs.slices.items()}
        return dict(sorted(shares.items(), key=lambda entry: -entry[1]))

    for name, parts in fit.parts.items():
        if not (influence := sum((_influence(part, inputs) for part in parts), np.zeros(inputs.dimension))).any():
            continue
        settling, z = {}, fit.scaling(largest.x)
        for count in [len(z) // share for share in (16, 8, 4, 2) if len(z) // share >= FEWEST_RUNS]:
            rows = np.random.default_rng(0).permutation(len(z))[:count]
            settling[count] = by_input(_influence(Components.of(regress, z[rows], largest.y[name][rows]), inputs))

        def predict(u: Array, name: str = name) -> Array:
            return fit.predict(u)[name].reshape(len(u), -1)

        leading = np.argsort(-influence, kind="stable")[: min(MOST_CURVES, np.count_nonzero(influence))].tolist()
        first_order, total = _anova(predict, inputs) if inputs.independent else (None, None)
        joint = _dependence(predict, inputs, leading[:2], MAP_POINTS) if len(leading) > 1 else None
        insight[name] = Insight(
            variance_explained=max(1 - fit[name].validation_error ** 2, 0.0),
            influence=by_input(influence),
            first_order=first_order,
            total=total,
            settling=settling | {len(z): by_input(influence)},
            dependence={inputs.columns[k]: _dependence(predict, inputs, [k], CURVE_POINTS) for k in leading},  # type: ignore[misc]
            joint_dependence=joint,  # type: ignore[arg-type]
        )
    return Explained(**keywords, insight=insight)


def _influence(part: Components, inputs: Inputs) -> Array:
    weighted = (np.square(mode).sum() * fit.influence for mode, fit in zip(part.modes, part.fits))
    return sum(weighted, np.zeros(inputs.dimension))


def _anova(predict: Callable[[Array], Array], inputs: Inputs) -> tuple[dict[str, float], ...]:
    columns = np.zeros((len(inputs.slices), inputs.dimension), bool)
    for row, where in zip(columns, inputs.slices.values()):
        row[where] = True
    from_b, sums = picks(columns, False), None
    for pairs in np.split(design_named("sobol").points(0, 0, BASE_SAMPLES, 2 * inputs.dimension), BLOCKS):
        values = predict(inputs.from_unit(hybrids(pairs, from_b).reshape(-1, inputs.dimension)))
        values = values.reshape(len(pairs), len(from_b), -1)
        sums = sums or PickFreeze(len(columns), Reference.of(values))
        sums.add(values)
    assert sums is not None
    found = sums.indices()
    return tuple(dict(zip(inputs.slices, found[k].clipped().value[:, -1].tolist())) for k in ("first_order", "total"))


def _dependence(predict: Callable[[Array], Array], inputs: Inputs, columns: list[int], count: int) -> tuple[Array, ...]:
    """Return each column's values, and the mean output on their grid with the other inputs drawn at random."""
    levels = np.linspace(0.02, 0.98, count)[:, None] + np.zeros(inputs.dimension)
    marginals = inputs.replace(correlation=[]).from_unit(levels)
    axes = [np.unique(marginals[:, column]) for column in columns]
    mesh = np.meshgrid(*axes)
    x = np.tile(
        inputs.from_unit(design_named("sobol").points(1, 0, BACKGROUND, inputs.dimension)), (mesh[0].size, 1, 1)
    )
    for column, values in zip(columns, mesh):
        x[:, :, column] = values.reshape(-1, 1)
    return (*axes, predict(x.reshape(-1, inputs.dimension)).reshape(*mesh[0].shape, -1).mean(axis=-1))
