import numpy as np
import pytest

import neptune_uq as uq
from support import UNIT, ensemble_of, shown


def test_scans_along_one_input_and_on_a_grid():
    ensemble = ensemble_of(lambda a, b, c: a + 10 * b + 100 * c, a=UNIT, b=UNIT, c=1.0)
    lines = uq.scan(ensemble, points=3)
    assert lines["y"]["b"] == pytest.approx([100.75, 105.5, 110.25]) and "along b" in shown(lines)
    grid = uq.scan(ensemble, ranges={"a": (0, 1), "c": (2, 3)}, points=2, grid=True)
    assert grid["y"]["grid"].tolist() == [[205, 305], [206, 306]] and shown(grid)


def solve(a, n, k):
    return {"y": a + 10 * n + k, "row": np.outer(a, [1, 2, 3])}


def scanned(**keys):
    return uq.scan(ensemble_of(solve, a=uq.Uniform(low=0, high=40), n=uq.Integer(low=1, high=3), k=0.5), **keys)


def test_a_scan_spans_95_per_cent_or_every_value_and_shows_the_widest_swing_first():
    found = scanned(points=5)
    assert found.values["a"] == pytest.approx([1, 10.5, 20, 29.5, 39]) and list(found.values["n"]) == [1, 2, 3]
    assert found.tables()[0].rows == [["a", 21.5, 59.5, 38], ["n", 30.5, 50.5, 20]] and "along a" in found.headline()[0]
    line, _, profiles, _ = found.charts()
    assert np.array_equal(line.series[0].y, found["y"]["a"]) and np.array_equal(line.series[0].x, found.values["a"])
    assert [list(own.y) for own in profiles.series] == found["row"]["a"].tolist()


def test_a_range_keeps_its_direction_and_a_fixed_input_is_otherwise_at_its_value():
    found = scanned(ranges={"k": (4, 2), "n": (2, 3)}, points=3)["y"]
    assert list(found["k"]) == [44, 43, 42] and list(found["n"]) == [40.5, 50.5]


def test_a_grid_is_drawn_with_its_first_input_across():
    (chart,) = scanned(vary=["a", "n"], points=4, grid=True).charts()
    (drawn,) = chart.series
    assert drawn.z == pytest.approx(drawn.x + 10 * drawn.y[:, None] + 0.5) and drawn.z.shape == (3, 4)
    with pytest.raises(uq.StudyError, match="two inputs under vary, not 1"):
        scanned(vary="a", grid=True)
