"""The named inputs of a model, and the map from the unit cube to their values."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions import Distribution, distribution_from
from neptune_uq.core.errors import located
from neptune_uq.core.keys import digest, plain

# Keeps unbounded distributions finite at a design's corner points.
EDGE = 2.0**-53


class Inputs:
    """Named inputs: a Distribution is uncertain, and anything else is fixed.

    A matrix `x` has a row a sample and a column for each component of each uncertain input, in the order given.
    """

    def __init__(self, /, **entries: Any) -> None:
        self._entries = entries
        self.uncertain: dict[str, Distribution] = {k: v for k, v in entries.items() if isinstance(v, Distribution)}
        self.fixed: dict[str, Any] = {k: v for k, v in entries.items() if k not in self.uncertain}
        self.slices: dict[str, slice] = {}
        self.columns: list[str] = []
        for name, distribution in self.uncertain.items():
            size = distribution.size
            self.slices[name] = slice(len(self.columns), len(self.columns) + (size or 1))
            self.columns += [name] if size is None else [f"{name}[{k}]" for k in range(size)]
        self.dimension = len(self.columns)
        self.key = digest(list(self.uncertain), self.spec())

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> "Inputs":
        """Return the inputs that a study file's [inputs] table, or `spec`, describes."""
        entries = {}
        for name, entry in spec.items():
            with located(f"inputs.{name}"):
                entries[name] = distribution_from(entry) if isinstance(entry, Mapping) else entry
        return cls(**entries)

    def spec(self) -> dict[str, Any]:
        """Return these inputs as a study file writes them."""
        return plain(self._entries)

    @property
    def entries(self) -> Mapping[str, Any]:
        """Every input, uncertain or fixed, by name."""
        return MappingProxyType(self._entries)

    @property
    def independent(self) -> bool:
        """Whether the columns of `x` are independent."""
        return True

    def replace(self, /, **entries: Any) -> "Inputs":
        """Return a copy in which these entries are added, or take the place of those with their names."""
        return Inputs(**{**self._entries, **entries})

    def from_unit(self, u: Array) -> Array:
        """Map independent uniform variables to values."""
        u = np.clip(u, EDGE, 1 - EDGE)
        x = np.empty_like(u)
        for name, distribution in self.uncertain.items():
            x[:, self.slices[name]] = distribution.ppf(u[:, self.slices[name]])
        return x

    def to_unit(self, x: Array) -> Array:
        """Map values to the independent uniform variables behind them."""
        u = np.empty(np.shape(x))
        for name, distribution in self.uncertain.items():
            u[:, self.slices[name]] = distribution.cdf(x[:, self.slices[name]])
        return u

    def median(self) -> Array:
        """Return the one-row matrix of every input's median."""
        return self.from_unit(np.full((1, self.dimension), 0.5))

    def unpack(self, x: Array) -> dict[str, Any]:
        """Return each uncertain input as the model receives it, with one entry a sample."""
        return {
            name: distribution.decode(x[:, self.slices[name] if distribution.size else self.slices[name].start])
            for name, distribution in self.uncertain.items()
        }

    def pack(self, values: Mapping[str, Any], count: int) -> Array:
        """Undo `unpack` for `count` samples. A value without a sample axis serves them all."""
        x = np.empty((count, self.dimension))
        for name, distribution in self.uncertain.items():
            where = self.slices[name] if distribution.size else self.slices[name].start
            x[:, where] = distribution.encode(values[name])
        return x

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Inputs) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Inputs({', '.join(f'{name}={entry!r}' for name, entry in self._entries.items())})"
