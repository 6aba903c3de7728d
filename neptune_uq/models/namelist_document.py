"""Fortran namelists, read back with f90nml.

Which element the third value of `t = 1, 2*0, , 5` sets depends on the bounds and shape with which the program declares
t, and the file does not hold those. So an element of a list is set by one more assignment, `t(3) = ...`, at the end of
its group. The last assignment holds, and the program itself works out which element is meant.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from neptune_uq.core.errors import StudyError, unknown
from neptune_uq.models.documents import Document, KeyPath, Leaves, Span, ValueLocation, number_for
from neptune_uq.models.templates import text_of

DESIGNATOR = r"[A-Za-z]\w*+\s*+(?:\([-+\d\s,:]*+\)\s*+)*+(?:%\s*+[A-Za-z]\w*+\s*+(?:\([-+\d\s,:]*+\)\s*+)*+)*+"
GROUP_START = re.compile(r"!.*|[&$](?!end\b)([A-Za-z]\w*+)", re.IGNORECASE)
GROUP_TOKENS = re.compile(
    rf"!.*|(?P<end>/|[&$])|(?P<target>{DESIGNATOR})=|(?P<null>,)"
    r"""|(?P<value>(?:\d++\*)?(?:"(?:[^"]|"")*+"|'(?:[^']|'')*+'|\([^)]*+\))|[^\s,/!&$=]++)"""
)
KEY = re.compile(r"(\w+)(?:\((\d+)\)|\[(\d+)\]|\.(\d+))?[.%](.+)")
# Stands in, when a file is read back, for an element that f90nml cannot place: it does not know the array's shape.
STAND_IN = "element_set_at_"


@dataclass
class Assignment:
    target: KeyPath
    span: Span
    values: int = 0


@dataclass
class NamelistGroup:
    name: str
    end: int = 0
    assignments: list[Assignment] = field(default_factory=list)


class NamelistDocument(Document):
    """A leaf's path is its group's name and occurrence, and then names and tuples of subscripts."""

    suffixes = (".nml", ".namelist", ".nl")

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._groups = list(_groups_in(text))
        self._stand_ins: dict[str, str] = {}
        self._entries = _entries_in(text)

    def leaves(self, text: str) -> Leaves:
        for assignment, stand_in in self._stand_ins.items():
            text = text.replace(assignment, stand_in)
        return {path: value for path, value in _entries_in(text).items() if value is not None}

    def place(self, key: str) -> ValueLocation:
        group, top, target = self._named_by(key)
        path = (*top, *_without_first(target))
        own = [entry for entry in group.assignments if _names(entry.target) == _names(target)]
        if not own:
            known = {"%".join(_names(entry.target)) for entry in group.assignments}
            raise unknown("key", "%".join(_names(target)), sorted(known))
        same = [entry for entry in own if _may_overlap(entry.target, target)]
        if isinstance(target[-1], str):
            if not same or any(entry.target != target for entry in same):
                raise StudyError(f'the file sets it element by element. Name one, as in "{key}(1)".')
            old = next((value for at, value in self._entries.items() if at[: len(path)] == path), None)
            return ValueLocation(path, tuple(entry.span for entry in same), old)
        if same and all(entry.target == target for entry in same) and all(entry.values == 1 for entry in own):
            return ValueLocation(path, tuple(entry.span for entry in same), self._entries.get(path), is_element=True)
        return self._appended(group, path, target, own)

    def _named_by(self, key: str) -> tuple[NamelistGroup, KeyPath, KeyPath]:
        """Return the group that a key names, the start of its paths, and the designator that follows."""
        parts = KEY.fullmatch(key.strip().lower())
        if not parts:
            raise StudyError('write its group and its name, as in "edge.power".')
        name, from_one, *from_zero, designator = parts.groups()
        groups = [group for group in self._groups if group.name == name]
        if not groups:
            raise unknown("group", name, (group.name for group in self._groups))
        given = next((int(number) for number in from_zero if number), None) if from_one is None else int(from_one) - 1
        if (given is None and len(groups) > 1) or not 0 <= (given or 0) < len(groups):
            first, last = f"{name}(1).{designator}", f"{name}({len(groups)}).{designator}"
            raise StudyError(f'the file has the group {len(groups)} times. Write one of "{first}" to "{last}".')
        # As in other formats, ".0" and "[0]" are the first position in a list.
        designator = re.sub(r"\.(\d+)|\[(\d+)\]", lambda at: f"({int(at[1] or at[2]) + 1})", designator)
        designator = designator.replace(".", "%")
        if not re.fullmatch(DESIGNATOR, designator) or None in (target := _parsed(designator)):
            raise StudyError('it must name a variable or one element, as "edge.t(2,1)" and "edge.ion(2)%mass" do.')
        return groups[given or 0], (name, given or 0), target

    def _appended(self, group: NamelistGroup, path: KeyPath, target: KeyPath, own: list[Assignment]) -> ValueLocation:
        designator = "".join(
            f"%{part}" if isinstance(part, str) else f"({','.join(map(str, part))})" for part in target
        )
        assignment = f" {designator[1:]} = "
        old = self._entries.get(path)
        if len(target[-1]) > 1 and any(isinstance(entry.target[-1], str) for entry in own):
            # The tab keeps it apart from an assignment that the file has already.
            assignment = f" {designator[1:]} \t= "
            path = (*path[:2], STAND_IN + re.sub(r"\W", "_", designator[1:].replace("-", "m")))
            self._stand_ins[assignment] = f" {path[-1]} = "
        elif path not in self._entries:
            raise StudyError("the file sets no such element. The first of a list with no subscripts is taken for (1).")
        newline = "\r\n" if "\r\n" in self.text else "\n"
        return ValueLocation(path, ((group.end, group.end),), old, assignment, newline, is_element=True)

    def written(self, place: ValueLocation, value: Any) -> tuple[str, Leaves]:
        if isinstance(value, str) and (number := number_for(value, place.old)) is not None:
            return value.strip(), {place.path: number}
        entries = value if isinstance(value, list) else [value]
        if len(entries) != 1 and place.is_element:
            raise StudyError(f"it is one element, and cannot take {len(entries)} values.")
        leaves = {(*place.path, *_without_first(((k,),))): entry for k, entry in enumerate(entries, 1)}
        return ", ".join(map(_literal, entries)), leaves


def _literal(value: Any) -> str:
    if isinstance(value, bool):
        return f".{text_of(value)}."
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else text_of(value)


def _parsed(designator: str) -> KeyPath:
    """Return "ion(2)%t(1:3)" as ("ion", (2,), "t", None): a section has no one subscript."""
    parts: list[Any] = []
    for name, inside in re.findall(r"(\w+)|\(([^)]*)\)", designator.lower()):
        is_element = re.fullmatch(r"\s*[-+]?\d+\s*(,\s*[-+]?\d+\s*)*", inside)
        parts.append(name or (tuple(map(int, inside.split(","))) if is_element else None))
    return tuple(parts)


def _names(target: KeyPath) -> list[str]:
    return [part for part in target if isinstance(part, str)]


def _may_overlap(first: KeyPath, second: KeyPath) -> bool:
    """Whether two designators of one variable may name the same element."""
    return all(a == b for a, b in zip(first, second) if isinstance(a, tuple) and isinstance(b, tuple))


def _without_first(path: KeyPath) -> KeyPath:
    """A list of one value cannot be told from a scalar, so t(1) and t have one path."""
    return tuple(part for part in path if part != (1,))


def _groups_in(text: str) -> Iterator[NamelistGroup]:
    at = 0
    while start := GROUP_START.search(text, at):
        at = start.end()
        if start[1] is None:
            continue
        group = NamelistGroup(start[1].lower(), len(text))
        for token in GROUP_TOKENS.finditer(text, at):
            if token["end"]:
                group.end = token.start()
                break
            if token["target"]:
                group.assignments.append(Assignment(_parsed(token["target"]), (token.end(), token.end())))
            elif group.assignments and (token["value"] or (token["null"] and not group.assignments[-1].values)):
                last = group.assignments[-1]
                last.span = (
                    last.span[0] if last.values else token.start(),
                    token.end() if token["value"] else token.start(),
                )
                last.values += 2 if re.match(r"\d+\*", token[0]) else 1
        at = group.end
        yield group


def _entries_in(text: str) -> Leaves:
    """Return all that f90nml reads, with None for an element that is skipped."""
    try:
        import f90nml
    except ImportError:
        raise StudyError('namelists need f90nml. In the project\'s folder, run: pip install ".[namelist]"') from None
    # It warns of values that it drops, and prints as it fails.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        groups = list(f90nml.reads(text).items())
    entries: Leaves = {}
    for position, (name, group) in enumerate(groups):
        occurrence = sum(str(earlier) == str(name) for earlier, _ in groups[:position])
        entries |= {_without_first(path): value for path, value in _members(group, (str(name), occurrence))}
    return entries


def _members(group: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for name, values in group.items():
        starts = [1 if start is None else start for start in group.start_index.get(name, [])]
        for subscripts, value in _elements(values, starts):
            inner = (*path, name, *([subscripts] if subscripts else []))
            yield from _members(value, inner) if isinstance(value, Mapping) else [(inner, value)]


def _elements(values: Any, starts: list[int]) -> Iterator[tuple[tuple[int, ...], Any]]:
    """f90nml nests an array's lists with the last subscript outermost."""
    if not isinstance(values, list):
        yield (), values
        return
    for subscript, inner in enumerate(values, starts[-1] if starts else 1):
        yield from (((*before, subscript), value) for before, value in _elements(inner, starts[:-1]))
