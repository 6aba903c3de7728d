"""Drawing each kind of series on matplotlib axes. Each function returns the artist for the legend."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Series

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7f7f7f")
INK = "#333333"
# Past this many points a series is embedded as pixels, which bounds the size of the page.
MOST_AS_VECTORS = 300
MOST_POINTS = 20_000
MOST_BARS = 50
LONGEST_LABEL = 34


def literal(text: Any) -> str:
    """Return text that matplotlib shows as it is, and does not read as TeX."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in str(text)).replace("$", r"\$")


def numbers(values: Any) -> Array:
    """Return floats, with NaN, which is not drawn, for None and infinity."""
    array = np.atleast_1d(np.array(values, dtype=float))
    return np.where(np.isfinite(array), array, np.nan)


def _columns(series: Series) -> tuple[Array, Array | None, Array | None, Array | None]:
    y, low, high = (None if values is None else numbers(values) for values in (series.y, series.low, series.high))
    count = max((len(values) for values in (y, low, high) if values is not None), default=0)
    x = np.arange(count, dtype=float) if series.x is None else numbers(series.x)
    every = slice(None, None, len(x) // MOST_POINTS + 1)
    y, low, high = (None if values is None else np.broadcast_to(values, x.shape)[every] for values in (y, low, high))
    return x[every], y, low, high


def _error_lengths(y: Array, low: Array | None, high: Array | None) -> Array | None:
    if low is None or high is None:
        return None
    return np.nan_to_num(np.maximum([y - low, high - y], 0))


def draw_line(axes: Axes, series: Series, colour: str) -> Any:
    x, y, low, high = _columns(series)
    stepped, artist = series.kind == "step", None
    if low is not None and high is not None:
        step: Any = "post" if stepped else None
        artist = axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, step=step)
        artist.set_rasterized(len(x) > 3 * MOST_AS_VECTORS)
    if y is not None:
        # Two points are a reference line, and many are a curve; a few are values to be read one by one.
        marker = "o" if len(x) != 2 and len(x) <= 12 and not stepped else ""
        style = "steps-post" if stepped else "default"
        (line,) = axes.plot(x, y, color=colour, linewidth=1.5, marker=marker, markersize=4, drawstyle=style)
        return line if artist is None else (artist, line)
    return artist


def draw_points(axes: Axes, series: Series, colour: str) -> Any:
    x, y, low, high = _columns(series)
    assert y is not None
    crowd = len(x) > MOST_AS_VECTORS
    size, alpha = (2.5, 0.45) if crowd else (4, 0.7) if len(x) > 30 else (5.5, 1)
    style: dict[str, Any] = {"color": colour, "markersize": size, "alpha": alpha, "markeredgewidth": 0}
    if (errors := _error_lengths(y, low, high)) is not None:
        return axes.errorbar(x, y, errors, fmt="o", elinewidth=1, rasterized=crowd, **style)
    return axes.plot(x, y, "o", rasterized=crowd, **style)[0]


def draw_histogram(axes: Axes, series: Series, colour: str) -> Any:
    heights, edges = np.nan_to_num(numbers(series.y)), numbers(series.x)
    return axes.stairs(heights, edges, fill=True, facecolor=(colour, 0.4), edgecolor=colour, linewidth=0.8)


def draw_rules(axes: Axes, series: Series, colour: str) -> Any:
    draw, at = (axes.axhline, series.y) if series.kind == "hline" else (axes.axvline, series.x)
    places = [place for place in numbers(at)[:MOST_BARS] if np.isfinite(place)]
    rules = [draw(place, color=colour, linestyle="--", linewidth=1.1) for place in places]
    return rules[0] if rules else None


def draw_map(axes: Axes, series: Series, log_z: bool) -> Any:
    z = np.ma.masked_invalid(numbers(series.z))
    norm = LogNorm() if log_z and (z > 0).filled(False).any() else None
    return axes.pcolormesh(numbers(series.x), numbers(series.y), z, norm=norm, shading="auto", rasterized=True)


def bar_labels(bars: list[Series]) -> list[str]:
    """Return the labels of a chart's bars, top to bottom."""
    return list(dict.fromkeys(str(label) for series in bars for label in series.x))[:MOST_BARS]


def shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"


def draw_bars(axes: Axes, bars: list[Series]) -> list[Any]:
    """Bars lie on their sides, so that their labels can be read."""
    rows = {label: row for row, label in enumerate(bar_labels(bars))}
    thickness, artists = 0.76 / len(bars), []
    for position, series in enumerate(bars):
        shown = [k for k, label in enumerate(series.x) if str(label) in rows]
        at = np.array([rows[str(series.x[k])] for k in shown]) + (position - (len(bars) - 1) / 2) * thickness
        lengths = numbers(series.y)[shown]
        artists.append(axes.barh(at, np.nan_to_num(lengths), thickness, color=COLOURS[position % len(COLOURS)]))
        if series.low is not None and series.high is not None:
            axes.hlines(at, numbers(series.low)[shown], numbers(series.high)[shown], color=INK, linewidth=1.1)
    axes.set_yticks(range(len(rows)), [literal(shortened(label)) for label in rows])
    axes.set_ylim(max(len(rows), 1) - 0.45, -0.55)
    return artists


DRAW: dict[str, Callable[[Axes, Series, str], Any]] = {
    "line": draw_line,
    "step": draw_line,
    "points": draw_points,
    "histogram": draw_histogram,
    "hline": draw_rules,
    "vline": draw_rules,
}
