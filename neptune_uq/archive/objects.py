"""Surrogates as JSON and arrays, so that an archive holds nothing pickled."""

import dataclasses
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions import Distribution, distribution_from
from neptune_uq.core.errors import ArchiveError
from neptune_uq.core.inputs import Inputs


class Encoded(NamedTuple):
    structure: str
    arrays: dict[str, Array]


def encoded(value: Any) -> Encoded:
    """Return a tree of this package's dataclasses as JSON that refers to arrays by name."""
    arrays: dict[str, Array] = {}

    def node(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            arrays[name := f"array_{len(arrays)}"] = value
            return {"array": name}
        if isinstance(value, Inputs | Distribution):
            return {"inputs" if isinstance(value, Inputs) else "distribution": value.spec()}
        if isinstance(value, Mapping):
            return {"dict": [[node(key), node(entry)] for key, entry in value.items()]}
        if names := _field_names(type(value)):
            kind = f"{type(value).__module__}:{type(value).__name__}"
            return {"class": kind, "fields": {name: node(getattr(value, name)) for name in names}}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [node(entry) for entry in value]}
        if isinstance(value, slice):
            return {"slice": [node(value.start), node(value.stop), node(value.step)]}
        raise TypeError(f"an archive cannot hold a {type(value).__name__}")

    return Encoded(json.dumps(node(value)), arrays)


def decoded(stored: Encoded) -> Any:
    """Undo `encoded`."""

    def value(node: Any) -> Any:
        match node:
            case {"array": name}:
                return stored.arrays[name]
            case {"inputs": spec}:
                return Inputs.from_spec(spec)
            case {"distribution": spec}:
                return distribution_from(spec)
            case {"dict": pairs}:
                return {value(key): value(entry) for key, entry in pairs}
            case {"list": entries}:
                return [value(entry) for entry in entries]
            case {"tuple": entries}:
                return tuple(value(entry) for entry in entries)
            case {"slice": parts}:
                return slice(*parts)
            case {"class": kind, "fields": fields}:
                return _class_named(kind)(**{name: value(entry) for name, entry in fields.items()})
        return node

    return value(json.loads(stored.structure))


def _field_names(kind: Any) -> list[str]:
    if not isinstance(kind, type) or not kind.__module__.startswith("neptune_uq."):
        return []
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(getattr(kind, "_fields", ()))


def _class_named(name: str) -> Any:
    # Only the mathematics' own data classes, so that opening somebody else's archive runs none of their choosing.
    module, _, attribute = name.partition(":")
    allowed = tuple(f"neptune_uq.{package}." for package in ("core", "numerics", "designs", "surrogates"))
    kind = getattr(import_module(module), attribute, None) if module.startswith(allowed) else None
    if not _field_names(kind):
        raise ArchiveError(f"the archive names {name!r}, which is no part of a surrogate.")
    return kind
