"""Every method and command, through Python and through a study file, at a usual size and at ten times that.

    python benchmarks/everything.py [methods] [commands] [examples]

The model is a product of bumps, which nothing was tuned on and whose answers are known. Each case has a new process.
The shell's time includes starting Python, two workers, the archive and the report. surrogates.py, estimators.py,
decisions.py and throughput.py time the peers.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import row, run, timed  # isort: skip

RATES = [1.5, 1.0, 0.6, 0.3, 0.1, 0.05]
NAMES = [f"x{k}" for k in range(len(RATES))]
MODEL = f"""
import numpy as np
class Bumps:
    vectorized = True
    def cost(self, group):
        return sum(settings["n"] * settings["m"] for settings in group)
    def __call__(self, x, *, n, m):
        y = np.prod([1 + rate * np.sin(np.pi * (x[name] - 0.5)) / 2 for name, rate in zip({NAMES}, {RATES})], axis=0)
        y = y + (n**-2.0 + m**-2.0 - 2 / 32**2) * np.cos(3 * x["x0"] * x["x1"])
        return {{"y": y, "profile": y[:, None] ** np.linspace(0, 1, 20)}}
    def steady_equations(self, *, n, m):
        self.size = n * m // 4
        return self
    def solve(self, x):
        return np.full(self.size, -2.0)
    def linearised(self, u, x):
        from scipy.sparse import diags_array
        return u**3 - 3 * u - x["x0"], diags_array(3 * u**2 - 3)
    def outputs(self, u, x):
        return {{"y": u.mean()}}
"""
# For the methods that work on a linear system's matrices: a wall of six layers, heated on one side.
WALL = f"""
import numpy as np
from scipy.sparse import eye_array
import neptune_uq as uq
def wall(cells):
    slope, heated = (eye_array(cells) - eye_array(cells, k=1)).tocsr(), np.eye(1, cells)[0]
    layers = [slope[own].T @ slope[own] for own in np.array_split(np.arange(cells), {len(NAMES)})]
    return uq.LinearSystem(2 * sum(layers), heated, matrices=dict(zip({NAMES}, layers)), outputs={{"y": heated}})
"""
AXES = {"n": [4, 8, 16, 32], "m": [4, 8, 16, 32]}
SHARES = [rate**2 / 8 for rate in RATES]
FIRST = SHARES[0] / (math.prod(1 + share for share in SHARES) - 1)
Y = {"outputs": ["y"]}


def output(*path, exact=0.0):
    def error(result):
        found = result["outputs"]["y"]
        for key in path:
            found = found[key]
        return abs(found - exact)

    return error


MEAN, HELD_OUT, INDEX = output("mean", exact=1), output("validation_error"), output("first_order", "x0", exact=FIRST)


def cases(size):
    """Return each method's keys, and a measure of its error where the answer is known."""
    estimate = Y | {"budget": 3e5 * size}
    fit = {
        "surrogate": 200,
        "pce": 300,
        "sparse_grid": 300,
        "kriging": 200,
        "neural_network": 500,
        "mars": 500,
        "mart": 500,
    }
    box = {"distribution": "interval", "low": 0, "high": 1}
    return {
        "sample": (Y | {"samples": 10_000 * size}, MEAN),
        "scan": (Y | {"points": 20 * size}, None),
        "continuation": (
            {"vary": "x0", "start": -2.5, "stop": 3, "step": 0.2 / size},
            lambda r: abs(r["folds"][0]["value"] - 2),
        ),
        **dict.fromkeys(["mc", "mfmc", "acv", "mlblue", "auto"], (estimate, MEAN)),
        **dict.fromkeys(["mlmc", "mimc"], (estimate | {"extrapolate": False}, MEAN)),
        **{name: (Y | {"samples": count * size}, HELD_OUT) for name, count in fit.items()},
        **dict.fromkeys(["low_rank", "wavelet"], (Y | {"samples": 300 * size}, HELD_OUT)),
        **dict.fromkeys(["neumann", "reduced"], (Y | {"cells": 2000 * size}, HELD_OUT)),
        "reservoir": ({"samples": 100 * size}, None),
        "pod": ({"samples": 300 * size}, HELD_OUT),
        **dict.fromkeys(["sobol", "fast"], (Y | {"samples": 1024 * size}, INDEX)),
        **dict.fromkeys(["morris", "shapley", "rank_regression"], (Y | {"samples": 500 * size}, None)),
        "local": (Y if size == 1 else {}, output("derivative", "x0", exact=RATES[0] * math.pi / 2)),
        "calibrate": ({"measurements": {"y": [1.2]}, "noise": 0.1, "effective_samples": 1000 * size}, None),
        "reliability": ({"output": "y", "above": 3.5, "rtol": 0.15 / math.sqrt(size)}, None),
        "evidence": ({"output": "y", "samples": 256 * size, "inputs": {"x0": box}}, output("bounds", 1, exact=1.75)),
        "optimise": (
            {"variables": {"x0": [0.2, 1]}, "minimise": "mean + 2 std of y", "samples": 256 * size},
            lambda r: r["design"]["x0"] - 0.2,
        ),
        "value_of_information": ({"decisions": {"go": "y - 1", "stay": 0}, "samples": 2000 * size}, None),
    }


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(entry)}" for key, entry in value.items()) + " }"
    return json.dumps(value)


def model_of(keys):
    """Return the text of a case's model file, its [model] table, and the method's own keys."""
    own = {key: value for key, value in keys.items() if key != "cells"}
    if "cells" in keys:
        return f"{WALL}system = wall({keys['cells']})", {"use": "model.py:system"}, own
    return MODEL, {"use": "model.py:Bumps", "axes": AXES}, own


def write_study(folder, name, keys):
    inputs = {name: {"distribution": "uniform", "low": 0, "high": 1} for name in NAMES}
    text, model, keys = model_of(keys)
    tables = {"model": model, "inputs": inputs, "steps": {name: {"method": name} | keys}}
    (folder / "model.py").write_text(text)
    (folder / "study.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in tables.items()))


def shell(folder, *arguments):
    """Return a command's wall seconds and peak MiB."""
    begun = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "neptune_uq", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, arguments
    return time.perf_counter() - begun, usage.ru_maxrss / 1024


def in_python(name, keys):
    import neptune_uq as uq

    text, table, keys = model_of(keys)
    exec(text, names := {})
    inputs = uq.Inputs(**dict.fromkeys(NAMES, uq.Uniform(low=0, high=1))).with_spec(keys.pop("inputs", {}))
    model = uq.Model(names[table["use"].partition(":")[2]], axes=table.get("axes"))
    return timed(lambda: getattr(uq, name)(uq.Ensemble(model, inputs), **keys), 0.2)[1]


def methods():
    """CPU seconds in Python; then wall seconds, peak MiB and error from the shell; at size 1 and size 10"""
    row("", *["Python s", "shell s", "MiB", "error"] * 2)
    for name in cases(1):
        cells = []
        for keys, error in (cases(size)[name] for size in (1, 10)):
            with tempfile.TemporaryDirectory() as place:
                write_study(folder := Path(place), name, keys)
                python = float(subprocess.check_output([sys.executable, __file__, "python", name, json.dumps(keys)]))
                cells += [python, *shell(folder, "run", "study.toml")]
                result = json.loads((folder / "study-results/results.json").read_text())["steps"][name]
                cells.append(float(error(result)) if error else "")
        row(name, *cells)


def commands():
    """wall seconds and peak MiB, on 10,000 and 100,000 samples; then the examples, first and later runs"""
    found = {}
    for size in 1, 10:
        with tempfile.TemporaryDirectory() as place:
            write_study(folder := Path(place), "sample", cases(size)["sample"][0])
            for command in [
                "--help",
                "init",
                "check study.toml",
                "run study.toml",
                "status DIR",
                "report DIR",
                "export DIR runs.csv",
                "replay DIR 7",
            ]:
                found.setdefault(command, []).extend(shell(folder, *command.replace("DIR", "study-results").split()))
    for command, cells in found.items():
        row(command, *cells)
    for example in "tile", "divertor":
        with tempfile.TemporaryDirectory() as place:
            os.environ["NUMBA_CACHE_DIR"] = place
            shell(place, "init", example)
            row(
                f"run {example}.toml", *(v for k in "12" for v in shell(place, "run", f"{example}.toml", "--output", k))
            )


def examples():
    """wall seconds and peak MiB of the plasma examples, whole"""
    for example in "detachment", "elm", "embedded", "mfmc", "mimc", "seeding":
        with tempfile.TemporaryDirectory() as place:
            shell(place, "init", example)
            row(example, *shell(place, "run", f"{example}.toml"))


if sys.argv[1:2] == ["python"]:
    print(in_python(sys.argv[2], json.loads(sys.argv[3])))
elif __name__ == "__main__":
    run(methods, commands, examples)
