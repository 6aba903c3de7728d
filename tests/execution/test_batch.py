"""One job a sample, with PSI/J's local scheduler. tests/cluster has the same on SLURM."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.streams import Stream
from neptune_uq.execution import batch
from neptune_uq.execution.batch_job import JobFiles
from neptune_uq.execution.messages import Death, Fatal
from neptune_uq.sampling.executor import Lost, Task
from support import UNIT

pytest.importorskip("psij")
INPUTS, LOCAL = uq.Inputs(a=UNIT), {"scheduler": "local", "time": "5m", "jobs": 2}


def test_a_master_that_is_killed_collects_its_jobs_later_and_submits_none_again(folder):
    folder.write(
        model_py="""
        import os, time
        def solve(x):
            with open("calls", "a") as log:
                print(x["a"], file=log)
            while not os.path.exists("go"):
                time.sleep(0.05)
            return {"y": x["a"]}
        """,
        study_toml="""
        model = { use = "model.py:solve", batch = { scheduler = "local", time = "5m", jobs = 2 } }
        inputs.a = { distribution = "uniform", low = 0, high = 1 }
        steps.runs = { method = "sample", samples = 3 }
        """,
    )
    master = folder.start()
    folder.wait_until(lambda: len(folder.lines("calls")) == 2)
    master.kill()
    (folder.path / "go").touch()
    assert "a local job for each sample" in folder.run()
    rows = uq.Archive(folder.path / "study-results").to_frame()
    assert sorted(map(float, folder.lines("calls"))) == sorted(rows["y"]) == sorted(rows["a"]) and len(rows) == 3
    assert not list(folder.path.glob("study-results/runs/jobs/*/task"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_job_that_is_killed_or_frozen_is_submitted_again(tmp_path, monkeypatch, number):
    def solve(x):
        if not os.path.exists(tmp_path / "struck"):
            (tmp_path / "struck").touch()
            os.kill(os.getppid(), number)
        return {"y": x["a"]}

    # The second job is spared the short wait, which a busy machine could outlast.
    give_up = batch.BatchExecutor._give_up
    monkeypatch.setattr(batch.BatchExecutor, "_give_up", lambda *given: (give_up(*given), monkeypatch.undo()))
    monkeypatch.setattr(batch.BatchExecutor, "_lost", once_struck(batch.BatchExecutor._lost, tmp_path / "struck"))
    monkeypatch.setattr(batch, "FILE_LAG", 0.0)
    monkeypatch.setattr(batch, "PATIENCE", 0.0)
    with uq.Ensemble(uq.Model(solve, batch=LOCAL, retries=0), INPUTS, output=tmp_path / "out") as ensemble:
        assert list(ensemble.evaluate([[0.25]])["y"]) == [0.25] and ensemble.spent() == 2


def once_struck(method, mark):
    return lambda *given: method(*given) if mark.exists() else None


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"scheduler": "slurm"}, "needs a time limit"),
        (LOCAL | {"scheduler": "slrum"}, 'Did you mean "slurm"'),
        (LOCAL | {"partition": "long"}, "partition"),
        (LOCAL | {"options": {"qos": "a\nrm -r ."}}, "line breaks"),
        (LOCAL, "needs an output folder"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_job(keys, said):
    with pytest.raises(uq.StudyError, match=said):
        uq.Ensemble(uq.Model(lambda x: {}, batch=keys), INPUTS)


def test_a_folder_that_a_job_s_script_would_misread_is_refused(tmp_path):
    ensemble = uq.Ensemble(uq.Model(lambda x: {}, batch=LOCAL), INPUTS, output=tmp_path / "my $HOME")
    with pytest.raises(uq.StudyError, match="no spaces"), ensemble:
        ensemble.sample(1)


def test_a_job_goes_to_the_queue_and_account_that_are_named(tmp_path, monkeypatch):
    def refuse(job):
        raise OSError(f"{job.spec.attributes.queue_name} is closed to {job.spec.attributes.account}")

    monkeypatch.setattr(batch.BatchExecutor, "_connected", lambda _: SimpleNamespace(submit=refuse))
    model = uq.Model(lambda x: {"y": 0}, batch=LOCAL | {"queue": "long", "account": "fusion"})
    refused = pytest.raises(uq.StudyError, match="long is closed to fusion")
    with refused, uq.Ensemble(model, INPUTS, output=tmp_path / "out") as ensemble:
        ensemble.evaluate([[0.25]])


class Queue:
    """A scheduler that takes `room` jobs and runs none, and a master that asks it for three samples."""

    def __init__(self, folder, monkeypatch, room=9):
        self.jobs, self.cancelled, self.room, self.folder = [], [], room, folder
        monkeypatch.setattr(batch.BatchExecutor, "_connected", lambda _: self)
        monkeypatch.setattr(batch, "LOOK_EVERY", 0)
        self.model = uq.Model(lambda x: {}, batch=LOCAL | {"scheduler": "slurm", "options": {"exclude": "n0"}})

    def submit(self, job):
        if len(self.jobs) >= self.room:
            raise OSError("the limit on queued jobs is reached")
        job.executor, job._native_id = self, str(len(self.jobs) + 1)
        self.jobs.append(job)

    def attach(self, job, identifier):
        job.executor = self

    def cancel(self, job):
        self.cancelled.append(job)

    def master(self, avoid=()):
        executor, stream = batch.BatchExecutor(self.model), Stream(self.model.fidelities).bound(INPUTS, 0)
        executor.start(self.model, self.folder)
        for index in range(3):
            executor.submit(Task(index, stream, index, np.array([[index / 4]]), [index], avoid=avoid))
        return executor

    def end(self, position, outcome):
        JobFiles(Path(self.jobs[position].spec.arguments[-1])).keep_outcome(outcome)


def events_of(executor):
    return [event for _ in range(4) for event in executor.collect(0)]


def test_a_full_queue_is_waited_for_and_hosts_that_have_failed_a_sample_are_excluded(tmp_path, monkeypatch):
    queue = Queue(tmp_path, monkeypatch, room=2)
    executor = queue.master(avoid={"n7", "n3"})
    assert events_of(executor) == []
    assert [job.spec.attributes.get_custom_attribute("slurm.exclude") for job in queue.jobs] == ["n0,n3,n7"] * 2
    executor.stop(0)
    assert queue.cancelled == queue.jobs and not list((tmp_path / "jobs").iterdir())


def test_what_stops_a_job_stops_its_own_run_and_is_tried_again_by_a_later_one(tmp_path, monkeypatch, capsys):
    queue = Queue(tmp_path, monkeypatch)
    events_of(first := queue.master())
    queue.end(0, Fatal("no mesh"))
    with pytest.raises(uq.StudyError, match="no mesh"):
        events_of(first)
    first.stop(2)
    assert "2 jobs go on without this run" in capsys.readouterr().err and not queue.cancelled
    queue.end(1, Fatal("no mesh"))
    queue.end(2, Death(0, 60.0, "KILLED", "the time limit", ""))
    lost, died = events_of(queue.master())
    assert (type(lost), lost.task.start, died.failure.reason, len(queue.jobs)) == (Lost, 1, "the time limit", 4)
