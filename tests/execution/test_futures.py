"""Samples on a user's own pool."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import neptune_uq as uq
from support import UNIT

INPUTS = uq.Inputs(a=UNIT)


def test_a_pool_gives_one_worker_s_numbers_and_a_crash_or_a_hang_costs_one_sample():
    def solve(x, rng, faults):
        import time

        if faults and x["a"] < 0.05:
            os.abort()
        time.sleep(600 * (faults and x["a"] > 0.9))
        return {"y": x["a"] + rng.random()}

    before = set(psutil.Process().children())
    model = uq.Model(solve, options={"faults": True}, timeout=0.5, retries=0, max_failed=1)
    with ThreadPoolExecutor(2) as pool, uq.Ensemble(model, INPUTS, executor=pool) as ensemble:
        found = ensemble.sample(40)
    alone, a = uq.Ensemble(uq.Model(solve, options={"faults": False}), INPUTS).sample(40), found.x[:, 0]
    assert list(found.ok) == list((a >= 0.05) & (a <= 0.9)) and a.min() < 0.05 and a.max() > 0.9
    assert np.array_equal(found["y"][found.ok], alone["y"][found.ok])
    assert set(psutil.Process().children()) <= before


def test_what_is_no_pool_and_a_pool_that_is_shut_are_said_to_be():
    with pytest.raises(uq.StudyError, match="not str"):
        uq.Ensemble(lambda x: {"y": 1.0}, INPUTS, executor="dask")
    (pool := ThreadPoolExecutor(1)).shutdown()
    with pytest.raises(Exception, match="no more work"), uq.Ensemble(lambda x: {"y": 1.0}, INPUTS, executor=pool) as e:
        e.sample(1)


def test_a_dask_cluster_that_loses_a_worker_gives_the_uninterrupted_result(tmp_path):
    distributed = pytest.importorskip("distributed")

    def solve(x, mark):
        if mark and x["a"] > 0.5 and not os.path.exists(mark):
            open(mark, "w").close()
            os.kill(os.getppid(), 9)
        return {"y": x["a"] ** 2}

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        model = uq.Model(solve, options={"mark": str(tmp_path / "killed")}, retries=0)
        with cluster.get_client() as client, uq.Ensemble(model, INPUTS, executor=client.get_executor()) as ensemble:
            found = ensemble.sample(50)
    assert (tmp_path / "killed").exists() and np.array_equal(found["y"], found.x[:, 0] ** 2)


def test_a_model_that_a_worker_cannot_load_stops_the_run():
    class Solver:
        def prepare(self):
            raise OSError("no mesh here")

        def __call__(self, x):
            return {"y": 1.0}

    refused = pytest.raises(uq.StudyError, match="no mesh here")
    with refused, ThreadPoolExecutor(1) as pool, uq.Ensemble(Solver(), INPUTS, executor=pool, workers=3) as ensemble:
        ensemble.sample(5)
