"""The master's side of MPI, with ranks that the test plays, so that hosts can freeze on any machine."""

from collections import deque
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.batches import Status
from neptune_uq.core.slots import Slot
from neptune_uq.core.streams import Stream
from neptune_uq.execution import messages
from neptune_uq.execution.liveness import PATIENCE
from neptune_uq.execution.workers import FROZEN, TEAM_PATIENCE
from neptune_uq.sampling.executor import Finished, Freed, Lost, Silent, Task
from support import UNIT

pytest.importorskip("mpi4py.MPI")
HOSTS = "aabb"


class Job:
    """Two hosts of two workers. Those that are not `frozen` answer the master's questions."""

    def __init__(self, monkeypatch):
        from neptune_uq.execution import mpi

        self.inbox, self.sent, self.frozen, self.time, self.aborted = deque(), [], set(), 0, []
        for worker, host in enumerate(HOSTS):
            self.say(worker, messages.Hello(Slot(host), 1 << 30))
        monkeypatch.setattr(mpi, "Mailbox", lambda world: self)
        monkeypatch.setattr(mpi, "PATIENCE", 0.01)
        monkeypatch.setattr(mpi.atexit, "register", lambda function: setattr(self, "at_exit", function))
        self.executor = mpi.MpiExecutor(SimpleNamespace(size=len(HOSTS) + 1, Abort=self.aborted.append))
        self.executor.now, self._numbers = lambda: self.time, count(1)

    def say(self, worker, message):
        self.inbox.append((worker + 1, messages.pack(message)))

    def send(self, rank, packed, tag=None):
        if tag is None:
            self.sent.append((rank - 1, message := messages.unpack(packed)))
            if type(message) in (messages.Ping, messages.Drop, messages.Cancel) and rank - 1 not in self.frozen:
                self.say(rank - 1, message)

    def poll(self, *seconds):
        return self.inbox.popleft() if self.inbox else None

    wait = poll

    def is_sending(self):
        return False

    def start(self, solver=lambda x, hosts: {}, **settings):
        self.executor.start(uq.Model(solver, **settings), "runs")

    def submit(self, *workers):
        stream = Stream(self.executor.model.fidelities).bound(uq.Inputs(a=UNIT), 0)
        slots = tuple(Slot(HOSTS[worker]) for worker in workers) if len(workers) > 1 else ()
        self.executor.submit(task := Task(next(self._numbers), stream, 0, np.zeros((1, 1)), list(workers), slots=slots))
        return task

    def finish(self, worker, task, failures=()):
        self.say(worker, messages.Results(task.number, 1.0, [(0, 1, ((),), b"", bytes(4), dict(failures))], {}))

    def events(self, seconds=1):
        found = []
        for self.time in range(self.time + 1, self.time + 1 + int(seconds)):  # noqa: B020
            found += self.executor.collect(0) + self.executor.overdue()
        return found


def with_comm(x, comm):
    return {}


@pytest.fixture
def job(monkeypatch):
    return Job(monkeypatch)


def test_a_launched_code_that_loses_a_host_is_ended_on_the_other_before_it_is_sent_again(job):
    job.start()
    task, job.frozen = job.submit(0, 2), {2, 3}
    assert job.events(PATIENCE) == []
    silent, lost = job.events(PATIENCE / 2)
    assert silent.workers == {2, 3} and lost == Lost(task, FROZEN) and job.executor.lost == {2, 3}
    assert [worker for worker, message in job.sent if type(message) is messages.Drop] == [0, 2]
    job.finish(2, task)
    assert job.events() == []


def test_a_team_that_loses_a_host_keeps_its_other_ranks_until_they_come_back(job):
    job.start(with_comm)
    task, job.frozen = job.submit(0, 2), {2, 3}
    silent, lost = job.events(2 * PATIENCE)
    assert type(silent) is Silent and lost == Lost(task, FROZEN, holds_workers=True) and job.executor.lost == {0, 2, 3}
    job.finish(0, task)
    assert job.events() == [Freed(0)] and job.executor.lost == {2, 3}


@pytest.mark.parametrize(("failures", "status"), [({}, Status.TIMEOUT), ({0: (2, "diverged", "")}, Status.EXCEPTION)])
def test_a_rank_that_is_stuck_fails_its_teams_sample_which_only_a_timeout_sends_again(job, failures, status):
    job.start(with_comm, timeout=30)
    task = job.submit(0, 1)
    job.say(0, messages.Ready())
    job.finish(0, task, failures)
    assert job.events(TEAM_PATIENCE + 30 * (not failures)) == [Freed(0)]
    (finished,) = job.events(3)
    assert finished.batches[0].failures[0].status == status and finished.may_retry == (not failures)
    assert job.executor.lost == {1}


def test_a_host_that_cannot_load_what_another_can_is_set_aside(job):
    job.start()
    job.submit(0)
    task = job.submit(2)
    job.say(2, messages.Fatal("Traceback\nno module named mesh"))
    assert job.events(3) == []
    job.say(0, messages.Ready())
    assert job.events(3) == [Silent({2, 3}, "it could not load the model: no module named mesh"), Lost(task, FROZEN)]


def test_a_model_that_no_host_can_load_stops_the_run(job):
    job.start()
    for worker in 0, 2:
        job.submit(worker)
        job.say(worker, messages.Fatal("no module named mesh"))
    with pytest.raises(uq.StudyError, match="no module named mesh"):
        job.events(2)


def test_once_the_model_has_changed_nothing_starts_and_what_is_running_is_kept(job, capsys):
    job.start()
    refused, running, _ = job.submit(0), job.submit(1), job.submit(2)
    for worker in 0, 1, 2:
        job.say(worker, messages.Ready())
    for worker in 0, 2:
        job.say(worker, messages.Fatal("model.py changed", drains=True))
    job.finish(0, refused)
    assert job.events() == [] and capsys.readouterr().err.count("Stopping once") == 1
    job.submit(3)
    job.finish(1, running)
    assert [(type(event), event.task) for event in job.events()] == [(Finished, running)]
    with pytest.raises(uq.StudyError, match=r"model\.py changed"):
        job.events()
    assert not any(worker == 3 and type(message) is messages.Run for worker, message in job.sent)


def test_only_a_worker_that_has_the_model_is_asked_to_free_its_memory(job):
    job.start()
    job.submit(1)
    job.executor.retire(0)
    job.executor.retire(1)
    assert [worker for worker, message in job.sent if type(message) is messages.Retire] == [1]


@pytest.mark.parametrize(("frozen", "aborted"), [(set(), []), ({1}, [3])])
def test_the_job_is_ended_by_force_and_with_the_runs_status_only_if_a_rank_is_stuck(job, frozen, aborted):
    job.start()
    job.submit(1)
    job.frozen = frozen
    job.events()
    job.executor.stop(3)
    job.at_exit()
    assert job.aborted == aborted and job.sent[-4:] == [(worker, messages.Exit()) for worker in range(4)]
