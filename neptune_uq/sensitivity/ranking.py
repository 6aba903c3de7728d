"""What every sensitivity result shares: measures by input name, a ranking, and how they are shown."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import combinations
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, Table, positions_along
from neptune_uq.core.errors import listing
from neptune_uq.core.results import Result
from neptune_uq.core.rounding import rounded_to_interval
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.surrogates.validation import POOR_ERROR

ByInput: TypeAlias = Mapping[str, Any]
"""For each input or group, a number; or, for a field, an array of its shape."""

Intervals: TypeAlias = Mapping[str, tuple[Any, Any]]

# The inputs that a sentence, a bar chart and a line chart can show and still be read. The table holds them all.
MOST_IN_HEADLINE = 3
MOST_BARS = 25
MOST_LINES = 6


@dataclass(frozen=True, kw_only=True)
class Ranked:
    """One output's measures. `ranking` runs from the most important input, and is empty for a constant.

    For a field, `pooled` holds the same measures for the field as a whole. `surrogate_error` is the held-out error of
    the surrogate that was analysed, if one was, and `reliable` is false where that is too large to rank by.
    """

    ranked_by: ClassVar[str]
    ranking: tuple[str, ...]
    pooled: Any = None
    surrogate_error: float | None = None
    reliable: bool = True

    @property
    def whole(self) -> Any:
        """The measures with one number an input."""
        return self.pooled or self


R = TypeVar("R", bound=Ranked)


def ranked(
    kind: type[R],
    labels: Sequence[str],
    shape: tuple[int, ...],
    measures: Mapping[str, Bracketed | Array],
    surrogate_error: float | None = None,
    without: Collection[str] = (),
) -> R:
    """Return an output's measures by name, from arrays whose last axis is pooled (numerics/shares.py).

    A measure is (entries + 1,) for the output, (factors, entries + 1) for each factor, or, under the name
    "second_order", (pairs, entries + 1). A Bracketed also fills the field that ends in `_interval`, if there is one.
    The labels in `without` are left out.
    """
    known = {field.name for field in fields(kind)}
    scores = np.abs(_values(measures[kind.ranked_by])[:, -1])
    order: list[Any] = np.argsort(-np.nan_to_num(scores), kind="stable").tolist() if np.isfinite(scores).any() else []
    common = {
        "ranking": tuple(labels[factor] for factor in order if labels[factor] not in without),
        "surrogate_error": surrogate_error,
        "reliable": surrogate_error is None or surrogate_error <= POOR_ERROR,
    }

    def named(name: str, entries: list[Any]) -> Any:
        if name != "second_order":
            return {label: entry for label, entry in zip(labels, entries) if label not in without}
        pairs: dict[str, dict[str, Any]] = {label: {} for label in labels}
        for (first, second), entry in zip(combinations(labels, 2), entries):
            pairs[first][second] = pairs[second][first] = entry
        return pairs

    def built(shape: tuple[int, ...], **extra: Any) -> R:
        def cut(values: Array) -> Any:
            if not shape:
                return values[..., -1].tolist()
            entries = values[..., :-1].reshape(*values.shape[:-1], *shape)
            return entries if values.ndim == 1 else list(entries)

        for name, measure in measures.items():
            each = _values(measure).ndim == 2
            extra[name] = named(name, cut(_values(measure))) if each else cut(_values(measure))
            if isinstance(measure, Bracketed) and f"{name}_interval" in known:
                ends = cut(measure.low), cut(measure.high)
                extra[f"{name}_interval"] = named(name, list(zip(*ends))) if each else ends
        return kind(**common, **extra)  # type: ignore[arg-type]

    return built(shape, pooled=built(())) if shape else built(())


def tiers(intervals: Mapping[str, tuple[float, float]]) -> list[list[str]]:
    """Return inputs, given from the most important, in groups such that each group's sizes are clear of all below.

    The first group holds every input that may be the largest. The list ends with a group that is not clear of the rest.

    >>> tiers({"a": (0.5, 0.7), "b": (-0.4, -0.2), "c": (0.1, 0.3), "d": (-0.05, 0.05)})
    [['a'], ['b', 'c'], ['d']]
    """
    ends = {k: np.nan_to_num(interval, nan=0.0) for k, interval in intervals.items()}
    least = {k: max(low, -high, 0) for k, (low, high) in ends.items()}
    # Sizes that differ by round-off alone are equal.
    most = {k: max(high, -low) * (1 + 1e-6) for k, (low, high) in ends.items()}
    found, left = list[list[str]](), list(intervals)
    while left and len(found) <= MOST_IN_HEADLINE:
        bar = max(least[k] for k in left)
        found.append([k for k in left if most[k] >= bar])
        left = [k for k in left if most[k] < bar]
        if left and min(least[k] for k in found[-1]) <= max(most[k] for k in left):
            break
    return found


def _values(measure: Bracketed | Array) -> Array:
    return measure.value if isinstance(measure, Bracketed) else measure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ranking(Result):
    """A result whose `outputs` are Ranked. `logged` names the outputs whose logarithm was analysed.

    A subclass gives a `title`, the `headings` of the measures in its table, and those of them that are `drawn`.
    """

    title: ClassVar[str]
    headings: ClassVar[Mapping[str, str]]
    drawn: ClassVar[Sequence[str]]
    logged: tuple[str, ...] = ()
    members: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)

    def subject(self, name: str) -> str:
        """Return what was analysed, as sentences and titles name it."""
        return f"log({name})" if name in self.logged else name

    def headline(self) -> list[str]:
        return [self._sentence(name, output) for name, output in self.outputs.items()]

    def tables(self) -> list[Table]:
        return [self._table(name, output) for name, output in self.outputs.items() if output.ranking]

    def charts(self) -> list[Chart]:
        outputs = {name: output for name, output in self.outputs.items() if output.ranking}
        bars = [self._bars(name, output.whole) for name, output in outputs.items()]
        return bars + [chart for name, output in outputs.items() for chart in self._along_field(name, output)]

    def _sentence(self, name: str, output: Ranked) -> str:
        subject, error = self.subject(name), output.surrogate_error
        if not output.reliable:
            found = f"is {error:.0%} of the standard deviation" if error and math.isfinite(error) else "is unknown"
            return f"The surrogate of {subject} is too poor to rank by: its held-out error {found}. Add runs."
        if not output.ranking:
            return f"{subject} is constant, so its sensitivities are undefined."
        values = getattr(output.whole, output.ranked_by)
        intervals = getattr(output.whole, f"{output.ranked_by}_interval", None)
        leaders, *others = tiers({k: intervals[k] if intervals else (values[k],) * 2 for k in output.ranking})

        def named(labels: list[str], heading: str = "") -> str:
            entries: list[str] = []
            for label in labels[:MOST_IN_HEADLINE]:
                known = intervals and self._cell(intervals[label])
                value, *ends = rounded_to_interval(self._cell(values[label]) or 0, known or ())
                interval = ", 95% interval {} to {}".format(*ends) if heading and len(set(ends)) > 1 else ""
                entries.append(f"{label} ({heading * (not entries)}{value}{interval})")
            more = [f"{len(labels) - len(entries)} more"] * (len(labels) > len(entries))
            return listing(entries + more) + ", in an order that is not resolved" * (len(labels) > 1)

        sentence = named(leaders, f"{self.headings[output.ranked_by]} ")
        shown = len(leaders)
        for tier in others:
            if (shown := shown + len(tier)) <= MOST_IN_HEADLINE:
                sentence += f"; then on {named(tier)}"
        return f"{subject}{', as a whole,' if output.pooled else ''} depends most on {sentence}."

    def _table(self, name: str, output: Ranked) -> Table:
        columns: list[tuple[str, Mapping[str, Any]]] = []
        for measure, heading in self.headings.items():
            for title, values in [(heading, measure), ("95% interval", f"{measure}_interval")]:
                if (found := getattr(output.whole, values, None)) and np.isfinite(list(found.values())).any():
                    columns.append((title, found))
        rows = [[label, *(self._cell(values[label]) for _, values in columns)] for label in output.ranking]
        title = f"{self.title} of {self.subject(name)}{', over the whole field' if output.pooled else ''}"
        return Table(title, ["input", *(heading for heading, _ in columns)], rows)

    def _cell(self, value: Any) -> Any:
        return value if np.isfinite(value).all() else None

    def _bars(self, name: str, output: Ranked) -> Chart:
        labels, series = list(output.ranking[:MOST_BARS]), []
        for measure in self.drawn:
            values, intervals = getattr(output, measure), getattr(output, f"{measure}_interval", None)
            low, high = np.array([intervals[label] for label in labels]).T if intervals else (None, None)
            y = np.array([values[label] for label in labels])
            series.append(Series(kind="bars", x=labels, y=y, low=low, high=high, label=self.headings[measure]))
        return Chart(title=f"{self.title} of {self.subject(name)}", series=series, y_label=self._axis(name))

    def _axis(self, name: str) -> str:
        """Return the label of the axis on which an output's drawn measures lie."""
        return "share of the variance"

    def _along_field(self, name: str, output: Ranked) -> list[Chart]:
        values, intervals = getattr(output, output.ranked_by), getattr(output, f"{output.ranked_by}_interval", None)
        labels, shape = output.ranking[:MOST_LINES], np.shape(values[output.ranking[0]])
        where = "over the map" if len(shape) == 2 else "along the profile"
        title = f"{self.subject(name)}: {self.headings[output.ranked_by]} {where}"
        if len(shape) == 2:
            x, y = np.arange(shape[1]), np.arange(shape[0])
            maps = {label: Series(kind="map", x=x, y=y, z=values[label], label=self._axis(name)) for label in labels}
            return [Chart(title=k, series=[v], x_label="column", y_label="row", panel=title) for k, v in maps.items()]
        if len(shape) != 1:
            return []
        (x, x_label), series = positions_along(self.declared_outputs.get(name), shape[0]), []
        for label in labels:
            low, high = intervals[label] if intervals else (None, None)
            series.append(Series(kind="line", x=x, y=values[label], low=low, high=high, label=label))
        return [Chart(title=title, series=series, x_label=x_label, y_label=self._axis(name))]


def constant_notes(outputs: Mapping[str, Ranked]) -> tuple[str, ...]:
    """Return a sentence for each output that is constant, or is a field with constant entries."""
    notes = []
    for name, output in outputs.items():
        # A fit that explains nothing is constant, though the output is not.
        if output.surrogate_error is not None and not output.reliable:
            continue
        constant = np.isnan(list(getattr(output, output.ranked_by).values())).all(axis=0)
        if constant.all():
            notes.append(f"{name} is constant, to round-off, so its sensitivities are undefined.")
        elif constant.any():
            first = ", ".join(map(str, np.argwhere(constant)[0]))
            notes.append(
                f"{name} is constant, to round-off, at {constant.sum()} of its {constant.size} entries, from "
                f"{name}[{first}]. Its sensitivities are undefined there."
            )
    return tuple(notes)
