from itertools import pairwise

import numpy as np
import pytest

from neptune_kernels.plasma.grid import Grid, centres
from neptune_kernels.plasma.lines import Section
from neptune_kernels.solver import coarsening
from neptune_kernels.solver.domain import Domain

GRIDS = [Grid(2, 8, 32), Grid(3, 8, 16, 8)]


def layouts(grid):
    sections = [Section.of(grid)]
    while sections[-1].nr * sections[-1].ny > 8:
        sections.append(coarsening.coarser_section(sections[-1]))
    return [Domain(section).layout for section in sections]


def test_a_plane_halves_to_the_coarsest_grid_and_keeps_the_faces_that_it_is_told_to():
    assert [layout.count for layout in layouts(GRIDS[0])] == [32, 16, 8]
    assert layouts(GRIDS[0])[-1].section.r_faces == pytest.approx(Grid(2, 8, 8).r_faces)
    assert GRIDS[0].r_faces[13] in coarsening.coarser_section(Section.of(GRIDS[0]), r_cuts=[13]).r_faces


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_restriction_conserves_and_a_correction_that_is_linear_in_radius_is_interpolated_exactly(grid):
    for fine, coarse in pairwise(layouts(grid)):
        transfer, summed = coarsening.transfer_between(fine, coarse), coarse.new_vector()
        right = fine.new_vector() + np.arange(fine.count)[:, None, None] * fine.live[..., None]
        coarsening.restrict(fine.lines, transfer.parent, right, summed)
        assert summed.sum(axis=0) == pytest.approx(right.sum(axis=0)) and not summed[~coarse.live].any()

        r, coarse_r = (centres(np.array(layout.section.r_faces))[layout.radius] for layout in (fine, coarse))
        x, linear = fine.new_vector(), coarse.new_vector() + coarse_r[:, None, None]
        coarsening.correct(fine.lines.order, fine.lines, coarse.lines, transfer, linear, x)
        assert x[:, -1, 0] == pytest.approx(r.clip(coarse_r.min(), coarse_r.max()))
