"""Numbers as programs, spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none", "nanq", "nans", "nan(ind)", "-nan(ind)"})
# Fortran writes D or Q for E, and drops the letter to make room for a third digit of exponent.
_LETTERED = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))[dDqQ]([+-]?\d+)")
_UNLETTERED = re.compile(r"([+-]?(?:\d+\.\d*|\.\d+))([+-]\d{3})")
# 1,234 and 1.234 are each a thousand in one country and about one in another.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def number_in(text: str) -> float | None:
    """Return the number that text holds, NaN for a missing value or Fortran's `*****`, or None for anything else."""
    if "_" in text:
        return None
    try:
        return float(text)
    except ValueError:
        text = _plain(text)
    if text.lower() in MISSING or not text.strip("*"):
        return math.nan
    if fortran := _LETTERED.fullmatch(text) or _UNLETTERED.fullmatch(text):
        text = f"{fortran[1]}e{fortran[2]}"
    try:
        return float(text)
    except ValueError:
        return None


def number_with_either_mark(text: str) -> float | None:
    """Return `number_in` for text whose decimal mark may be a comma."""
    return number_in(text.replace(",", ".") if "," in text and not text.rstrip().endswith(",") else text)


def doubtful_mark(text: str) -> str | None:
    """Return the point or comma in a number where it might separate thousands."""
    match = _EITHER_WAY.fullmatch(_plain(text))
    return match[1] if match else None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that are, beyond doubt, decimal in some cell."""
    marks: set[str] = set()
    for cell in cells:
        for mark in {".", ","} - marks:
            if mark in cell and not doubtful_mark(cell) and number_with_either_mark(cell) is not None:
                marks.add(mark)
    return marks


def _plain(text: str) -> str:
    if text.isascii():
        return text.strip()
    # NFKC would turn a superscript into a digit, and so 10\N{SUPERSCRIPT THREE} into 103.
    wide = (unicodedata.normalize("NFKC", c) if unicodedata.east_asian_width(c) == "F" else c for c in text)
    return "".join(wide).replace("\N{MINUS SIGN}", "-").strip()
