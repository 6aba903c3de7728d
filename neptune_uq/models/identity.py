"""What decides a model's answers, as short texts by name. An archive refuses a model for which any has changed."""

import ast
import functools
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from neptune_uq.core.keys import canonical, digest
from neptune_uq.core.model import Model

# Of a larger file, such as a mesh, only the length and both ends are read.
HASHED_WHOLE = 256 << 20
HASHED_ENDS = 16 << 20
DEEPEST = 12


def identity_of(model: Model) -> dict[str, str]:
    solver, file = model.solver, getattr(model, "file", None)
    name = getattr(solver, "__qualname__", type(solver).__qualname__)
    facets = {"the model's options": digest(_Description().of(model.options))}
    if hasattr(solver, "identity"):
        own = solver.identity()
        facets |= dict(own) if isinstance(own, Mapping) else {"the model": str(own)}
    elif file is not None:
        facets |= {"the model's name": name} | source_facets(file.path, file.text)
    else:
        facets["the model's code"] = code_digest(solver)
    for output, declared in model.outputs.items():
        if declared.valid is not None:
            key = f"outputs.{output}"
            facets[key] = facets.get(key, "") + canonical(declared.valid)
    return facets


def source_facets(path: Path, text: bytes) -> dict[str, str]:
    """Return a digest of a Python file, and of each file beside it that it imports, however indirectly."""
    facets, waiting = {}, [(path, text)]
    while waiting:
        current, source = waiting.pop()
        label = f"the model file {current.relative_to(path.parent)}"
        if label not in facets:
            facets[label] = digest(_bare(source))
            waiting += [(found, found.read_bytes()) for found in _local_imports(source, current.parent, path.parent)]
    return facets


def code_digest(value: Any) -> str:
    """Return a digest of a function or an object, with the user's own functions and data that it refers to."""
    return digest(_Description().of(value))


def file_digest(path: Path) -> str:
    """Return a digest of a file's bytes, or of a folder's files."""
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*")) if file.is_file() and "__pycache__" not in file.parts]
        return digest({str(file.relative_to(path)): file_digest(file) for file in files})
    with open(path, "rb") as file:
        if (size := path.stat().st_size) <= HASHED_WHOLE:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        head = file.read(HASHED_ENDS)
        file.seek(size - HASHED_ENDS)
        return digest(size, hashlib.sha256(head + file.read()).hexdigest())


def _bare(source: bytes | str) -> str:
    """Return code without its comments, docstrings and layout, which change no answer."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return repr(source)
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
        if documented:
            del node.body[0]  # type: ignore[attr-defined]
    return ast.unparse(tree)


def _local_imports(source: bytes, package: Path, root: Path) -> Iterator[Path]:
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                base, modules = root, [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = [package, *package.parents][node.level - 1] if node.level else root
                modules = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            else:
                continue
            for parts in ([part for part in module.split(".") if part] for module in modules):
                stems = [base.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
                files = [file for stem in stems for file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")]
                yield from (file for file in files if file.is_file() and file.is_relative_to(root))


@functools.cache
def _is_installed(module: str) -> bool:
    """Whether a module is a library's, and not the user's own work."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" or module not in sys.modules:
        return False
    ours = module.partition(".")[0] == "neptune_uq"
    return ours or file is None or "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


class _Description:
    """Turns a live object into plain data that is the same in every process."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}

    def of(self, value: Any, depth: int = 0) -> Any:
        if value is None or isinstance(value, bool | int | float | str | complex | bytes | np.generic | Path):
            return repr(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.shape, hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()]
        if isinstance(value, set | frozenset):
            return sorted(canonical(self.of(entry, depth + 1)) for entry in value)
        if depth > DEEPEST or id(value) in self._seen:
            return type(value).__name__
        self._seen[id(value)] = value
        return [self.of(part, depth + 1) for part in self._parts(getattr(value, "py_func", value))]

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case Mapping():
                return [part for pair in sorted(value.items(), key=lambda pair: str(pair[0])) for part in pair]
            case list() | tuple():
                return list(value)
            case functools.partial():
                return [value.func, value.args, value.keywords]
            case MethodType():
                return [value.__func__, value.__self__]
            case ModuleType():
                file = None if _is_installed(value.__name__) else getattr(value, "__file__", None)
                return [value.__name__, _bare(Path(file).read_bytes()) if file and file.endswith(".py") else ""]
            case FunctionType() | type() if _is_installed(value.__module__):
                return [value.__qualname__, getattr(value, "__wrapped__", None)]
            case FunctionType():
                return self._function_parts(value)
            case type():
                members = {k: getattr(v, "__func__", getattr(v, "fget", v)) for k, v in vars(value).items()}
                return [value.__bases__, {k: v for k, v in members.items() if callable(v) or not k.startswith("_")}]
        state = getattr(value, "__dict__", {})
        is_library = _is_installed(type(value).__module__)
        if is_library and hasattr(value, "to_numpy"):
            return [value.to_numpy()]
        return [type(value), {k: v for k, v in state.items() if not (is_library and k.startswith("_"))}]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        codes = list(_codes_in(function.__code__))
        try:
            code: Any = _bare(textwrap.dedent(inspect.getsource(function.__code__)))
        except OSError:
            code = [(c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, CodeType)]) for c in codes]
        used = {name: function.__globals__[name] for c in codes for name in c.co_names if name in function.__globals__}
        return [code, function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals, used]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)
