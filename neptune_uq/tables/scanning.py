"""The cells of a large table, found and converted by compiled loops.

Whatever is out of the ordinary is left to the general code, so the two cannot disagree. Numbers are rounded correctly,
as `float` rounds them: pandas' quick parser is often one bit off, and its exact one is slow.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numba import njit

from neptune_uq.tables.cells import Array
from neptune_uq.tables.layout import Layout

NEWLINE, TAB, SPACE, QUOTE, HASH, BACKTICK, PLUS, MINUS, ZERO, NINE = b'\n\t "#`+-09'
UPPER_D, UPPER_E, LOWER_D, LOWER_E = b"DEde"
MOST_DIGITS = 19
LARGEST_POWER = 270
IRREGULAR = -1


def _powers_of_ten() -> Array:
    """Return each power as the sum of two doubles."""
    exact = [Fraction(10) ** power for power in range(-LARGEST_POWER, LARGEST_POWER + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


POWERS = _powers_of_ten()


class ScannedCells:
    """Cells held as offsets into the file: cell k of a row lies from `edges[row, k]` to before the next separator."""

    def __init__(self, data: bytes, edges: Array, lines: Array) -> None:
        self._data, self._edges, self.lines = data, edges, lines

    @classmethod
    def of(cls, data: bytes, offset: int, layout: Layout) -> "ScannedCells | None":
        """Return the cells from `offset` on, or None if a row is irregular. The data end with a newline."""
        codes = np.frombuffer(data, np.uint8)
        most, width = _line_ends(codes), len(layout.names)
        if most * width > 2 * len(data):
            return None
        edges, lines = np.empty((most, width + 1), np.int64), np.empty(most, np.int64)
        count = _find_edges(codes, offset, layout.start + 1, ord(layout.separator), edges, lines)
        return None if count == IRREGULAR else cls(data, edges[:count], lines[:count])

    def text(self, column: int, rows: slice | Array) -> Sequence[str]:
        starts, stops = self._edges[rows, column].tolist(), (self._edges[rows, column + 1] - 1).tolist()
        cells = [self._data[start:stop] for start, stop in zip(starts, stops)]
        decoded = {cell: cell.decode().strip().removeprefix('"').removesuffix('"') for cell in set(cells)}
        return [decoded[cell] for cell in cells]

    def plain_numbers(self, column: int, mark: str) -> Array:
        values = np.empty(len(self._edges))
        _convert(np.frombuffer(self._data, np.uint8), self._edges, column, ord(mark or "\n"), POWERS, values)
        return values


@njit(cache=True, nogil=True)
def _line_ends(data: Array) -> int:
    count = 0
    for code in data:
        count += code == NEWLINE
    return count


@njit(cache=True, nogil=True)
def _is_blank(code: int) -> bool:
    return (code == SPACE) | (code == TAB)


@njit(cache=True, nogil=True, inline="always")
def _end_of_cell(data: Array, at: int, separator: int) -> int:
    """Return the position of the separator or newline that ends a cell."""
    start, quotes = at, 0
    also = TAB if separator == SPACE else separator
    while data[at] != separator and data[at] != NEWLINE and data[at] != also:
        quotes += data[at] == QUOTE
        at += 1
    return at if quotes == 0 or (quotes == 2 and data[start] == QUOTE == data[at - 1]) else IRREGULAR


@njit(cache=True, nogil=True)
def _find_edges(data: Array, at: int, line: int, separator: int, edges: Array, lines: Array) -> int:
    """Fill in each row's edges and line number, and return the number of rows."""
    rows, width = 0, edges.shape[1] - 1
    while at < len(data):
        first = at
        while _is_blank(data[first]):
            first += 1
        content = first
        while _is_blank(data[content]) or data[content] == separator or data[content] == QUOTE:
            content += 1
        if data[first] == BACKTICK or (data[first] == HASH and data[first + 1] > NINE):
            return IRREGULAR
        if data[content] != NEWLINE and data[first] != HASH:
            for column in range(width):
                edges[rows, column] = at
                while separator == SPACE and _is_blank(data[at]):
                    at += 1
                stop = _end_of_cell(data, at, separator)
                if stop == IRREGULAR or (data[stop] == NEWLINE and column < width - 1):
                    return IRREGULAR
                if separator == SPACE and stop == at:
                    return IRREGULAR
                at = stop + 1
            edges[rows, width], lines[rows] = at, line
            rows, at = rows + 1, at - 1
            while _is_blank(data[at]) or data[at] == separator:
                at += 1
            if data[at] != NEWLINE:
                return IRREGULAR
        while data[at] != NEWLINE:
            at += 1
        at, line = at + 1, line + 1
    return rows


@njit(cache=True, nogil=True)
def _halves(value: float) -> tuple[float, float]:
    """Split a double into two of 26 bits, whose products are exact (Veltkamp)."""
    scaled = (2.0**27 + 1) * value
    high = scaled - (scaled - value)
    return high, value - high


@njit(cache=True, nogil=True)
def _rounded(digits: np.uint64, power: float, power_rest: float, doubt: float) -> float:
    """Return digits times a power of ten, worked to 100 bits, or NaN if that leaves the last bit in doubt."""
    tail = digits & np.uint64(2047)
    head = float(digits - tail)
    value = head + float(tail)
    rest = (head - value) + float(tail)
    product = value * power
    (a, b), (c, d) = _halves(value), _halves(power)
    error = ((a * c - product) + a * d + b * c) + b * d + (value * power_rest + rest * power)
    low, high = product + (error - doubt * product), product + (error + doubt * product)
    return low if low == high else np.nan


@njit(cache=True, nogil=True, inline="always")
def _exponent(data: Array, at: int) -> tuple[int, int]:
    """Return the exponent that starts at a position, if one does, and the position after it."""
    letter = data[at]
    if letter != LOWER_E and letter != UPPER_E and letter != UPPER_D and letter != LOWER_D:
        return 0, at
    start = stop = at + 1 + (data[at + 1] == MINUS or data[at + 1] == PLUS)
    exponent = 0
    while ZERO <= data[stop] <= NINE and stop < start + 4:
        exponent = 10 * exponent + (data[stop] - ZERO)
        stop += 1
    return -exponent if data[at + 1] == MINUS else exponent, stop if stop > start else at


@njit(cache=True, nogil=True, inline="always")
def _number(data: Array, at: int, stop: int, mark: int, powers: Array) -> float:
    sign = -1.0 if data[at] == MINUS else 1.0
    at += data[at] == MINUS or data[at] == PLUS
    digits, seen, power, past_mark, doubt = np.uint64(0), 0, 0, False, 2.0**-98
    while at < stop:
        if ZERO <= data[at] <= NINE:
            if digits < np.uint64(10 ** (MOST_DIGITS - 1)):
                digits = np.uint64(10) * digits + np.uint64(data[at] - ZERO)
                power -= past_mark
            else:
                power, doubt = power + (not past_mark), 2.0**-59
            seen += 1
        elif data[at] == mark and not past_mark and (at + 1 < stop or mark != ord(",")):
            past_mark = True
        else:
            break
        at += 1
    exponent, at = _exponent(data, at)
    power += exponent
    if at != stop or seen == 0 or abs(power) > LARGEST_POWER:
        return np.nan
    return sign * _rounded(digits, powers[LARGEST_POWER + power, 0], powers[LARGEST_POWER + power, 1], doubt)


@njit(cache=True, nogil=True)
def _convert(data: Array, edges: Array, column: int, mark: int, powers: Array, values: Array) -> None:
    for row in range(len(values)):
        start, stop = edges[row, column], edges[row, column + 1] - 1
        while start < stop and (_is_blank(data[start]) or data[start] == QUOTE):
            start += 1
        while start < stop and (_is_blank(data[stop - 1]) or data[stop - 1] == QUOTE):
            stop -= 1
        values[row] = _number(data, start, stop, mark, powers)
