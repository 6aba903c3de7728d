"""A task that travels whole, to a pool's worker or into a batch job."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.slots import Slot
from neptune_uq.core.streams import Stream
from neptune_uq.execution import batch_job
from neptune_uq.execution.host import batches_in
from neptune_uq.execution.messages import Retire
from neptune_uq.execution.supervisor import Supervisor
from neptune_uq.execution.workers import parcel_of, setup_of
from neptune_uq.sampling.executor import Task
from support import UNIT


def parcel_for(solver, folder, **fidelity):
    model = uq.Model(solver, fidelities=[fidelity])
    stream = Stream(model.fidelities).bound(uq.Inputs(a=UNIT), 0)
    return parcel_of(setup_of(model, folder, None), Task(1, stream, 0, np.array([[0.25]]), [0]))


def test_ranks_are_shared_evenly_among_hosts_and_each_has_devices_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(Slot, "here", lambda: Slot("n1", devices=("0", "1", "2", "3")))
    parcel = parcel_for(lambda x, comm: {}, tmp_path, ranks=4, gpus=2, threads=3)
    expected = [Slot(host, (), devices, 3) for host in ("n1", "n2") for devices in (("0", "1"), ("2", "3"))]
    assert list(parcel.placed(["n1", "n2"]).run.slots) == expected
    with pytest.raises(uq.StudyError, match="needs 8 devices on n1, and sees 4"):
        parcel.placed()


def test_a_model_process_is_kept_until_it_is_retired_or_needs_other_threads(tmp_path):
    plain, threaded = (
        parcel_for(lambda x: {"process": os.getpid()}, tmp_path, **keys) for keys in ({}, {"threads": 2})
    )
    supervisor = Supervisor(plain.setup)

    def process(parcel):
        return batches_in(parcel.placed().outcome(supervisor, lambda: True))[0].values.item()

    assert (first := process(plain)) == process(plain) != process(threaded) != first
    supervisor.obey(Retire(), b"")
    assert supervisor.process is None and supervisor.collect(0) == []
    assert plain.outcome(supervisor, lambda: False) is None
    supervisor.drop_all()


def job_of(parcel, folder):
    (folder / "task").write_bytes(pickle.dumps((str(folder), parcel)))
    subprocess.run([sys.executable, "-m", batch_job.__name__, folder], check=True, timeout=200)
    return batch_job.JobFiles(folder).outcome()


@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
@pytest.mark.parametrize("fails", [False, True])
def test_a_job_starts_a_world_for_a_model_that_takes_comm_and_a_failure_on_one_rank_ends_it(tmp_path, fails):
    def solve(x, comm):
        if fails and comm.rank == 1:
            raise ValueError("diverged")
        return {"y": comm.allreduce(x["a"] + comm.rank)}

    (batch,) = batches_in(job_of(parcel_for(solve, tmp_path, ranks=2), tmp_path))
    assert batch.failures[0].reason == "ValueError: diverged" if fails else batch.values.item() == 1.5


def test_a_job_that_the_scheduler_starts_again_runs_nothing(tmp_path):
    batch_job.JobFiles(tmp_path).write("started", (["n1"], 0.0))
    assert job_of(parcel_for(lambda x: {"y": 1}, tmp_path), tmp_path) is None
