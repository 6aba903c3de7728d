import pytest

import neptune_uq as uq
from neptune_uq.execution.host import answer
from neptune_uq.execution.messages import Call
from neptune_uq.sampling.in_process import InProcessExecutor
from support import UNIT

INPUTS = uq.Inputs(a=UNIT)


def double(x):
    return {"y": 2 * x["a"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workers": -1}, "workers = -1 must be a whole number"),
        ({"retry_failed": True}, "need an archive"),
        ({"output": "out", "accept_changes": " "}, "needs a reason"),
        ({"output": "out", "redo": [7]}, "7"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(uq.StudyError, match=message):
        uq.Ensemble(double, INPUTS, **keys)


def test_an_executor_of_the_users_own_is_used_as_it_is():
    ensemble = uq.Ensemble(double, INPUTS, executor=(own := InProcessExecutor()))
    assert ensemble.executor is own and ensemble.evaluate([[0.25]])["y"] == 0.5


def test_a_fit_that_a_worker_cannot_make_is_left_to_the_master():
    assert answer(Call(b"no pickle")) == Call(None)


def test_a_closed_archive_takes_no_more_runs(tmp_path):
    with uq.Ensemble(double, INPUTS, output=tmp_path) as ensemble:
        stored = ensemble.sample(3)
    assert (ensemble.sample(3).x == stored.x).all()
    with pytest.raises(uq.StudyError, match="closed"):
        ensemble.sample(4)


def test_an_offline_request_past_the_limit_is_refused(tmp_path):
    refused = pytest.raises(uq.StudyError, match="offline")
    with refused, uq.Ensemble(uq.Model(None, offline=True), INPUTS, output=tmp_path) as ensemble:
        ensemble.sample(2_000_000)
