import json
import os
import shutil
import subprocess
import sys
import textwrap
import time

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OPEN_MPI_IN_TESTS = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


class Folder:
    """A study in a folder of its own, run as a user would run it."""

    def __init__(self, path):
        self.path = path
        self.started = []

    def write(self, **files):
        """Write files; `model_py` is model.py."""
        for name, text in files.items():
            (self.path / ".".join(name.rsplit("_", 1))).write_text(textwrap.dedent(text))
        return self

    def start(self, *arguments, ranks=None, program=("-m", "neptune_uq.run", "study.toml"), env=None):
        if ranks and not shutil.which("mpiexec"):
            pytest.skip("needs mpiexec")
        launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
        process = subprocess.Popen(
            [*launcher, sys.executable, *program, *map(str, arguments)],
            cwd=self.path,
            env=os.environ | OPEN_MPI_IN_TESTS | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.started.append(process)
        return process

    def run(self, *arguments, status=0, **options):
        """Run to the end, check the exit status unless it is None, and return what was printed."""
        process = self.start(*arguments, **options)
        printed, _ = process.communicate(timeout=300)
        assert status is None or process.returncode == status, printed
        return printed

    def results(self, output="study-results"):
        """Each step's answers, without what it spent: that counts look-ahead, which depends on the workers."""
        steps = json.loads((self.path / output / "results.json").read_text())["steps"]
        return {name: {key: value for key, value in step.items() if key != "spent"} for name, step in steps.items()}

    def lines(self, name):
        return (self.path / name).read_text().splitlines() if (self.path / name).exists() else []

    def wait_until(self, condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)


@pytest.fixture(scope="session")
def folder_at():
    return Folder


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    yield made
    for process in made.started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def command(folder, monkeypatch, capsys):
    """Run `neptune-uq` in this process and in `folder`, which saves seconds of imports, and return what it printed."""
    from neptune_uq.cli import main

    monkeypatch.chdir(folder.path)
    monkeypatch.setattr("neptune_uq.execution.launch.serve_unless_master", lambda **_: None)
    monkeypatch.setattr("neptune_uq.cli.run.write_report", lambda folder: None)

    def run(line, *more, status=0):
        words = [*line.split(), *map(str, more)]
        found = main([*words, "--workers", "0"] if words[0] == "run" and "--workers" not in words else words)
        printed = "".join(capsys.readouterr())
        assert status in (None, found), printed
        return " ".join(printed.split())

    return run


@pytest.fixture
def interpreted(monkeypatch):
    """Run numba's functions as plain Python."""
    from interpreted import interpret

    interpret(monkeypatch)


@pytest.fixture(params=["compiled", "interpreted"])
def either_way(request):
    if request.param == "interpreted":
        request.getfixturevalue("interpreted")
