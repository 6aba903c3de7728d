"""The full solution of one sample, in SI units with temperatures in eV."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neptune_kernels.plasma import units
from neptune_kernels.plasma.coefficients import Sample
from neptune_kernels.plasma.diagnostics import outputs_of
from neptune_kernels.plasma.grid import Grid, centres
from neptune_kernels.plasma.units import ATOMS, DENSITY, TEMPERATURE, VELOCITY, Array
from neptune_kernels.quantities import PROFILE_RADII_MM
from neptune_uq.core.display import Chart, Series


@dataclass(frozen=True, kw_only=True, eq=False)
class Fields:
    """Values at cell centres, indexed [s, r] or, in 3-D, [s, r, y]. They are NaN inside the core."""

    grid: Grid
    n: Array = field(repr=False)  # plasma density, m^-3
    u: Array = field(repr=False)  # parallel velocity, m/s
    T: Array = field(repr=False)  # temperature, eV
    N: Array = field(repr=False)  # atom density, m^-3
    s_faces: Array = field(repr=False)  # along the field from the midplane, m
    r_faces: Array = field(repr=False)  # from the separatrix, at the midplane, m
    y: Array = field(repr=False)  # the planes, m
    outputs: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, x: Sample, grid: Grid, state: Array) -> "Fields":
        def arranged(values: Array) -> Array:
            values[:, : grid.private, : grid.x_point] = np.nan
            return values.T if grid.dim == 3 else values[0].T

        on_faces = np.pad(state[..., VELOCITY], ((0, 0), (0, 0), (1, 0)))
        on_faces[:, : grid.private, grid.x_point] = 0
        return cls(
            grid=grid,
            n=arranged(units.DENSITY_UNIT * np.exp(state[..., DENSITY])),
            u=arranged(units.SPEED_UNIT * (on_faces[..., 1:] + on_faces[..., :-1]) / 2),
            T=arranged(np.exp(state[..., TEMPERATURE])),
            N=arranged(units.DENSITY_UNIT * np.exp(state[..., ATOMS])),
            s_faces=x["connection_length"] * grid.s_faces,
            r_faces=grid.r_faces.copy(),
            y=units.PERIOD * grid.angles / (2 * np.pi),
            outputs=outputs_of(x, grid, state),
        )

    @property
    def s(self) -> Array:
        return centres(self.s_faces)

    @property
    def r(self) -> Array:
        return centres(self.r_faces)

    def charts(self) -> list[Chart]:
        """Return maps of the four fields (in 3-D, of the seeded plane), and profiles at the target."""
        fields = [
            ("Plasma density", "n (m^-3)", self.n),
            ("Parallel velocity", "u (km/s)", self.u / 1e3),
            ("Temperature", "T (eV)", self.T),
            ("Atom density", "N (m^-3)", self.N),
        ]
        # All that matters happens in the last metre, so the axis is logarithmic, and the last face is moved off zero.
        to_target = self.s_faces[-1] - self.s_faces
        to_target[-1] = to_target[-2] / 3
        radius_label = "distance from the separatrix (mm)"
        charts = [
            Chart(
                title=title,
                series=[
                    Series(
                        kind="map",
                        x=to_target[::-1],
                        y=1e3 * self.r_faces,
                        z=np.atleast_3d(z)[::-1, :, 0].T,
                        label=label,
                    )
                ],
                x_label="distance from the target along the field (m)",
                y_label=radius_label,
                log_x=True,
                log_z=title != "Parallel velocity",
                panel=f"Fields on the {self.grid} grid" + (", in the seeded plane" if self.grid.dim == 3 else ""),
            )
            for title, label, z in fields
        ]
        profile = Series(kind="line", x=PROFILE_RADII_MM, y=self.outputs["heat_flux_profile"])
        charts.append(
            Chart(title="Heat flux", series=[profile], x_label=radius_label, y_label="MW/m^2", panel="Target")
        )
        if self.grid.dim == 3:
            around = Series(kind="map", x=1e3 * self.r, y=1e3 * self.y, z=self.T[-1].T, label="T (eV)")
        else:
            around = Series(kind="line", x=1e3 * self.r, y=self.T[-1])
        y_label = "binormal position (mm)" if self.grid.dim == 3 else "eV"
        return [
            *charts,
            Chart(title="Temperature", series=[around], x_label=radius_label, y_label=y_label, panel="Target"),
        ]
