"""Surrogates as JSON and arrays, so that an archive holds nothing pickled."""

import json
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.archive import format_1
from neptune_uq.core import kinds
from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions import Distribution, distribution_from
from neptune_uq.core.errors import ArchiveError
from neptune_uq.core.inputs import Inputs

HOME_OF_KINDS = "neptune_uq.surrogates"


class Encoded(NamedTuple):
    structure: str
    arrays: dict[str, Array]


def encoded(value: Any) -> Encoded:
    """Return a tree of storable objects as JSON that refers to arrays by name."""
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
        if kind := kinds.BY_CLASS.get(type(value)):
            fields = {name: node(getattr(value, name)) for name in kind.fields}
            return {"kind": kind.tag, "version": kind.version, "fields": fields}
        if type(value) in (list, tuple):
            return {"list" if isinstance(value, list) else "tuple": [node(entry) for entry in value]}
        if isinstance(value, slice):
            return {"slice": [node(value.start), node(value.stop), node(value.step)]}
        raise TypeError(f"an archive cannot hold a {type(value).__name__}: declare it with core.kinds.storable")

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
            case {"kind": tag, "version": version, "fields": fields}:
                return _rebuilt(tag, version, {name: value(entry) for name, entry in fields.items()})
            case {"class": place, "fields": fields}:
                return value({"kind": format_1.TAGS.get(place, place), "version": 1, "fields": fields})
        return node

    return value(json.loads(stored.structure))


def _rebuilt(tag: str, version: int, fields: kinds.StoredFields) -> Any:
    # A kind declares itself as its module loads. The archive names no module, so it can run nothing of its choosing.
    if not kinds.is_known(tag, version):
        for module in pkgutil.walk_packages(import_module(HOME_OF_KINDS).__path__, f"{HOME_OF_KINDS}."):
            import_module(module.name)
    if not kinds.is_known(tag, version):
        raise ArchiveError(f'the archive holds version {version} of "{tag}", which is unknown. Upgrade neptune_uq.')
    return kinds.rebuilt(tag, version, fields)
