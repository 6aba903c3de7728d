"""The share of cosmic-ray's mutants of the numerical packages that the tests catch.

    python benchmarks/mutation.py [--count 300] [--seed 0] [FILE OR FOLDER ...]

Run branch_coverage.py first, on the same source: it records which tests reach each line. cosmic-ray's own runner would
take the whole suite to each mutant. Here each is tried in a fork of this process, in memory alone, on the nearest and
quickest tests that reach it. A catch counts only if the same test passes without the mutation.
"""

import argparse
import gc
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

import measuring  # noqa: F401  # isort: skip
import coverage
import grimp
import numba
import pytest
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

from branch_coverage import DATA, DURATIONS, FOLDER, ROOT

PACKAGES = (
    *("calibration", "core/distributions", "decisions", "designs", "estimators", "exploration", "learning"),
    *("numerics", "rare_events", "sensitivity", "sources", "surrogates"),
)
SOURCES = [*(f"neptune_uq/{name}" for name in PACKAGES), "kernels/neptune_kernels"]
# Mutants must not lock files or talk to other ranks, and the examples are users' models.
LEFT_OUT = ("jit/compiler.py", "solver/domain.py", "solver/petsc.py", "/examples/")
# Nor do they meet the tests that start, kill and clear up after other processes.
TESTS_LEFT_OUT = tuple(f"tests/{name}/" for name in ("cluster", "execution", "models", "sampling", "study"))
COMPILERS = ("@compiled", "@kernel", "@inlined", "@intrinsic", "@cached_njit")
# A test has hung once it takes this many times its usual time, and some CPU seconds more to import or to compile.
SLOWER, TO_IMPORT, TO_COMPILE = 3, 8, 60
PYTEST = (
    *("-x", "--tb=no", "--assert=plain", "-o", "addopts=--import-mode=importlib --doctest-modules"),
    *("--disable-plugin-autoload", "-p", "timeout", "-p", "no:cacheprovider", "-p", "no:unraisableexception"),
)
MOST_BYTES = 6 << 30
# Almost any test notices `a << b` for `a + b`, so the share is also given without such mutants.
BITWISE = ("_BitOr", "_BitAnd", "_BitXor", "_LShift", "_RShift", "_Invert")


class Mutant(NamedTuple):
    path: str
    operator: str
    occurrence: int
    node: object
    line: int

    def source(self):
        return mutate_code((ROOT / self.path).read_text(), plugins.get_operator(self.operator)(), self.occurrence)

    def enclosing(self):
        node = self.node
        while node:
            yield node
            node = node.parent

    def is_annotation(self):
        """Whether it changes only a type annotation, which is mypy's to check."""
        for node in self.enclosing():
            before = node.get_previous_sibling() if node.parent else None
            if before == "->" or (before == ":" and node.parent.type in ("tfpdef", "annassign")):
                return True
        return False

    def is_compiled(self):
        """Whether numba's cache may hold the unmutated code, or a constant from it."""
        around, in_kernels = list(self.enclosing()), self.path.startswith("kernels")
        if any(node.type == "decorated" and node.get_code().strip().startswith(COMPILERS) for node in around):
            return True
        is_global = not any(node.type == "funcdef" for node in around)
        return "/jit/" in self.path or (is_global and (in_kernels or "@compiled" in around[-1].get_code()))


def every_mutant(sources):
    kinds = {name: plugins.get_operator(name) for name in sorted(plugins.operator_names())}
    operators = {name: kind() for name, kind in kinds.items() if not kind.arguments()}
    paths = sorted(path for name in sources for path in [ROOT / name, *(ROOT / name).rglob("*.py")] if path.is_file())
    for path in paths:
        if any(part in str(path) for part in LEFT_OUT):
            continue
        nodes = [node for node in ast_nodes(get_ast(path.read_text())) if node.type not in ("name", "trailer")]
        nodes = [node for node in nodes if getattr(node, "value", None) not in set("()[],.:=\n")]
        for name, operator in operators.items():
            places = [(node, start[0]) for node in nodes for start, _ in operator.mutation_positions(node)]
            yield from (Mutant(str(path.relative_to(ROOT)), name, k, *place) for k, place in enumerate(places))


@cache
def durations():
    return {test: own for test, own in json.loads(DURATIONS.read_text()).items() if not test.startswith(TESTS_LEFT_OUT)}


@cache
def contexts(path):
    data = coverage.CoverageData(DATA)
    data.read()
    return data.contexts_by_lineno(str(ROOT / path))


def tests_for(mutant, seconds):
    """Return the tests that reach a mutant, up to so many seconds of them, the nearest and quickest first."""
    path, by_line = Path(mutant.path), contexts(mutant.path)
    folder = Path("tests", *path.parts[1:-1]).as_posix().replace("neptune_kernels", "kernels")
    mirror = f"{folder}/test_{path.name}"
    # No line is recorded of compiled code, and a constant or a default is reached by what runs around it.
    for node in mutant.enclosing():
        lines = range(node.start_pos[0], node.end_pos[0] + 1)
        if reached := {context for line in lines for context in by_line.get(line, ()) if context}:
            break
    tests = {context.rpartition("|")[0] for context in reached}
    # What a shared fixture or a cached function runs is recorded for its first test alone.
    files = {mirror} | {context.partition("::")[0] for context in reached if context.endswith("|setup")}
    if mutant.is_compiled() or not reached:
        files.add("tests/kernels" if mutant.path.startswith("kernels") else folder)
    known = [test for test in durations() if test in tests or test.startswith(tuple(files))]
    known.sort(key=lambda test: (not test.startswith(mirror), not test.startswith(folder), durations()[test]))
    chosen = []
    for test in known:
        if not chosen or durations()[test] <= seconds:
            chosen.append(test)
            seconds -= durations()[test]
    return chosen


class Trial:
    """A pytest plugin that runs the given tests in order, and writes down each as it starts."""

    def __init__(self, tests, spare_seconds, record):
        self.tests, self.spare_seconds, self.record = tests, spare_seconds, record

    def pytest_collection_modifyitems(self, items):
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[test] for test in self.tests if test in by_name]

    def pytest_runtest_logstart(self, nodeid):
        self.record.write_text(nodeid)
        signal.setitimer(signal.ITIMER_PROF, SLOWER * durations()[nodeid] + self.spare_seconds)


@cache
def imports():
    return grimp.build_graph("neptune_uq", "neptune_kernels", cache_dir=None)


def stale_in_cache(mutant):
    """Return patterns for the files of numba's cache whose code may include the mutated line."""
    module = mutant.path.removeprefix("kernels/").removesuffix(".py").replace("/", ".")
    return [f"{name.rpartition('.')[2]}.*" for name in (module, *imports().find_downstream_modules(module))]


def run_tests(tests, mutant, scratch):
    """Return whether the tests pass. It changes this process for good."""
    os.setsid()
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    compiles = mutant and mutant.is_compiled()
    if compiles:
        shutil.copytree(FOLDER / "numba", scratch / "numba", ignore=shutil.ignore_patterns(*stale_in_cache(mutant)))
    os.environ["NUMBA_CACHE_DIR"] = str((scratch if compiles else FOLDER) / "numba")
    numba.config.reload_config()
    if mutant:
        path, usual = str(ROOT / mutant.path), SourceFileLoader.get_code
        code = compile(mutant.source(), path, "exec")
        SourceFileLoader.get_code = lambda loader, name: code if loader.path == path else usual(loader, name)
    options = [*PYTEST, f"--basetemp={scratch / 'tests'}"]
    for file in dict.fromkeys(test.partition("::")[0] for test in tests):
        own = [test for test in tests if test.startswith(f"{file}::")]
        trial = Trial(own, TO_COMPILE if compiles else TO_IMPORT, scratch / "started")
        trial.pytest_runtest_logstart(own[0])
        if pytest.main([*options, file], plugins=[trial]):
            return False
    return True


def first_to_fail(tests, mutant=None):
    with tempfile.TemporaryDirectory() as scratch:
        if not (child := os.fork()):
            try:
                os._exit(not run_tests(tests, mutant, Path(scratch)))
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        return Path(scratch, "started").read_text() if status else None


@cache
def passes_alone(test):
    return first_to_fail([test]) is None


def catcher(mutant, seconds):
    """Return the test that catches a mutant, if one does."""
    tests = tests_for(mutant, seconds)
    while tests and (failed := first_to_fail(tests, mutant)):
        if passes_alone(failed):
            return failed
        print(f"{failed} fails without the mutation too")
        tests.remove(failed)
    return None


def warm_up():
    """Load once what every fork would, but for the project itself."""
    os.chdir(ROOT)
    sys.path[:0] = [str(ROOT), str(ROOT / "kernels")]
    for name in "scipy.stats", "scipy.signal", "sklearn.ensemble", "pandas", "matplotlib.figure", "pydantic.main":
        import_module(name)
    for name in "hypothesis.extra.numpy", "emcee", "h5py", "rich.table", "rich.console":
        import_module(name)
    numba.njit(lambda x: x + 1)(1)
    imports()
    sys.dont_write_bytecode = False
    gc.freeze()


def is_valid(mutant):
    with suppress(SyntaxError):
        return not mutant.is_annotation() and bool(compile(mutant.source(), mutant.path, "exec"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", default=SOURCES)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=30, help="the most to spend on the tests of one mutant")
    options = parser.parse_args()
    mutants, tried, caught = list(every_mutant(options.sources)), Counter(), Counter()
    random.Random(options.seed).shuffle(mutants)
    print(f"{options.count} of {len(mutants)} mutants, by seed {options.seed}", flush=True)
    warm_up()
    for _, mutant in zip(range(options.count), filter(is_valid, mutants)):
        begun, found = time.monotonic(), catcher(mutant, options.seconds)
        print(f"{'caught  ' if found else 'SURVIVED'} {time.monotonic() - begun:3.0f} s", end=" ")
        print(f"{mutant.path}:{mutant.line} {mutant.operator[5:]}", end=" ")
        print(found or "\n    " + mutant.source().splitlines()[mutant.line - 1].strip(), flush=True)
        groups = ["all", mutant.path.split("/")[1]] + ["all but bitwise"] * (not mutant.operator.endswith(BITWISE))
        tried.update(groups)
        caught.update(groups if found else ())
    for group in sorted(tried):
        print(f"{group:20}{caught[group]:4} of {tried[group]:3}{caught[group] / tried[group]:8.1%}")


if __name__ == "__main__":
    main()
