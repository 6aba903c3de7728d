"""What a model does wrong costs its own sample only. These run under a real mpiexec."""

import numpy as np
import psutil
import pytest

import neptune_uq as uq

STUDY = """
    [model]
    use = "model.py:solve"
    {model}
    [inputs]
    a = {{ distribution = "uniform", low = 0, high = 1 }}
    [outputs]
    y = {{ valid = [0, 1] }}
    [steps.runs]
    method = "sample"
    samples = {samples}
"""

EVERY_FAULT = """
    import ctypes, os, signal, subprocess, sys, time

    def solve(x):
        a = x["a"]
        kind = int(a * 500)
        if kind < 9:
            with open("calls", "a") as log:
                print(repr(a), file=log)
        if kind == 0: raise RuntimeError("diverged")
        if kind == 1: return {"y": float("nan"), "profile": [a, a]}
        if kind == 2: return {"y": a, "profile": [a]}
        if kind == 3: return {"y": 7.0, "profile": [a, a]}
        if kind == 4: ctypes.string_at(0)
        if kind == 5: os.kill(os.getpid(), signal.SIGKILL)
        if kind == 6: sys.exit(3)
        if kind == 7: os._exit(0)
        if kind == 8:
            with open("children", "a") as log:
                print(subprocess.Popen(["sleep", "600"]).pid, file=log)
            time.sleep(600)
        return {"y": a, "profile": [a, a]}
"""
STATUSES = [
    *("exception", "not_finite", "wrong_shape", "out_of_range"),
    *("crashed", "killed", "exception", "crashed", "timeout"),
]


def gone(process):
    try:
        return psutil.Process(int(process)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ranks", [None, 3])
def test_each_fault_costs_its_own_sample_even_inside_a_batch(folder, ranks):
    folder.write(model_py=EVERY_FAULT, study_toml=STUDY.format(model="timeout = 1.5\nretries = 0", samples=1500))
    folder.run(ranks=ranks)

    archive = uq.Archive(folder.path / "study-results")
    rows = archive.to_frame()
    expected = [STATUSES[int(a * 500)] if a * 500 < 9 else "ok" for a in rows["a"]]
    assert set(expected) == {"ok", *STATUSES}
    assert list(rows["status"]) == expected and len(rows) == 1500
    good = rows[rows["status"] == "ok"]
    assert np.array_equal(good["y"], good["a"])
    assert folder.results()["runs"]["failed"] == 1500 - len(good)
    crash = next(failure for failure in archive.failures(100) if "Segmentation" in failure.reason)
    assert "model.py" in crash.details
    assert folder.lines("children")
    folder.wait_until(lambda: all(map(gone, folder.lines("children"))))


def test_a_retry_keeps_its_inputs(folder):
    model = """
        import os
        def solve(x):
            mark = f"seen-{x['a']!r}"
            if not os.path.exists(mark):
                open(mark, "w").close()
                raise OSError("the file system hiccuped")
            return {"y": x["a"]}
    """
    folder.write(model_py=model, study_toml=STUDY.format(model="", samples=30)).run(ranks=3)
    assert folder.results()["runs"]["failed"] == 0
    assert len(list(folder.path.glob("seen-*"))) == 30


def test_too_many_failures_stop_the_run_and_show_their_region(folder):
    model = """
        def solve(x):
            if x["a"] > 0.8:
                raise ValueError("too hot")
            return {"y": x["a"]}
    """
    printed = folder.write(model_py=model, study_toml=STUDY.format(model="", samples=400)).run(ranks=3, status=4)
    assert "ValueError: too hot" in printed and "Failures have a in [0.8" in printed
    number = printed.split("neptune-uq replay study-results ")[1].split()[0]
    assert uq.Archive(folder.path / "study-results").sample(int(number)).inputs["a"] > 0.8


def test_a_folder_of_nothing_but_failures_gives_way_to_the_mended_model(folder):
    folder.write(model_py="def solve(x): return {'y': x['b']}", study_toml=STUDY.format(model="", samples=3))
    assert "KeyError" in folder.run(status=4)
    folder.write(model_py="def solve(x): return {'y': x['a']}").run()
    assert len(uq.Archive(folder.path / "study-results/failed-1").failures()) == 3


def test_timeouts_and_kills_are_tried_again_on_resume_and_exceptions_are_not(tmp_path):
    def solve(x, *, log):
        import time

        with open(log, "a") as file:
            print(x["a"], file=file)
        if x["a"] < 0.1:
            raise ValueError
        if x["a"] > 0.9 and (tmp_path / "slow").exists():
            time.sleep(600)
        return {"y": x["a"]}

    def failed_runs():
        model = uq.Model(solve, options={"log": str(tmp_path / "log")}, timeout=0.3, retries=0, max_failed=1)
        with uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=1)), output=tmp_path / "out") as ensemble:
            samples = ensemble.sample(30)
        return samples.x[~samples.ok, 0]

    (tmp_path / "slow").touch()
    first = failed_runs()
    (tmp_path / "slow").unlink()
    (tmp_path / "log").unlink()
    second = failed_runs()
    assert list(second) == list(first[first < 0.1]) and len(second)
    assert list(np.loadtxt(tmp_path / "log", ndmin=1)) == list(first[first > 0.9]) and (first > 0.9).any()


def test_killing_the_job_leaves_no_model_process_or_grandchild(folder):
    model = """
        import os, subprocess, time
        def solve(x):
            with open("processes", "a") as log:
                print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, sep="\\n", file=log)
            time.sleep(600)
    """
    job = folder.write(model_py=model, study_toml=STUDY.format(model="", samples=9)).start(ranks=3)
    folder.wait_until(lambda: len(folder.lines("processes")) == 4)
    psutil.Process(int(folder.lines("processes")[0])).parent().kill()
    job.communicate(timeout=100)
    folder.wait_until(lambda: all(map(gone, folder.lines("processes"))))
    assert job.returncode != 0


def test_a_model_that_workers_cannot_load_is_an_error_and_not_a_hang():
    class Solver:
        def prepare(self):
            raise OSError("no licence server")

        def __call__(self, x):
            return {"y": 1.0}

    ensemble = uq.Ensemble(Solver(), uq.Inputs(a=uq.Uniform(low=0, high=1)), workers=2)
    with pytest.raises(uq.StudyError, match="no licence server"), ensemble:
        ensemble.sample(5)


def test_no_more_model_processes_start_than_memory_holds(folder):
    folder.write(
        model_py="""
        import os, time
        ballast = b"x" * (300 << 20)
        def solve(x):
            with open("processes", "a") as log:
                print(os.getpid(), file=log)
            time.sleep(0.2)
            return {"y": x["a"]}
        """,
        study_toml=STUDY.format(model="", samples=30),
    )
    folder.run(ranks=7, env={"SLURM_MEM_PER_NODE": "1400"})
    assert 1 <= len(set(folder.lines("processes"))) <= 3
