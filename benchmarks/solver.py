"""The plasma solver: python benchmarks/solver.py [speed] [baseline] [ranks] [robustness] [fidelities]"""

import subprocess
import sys
import time
from itertools import pairwise

from measuring import row, run  # isort: skip
import numpy as np

from neptune_kernels import ScrapeOffLayer
from neptune_kernels.errors import NotConverged
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import INPUTS, NOMINAL
from neptune_kernels.solver.equations import SparseJacobian
from neptune_kernels.solver.guesses import cold_state
from neptune_kernels.solver.newton import march
from neptune_kernels.solver.petsc import load_petsc
from neptune_kernels.solver.problem import Problem
from neptune_kernels.solver.sequencing import COLD
from neptune_uq.core.evaluation import model_inputs

MODEL = ScrapeOffLayer()
PLANES = [Grid(2, 16 << level, 8 << level) for level in range(5)]
BOXES = [Grid(3, 16 << level, 8 << level, 4 << level) for level in range(3)]


def draws(count, seed):
    return list(model_inputs(INPUTS, INPUTS.from_unit(np.random.default_rng(seed).random((count, INPUTS.dimension)))))


def solve(x, grid, comm=None):
    return MODEL(x, dim=grid.dim, ns=grid.ns, nr=grid.nr, ny=grid.ny, comm=comm)


def mean_seconds(grid, xs, clock=time.process_time, comm=None):
    solve({}, grid, comm)
    begun = clock()
    for x in xs:
        solve(x, grid, comm)
    return (clock() - begun) / len(xs)


def speed():
    """mean CPU time of a sample, coarser solves included, on 40 draws (16 in 3-D)"""
    row("grid", "ms", "us a cell", "growth")
    for grids, xs in (PLANES, draws(40, 101)), (BOXES, draws(16, 102)):
        each = [mean_seconds(grid, xs) / grid.cells for grid in grids]
        for grid, (before, now) in zip(grids, pairwise([each[0], *each])):
            row(str(grid), 1e3 * now * grid.cells, 1e6 * now, now / before)


class PetscLU:
    def __init__(self, problem):
        self.gather, self.petsc = SparseJacobian(problem), load_petsc()
        problem.linearise()
        pattern = self.gather.matrix()
        pattern.data[:] = 1
        pattern = (pattern + pattern.T).tocsr()
        self.matrix = self.petsc.Mat().createAIJ(pattern.shape, csr=(pattern.indptr, pattern.indices, pattern.data))
        self.ksp = self.petsc.KSP().create()
        self.ksp.setType("preonly")
        self.ksp.getPC().setType("lu")
        self.ksp.setOperators(self.matrix)

    def factor(self, jacobian):
        values = self.gather.matrix()
        self.matrix.zeroEntries()
        self.matrix.setValuesCSR(values.indptr, values.indices, values.data)
        self.matrix.assemble()

    def solve(self, right, x):
        given, found = self.matrix.createVecs()
        given.array[:] = right[self.gather.live].ravel()
        self.ksp.solve(given, found)
        x[self.gather.live] = found.array.reshape(-1, 4)


def baseline():
    """64x32 beside the same residual, Jacobian and step control from a cold start with PETSc's sparse LU"""
    grid, xs, seconds = PLANES[2], draws(12, 103), []
    problem = Problem(grid)
    problem.pose(NOMINAL)
    problem.linear = PetscLU(problem)
    for x in xs:
        begun = time.process_time()
        problem.pose(x)
        problem.state[...] = cold_state(x, grid)[0]
        if march(problem, COLD):
            seconds.append((time.process_time() - begun, mean_seconds(grid, [x])))
    theirs, ours = np.mean(seconds, axis=0)
    row(f"{len(seconds)} draws", "LU ms", "ours ms", "ratio")
    row(str(grid), 1e3 * theirs, 1e3 * ours, theirs / ours)


def ranks():
    """wall time of 64x32x16 on 1 and 2 ranks, 8 draws, the median of 3 rounds"""
    command = [sys.executable, __file__, "on_ranks"]
    rounds = [[float(subprocess.check_output(["mpiexec", "-n", n, *command])) for n in "12"] for _ in range(3)]
    one, two = np.median(rounds, axis=0)
    row("seconds, and speed-up", one, two, one / two)


def robustness():
    """failures among prior draws, and with the density drawn uniformly from 4e19 to 8e19"""
    for grid, count, dense in [
        (PLANES[2], 5000, 0),
        (BOXES[1], 200, 0),
        (Grid(1, 128, 32), 1000, 0),
        (PLANES[2], 500, 1),
        (Grid(1, 128, 32), 200, 1),
        (BOXES[1], 30, 1),
    ]:
        failed = 0
        for x, density in zip(draws(count, 104), np.random.default_rng(1).uniform(4e19, 8e19, count)):
            try:
                solve(x | {"separatrix_density": density} if dense else x, grid)
            except NotConverged:
                failed += 1
        row(f"{grid}{', dense' * dense}", f"{failed} of {count}")


def fidelities():
    """the share of 400 draws in which the onion-skin (128x32) is within 20% of 2-D (64x32); and 2-D beside 3-D"""
    names = [name for name in MODEL.outputs if name != "heat_flux_profile"]

    def table(grid, xs):
        return np.array([[found[name] for name in names] for found in (solve(x, grid) for x in xs)])

    xs = draws(400, 105)
    tubes, plane, box = table(Grid(1, 128, 32), xs), table(PLANES[2], xs), table(BOXES[1], xs[:100])
    close, coarse = np.abs(tubes / plane - 1) < 0.2, table(PLANES[1], xs[:100])
    hot, cold = plane[:, 2] > 10, plane[:, 2] < 5
    row("output", f"attached {hot.sum()}", f"detached {cold.sum()}", "correlation", "2-D/3-D", "correlation")
    for k, name in enumerate(names):
        both = np.corrcoef(tubes[:, k], plane[:, k])[0, 1], np.corrcoef(coarse[:, k], box[:, k])[0, 1]
        row(name, close[hot, k].mean(), close[cold, k].mean(), both[0], np.median(coarse[:, k] / box[:, k]), both[1])


if sys.argv[1:] == ["on_ranks"]:
    from mpi4py import MPI

    elapsed = mean_seconds(BOXES[2], draws(8, 102), time.perf_counter, MPI.COMM_WORLD)
    print(*[elapsed] * (MPI.COMM_WORLD.rank == 0))
elif __name__ == "__main__":
    run(speed, baseline, ranks, robustness, fidelities)
