import numpy as np
import pytest

import neptune_uq as uq
from support import NORMAL, UNIT

GRID = [4.0, 2.0, 1.0]
MODEL = uq.Model(
    lambda x: {"y": x["a"] * x["t"] * (1 + (x["gas"] == "Ar")), "row": x["a"] * x["t"] * np.array(GRID) ** 2},
    outputs={"y": uq.Output(), "row": uq.Output(coordinates=GRID)},
)
INPUTS = uq.Inputs(a=NORMAL, t=UNIT, gas=uq.Categorical(values=["Ne", "Ar"]), k=1.0)


def calibrated(measurements, **keys):
    keys = {"noise": 1e-3, "parameters": "a", "algorithm": "laplace", "direct": True} | keys
    if isinstance(measurements, dict):
        measurements = {"t": 1, "gas": "Ne"} | measurements
    return uq.calibrate(uq.Ensemble(MODEL, INPUTS), measurements=measurements, **keys).parameters["a"].map


def test_a_field_is_given_whole_or_is_interpolated_at_each_position_in_each_experiment():
    assert calibrated({"row": [[8, np.nan, 0.5]]}) == pytest.approx(0.5, rel=1e-4)
    between = {"t": [1, 1, 0.5], "position": [1.25, 4, 3], "row": [1.75, 16, 5]}
    assert calibrated(between) == pytest.approx(1, rel=1e-4)


def test_a_table_has_labels_and_columns_that_are_left_out(tmp_path):
    (path := tmp_path / "shots.csv").write_text("Shot,T,Gas,Y\nx17,1,Ne,0.3\nx18,0.5,Ar,0.3\n")
    assert calibrated(path, ignore=["shot"]) == pytest.approx(0.3, rel=1e-4)
    with pytest.raises(uq.StudyError, match='column "Shot" is no input or output'):
        calibrated(path)


@pytest.mark.parametrize(
    ("measurements", "message"),
    [
        ({"y": [1, 2], "t": [1, 1, 1]}, "t has 3"),
        ({"y": [np.nan]}, "nothing is measured"),
        ({"y": [1, 2], "t": [1, np.nan]}, "t has no value in row 2"),
        ({"y": [1], "t": [[1, 1]]}, "t has 2 values a row"),
        ({"y": [1, np.inf]}, "row 2 is infinite"),
        ({"y": [1, 2], "y_std": [1, 0]}, "in row 2 is 0"),
        ({"row": [[1, 2, 3]], "row_std": [[1, 1]]}, "but 2 standard deviations"),
        ({"row": [[1, 2]]}, "measured at 2 points, but the model gives 3"),
        ({"row": [1]}, "row is a field"),
        ({"row": [1], "position": [4.1]}, "from 1 to 4"),
        ({"z": [1]}, "z"),
    ],
)
def test_measurements_that_cannot_be_compared_are_refused(measurements, message):
    with pytest.raises(uq.StudyError, match=message):
        calibrated(measurements)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"parameters": "k"}, "k is fixed"),
        ({"discrepancy": "bayesian"}, "takes 300 at most"),
        ({"parameters": None, "measured": {"a": 1}}, "no input is left"),
    ],
)
def test_so_is_what_cannot_be_calibrated(keys, message):
    with pytest.raises(uq.StudyError, match=message):
        calibrated({"y": np.ones(301)} | keys.pop("measured", {}), **keys)
