"""What a study may declare about an output."""

from dataclasses import dataclass

from neptune_uq.core.errors import StudyError
from neptune_uq.core.method import Opaque


@dataclass(frozen=True, kw_only=True)
class Output(Opaque):
    """An output's unit and valid range and, for a field, the positions of its entries and their label."""

    unit: str = ""
    valid: tuple[float, float] | None = None
    coordinates: tuple[float, ...] | None = None
    coordinate_label: str = ""

    def __post_init__(self) -> None:
        if self.valid is not None and not self.valid[0] <= self.valid[1]:
            raise StudyError(f"valid = {list(self.valid)} must be [lowest, highest].")
