"""The updates by which splines are grown and pruned, against refitting at every step."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates import mars
from support import linear

RNG = np.random.default_rng(0)
Z = RNG.uniform(-1, 1, (60, 3))
Y = np.abs(Z[:, 0]) * (1 + Z[:, 1]) + 0.05 * RNG.normal(size=60)
COLUMNS = np.repeat(np.arange(3), 6)
HINGES = np.maximum(np.tile([1, -1], 9) * (Z[:, COLUMNS] - np.tile([-0.5, -0.5, 0, 0, 0.6, 0.6], 3)), 0)


def squares(terms):
    return np.sum((Y - np.linalg.lstsq(np.transpose(terms), Y)[0] @ terms) ** 2)


@pytest.mark.parametrize("interactions", [1, 2])
def test_each_term_grown_is_the_allowed_product_that_gains_most(interactions):
    _, _, terms, uses = mars._grown(HINGES, COLUMNS, Y, 8, interactions)
    for count in range(1, 8):
        allowed = [
            term * hinge
            for term, used in zip(terms[:count], uses)
            for hinge, column in zip(HINGES.T, COLUMNS)
            if used.sum() < interactions and not used[column] and np.sum(term * hinge > 0) >= 3 + np.log2(3 / 0.05)
        ]
        assert squares(terms[: count + 1]) == pytest.approx(min(squares([*terms[:count], new]) for new in allowed))


def test_pruning_keeps_the_best_of_backward_elimination_by_friedmans_score():
    terms, sets = mars._grown(HINGES, COLUMNS, Y, 12, 2)[2], []
    kept = list(range(len(terms)))
    while len(kept) > 1:
        sets.append(kept)
        kept = min(([k for k in kept if k != out] for out in kept[1:]), key=lambda rest: squares(terms[rest]))
    scores = [squares(terms[own]) / (60 - len(own) - 1.5 * (len(own) - 1)) ** 2 for own in sets]
    assert mars._pruned(terms, Y).tolist() == sets[np.argmin(scores)] != sets[0]
    assert [mars._score(squares(terms[own]), 60, len(own)) for own in sets] == pytest.approx(scores)


def test_a_plane_is_exact_and_an_inputs_influence_is_the_mean_square_lost_without_it():
    fit, beyond = mars._fit(Z, 2 + Z @ [3, -1, 0], 20, 3), np.array([[1.5, -1.5, 9]])
    without = [np.var(Z[:, k] - np.polyval(np.polyfit(Z[:, 1 - k], Z[:, k], 1), Z[:, 1 - k])) for k in (0, 1)]
    assert fit(beyond) == pytest.approx(8) and fit.influence == pytest.approx([9 * without[0], without[1], 0])


@pytest.mark.parametrize("seed", range(6))
def test_pruning_follows_the_coefficients_of_terms_that_lean_on_each_other(seed):
    rng = np.random.default_rng(seed)
    terms = np.vstack([np.ones(60), Y + rng.normal(size=(9, 9)) @ rng.normal(size=(9, 60)) / 4])
    sets = [list(range(10))]
    while len(kept := sets[-1]) > 1:
        sets.append(min(([k for k in kept if k != out] for out in kept[1:]), key=lambda rest: squares(terms[rest])))
    assert mars._pruned(terms, Y).tolist() == min(sets, key=lambda own: mars._score(squares(terms[own]), 60, len(own)))


def test_too_many_runs_for_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(mars, "MAX_HINGE_VALUES", 30 * (2 * 11 * 2 + 2 * 9))
    with pytest.raises(uq.StudyError, match="up to 30 runs of these inputs, not 31"):
        uq.mars(linear(), samples=31, terms=9)
