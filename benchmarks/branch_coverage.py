"""Run the tests under coverage.py, child processes included, and print each package's coverage.

    python benchmarks/branch_coverage.py [PYTEST OPTIONS]

It needs coverage. build/coverage/ is left with what each test ran and how long it took, for mutation.py.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import coverage
import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/coverage"
DATA, REPORT, DURATIONS = FOLDER / "data", FOLDER / "report.json", FOLDER / "durations.json"
COVERAGE = [sys.executable, "-m", "coverage"]
LEAST = 0.9

_seconds = Counter()


# This file is also a pytest plugin, which tells coverage.py which test is running, and times the tests.
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    coverage.Coverage.current().switch_context(f"{item.nodeid}|setup")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    coverage.Coverage.current().switch_context(f"{item.nodeid}|run")


def pytest_runtest_logreport(report):
    # A test that fails or is skipped can catch no mutant.
    _seconds[report.nodeid] += report.duration if report.passed else float("inf")


def pytest_terminal_summary():
    DURATIONS.write_text(json.dumps({test: seconds for test, seconds in _seconds.items() if seconds < float("inf")}))


def measure(options):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    paths = os.pathsep.join(str(ROOT / name) for name in ("", "kernels"))
    # With an empty cache numba runs the functions that write machine code, as it does after an install.
    settings = {"COVERAGE_FILE": str(DATA), "NUMBA_CACHE_DIR": str(FOLDER / "numba"), "PYTHONPATH": paths}
    command = partial(subprocess.run, cwd=ROOT, env=os.environ | settings)
    tests = command([*COVERAGE, "run", "-m", "pytest", "-p", "benchmarks.branch_coverage", *options])
    command([*COVERAGE, "combine", "--quiet"], check=True)
    # The wheel's test runs a copy of the source from elsewhere.
    command([*COVERAGE, "json", "--quiet", "--include=./neptune_uq/*,./kernels/*", "-o", REPORT], check=True)
    return tests.returncode


def show():
    """Print the table, and return whether every package has enough of its branches taken."""
    packages = defaultdict(Counter)
    for name, file in json.loads(REPORT.read_text())["files"].items():
        counts = {key: count for key, count in file["summary"].items() if isinstance(count, int)}
        packages[str(Path(name).parent)].update(counts)
    print(f"{'':34}{'lines':>9}{'branches':>9}")
    enough = True
    for name, own in [*sorted(packages.items()), ("all", sum(packages.values(), Counter()))]:
        branches = own["covered_branches"] / own["num_branches"] if own["num_branches"] else 1
        print(f"{name:34}{own['covered_lines'] / own['num_statements']:9.1%}{branches:9.1%} of {own['num_branches']}")
        enough &= branches >= LEAST
    return enough


if __name__ == "__main__":
    failed = measure(sys.argv[1:])
    sys.exit(not show() or failed)
