"""Numbers, intervals and durations as people read them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from neptune_uq.core.display import Table

UNDEFINED = "-"
DIGITS = 4


def number_text(value: float, digits: int = DIGITS) -> str:
    if isinstance(value, Integral):
        return f"{value:,}"
    if math.isnan(value):
        return UNDEFINED
    if 1000 <= abs(value) < 1e7:
        return f"{value:,.{max(0, digits - 1 - int(math.log10(abs(value))))}f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def digits_to_resolve(value: float, spread: float) -> int:
    """Return the significant digits at which a spread about a value shows in two figures."""
    ratio = abs(value) / spread if spread > 0 else 0.0
    return min(15, max(DIGITS, math.ceil(math.log10(ratio)) + 2)) if 1 < ratio < math.inf else DIGITS


def estimate_text(value: float, half_width: float) -> str:
    """Return "2.981 +/- 0.031"."""
    shown = number_text(value, digits_to_resolve(value, half_width))
    return f"{shown} +/- {number_text(half_width, 2)}" if math.isfinite(half_width) else shown


def _is_interval(cell: Any) -> bool:
    pair = isinstance(cell, tuple | list) and len(cell) == 2
    return pair and all(isinstance(end, Real) for end in cell)


def _row_digits(row: list[Any]) -> dict[int, int]:
    """A narrow interval about a large value needs more digits, and so does a number of its row that lies in it."""
    digits: dict[int, int] = {}
    for position, cell in enumerate(row):
        if _is_interval(cell):
            low, high = cell
            needed = digits_to_resolve(max(abs(low), abs(high)), high - low)
            inside = [k for k, other in enumerate(row) if isinstance(other, float) and low <= other <= high]
            digits |= dict.fromkeys([position, *inside], needed)
    return digits


def cell_text(cell: Any, digits: int = DIGITS) -> str:
    if cell is None:
        return UNDEFINED
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Real):
        return number_text(cell, digits)  # type: ignore[arg-type]
    if isinstance(cell, tuple | list):
        entries = [cell_text(entry, digits) for entry in cell[:8]] + ["..."] * (len(cell) > 8)
        # With thousands separators, a comma between the ends would be hard to find.
        separator = " to " if len(cell) == 2 and any("," in entry for entry in entries) else ", "
        return UNDEFINED if set(entries) == {UNDEFINED} else f"[{separator.join(entries)}]"
    return str(cell)


def table_text(table: Table, most_rows: int) -> tuple[list[list[str]], list[bool]]:
    """Return a table's first rows as text, and which columns hold numbers and so align to the right."""
    rows = [[_native(cell) for cell in row] for row in table.rows[:most_rows]]
    numeric = [
        any(not isinstance(row[k], str | bool | None) for row in rows if k < len(row))
        for k in range(len(table.columns))
    ]
    digits = [_row_digits(row) for row in rows]
    return [[cell_text(cell, d.get(k, DIGITS)) for k, cell in enumerate(row)] for row, d in zip(rows, digits)], numeric


def _native(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def counted(count: int, noun: str) -> str:
    """Return "1 sample" or "1,200 samples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(seconds: float) -> str:
    """Return "12 ms", "45 s", "3 min 20 s", "2 h 05 min" or "3.5 days"."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest:02d} s" if minutes else f"{rest} s"
    return f"{minutes // 60} h {minutes % 60:02d} min" if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"
