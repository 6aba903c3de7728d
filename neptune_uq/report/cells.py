"""Numbers, intervals and durations as people read them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from neptune_uq.core.display import Table
from neptune_uq.core.rounding import DIGITS, number_text, rounded_to_interval

UNDEFINED = "-"
# So that a cell stays within a line.
MOST_ENTRIES = 8


def estimate_text(value: float, half_width: float) -> str:
    """Return "2.981 +/- 0.031", or the value alone if it has no half-width yet."""
    if not 0 < half_width < math.inf:
        return cell_text(value)
    return f"{rounded_to_interval(value, (value - half_width, value + half_width))[0]} +/- {number_text(half_width, 2)}"


def _is_interval(cell: Any) -> bool:
    pair = isinstance(cell, tuple | list) and len(cell) == 2
    return pair and all(isinstance(end, float) and math.isfinite(end) for end in cell) and cell[0] <= cell[1]


def _row_text(row: list[Any]) -> list[str]:
    """An interval sets its own digits, and those of the number before it, whose interval it is."""
    texts = [cell_text(cell) for cell in row]
    for position, cell in enumerate(row):
        if _is_interval(cell):
            before = row[position - 1] if position else None
            is_value = isinstance(before, float) and cell[0] <= before <= cell[1]
            value, *ends = rounded_to_interval(before if is_value else cell[1], cell)  # type: ignore[arg-type]
            texts[position] = "exact" if cell[0] == cell[1] else " to ".join(ends)
            if is_value:
                texts[position - 1] = value
    return texts


def _bracketed(entries: list[str]) -> str:
    # With thousands separators, a comma between the entries would be hard to find.
    separator = "; " if any("," in entry for entry in entries) else ", "
    return UNDEFINED if set(entries) == {UNDEFINED} else f"[{separator.join(entries)}]"


def cell_text(cell: Any, digits: int = DIGITS) -> str:
    if cell is None:
        return UNDEFINED
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Integral):
        return f"{int(cell):,}"
    if isinstance(cell, Real):
        return UNDEFINED if math.isnan(cell) else number_text(float(cell), digits)
    if isinstance(cell, tuple | list):
        more = ["..."] * (len(cell) > MOST_ENTRIES)
        return _bracketed([cell_text(entry, digits) for entry in cell[:MOST_ENTRIES]] + more)
    return str(cell)


def table_text(table: Table, most_rows: int) -> tuple[list[list[str]], list[bool]]:
    """Return a table's first rows as text, and which columns hold numbers and so align to the right."""
    rows = [[_native(cell) for cell in row] for row in table.rows[:most_rows]]
    numeric = [
        any(not isinstance(row[k], str | bool | None) for row in rows if k < len(row))
        for k in range(len(table.columns))
    ]
    return [_row_text(row) for row in rows], numeric


def _native(cell: Any) -> Any:
    if isinstance(cell, tuple | list):
        return [_native(entry) for entry in cell]
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def counted(count: int, noun: str) -> str:
    """Return "1 sample" or "1,200 samples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(seconds: float) -> str:
    """Return "12 ms", "45 s", "3 min 20 s", "2 h 05 min" or "3.5 days"."""
    if not seconds:
        return "0 s"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest:02d} s" if minutes else f"{rest} s"
    return f"{minutes // 60} h {minutes % 60:02d} min" if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"
