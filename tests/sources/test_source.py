import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.sources.source import Source
from support import LEVELS, TEXTBOOK, UNIT, ensemble_of, linear

SORTED = uq.Samples(uq.Inputs(a=UNIT), np.linspace(0, 1, 100), {"y": np.zeros(100)})


def test_some_of_a_sorted_table_come_from_all_over_it():
    chosen = Source.of(SORTED).runs(20).x
    assert len(np.unique(chosen)) == 20 and chosen.min() < 0.2 and chosen.max() > 0.8


def levels():
    return uq.mlmc(ensemble_of(lambda a, level: a + 4.0**-level, fidelities=LEVELS, a=UNIT), atol=0.2, **TEXTBOOK)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Source.of("runs.csv"), "not str"),
        (lambda: Source.of(uq.local(linear())), "a local result keeps none"),
        (lambda: Source.of(linear()).runs(), "samples must be given"),
        (lambda: Source.of(SORTED).runs(101), "the source holds 100 runs"),
        (lambda: Source.of(levels()).runs(5), "several fidelities"),
    ],
)
def test_a_source_that_cannot_serve_is_refused(attempt, message):
    with pytest.raises(uq.StudyError, match=message):
        attempt()


def test_an_estimate_at_one_fidelity_gives_plain_samples():
    assert type(Source.of(uq.mc(linear(), samples=8, **TEXTBOOK)).runs()) is uq.Samples
