import numpy as np
import pytest

import neptune_uq as uq
from neptune_kernels.problems import ExponentialPlate
from support import TEXTBOOK, assert_holds, shown


def plate(seed):
    return uq.Ensemble(uq.Model(ExponentialPlate, axes={"ns": [2, 4, 8, 16, 32], "nt": [2, 4, 8, 16, 32]}), seed=seed)


@pytest.mark.parametrize("index_set", ["adaptive", "total", "full"])
def test_mimc_covers_the_fine_grid_limit(index_set):
    runs = [uq.mimc(plate(seed), rtol=0.02, index_set=index_set, **TEXTBOOK) for seed in range(15)]
    assert all(run.converged for run in runs)
    assert_holds([run["y"] for run in runs], ExponentialPlate().mean)
    assert "mixed difference" in shown(runs[0])


def test_adaptive_mimc_grows_its_set_for_a_tighter_tolerance():
    loose, tight = (uq.mimc(plate(0), rtol=rtol) for rtol in (0.05, 0.002))
    assert tight.converged and len(loose.groups) < len(tight.groups) < 25
    assert tight["y"].mean == pytest.approx(ExponentialPlate().mean, rel=0.003)


def test_what_is_left_out_along_each_axis_counts_with_its_own_sign():
    def solve(x, nx, nt):
        return {"y": x["a"] * (1 + 1 / nx) * (1 - 0.5 / nt)}

    model = uq.Model(solve, vectorized=True, axes={"nx": [4, 8, 16], "nt": [4, 8, 16]})
    found = uq.mimc(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=2))), rtol=0.001, index_set="full")["y"]
    # The mixed differences are products of those along each axis. The last of each stands for all beyond the grid.
    every = np.outer([1 + 1 / 4, -1 / 8, -1 / 16, -1 / 16], [1 - 1 / 8, 1 / 16, 1 / 32, 1 / 32])
    lacking = np.r_[every[-1], every[:-1, -1]] * 1.25 / 2
    assert (found.mean, found.bias) == pytest.approx(
        (every[:3, :3].sum() + lacking.sum(), np.abs(lacking).sum()), abs=1e-3
    )
