"""The input files that are written for each sample: whole templates, and existing files with some keys set."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from neptune_uq.core.errors import StudyError, listing, located
from neptune_uq.models.input_formats import FORMATS
from neptune_uq.models.templates import Template, text_of

MAX_BYTES = 64 << 20


def read_text(path: Path) -> str:
    """Return a file's text such that writing it again gives the same bytes, whatever its encoding."""
    if path.stat().st_size > MAX_BYTES:
        raise StudyError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for an input file. Link the bulk of it in.")
    return path.read_bytes().decode("utf-8-sig", "surrogateescape")


class EditedFile:
    """A file in which the values of some keys are replaced, and every other byte stays."""

    def __init__(self, path: Path, keys: Mapping[str, Any], format_name: str | None) -> None:
        by_suffix = {suffix: name for name, known in FORMATS.items() for suffix in known.suffixes}
        self.format = format_name or by_suffix.get(path.suffix.lower(), "")
        if not self.format:
            remedy = f'Say which of {listing(FORMATS)} it is, as in formats = {{ "{path.name}" = "namelist" }}.'
            raise StudyError(f"its name does not tell its format. {remedy}")
        self.text, self.keys, spans = read_text(path), dict(_flattened(keys)), []
        try:
            find = FORMATS[self.format].finder(self.text)
        except StudyError:
            raise
        except Exception as error:
            raise StudyError(f"it cannot be read as {self.format}: {error or 'its layout is wrong'}.") from None
        for key, value in self.keys.items():
            with located(f'"{key}"'):
                try:
                    span = find(key)
                except (SyntaxError, TypeError, KeyError) as error:
                    raise StudyError(f"this is no path in {self.format}: {error}.") from None
                spans.append((span, key, Template(value, f'edit "{key}"') if isinstance(value, str) else value))
        self._values = sorted(spans, key=lambda entry: entry[0])
        for (first, key, _), (second, other, _) in pairwise(self._values):
            if second[0] < first[1]:
                raise StudyError(f'"{key}" and "{other}" set the same value.')
        self.templates = [value for _, _, value in self._values if isinstance(value, Template)]

    def render(self, values: Mapping[str, Any]) -> str:
        pieces, position = [], 0
        for (start, stop), _, given in self._values:
            value = given.value(values) if isinstance(given, Template) else given
            entries = np.ravel(value).tolist() if np.ndim(value) else [value]
            pieces += [self.text[position:start], ", ".join(map(self._written, entries))]
            position = stop
        return "".join([*pieces, self.text[position:]])

    def _written(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return FORMATS[self.format].truths[bool(value)]
        return FORMATS[self.format].quote(value) if isinstance(value, str) else text_of(value)


def _flattened(keys: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
