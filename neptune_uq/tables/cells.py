"""The cells below a table's header, split by the csv module."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from neptune_uq.tables.errors import TableError
from neptune_uq.tables.layout import SPACES, Layout, cells_in, is_comment

Array = np.ndarray[Any, np.dtype[Any]]


class Cells(Protocol):
    """A grid of cells. `lines` holds each row's line number."""

    @property
    def lines(self) -> Sequence[int] | Array: ...

    def text(self, column: int, rows: slice | Array) -> Sequence[str]:
        """Return cells as they were written, without their quotes."""

    def plain_numbers(self, column: int, mark: str) -> Array:
        """Return the numbers that are quick to read with this decimal mark, and NaN for the other cells."""


class SplitCells:
    """Cells held as strings. This reads any table, and words the errors."""

    def __init__(self, lines: list[str], layout: Layout) -> None:
        width = len(layout.names)
        self.lines: list[int] = []
        rows = []
        for number, row in _rows(lines, layout):
            if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                raise TableError(
                    f"line {number} has {len(row)} cell{'s' * (len(row) != 1)}, where the table has {width} columns. "
                    "Mend it, or start it with # to leave it out."
                )
            self.lines.append(number)
            rows.append(row)
        self._columns: list[tuple[str, ...]] = list(zip(*rows)) or [()] * width

    def text(self, column: int, rows: slice | Array) -> Sequence[str]:
        cells = self._columns[column]
        return cells[rows] if isinstance(rows, slice) else [cells[row] for row in rows.tolist()]

    def plain_numbers(self, column: int, mark: str) -> Array:
        cells = self._columns[column]
        try:
            if mark == "." and "_" not in "".join(cells):
                return np.array(list(map(float, cells)))
        except ValueError:
            pass
        return np.full(len(cells), np.nan)


def _rows(lines: list[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its line number, leaving out comments and rows with nothing in them."""
    separator = layout.separator
    padding = f' \t"\N{NO-BREAK SPACE}{separator}'
    numbered = enumerate(lines[layout.start :], layout.start + 1)
    for number, line in numbered:
        content = line.strip(padding)
        if not content or (content[0] in "#`" and is_comment(line)):
            continue
        if '"' not in line or separator == SPACES:
            yield number, cells_in(line, separator)
        else:
            yield number, _quoted_row(number, line, numbered, separator)


def _quoted_row(number: int, line: str, following: Iterator[tuple[int, str]], separator: str) -> list[str]:
    def source() -> Iterator[str]:
        # The reader asks for another line only while a quote is open.
        yield line + "\n"
        for _, more in following:
            yield more + "\n"
        raise csv.Error

    try:
        return next(csv.reader(source(), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise TableError(f'line {number} opens a quote (") that is not closed.') from None
