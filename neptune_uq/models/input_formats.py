"""Where a key's value stands in a namelist, INI, JSON, TOML or XML file, and how each format writes a value.

Every value in the text is swapped for its own serial number, and the format's real parser reads that. The number found
under a key then says which stretch of the text to replace, so that nothing else in the file changes.
"""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from neptune_uq.core.errors import StudyError, unknown

FormatName: TypeAlias = Literal["namelist", "ini", "json", "toml", "xml"]
Span: TypeAlias = tuple[int, int]
Finder: TypeAlias = Callable[[str], Span]

QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+\'"""
TOML_KEY = rf"(?:[ \t]*+(?:[\w-]++|{QUOTED})[ \t]*+\.?)++"
# In each, what is no value is matched first, so that nothing inside it is taken for one.
JSON_TOKENS = rf"(?:{QUOTED})\s*+:|(?P<value>{QUOTED}|[-+.\w]++)"
TOML_TOKENS = (
    rf"#.*|^[ \t]*+\[\[?{TOML_KEY}\]\]?[ \t]*+(?=#|\r?$)|{TOML_KEY}="
    rf"""|(?P<value>\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{QUOTED}|\d{{4}}-\d\d-\d\d [\d:.+Z-]++|[-+.:\w]++)"""
)
NAMELIST_TOKENS = (
    r"!.*|[&$]\w*+|(?:[A-Za-z][\w%]*+\s*+(?:\([-\d\s,:]*+\)%?)?)++\s*+="
    r"""|(?P<value>(?:\d++\*)?(?:"(?:[^"\n]|"")*+"|'(?:[^'\n]|'')*+'|\([^)\n]*+\)|[^\s,/!&$=]++))"""
)
XML_TOKENS = (
    r"<!--[\s\S]*?-->|<\?[\s\S]*?\?>|<!\[CDATA\[[\s\S]*?\]\]>|<!DOCTYPE[^>]*+>|xmlns[:\w]*+\s*+=\s*+(?:" + QUOTED + ")"
    r"""|=\s*+(["'])(?P<value>(?:(?!\1)[^<])*+)\1|>\s*+(?P<text>[^<]*[^<\s])(?=\s*+</)"""
)


def _numbered(text: str, tokens: str) -> tuple[str, list[Span]]:
    spans: list[Span] = []

    def serial(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return match[0]
        spans.append(span := match.span(match.lastgroup))
        return f"{text[match.start() : span[0]]}{len(spans) - 1}{text[span[1] : match.end()]}"

    return re.sub(tokens, serial, text, flags=re.MULTILINE), spans


def entry_at(tree: Any, key: str, fold: Callable[[str], str] = str) -> Any:
    """Return what a dotted key, such as "species.0.mass" or "species[0].mass", names in tables and lists."""
    parts = re.sub(r"\[(-?\d+)\]", r".\1", fold(key)).strip(".").split(".")
    while parts:
        if isinstance(tree, Mapping):
            # A name may itself hold dots.
            taken = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in tree), 0)
            if not taken:
                raise unknown("key", parts[0], map(str, tree))
            tree, parts = tree[".".join(parts[:taken])], parts[taken:]
        elif isinstance(tree, list) and re.fullmatch(r"-?\d+", parts[0]) and -len(tree) <= int(parts[0]) < len(tree):
            tree, parts = tree[int(parts[0])], parts[1:]
        else:
            raise StudyError(f'there is no entry "{parts[0]}" in "{key}". Positions in a list count from 0.')
    return tree


def _span_of(found: Any, spans: list[Span]) -> Span:
    serials = found if isinstance(found, list) else [found]
    if not serials or any(type(serial) is not int for serial in serials):
        raise StudyError("it names neither one value nor a flat list of values.")
    if serials != list(range(serials[0], serials[0] + len(serials))):
        raise StudyError("its entries stand apart in the file. Set each by its position.")
    return spans[serials[0]][0], spans[serials[-1]][1]


def _parsed_with(parse: Callable[[str], Any], tokens: str) -> Callable[[str], Finder]:
    def finder(text: str) -> Finder:
        parse(text)
        numbered, spans = _numbered(text, tokens)
        tree = parse(numbered)
        return lambda key: _span_of(entry_at(tree, key), spans)

    return finder


def _namelist(text: str) -> Finder:
    try:
        import f90nml
    except ImportError:
        raise StudyError('namelists need f90nml. In the project\'s folder, run: pip install ".[namelist]"') from None
    numbered, spans = _numbered(text, NAMELIST_TOKENS)
    parser = f90nml.Parser()
    # So that "t(3)" is the third entry even where the file sets no other.
    parser.global_start_index = 1
    tree = parser.reads(numbered)

    def dotted(key: str) -> str:
        return re.sub(r"\((\d+)\)", lambda index: f".{int(index[1]) - 1}", key.lower().replace("%", "."))

    return lambda key: _span_of(entry_at(tree, key, dotted), spans)


def _ini(text: str) -> Finder:
    """BOUT.inp has keys above its first section, and colons in its sections' names, which configparser refuses."""
    found: dict[str, Span] = {}
    section = ""
    entry = r"^[ \t]*+(?:\[(?P<section>[^\]\n]*+)\]|(?P<key>[^#;=\s][^#;=\n]*+)=[ \t]*+(?P<value>{}|[^#;\r\n]*+))"
    for match in re.finditer(entry.format(QUOTED), text, re.MULTILINE):
        if match["key"] is None:
            section = match["section"].strip() + "."
        else:
            start = match.start("value")
            found[(section + match["key"].strip()).replace(":", ".")] = start, start + len(match["value"].rstrip())

    def find(key: str) -> Span:
        spelt = {name.lower(): span for name, span in found.items()} | found
        if (span := spelt.get(key.replace(":", ".")) or spelt.get(key.replace(":", ".").lower())) is None:
            raise unknown("key", key, found)
        return span

    return find


def _xml(text: str) -> Finder:
    numbered, spans = _numbered(text, XML_TOKENS)
    root = ElementTree.fromstring(text)
    twins = dict(zip(root.iter(), ElementTree.fromstring(numbered).iter()))
    above = ElementTree.Element("")
    above.append(root)

    def find(key: str) -> Span:
        path, attribute = re.fullmatch(r"/?(.*?)(?:/?@([\w:.-]+))?", key, re.DOTALL).groups()  # type: ignore[union-attr]
        elements = (root.findall(path) or above.findall(path)) if path else [root]
        if len(elements) != 1:
            raise StudyError(f'it matches {len(elements)} elements. Write a path such as "solver/p[2]" or "mesh/@nx".')
        serial = twins[elements[0]].get(attribute) if attribute else twins[elements[0]].text
        if not (serial or "").strip().isdigit():
            raise StudyError("the file has no value there to replace.")
        return spans[int(serial or 0)]

    return find


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    finder: Callable[[str], Finder]
    quote: Callable[[str], str]
    truths: tuple[str, str] = ("false", "true")


FORMATS: dict[str, Format] = {
    "namelist": Format(
        (".nml", ".namelist", ".nl"), _namelist, lambda text: "'" + text.replace("'", "''") + "'", (".false.", ".true.")
    ),
    "ini": Format((".ini", ".inp", ".cfg", ".conf"), _ini, str),
    "json": Format((".json",), _parsed_with(json.loads, JSON_TOKENS), json.dumps),
    "toml": Format((".toml",), _parsed_with(tomllib.loads, TOML_TOKENS), lambda t: json.dumps(t, ensure_ascii=False)),
    "xml": Format((".xml",), _xml, lambda text: escape(text, {'"': "&quot;", "'": "&apos;"})),
}
