"""Reading CSV, TSV, whitespace text and Dakota's tabular files, as people and programs save them."""

import codecs
import os
import re
import unicodedata
from collections.abc import Collection
from functools import cached_property

import numpy as np

from neptune_uq.tables.cells import Array, Cells, SplitCells
from neptune_uq.tables.errors import TableError
from neptune_uq.tables.layout import HEAD_LINES, Layout, folded, layout_of, name_and_unit
from neptune_uq.tables.numbers import decimal_marks, doubtful_mark, number_with_either_mark
from neptune_uq.tables.writing import unguarded

MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 100_000
# Below this, loading the compiled scanner takes longer than it saves.
SCANNED_FROM_BYTES = 4 * 2**20
EVIDENCE = slice(0, 200)
EVERY_ROW = slice(None)

_COMPONENT = re.compile(r"(.+)\[(\d{1,9}(?:, ?\d{1,9})*)\]")


def read_table(path: str | os.PathLike[str], wanted: Collection[str] = (), *, header: bool = True) -> "Table":
    """Read a table. `wanted` names help to find its header among titles; with `header=False`, it need not have one."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise TableError(f"{path}: it is larger than the limit of {MAX_BYTES >> 30} GiB. Split it.")
            data = file.read()
    except OSError as error:
        raise TableError(f"{path}: cannot read it: {error.strerror}.") from None
    return Table(data, os.fspath(path), wanted, header=header)


class Table:
    """Columns by name, whatever its case and with or without a "[unit]", or by position from 0."""

    def __init__(self, data: bytes, source: str, wanted: Collection[str] = (), *, header: bool = True) -> None:
        self.source = source
        try:
            data = _normalised(data)
            self._layout, self._cells = _split(data, wanted, header)
        except TableError as error:
            raise TableError(f"{source}: {error}") from None
        self._header = [_tidy(name) for name in self._layout.names]
        self.names = [name for name in self._header if name]
        self.width = len(self._header)
        self._commas_in_cells = b"," in data and (self._layout.separator != "," or b'"' in data)

    def __len__(self) -> int:
        return len(self._cells.lines)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name)) or folded(name) in self._components

    def __repr__(self) -> str:
        return f"Table({self.source}: {len(self)} rows of {', '.join(self.names)})"

    @property
    def variables(self) -> list[str]:
        """The names without units, and with "xi[0]", "xi[1]", ... as one "xi"."""
        stems = (match[1] if (match := _COMPONENT.fullmatch(name)) else name_and_unit(name)[0] for name in self.names)
        return list(dict.fromkeys(stems))

    def position(self, column: str | int) -> int:
        """Return the position of one column, or say why there is none."""
        if isinstance(column, int):
            if not -self.width <= column < self.width:
                raise TableError(f"{self.source}: it has only {self.width} column{'s' * (self.width > 1)}.")
            return column % self.width
        found = self._matches(column)
        if len(found) == 1:
            return found[0]
        if found:
            places = " and ".join(str(position + 1) for position in found[:2])
            raise TableError(f'{self.source}: columns {places} are both named "{column}". Rename one.')
        shown = ", ".join(f'"{name:.40}"' for name in self.names[:30]) + ", ..." * (len(self.names) > 30)
        raise TableError(f'{self.source}: no column is named "{column}". Its columns are {shown or "unnamed"}.')

    def unit(self, name: str) -> str:
        """Return the unit in a column's header, if it has one."""
        found = self._matches(name)
        return name_and_unit(self._header[found[0]])[1] if found else ""

    def line(self, row: int) -> int:
        """Return the line of the file, from 1, that holds a row."""
        return int(self._cells.lines[row])

    def error(self, row: int, column: str | int, problem: str) -> TableError:
        """Return the error for a cell: its place and its text, and then `problem`."""
        position = self.position(column)
        label = f'"{self._header[position]}"' if self._header[position] else position + 1
        cell = self._cells.text(position, slice(row, row + 1))[0].strip()
        shown = f'"{repr(cell[:60])[1:-1]}"' if cell else "an empty cell"
        return TableError(f"{self.source}, line {self.line(row)}, column {label}: {shown} {problem}")

    def text(self, column: str | int) -> list[str]:
        """Return a column's cells, without the spaces around them."""
        cells = self._cells.text(self.position(column), EVERY_ROW)
        tidied = {cell: _tidy(cell) for cell in set(cells)}
        return [tidied[cell] for cell in cells]

    def is_numeric(self, column: str | int) -> bool:
        """Whether a column is meant to hold numbers, even if some cells are bad."""
        cells = self._cells.text(self.positions(column).flat[0], EVIDENCE)
        numbers = [number_with_either_mark(cell) for cell in cells]
        found = sum(number is not None and number == number for number in numbers)
        return found > 0 and found >= numbers.count(None)

    def numbers(self, column: str | int, *, finite: bool = False) -> Array:
        """Return a column as floats; for columns "name[0]", "name[1]", ..., an array with a row a sample.

        A missing value (empty, NaN, n/a or Fortran's *****) is NaN, or with `finite` an error.
        """
        if isinstance(column, int) or self._matches(column) or folded(column) not in self._components:
            return self._numbers(self.position(column), finite)
        positions = self.positions(column)
        values = np.stack([self._numbers(int(position), finite) for position in positions.flat], axis=1)
        return values.reshape(len(self), *positions.shape)

    def _numbers(self, position: int, finite: bool) -> Array:
        mark = self._decimal_mark(position)
        values = self._cells.plain_numbers(position, mark)
        if np.isfinite(values).all():
            return values
        rows = np.flatnonzero(np.isnan(values))
        for row, cell in zip(rows.tolist(), self._cells.text(position, rows)):
            number = number_with_either_mark(cell)
            if number is None:
                raise self.error(row, position, f"is not a number. {_remedy(cell, row)}")
            if doubtful_mark(cell) not in (None, mark):
                remedy = "Save the table with one decimal mark, and no separators of thousands."
                raise self.error(row, position, f"could be either a decimal or thousands. {remedy}")
            values[row] = number
        if finite and not np.isfinite(values).all():
            raise self.error(int(np.isfinite(values).argmin()), position, "is not a finite number. Give a value.")
        return values

    def _decimal_mark(self, position: int) -> str:
        """Return the mark that a column's own cells vouch for, or else the table's; none if they conflict."""
        if not self._commas_in_cells:
            return "."
        marks = decimal_marks(self._cells.text(position, EVIDENCE)) or self._table_marks
        return next(iter(marks)) if len(marks) == 1 else ""

    @cached_property
    def _table_marks(self) -> set[str]:
        cells = [cell for position in range(self.width) for cell in self._cells.text(position, EVIDENCE)]
        # Spreadsheets separate with semicolons only where the comma is decimal.
        continental = self._layout.separator == ";" and self.width > 1 and "," in map(doubtful_mark, cells)
        return decimal_marks(cells) or {"," if continental else "."}

    def _matches(self, name: str) -> list[int]:
        for spellings, key in zip(self._spellings, (name, name, folded(name))):
            if key in spellings:
                return spellings[key]
        return []

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[int]], ...]:
        """Positions by name: as written, without the unit, and folded. So columns T and t stay apart."""
        exact, bare, loose = found = tuple(dict[str, list[int]]() for _ in range(3))
        for position, name in enumerate(self._header):
            if name:
                stem = name_and_unit(name)[0]
                exact.setdefault(name, []).append(position)
                bare.setdefault(stem, []).append(position)
                for key in {folded(name), folded(stem)}:
                    loose.setdefault(key, []).append(position)
        return found

    @cached_property
    def _components(self) -> dict[str, list[tuple[str, tuple[int, ...], int]]]:
        found: dict[str, list[tuple[str, tuple[int, ...], int]]] = {}
        for position, name in enumerate(self._header):
            if match := _COMPONENT.fullmatch(name):
                index = tuple(map(int, match[2].split(",")))
                found.setdefault(folded(match[1]), []).append((match[1], index, position))
        return found

    def positions(self, column: str | int) -> Array:
        """Return the positions of a variable's columns, in its shape. Indices may count from 0 or from 1."""
        if isinstance(column, int) or self._matches(column) or folded(column) not in self._components:
            return np.array(self.position(column))
        parts = self._components[folded(column)]
        ordered = sorted(part[1:] for part in [part for part in parts if part[0] == column] or parts)
        indices = [index for index, _ in ordered]
        shape = [last - first + 1 for first, last in zip(indices[0], indices[-1])]
        whole = np.prod(shape, dtype=object) == len(set(indices)) == len(indices) and max(indices[0]) <= 1
        if not whole or min(shape) < 1 or len(set(map(len, indices))) > 1:
            raise TableError(f'{self.source}: the columns "{column}[...]" have a gap or a repeat in their numbering.')
        return np.reshape([position for _, position in ordered], shape)


def _normalised(data: bytes) -> bytes:
    """Return checked UTF-8 in which every line ends with a newline."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f'line {line} is not UTF-8 text. Save the table as "CSV UTF-8".') from None
    return data if data.endswith(b"\n") else data + b"\n"


def _split(data: bytes, wanted: Collection[str], header: bool) -> tuple[Layout, Cells]:
    large = len(data) >= SCANNED_FROM_BYTES
    lines = data[: _offset_of_line(data, HEAD_LINES) if large else None].decode().split("\n")
    layout = layout_of(lines[:HEAD_LINES], wanted, header)
    if len(layout.names) > MAX_COLUMNS:
        raise TableError(f"it has {len(layout.names)} columns, and the limit is {MAX_COLUMNS}.")
    cells: Cells | None = None
    if large:
        from neptune_uq.tables.scanning import ScannedCells

        cells = ScannedCells.of(data, _offset_of_line(data, layout.start), layout)
    cells = cells or SplitCells(data.decode().split("\n") if large else lines, layout)
    if not len(cells.lines):
        raise TableError("it has a header, but no rows.")
    return layout, cells


def _offset_of_line(data: bytes, count: int) -> int:
    offset = 0
    for _ in range(count):
        offset = data.find(b"\n", offset) + 1 or len(data)
    return offset


def _tidy(cell: str) -> str:
    return unguarded(unicodedata.normalize("NFC", cell.strip()))


def _remedy(cell: str, row: int) -> str:
    if re.fullmatch(r"[+-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?", cell.strip()):
        return "Remove its separators of thousands."
    if row == 0 and not re.match(r"\W*\d", cell):
        return "If this line holds units or notes, start it with #."
    return "Write it as in -1.5e3, or leave it empty if it is missing."
