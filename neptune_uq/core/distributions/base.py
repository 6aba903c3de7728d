"""What every distribution offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from neptune_uq.core.arrays import Array
from neptune_uq.core.keys import plain
from neptune_uq.core.method import Count, Opaque


@dataclass(frozen=True, kw_only=True)
class Distribution(ABC, Opaque):
    """One uncertain input. With `size`, it has that many independent components, which results report as one."""

    name: ClassVar[str]
    unit: str = ""
    size: Count | None = None

    @abstractmethod
    def ppf(self, u: Array) -> Array:
        """Map probabilities to values."""

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """Map values to probabilities."""

    def decode(self, x: Array) -> Any:
        """Return what the model receives, one entry a sample, for this input's stored column or columns."""
        return x

    def encode(self, values: Any) -> Array:
        """Undo `decode`."""
        return values

    def spec(self) -> dict[str, Any]:
        """Return this distribution as a study file writes it."""
        given = {field.name: plain(getattr(self, field.name)) for field in fields(self) if field.init}
        defaults = {field.name: plain(field.default) for field in fields(self)}
        return {"distribution": self.name} | {key: value for key, value in given.items() if value != defaults[key]}
