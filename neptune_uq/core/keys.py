"""Plain data and digests, from which streams and archives get keys that are the same in every process."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """Return a value as dicts, lists, numbers and text. Dataclass fields with `repr=False` are left out."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "spec"):
        return value.spec()
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    return repr(value)


def canonical(value: Any) -> str:
    """Return text that is equal for equal values: keys are sorted, and 2.0 is 2."""

    def whole_as_integer(text: str) -> float:
        number = float(text)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    return json.dumps(json.loads(json.dumps(plain(value)), parse_float=whole_as_integer), sort_keys=True)


def digest(*values: Any) -> str:
    """Return 16 hexadecimal digits that identify the values."""
    return hashlib.sha256(canonical(values).encode()).hexdigest()[:16]
