"""What results show, as plain data. The report layer draws it, for the terminal, a notebook or the HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Estimates: TypeAlias = Mapping[str, tuple[float, float]]
"""For each label, the current value and the half-width of its interval."""


@dataclass(frozen=True)
class Table:
    """Cells are text, numbers, None for undefined, or (low, high) for an interval."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Series:
    """One thing drawn in a chart. Keep it to a few thousand points.

    line, step, points  `y` against `x`; `low` and `high` add a band, or error bars to points.
    bars                `x` holds labels and `y` lengths; `low` and `high` add error bars. Series stand side by side.
    histogram           `x` holds bin edges and `y` heights.
    map                 `z` is (y, x), with `x` and `y` as cell centres or edges; `label` names the colour bar.
    hline, vline        rules at each `y`, or each `x`.
    """

    kind: Literal["line", "step", "points", "bars", "histogram", "map", "hline", "vline"]
    x: Any = None
    y: Any = None
    z: Any = None
    low: Any = None
    high: Any = None
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """One pair of axes. Charts of one result that share a `panel` are drawn as one figure, under that heading."""

    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    log_x: bool = False
    log_y: bool = False
    log_z: bool = False
    panel: str = ""


@dataclass(frozen=True)
class Progress:
    """A moment in a run. `groups` holds (label, samples done, samples expected)."""

    groups: Sequence[tuple[str, int, int]]
    estimates: Estimates
    failed: int
    workers: int
    seconds: float
    seconds_left: float | None


def labelled(name: str, unit: str) -> str:
    """Return an axis label: "power (W)"."""
    return f"{name} ({unit})" if unit else name
