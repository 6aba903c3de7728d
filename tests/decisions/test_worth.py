"""The value of information's figures, against the runs that they come from."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from support import LEVELS, NORMAL, TEXTBOOK, ensemble_of

DECISIONS = {"stay": 0.5, "go": "y"}


def test_each_figure_is_a_mean_over_the_runs_and_is_shown():
    runs = ensemble_of(lambda a, b: 1 + a + 0 * b, a=NORMAL, b=NORMAL).sample(200)
    result, y = uq.value_of_information(runs, decisions=DECISIONS), runs["y"]
    for found, values in [(result.expected_utility["go"], y), (result.perfect, np.maximum(0.5 - y, 0))]:
        exact = stats.t.interval(0.95, 199, values.mean(), stats.sem(values, ddof=0))
        assert [found.value, *found.interval] == pytest.approx([values.mean(), *exact])
    assert list(result.partial) == ["a", "b"] and result.partial["b"].value == 0 and result.evaluations == 0
    assert result.partial["a"].value == pytest.approx(result.perfect.value, rel=0.05) and len(result.headline()) == 3
    decisions, worths = result.tables()
    assert [row[-1] for row in decisions.rows] == pytest.approx([np.mean(y < 0.5), np.mean(y > 0.5)])
    (bars,) = result.charts()[1].series
    assert list(bars.x) == ["everything", "a", "b"] and list(zip(bars.low, bars.high)) == [
        row[2] for row in worths.rows
    ]


def test_an_estimators_runs_count_at_the_finest_level_alone():
    ensemble = ensemble_of(lambda a, level: a + level + 0.3 * level * a**2, 0, LEVELS[:3], a=NORMAL)
    runs = uq.mlmc(ensemble, budget=9000, drop=False, extrapolate=False, **TEXTBOOK).samples
    result = uq.value_of_information(runs, decisions=DECISIONS)
    assert result.expected_utility["go"].value == pytest.approx(runs.groups[-1].members[-1]["y"].mean())
    assert "those at level=2 alone" in result.notes[0]
