"""What a round makes of a fit whose error is known, for one measurement of the one input."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.calibration import calibrate as module
from neptune_uq.calibration import learnt
from support import NORMAL, ensemble_of

NOISE = 0.1
STD = NOISE / np.hypot(1, NOISE)


class Fit:
    """Its error is the same everywhere."""

    misses = np.ones((1, 1))

    def __init__(self, shift, error):
        self.shift, self.error = shift, error

    def __call__(self, x):
        return (x + self.shift) / self.unit

    def drawn(self, x, germs):
        return self(x) + self.error * germs.T / self.unit

    def germs(self, x, count, rng):
        return np.resize([1, -1], count)[:, None, None] * np.ones((1, len(x)))


@pytest.fixture
def question(monkeypatch):
    def catch(question, *_, **__):
        raise LookupError(question)

    monkeypatch.setattr(module, "learn", catch)
    with pytest.raises(LookupError) as caught:
        uq.calibrate(ensemble_of(lambda a: a, a=NORMAL), measurements={"y": [0.5]}, noise=NOISE, direct=False)
    (found,) = caught.value.args
    monkeypatch.setattr(Fit, "unit", found.likelihood.forward.measurements.observed["y"].unit, raising=False)
    return found


def test_reweighting_gives_the_change_in_the_mean_the_width_and_the_evidence():
    z = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    found = learnt._moves(5 + 3 * z[:, None], np.log(2) + stats.norm.logpdf(z, 0.4, 0.8) - stats.norm.logpdf(z))
    assert found == pytest.approx([0.4, np.log(0.8), np.log(2)], abs=1e-3)


def test_the_doubt_is_the_shift_that_the_error_or_the_last_round_makes(question):
    rng = np.random.default_rng(0)
    found = question.assess({"y": Fit(0, 0.2 * NOISE)}, None, None, 400, rng)
    # 400 draws give a width to 4%.
    assert found.doubt == pytest.approx(0.2 / learnt.TOLERATED, rel=0.15) and found.answer.populations[-1].power == 1
    assert [found.candidates.mean(), found.candidates.std()] == pytest.approx([0.5 / 1.01, STD], abs=0.02)
    moved = question.assess({"y": Fit(0.6 * NOISE, 0)}, None, found, 400, rng)
    assert moved.doubt == pytest.approx(0.6 / learnt.UNMOVED, rel=0.25)
    stages, x = len(found.answer.populations), question.exploring(rng.random((600, 1)), found)
    assert [x[: 600 // stages].std(), x[-600 // stages :].std()] == pytest.approx([1, STD], rel=0.2)


def test_tempering_stops_where_the_fit_can_no_longer_be_trusted(question):
    found = question.assess({"y": Fit(0, 1.0)}, None, None, 400, np.random.default_rng(0))
    power = found.answer.populations[-1].power
    assert power < 1 and learnt.TRUSTED < found.doubt * learnt.TOLERATED * power < learnt.LARGEST_CHANGE
    assert question.targets({"y": np.array([[np.nan], [0.1], [0.7], [2]]) / Fit.unit})["y"] * Fit.unit == pytest.approx(
        0.7
    )
