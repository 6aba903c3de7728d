"""Rounds on a machine of many workers."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.slots import Slot
from neptune_uq.sampling.in_process import InProcessExecutor
from support import NORMAL, UNIT

KEYS = {"output": "y", "above": 3}


class Waves(InProcessExecutor):
    """Simulated workers, whose runs all take equally long, and so end together. `waves` holds their numbers."""

    runs_unattended, most_in_batch = True, 1

    def __init__(self, workers, devices=()):
        super().__init__(fixed_batches=False)
        self.hosts, self.memory, self.waves = ["node"] * workers, {}, []
        self.offers = [Slot("node", devices=devices)] * workers

    def collect(self, seconds):
        # No time passes while a method computes.
        if not (seconds and self._tasks):
            return []
        self.waves.append(len(self._tasks))
        return [InProcessExecutor.collect(self, 0)[0]._replace(seconds=3600.0) for _ in range(len(self._tasks))]


def on(workers, solve, output=None, **inputs):
    model = solve if isinstance(solve, uq.Model) else lambda x: {"y": solve(**x)}
    return uq.Ensemble(model, uq.Inputs(**inputs or {"a": NORMAL, "b": NORMAL}), executor=Waves(workers), output=output)


def wavy(a, b):
    return a - 0.3 * np.sin(2 * b)


def test_the_loop_fills_the_workers_and_repeats_its_answer_on_any_others(tmp_path):
    with on(100, wavy, tmp_path) as ensemble:
        first = uq.reliability(ensemble, **KEYS)
    assert ensemble.executor.waves == [100, 100] and first.converged and first.evaluations == 200
    assert "in 2 rounds (batch = 100)" in first.headline()[-1]
    for workers, folder, keys in (3, tmp_path, {}), (511, tmp_path, {}), (3, None, {"batch": 100}):
        with on(workers, wavy, folder) as ensemble:
            assert uq.reliability(ensemble, **KEYS, **keys)["y"] == first["y"]
        assert sum(ensemble.executor.waves) == (0 if folder else 200)


def test_a_few_workers_enter_no_answer():
    with on(1, wavy) as one, on(32, wavy) as some:
        assert uq.reliability(one, **KEYS)["y"] == uq.reliability(some, **KEYS)["y"]


def test_a_budget_is_kept_for_several_rounds():
    with on(511, wavy) as ensemble:
        assert uq.reliability(ensemble, budget=200, **KEYS)["y"].check.batch == 50


def test_a_point_of_several_experiments_does_not_spill_into_a_second_wave():
    data = {"b": [0.2, 0.5, 0.9], "y": [0.1, 0.3, 0.4]}
    with on(100, lambda a, b: np.sin(a) * b, a=UNIT, b=UNIT) as ensemble:
        assert uq.calibrate(ensemble, measurements=data, noise=0.05, effective_samples=200).converged
    assert ensemble.executor.waves == [99, 99]


@pytest.mark.parametrize("grid", ["adaptive", "local"])
def test_a_sparse_grid_fills_511_workers_even_in_three_inputs(grid):
    def solve(a, b, c):
        return 1 / (1 + 9 * a + 3 * b + c)

    with on(511, solve, a=UNIT, b=UNIT, c=UNIT) as many, on(1, solve, a=UNIT, b=UNIT, c=UNIT) as one:
        filled, usual = uq.sparse_grid(many, grid=grid), uq.sparse_grid(one, grid=grid)
    *rounds, checks = many.executor.waves
    assert len(rounds) == 4 and min(rounds) > 490 and checks == 16 and "batch = 511" in filled.notes[0]
    assert filled["y"].validation_error < usual["y"].validation_error and not usual.notes


def test_idle_workers_run_ahead_of_sobol_s_rounds_and_change_nothing():
    def solve(a, b):
        return abs(2 * a - 1) + 2 * abs(2 * b - 1) + (a > b)

    with on(511, solve, a=UNIT, b=UNIT) as many, on(1, solve, a=UNIT, b=UNIT) as one:
        ahead, usual = uq.sobol(many, atol=0.06), uq.sobol(one, atol=0.06)
    assert many.executor.waves == [511] and 64 < ahead.evaluations == usual.evaluations
    assert ahead["y"].total_interval == usual["y"].total_interval


@pytest.mark.parametrize(
    ("size", "at_once"), [({}, 511), ({"ranks": 4}, 127), ({"ranks": 2, "threads": 4}, 63), ({"gpus": 2}, 4)]
)
def test_a_run_of_several_ranks_threads_or_devices_leaves_room_for_fewer(size, at_once):
    model = uq.Model(lambda x, comm: {"y": 1.0}, fidelities=[size])
    with uq.Ensemble(model, uq.Inputs(), executor=Waves(511, tuple("01234567"))) as ensemble:
        assert ensemble.at_once(ensemble.fidelities[-1]) == at_once


def test_without_look_ahead_nothing_is_spent_on_idle_workers():
    with on(511, uq.Model(lambda x: {"y": wavy(**x)}, look_ahead=False)) as ensemble:
        assert uq.reliability(ensemble, **KEYS)["y"].check.batch is None


def test_real_ranks_are_filled_and_fewer_resume_the_step(folder):
    # As if two workers were many.
    model = """
        from neptune_uq.sampling import filling
        filling.MOST_UNFILLED = 2
        def solve(x):
            return {"y": x["a"] + 0.1 * x["a"] ** 2}
    """
    study = """
        model.use = "model.py:solve"
        inputs.a = { distribution = "normal", mean = 0, std = 1 }
        steps.risk = { method = "reliability", output = "y", above = 3 }
    """
    folder.write(model_py=model, study_toml=study).run(ranks=4)
    first = folder.results()["risk"]["outputs"]["y"]
    folder.run("--workers", 0)
    assert first["check"]["batch"] == 3 and first["check"]["runs"] % 3 == 0
    assert folder.results()["risk"]["outputs"]["y"] == first
