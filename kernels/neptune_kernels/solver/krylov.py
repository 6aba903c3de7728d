"""GMRES on the multigrid-preconditioned system, by PETSc or, where that is not installed, by SciPy.

One cycle on J e = 0 takes an error v to E v, and the preconditioned matrix is I - E. So no product with J is needed,
and the residual that GMRES sees estimates the error in the unknowns, which are logarithms and need no scaling.
"""

from typing import Any

import numpy as np

from neptune_kernels.plasma.lines import Stencil
from neptune_kernels.plasma.units import Array
from neptune_kernels.solver.domain import Domain
from neptune_kernels.solver.multigrid import Multigrid
from neptune_kernels.solver.petsc import configured, has_petsc, load_petsc, petsc_communicator

MAX_ITERATIONS = 40
RTOL = 1e-3
# A cycle can amplify a few modes enormously. GMRES then meets RTOL by removing those alone, with a step so small that
# Newton would take it for convergence. So it is run again on what is left, until that is of the step's own size.
TRUSTED_AMPLIFICATION = 10.0
MOST_PASSES = 6


class MultigridGMRES:
    def __init__(self, domain: Domain, petsc_options: str = "") -> None:
        self._domain, self._multigrid = domain, Multigrid(domain)
        self._error, self._zero = domain.layout.new_vector(), domain.layout.new_vector()
        self._owned_error = domain.layout.owned_part(self._error)
        self._right, self._x = np.zeros((2, self._owned_error.size))
        self.iterations = 0
        self._ksp = self._create_ksp(petsc_options) if has_petsc() else None

    def _create_ksp(self, options: str) -> Any:
        petsc = load_petsc()
        comm = petsc_communicator(self._domain.comm) if self._domain.comm else petsc.COMM_SELF
        size = (len(self._x), petsc.DETERMINE)
        self._vectors = [petsc.Vec().createWithArray(array, size, comm=comm) for array in (self._right, self._x)]
        ksp = petsc.KSP().create(comm)
        ksp.setOperators(petsc.Mat().createPython((size, size), self, comm=comm))
        ksp.setType("gmres")
        ksp.setGMRESRestart(MAX_ITERATIONS)
        ksp.getPC().setType("none")
        ksp.setTolerances(rtol=RTOL, max_it=MAX_ITERATIONS)
        return configured(ksp, options)

    def mult(self, matrix: Any, v: Any, product: Any) -> None:
        """PETSc's entry to the shell matrix."""
        self._apply(v.array_r, product.array_w)

    def _apply(self, v: Array, product: Array) -> Array:
        self.iterations += 1
        error = self._owned_error
        error[...] = v = v.reshape(error.shape)
        self._domain.exchange(self._error)
        self._multigrid.improve(self._zero, self._error)
        np.subtract(v, error, out=product.reshape(error.shape))
        return product

    def factor(self, jacobian: Stencil) -> None:
        self._multigrid.factor(jacobian)

    def solve(self, right: Array, x: Array) -> None:
        self._multigrid.solve(right, self._error)
        self._right.reshape(self._owned_error.shape)[...] = self._owned_error
        found = self._domain.layout.owned_part(x)
        found[...] = 0
        for _ in range(MOST_PASSES):
            if not self._run_gmres():
                break
            found += self._x.reshape(found.shape)
            if self._size(self._right) <= TRUSTED_AMPLIFICATION * self._size(found):
                return
            self._right -= self._apply(self._x, np.empty_like(self._x))
        found[...] = np.nan

    def _size(self, vector: Array) -> float:
        return self._domain.largest(max(vector.max(), -vector.min()))

    def _run_gmres(self) -> bool:
        if self._ksp is not None:
            self._vectors[0].stateIncrease()
            self._ksp.solve(*self._vectors)
            return bool(self._ksp.getConvergedReason() > 0)
        from scipy.sparse.linalg import LinearOperator, gmres

        matrix = LinearOperator((len(self._x),) * 2, lambda v: self._apply(v, np.empty_like(v)), dtype=float)
        self._x[:], failed = gmres(matrix, self._right, rtol=RTOL, restart=MAX_ITERATIONS, maxiter=1)
        return not failed
