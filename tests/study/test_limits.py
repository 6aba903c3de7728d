"""Past each stated limit, a refusal comes at once, under a cap on memory and on time."""

import resource
import subprocess
import sys

import pytest

PRELUDE = """
import numpy as np, neptune_uq as uq
unit = uq.Uniform(low=0, high=1)
def model(solve=lambda x: {"y": x["a"]}, **inputs):
    return uq.Ensemble(solve, uq.Inputs(**inputs or {"a": unit}))
wide = model(a=uq.Uniform(low=0, high=1, size=100))
"""
CASES = {
    "inputs": "uq.Inputs(a=uq.Uniform(low=0, high=1, size=10**9))",
    "outputs": "model(lambda x: dict.fromkeys(map(str, range(1001)), 1.0)).sample(1)",
    "field": "model(lambda x: {'y': np.zeros(10**7 + 1)}).sample(1)",
    "rows": "uq.mc(model(), samples=10**12)",
    "memory": "model(lambda x: {'y': np.zeros(10**5)}).sample(10**7)",
    "basis": "uq.pce(wide, samples=10, degree=100)",
    "grid": "uq.sparse_grid(wide, level=16)",
    "kriging": "uq.kriging(model(), samples=10**6)",
    "galerkin": "uq.Galerkin(wide.inputs, 5)",
    "fast": "uq.fast(wide, samples=10**7)",
    "file": "from neptune_uq.study.file import StudyFile; StudyFile.read('/dev/zero')",
    "table": "open('big', 'w').truncate(5 << 30); uq.read_samples('big', outputs='y')",
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("case", CASES)
def test_a_limit_is_refused(tmp_path, case):
    command = [sys.executable, "-c", PRELUDE + CASES[case]]
    last = subprocess.run(command, cwd=tmp_path, preexec_fn=capped, capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
    assert last.startswith("neptune_uq.") and ("limit" in last or "GiB" in last)
