"""The same answer however the run is launched or interrupted, and an archive that nothing spoils."""

import signal

import psutil
import pytest

import neptune_uq as uq

MODEL = """
    import math, os, time

    def solve(x, *, cells):
        if os.path.exists("slow"):
            # Run time depends on the output, which would bias an estimator that took results as they came.
            time.sleep(0.02 * x["a"])
        with open("calls", "a") as log:
            print(repr(x["a"]), cells, file=log)
        return {"y": math.exp(x["a"]) + x["b"] * (1 + x["a"] / cells**2)}
"""
STUDY = """
    seed = 3
    [model]
    use = "model.py:solve"
    fidelities = [{ cells = 2, cost = 1 }, { cells = 4, cost = 4 }, { cells = 8, cost = 16 }]
    [inputs]
    a = { distribution = "uniform", low = 0, high = 1 }
    b = { distribution = "normal", mean = 1, std = 0.5 }
    [steps.mean]
    method = "mlmc"
    rtol = 0.025
    control_variate = false
"""


@pytest.fixture
def study(folder):
    return folder.write(model_py=MODEL, study_toml=STUDY)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, folder_at):
    folder = folder_at(tmp_path_factory.mktemp("reference")).write(model_py=MODEL, study_toml=STUDY)
    folder.run("--workers", 0)
    return folder.results()


def stored_calls(study):
    rows = uq.Archive(study.path / "study-results").to_frame()
    return {f"{a!r} {cells}" for a, cells in zip(rows["a"], rows["cells"])} if len(rows) else set()


def start_slowly(study, ranks):
    (study.path / "slow").touch()
    job = study.start(ranks=ranks)
    study.wait_until(lambda: len(study.lines("calls")) > 150 or job.poll() is not None)
    return job


def finish_and_compare(study, uninterrupted):
    stored = stored_calls(study)
    (study.path / "slow").unlink()
    (study.path / "calls").unlink()
    study.run()
    assert study.results() == uninterrupted
    assert stored and study.lines("calls") and not stored & set(study.lines("calls"))


@pytest.mark.parametrize("ranks", [None, 1, 2, 5])
def test_results_do_not_depend_on_the_launch(study, uninterrupted, ranks):
    study.run(ranks=ranks)
    assert study.results() == uninterrupted


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_killed_run_resumes_without_repeating_a_stored_sample(study, uninterrupted, ranks):
    job = start_slowly(study, ranks)
    study.wait_until(lambda: stored_calls(study))
    master = int(study.lines("study-results/archive.lock")[0].split()[1])
    psutil.Process(master).kill()
    job.communicate(timeout=100)
    finish_and_compare(study, uninterrupted)


@pytest.mark.parametrize(
    "number, ranks", [(signal.SIGUSR1, 3), (signal.SIGTERM, 3), (signal.SIGINT, 3), (signal.SIGINT, None)]
)
def test_a_signal_stops_the_run_cleanly(study, uninterrupted, number, ranks):
    job = start_slowly(study, ranks)
    job.send_signal(number)
    printed, _ = job.communicate(timeout=100)
    assert job.returncode == 75 and "Traceback" not in printed, printed
    assert (study.path / "study-results/archive.h5").exists()
    assert not (study.path / "study-results/archive.journal").exists()
    finish_and_compare(study, uninterrupted)


def test_a_second_run_on_one_folder_is_refused_and_status_works_meanwhile(study):
    job = start_slowly(study, None)
    job.send_signal(signal.SIGSTOP)
    assert "in use by another run" in study.run(ranks=2, status=2)
    assert "cells=2" in study.run("status", "study-results", program=("-m", "neptune_uq"))


def test_a_full_disk_is_a_clear_error_and_the_archive_stays_whole(study, uninterrupted):
    (study.path / "slow").touch()
    limited = """
        import resource, sys
        from neptune_uq.cli import main
        from neptune_uq.execution import launch
        launch.join_launcher()
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        status = main(["run", "study.toml"])
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        sys.exit(status)
    """
    printed = study.write(limited_py=limited).run(program=["limited.py"], ranks=3, status=75)
    assert "Cannot write" in printed and "Traceback" not in printed
    finish_and_compare(study, uninterrupted)


def test_a_changed_model_is_refused_and_nothing_is_touched(study):
    study.run()
    before = {path.name: path.read_bytes() for path in (study.path / "study-results").iterdir()}
    study.write(model_py=MODEL.replace("math.exp", "math.sin"))
    printed = study.run(ranks=2, status=2)
    assert (
        "model.py" in printed and "--output" in printed and "--accept-changes" in printed and "Traceback" not in printed
    )
    assert {path.name: path.read_bytes() for path in (study.path / "study-results").iterdir()} == before


def test_a_tighter_tolerance_a_finer_level_and_a_new_step_reuse_what_is_stored(study):
    study.run()
    stored = stored_calls(study)
    (study.path / "calls").unlink()
    changed = STUDY.replace("0.025", "0.015").replace("16 }]", "16 }, { cells = 16, cost = 64 }]")
    study.write(
        study_toml=changed.replace("[model]", "[model]\n    timeout = '1h'")
        + "    [steps.more]\n    method = 'sample'\n    samples = 5\n"
    )
    study.run()
    assert study.lines("calls") and not stored & set(study.lines("calls"))
    assert stored < stored_calls(study)


def test_separate_worlds_of_one_rank_are_refused(study):
    printed = study.run(status=2, env={"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"})
    assert "MPI" in printed and not (study.path / "study-results").exists()


def test_one_script_serves_several_ensembles_under_mpiexec(folder):
    script = """
        import os
        import neptune_uq as uq

        inputs = uq.Inputs(a=uq.Uniform(low=0, high=1))
        with uq.Ensemble(lambda x: {"y": x["a"], "process": os.getpid()}, inputs) as first:
            with uq.Ensemble(lambda x: {"y": -x["a"]}, inputs) as second:
                total = first.sample(10)["y"].sum() + second.sample(20)["y"].sum()
            total += first.sample(20)["y"][10:].sum()
            print("total", round(total, 9) + 0.0, os.getpid() in first.sample(20)["process"])
    """
    folder.write(script_py=script)
    assert folder.run(program=["script.py"], ranks=3).split() == ["total", "0.0", "False"]
    assert folder.run(program=["script.py"]).split() == ["total", "0.0", "True"]
