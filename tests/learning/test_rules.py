"""The loop's decisions, on a question whose doubts are written down in advance."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.learning import loop
from neptune_uq.learning.emulator import emulate
from neptune_uq.learning.question import Finding, Question
from neptune_uq.learning.route import learn
from support import UNIT, ensemble_of


class Scripted(Question):
    """Its candidates lie above 0.9, and its exploring points below."""

    def __init__(self, view, doubts, **keys):
        self.inputs, self.outputs, self.direct_runs = view.inputs, ["y"], 1000
        self.doubts, self.keys, self.seen, self.corrections = iter(doubts), keys, [], []

    def exploring(self, u, last):
        return 0.9 * u

    def assess(self, fits, x, last, count, rng):
        self.seen.append(x[:, 0])
        return Finding(None, next(self.doubts), rng.uniform(0.9, 1, (40, 1)), **self.keys)

    def corrected(self, found, run, count, rng):
        self.corrections.append(len(run(rng.random((count, 1)))[0]))
        return Finding("corrected", 0.5, found.candidates)


def learnt(doubts, budget=None, checks=None, costs=(2,), **keys):
    view = ensemble_of(lambda a, k: np.sin(9 * a) + k, 0, [{"k": k, "cost": c} for k, c in enumerate(costs)], a=UNIT)
    question = Scripted(view, doubts, **keys)
    return question, learn(question, view, None, direct=False, budget=budget, batch=None, checks=checks)


def test_rounds_grow_by_a_third_of_which_a_quarter_explores_until_a_second_answer_is_sure():
    question, found = learnt([0.5, 1.01, 3, 1])
    assert [len(x) for x in question.seen] == [20, 28, 38, 51] and found.converged and found.record.rounds == 4
    assert [np.count_nonzero(x < 0.9) for x in question.seen] == [20, 22, 25, 29]


def test_checks_are_the_fewest_runs_and_a_budget_the_most():
    assert learnt([0] * 9, checks=29)[1].record.runs == 38
    question, found = learnt([9] * 9, budget=66)
    assert [len(x) for x in question.seen] == [16, 24, 32, 33] and not found.converged and found.left == 0
    with pytest.raises(uq.StudyError, match="pays for 15 runs, and it takes at least 16"):
        learnt([], budget=31)


def test_a_cheaper_fidelity_guides_only_if_it_costs_an_eighth():
    assert learnt([0] * 9, costs=(1, 7.9))[1].record.cheaper == 0
    record = learnt([0] * 9, costs=(1, 8))[1].record
    # It learns the answer first, and then runs the last one's points and twice as many more.
    assert (record.runs, record.cheaper) == (16, 28 + 3 * 16)


@pytest.mark.parametrize(("doubts", "correcting", "runs"), [([9] * 9, 33, [33]), ([9] * 9, 1, [32])])
def test_a_stalled_fit_is_corrected_once_that_costs_no_more_than_two_rounds(doubts, correcting, runs):
    question, found = learnt(doubts, correcting=correcting)
    assert question.corrections == runs and len(question.seen[-1]) == 51 and found.finding.answer == "corrected"


def test_a_fit_that_is_improving_quickly_is_not_corrected():
    assert not learnt([9, 9, 9, 3, 1.7, 1], correcting=1)[0].corrections


@pytest.mark.parametrize(
    ("doubts", "hopeless"),
    [({99: 10, 199: 10}, False), ({100: 10, 200: 5}, True), ({100: 10, 101: 4.9, 200: 9}, False), ({500: 1.1}, True)],
)
def test_hope_ends_when_doubling_the_points_has_not_halved_the_doubt(doubts, hopeless):
    assert loop._hopeless(doubts) == hopeless


@pytest.fixture(scope="module")
def rough():
    x = np.linspace(0, 1, 40)[:, None]
    y = 100 + np.sin(3 * x) + 0.05 * stats.zscore(np.random.default_rng(0).normal(size=x.shape))
    y[[10, 30, 31]] = np.nan
    return emulate(uq.Inputs(a=UNIT), x, y, np.ones(40, bool))


def test_a_band_is_as_wide_as_the_noise_and_is_what_draws_fill(rough):
    x = np.array([[4.5], [5.5], [19.5]]) / 39
    low, middle, high = rough.band(x)
    assert middle == pytest.approx(100 + np.sin(3 * x[:, 0]), abs=0.1) and np.array_equal(
        rough.band(x, False)[0], middle
    )
    # The fit takes up a few of the 37 runs' degrees of freedom.
    assert (high - low) / 2 / 1.96 == pytest.approx([0.05] * 3, rel=0.3)
    ends = [rough.drawn(x, np.full((1, 3), germ))[:, 0] for germ in (-1.96, 1.96)]
    assert np.sort(ends, axis=0) == pytest.approx(np.array([low, high]))
    assert rough.germs(x, 4000, np.random.default_rng(0))[:, 0].std(axis=0) == pytest.approx([1] * 3, abs=0.04)


def test_only_two_failures_side_by_side_mark_a_region(rough):
    assert list(np.isnan(rough(np.array([[10.2], [30.5], [31.7]]) / 39)[:, 0])) == [False, True, False]
