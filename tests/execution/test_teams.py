"""Samples of several ranks, under a real mpiexec."""

import neptune_uq as uq

STUDY = """
    [model]
    use = "model.py:solve"
    fidelities = {fidelities}
    max_failed = 1
    {model}
    [inputs]
    a = {{ distribution = "uniform", low = 0, high = 1 }}
    [steps.runs]
    {step}
"""
TWO_RANKS = "[{ ranks = 2 }]"
EIGHT = "method = 'sample'\nsamples = 8"


def rows_of(folder):
    return uq.Archive(folder.path / "study-results").to_frame()


def test_widths_share_one_allocation_and_each_gets_its_own_communicator(folder):
    model = """
        def solve(x, *, width, comm):
            return {"y": comm.allreduce(x["a"]) / width + 0.1 * x["a"] ** 2 / width, "ranks": comm.size}
    """
    fidelities = "[" + ", ".join(f"{{ width = {n}, ranks = {n}, cost = {n * n} }}" for n in (1, 2, 3)) + "]"
    step = "method = 'mlmc'\noutputs = ['y']\natol = 0.05\nextrapolate = false\ncontrol_variate = false"
    folder.write(model_py=model, study_toml=STUDY.format(fidelities=fidelities, model="", step=step))
    folder.run(ranks=5)
    rows = rows_of(folder)
    assert set(rows["width"]) == {1, 2, 3} and (rows["ranks"] == rows["width"]).all()
    low, high = folder.results()["runs"]["outputs"]["y"]["interval"]
    assert low < 0.5 + 0.1 / 9 < high


def test_samples_are_packed_side_by_side(folder):
    # Each sample waits until another has started beside it, so a scheduler that ran them in turn would time out.
    model = """
        import glob, time
        def solve(x, *, comm):
            if comm.rank == 0:
                open(f"started-{x['a']}", "w").close()
                while len(glob.glob("started-*")) < 2:
                    time.sleep(0.01)
            comm.barrier()
            return {"y": x["a"]}
    """
    folder.write(model_py=model, study_toml=STUDY.format(fidelities=TWO_RANKS, model="timeout = 60", step=EIGHT))
    folder.run(ranks=5)
    assert list(rows_of(folder)["status"]) == ["ok"] * 8


def test_too_few_ranks_is_an_error_before_anything_runs(folder):
    model = "def solve(x, *, comm): open('ran', 'w')"
    folder.write(model_py=model, study_toml=STUDY.format(fidelities="[{ ranks = 4 }]", model="", step=EIGHT))
    assert "mpiexec -n 5" in folder.run(ranks=3, status=2)
    assert "mpiexec -n 5" in folder.run("--workers", 6, status=2)
    assert not (folder.path / "ran").exists()


def test_an_exception_or_a_timeout_on_any_rank_costs_that_sample(folder):
    model = """
        import time
        def solve(x, *, comm):
            comm.barrier()
            if x["a"] < 0.3 and comm.rank == 1:
                raise ValueError("on the second rank")
            if x["a"] > 0.8:
                time.sleep(600)
            return {"y": x["a"]}
    """
    options = "timeout = 2\nretries = 0"
    folder.write(model_py=model, study_toml=STUDY.format(fidelities=TWO_RANKS, model=options, step=EIGHT)).run(ranks=5)
    rows = rows_of(folder)
    expected = ["exception" if a < 0.3 else "timeout" if a > 0.8 else "ok" for a in rows["a"]]
    assert list(rows["status"]) == expected and len(set(expected)) == 3


def test_a_rank_left_waiting_in_a_collective_call_does_not_hang_the_job(folder):
    model = """
        import os, time
        def solve(x, *, comm):
            first = comm.bcast(not os.path.exists("tripped") if comm.rank == 0 else None)
            if first and comm.rank == 0:
                open("tripped", "w").close()
                raise ValueError("on the first rank alone")
            arrival = comm.Ibarrier()
            while not arrival.Test():
                try:
                    time.sleep(0.01)
                except BaseException:
                    pass  # as deaf to signals as compiled code is
            return {"y": x["a"]}
    """
    folder.write(model_py=model, study_toml=STUDY.format(fidelities=TWO_RANKS, model="", step=EIGHT))
    assert "stuck" in folder.run(ranks=3, status=75)
    folder.run(ranks=3)
    assert sorted(rows_of(folder)["status"]) == ["exception"] + ["ok"] * 7


def test_a_sample_that_crashes_the_job_is_singled_out_and_its_neighbours_are_not(folder):
    model = """
        import ctypes, os, time
        def solve(x, *, comm):
            if comm.rank == 0:
                if not os.path.exists("guilty"):
                    open("guilty", "w").write(repr(x["a"]))
                if open("guilty").read() == repr(x["a"]):
                    time.sleep(1.5)
                    ctypes.string_at(0)
            time.sleep(0.4)
            return {"y": x["a"]}
    """
    folder.write(model_py=model, study_toml=STUDY.format(fidelities=TWO_RANKS, model="", step=EIGHT))
    for _ in range(3):
        job = folder.start(ranks=5)
        job.communicate(timeout=200)
        assert job.returncode != 0
    folder.run(ranks=5)
    rows = rows_of(folder)
    failed = rows[rows["status"] != "ok"]
    assert len(rows) == 8 and list(failed["status"]) == ["crashed"]
    assert list(failed["a"]) == [float(folder.lines("guilty")[0])]
