"""`threads` and `gpus`, with stand-ins that report what they were given."""

import os

import pytest

import neptune_uq as uq
from support import UNIT

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

# Each rank writes a line, and waits for `together` of them, so that those are known to have run at once.
STAND_IN = """
    import os, sys, time
    def report(together):
        given = [os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"], *os.sched_getaffinity(0)]
        with open(log := os.path.join(os.path.dirname(__file__), "given"), "a") as file:
            print(*given, file=file)
        while len(open(log).readlines()) < together:
            time.sleep(0.01)
    def solve(x, comm):
        report(2)
        return {"y": 1.0}
    if __name__ == "__main__":
        report(2)
        # In one write, which the other rank's cannot split.
        os.write(1, b"y=1\\n")
"""
STUDY = """
    inputs.a = {{ distribution = "uniform", low = 0, high = 1 }}
    steps.runs = {{ method = "sample", samples = {samples} }}
    model = {{ {model}, timeout = 100, fidelities = [{{ ranks = {ranks}, threads = 1, gpus = 2 }}] }}
"""
CODE = 'command = ["python", "./code.py", "{{ a }}", "{{ gpus }}"]'


@pytest.mark.parametrize(("model", "ranks"), [(CODE, 1), (CODE, 2), ('use = "code.py:solve"', 2)])
def test_ranks_that_run_at_once_have_cores_and_devices_of_their_own(folder, model, ranks):
    outputs = "outputs.y.pattern = 'y=(.*)'" * (model == CODE)
    folder.write(code_py=STAND_IN, study_toml=STUDY.format(model=model, ranks=ranks, samples=2 // ranks) + outputs)
    folder.run(ranks=3, env={"CUDA_VISIBLE_DEVICES": "4,5,6,7", "OMP_NUM_THREADS": "3"})
    first, second = sorted(line.split() for line in folder.lines("given"))
    assert first[:2] == ["4,5", "1"] and second[:2] == ["6,7", "1"] and set(first[2:]).isdisjoint(second[2:])


def test_each_fidelity_of_a_python_model_gets_its_own_threads_and_only_its_own_devices(monkeypatch):
    def solve(x, *, level, threads=0):
        from threadpoolctl import threadpool_info

        blas = max(pool["num_threads"] for pool in threadpool_info())
        seen = len(os.environ["CUDA_VISIBLE_DEVICES"])
        return {"y": [threads, int(os.environ["OMP_NUM_THREADS"]), blas, seen]}

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    model = uq.Model(solve, fidelities=[{"level": 0}, {"level": 1, "threads": 2, "gpus": 1}])
    with uq.Ensemble(model, uq.Inputs(a=UNIT), workers=2) as ensemble:
        found = [list(ensemble.sample(1, fidelity=fidelity)["y"][0]) for fidelity in model.fidelities]
    assert found == [[0, 1, 1, 0], [2, 2, 2, 1]]
