"""Steady heat conduction through a water-cooled tungsten tile. Replace it with your own solver."""

import numpy as np

DEPTHS = np.linspace(0, 1, 11)


def solve(x: dict, *, cells: int) -> dict:
    """`x` holds one sample's inputs by name, and `cells` comes from the fidelity."""
    flux = x["heat_flux"] * 1e6
    step = x["thickness"] * 1e-3 / cells
    # March from the cooled back to the surface. Tungsten conducts less well as it gets hotter.
    temperatures = [x["coolant"] + flux / (x["cooling"] * 1e3)]
    for _ in range(cells):
        conductivity = x["conductivity"] * (temperatures[-1] / 300) ** -0.35
        temperatures.append(temperatures[-1] + step * flux / conductivity)
    # An array output has the same length at every fidelity.
    profile = np.interp(DEPTHS, np.linspace(0, 1, cells + 1), temperatures[::-1])
    return {"surface": temperatures[-1], "profile": profile}
