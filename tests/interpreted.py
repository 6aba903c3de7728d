"""Running numba's functions as plain Python, where an index out of bounds is an error and a debugger sees each line.

The kernels' block algebra and dual numbers exist only as machine code, so they are written again here with NumPy.
"""

import sys

import numpy as np
from numba.extending import is_jitted


class Dual:
    __array_ufunc__ = None

    def __init__(self, value, slopes=(0.0,) * 8):
        self.value, self.slopes = value, np.asarray(slopes)

    def __add__(self, other):
        other = _dual(other)
        return Dual(self.value + other.value, self.slopes + other.slopes)

    def __mul__(self, other):
        other = _dual(other)
        return Dual(self.value * other.value, self.slopes * other.value + self.value * other.slopes)

    def __rtruediv__(self, other):
        return other * Dual(1 / self.value, -self.slopes / self.value**2)

    def __truediv__(self, other):
        return self * (1 / other)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __neg__(self):
        return Dual(-self.value, -self.slopes)

    __radd__, __rmul__ = __add__, __mul__


def _dual(number):
    return number if isinstance(number, Dual) else Dual(number)


def _put(array, index, value):
    array[index] = value.T


def _add(array, index, value):
    array[index] += value.T


def _linearise(*terms):
    slopes = np.array([term.slopes for term in terms])
    return np.array([term.value for term in terms]), slopes[:, :4], slopes[:, 4:]


INTRINSICS = {
    # Arrays hold a block by columns.
    "get": lambda array, index: array[index].T.astype(float),
    "put": _put,
    "add": _add,
    "prefetch": lambda array, index: None,
    "quad": lambda *entries: np.array(entries),
    "diagonal": np.diag,
    "first_column": lambda entries: np.outer(entries, [1, 0, 0, 0]),
    "minmod": lambda left, right: np.median([left, right, 0 * left], axis=0),
    "inverse": np.linalg.inv,
    "dual": lambda value, slopes, side: Dual(value, np.roll([*slopes, 0, 0, 0, 0], side)),
    "constant": Dual,
    "slopes_on_b": lambda number: number.slopes[4:],
    "slope": lambda number, lane: number.slopes[lane],
    "chain": lambda inner, value, derivative: Dual(value, derivative * inner.slopes),
    "linearise": _linearise,
}


def interpret(monkeypatch):
    """Replace every compiled function of the modules that are loaded, until the test ends."""
    for module in [module for name, module in sys.modules.items() if name.startswith("neptune_")]:
        for name, value in list(vars(module).items()):
            if is_jitted(value):
                monkeypatch.setattr(module, name, value.py_func)
            elif type(value).__name__ == "_Intrinsic":
                monkeypatch.setattr(module, name, INTRINSICS[name])
