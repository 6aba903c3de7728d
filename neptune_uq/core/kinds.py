"""The kinds of object that an archive can hold, each under a stable tag and a version.

A class may move or be renamed freely, since an archive knows only its tag. When its fields change, raise its version
and add a `migration` from the old one.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
StoredFields = dict[str, Any]


class Kind(NamedTuple):
    tag: str
    version: int
    make: Any

    @property
    def fields(self) -> list[str]:
        if dataclasses.is_dataclass(self.make):
            return [field.name for field in dataclasses.fields(self.make) if field.init]
        return list(self.make._fields)


BY_TAG: dict[str, Kind] = {}
BY_CLASS: dict[Any, Kind] = {}
MIGRATIONS: dict[tuple[str, int], Callable[[StoredFields], Any]] = {}


def storable(tag: str, version: int = 1) -> Callable[[T], T]:
    """Let an archive hold a dataclass or a named tuple, field by field. Each subclass needs a tag of its own.

    >>> @storable("example_line", version=2)
    ... class Line(NamedTuple):
    ...     slope: float
    ...     intercept: float
    >>> @migration("example_line", 1)
    ... def _with_intercept(fields):
    ...     return fields | {"intercept": 0.0}
    >>> rebuilt("example_line", 1, {"slope": 2.0})
    Line(slope=2.0, intercept=0.0)
    """

    def declare(make: Any) -> Any:
        if tag in BY_TAG and BY_TAG[tag].make.__qualname__ != make.__qualname__:
            raise TypeError(f'the tag "{tag}" is taken by {BY_TAG[tag].make.__qualname__}')
        BY_TAG[tag] = BY_CLASS[make] = Kind(tag, version, make)
        return make

    return declare


def migration(tag: str, version: int) -> Callable[[T], T]:
    """Declare the function that takes the fields stored at `version`, and returns those of the next version.

    For a kind whose class is gone, it returns instead the object that takes its place, which may not be a dict.
    """

    def declare(function: Any) -> Any:
        MIGRATIONS[tag, version] = function
        return function

    return declare


def is_known(tag: str, version: int) -> bool:
    return (tag, version) in MIGRATIONS or (tag in BY_TAG and BY_TAG[tag].version == version)


def rebuilt(tag: str, version: int, fields: StoredFields) -> Any:
    """Return the object that stored fields stand for. Raise LookupError for a kind or a version that is unknown."""
    while (tag, version) in MIGRATIONS:
        fields, version = MIGRATIONS[tag, version](fields), version + 1
        if type(fields) is not dict:
            return fields
    if not is_known(tag, version):
        raise LookupError(tag, version)
    return BY_TAG[tag].make(**fields)
