"""Where to put samples in the unit cube."""

from neptune_uq.designs.catalogue import DesignName, design_named

__all__ = ["DesignName", "design_named"]
