import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.numerics import candidates
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.index_sets import degree_set
from neptune_uq.numerics.pursuit import Screen
from neptune_uq.numerics.sparse_fit import fit_sparse

BASIS = basis_of(uq.Inputs(**dict.fromkeys("abcde", uq.Uniform(low=-1, high=1))))
Z = np.random.default_rng(0).uniform(-1, 1, (600, 5))
PLANTED = {(0, 0, 0, 0, 0): 5, (1, 0, 0, 0, 0): 3, (0, 2, 0, 0, 0): -2, (1, 0, 0, 1, 0): 1, (1, 2, 0, 0, 0): 0.2}
QUADRATIC = candidates.Candidates.sorted(degree_set([2] * 5, 2))


def values_of(terms, z):
    return Expansion(BASIS, np.array(list(terms)), np.array([list(terms.values())], float).T).values(z)[:, 0]


def terms_of(expansion):
    return dict(zip(map(tuple, expansion.indices.tolist()), expansion.coefficients[:, 0]))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-150)])
def test_planted_terms_are_found_and_no_others(offset, scale):
    found = terms_of(fit_sparse(BASIS, Z[:40], offset + scale * values_of(PLANTED, Z[:40])))
    found[0, 0, 0, 0, 0] -= offset
    assert {index: value / scale for index, value in found.items()} == pytest.approx(PLANTED)


def test_a_term_beyond_the_first_candidates_is_reached_through_its_neighbours():
    chain = {(0, 0, 0, 0, 0): 1} | {(k, k - k // 2, 1, 0, 0): 0.5**k for k in range(1, 7)}
    assert (6, 3, 1, 0, 0) not in map(tuple, candidates.first_candidates(BASIS.highest, 120).indices.tolist())
    assert terms_of(fit_sparse(BASIS, Z[:120], values_of(chain, Z[:120]))) == pytest.approx(chain)


def test_noise_gives_the_constant_and_weighted_rows_give_weighted_least_squares():
    rng = np.random.default_rng(1)
    noise, weights = rng.normal(0, 0.01, 600), rng.uniform(1, 9, 600)
    assert terms_of(fit_sparse(BASIS, Z, noise)) == pytest.approx({(0, 0, 0, 0, 0): noise.mean()})
    found = terms_of(fit_sparse(BASIS, Z, y := values_of(PLANTED, Z) + noise, weights=weights))
    matrix = np.array([values_of({(0,) * 5: 0} | {index: 1}, Z) for index in found])
    assert found.keys() >= PLANTED.keys() and len(found) <= 8
    assert list(found.values()) == pytest.approx(np.linalg.solve(matrix * weights @ matrix.T, matrix * weights @ y))


def test_a_start_given_candidates_and_a_limit_on_the_terms_are_honoured():
    y = values_of(PLANTED, Z[:60])
    small = fit_sparse(BASIS, Z[:60], y, max_terms=3)
    assert terms_of(small).keys() == set(list(PLANTED)[:3])
    assert terms_of(fit_sparse(BASIS, Z[:60], y, start=small)) == pytest.approx(PLANTED)
    assert fit_sparse(BASIS, Z[:60], y, candidates=QUADRATIC).indices.sum(axis=1).max() == 2


def test_each_entry_of_a_field_is_fitted_to_its_own_size():
    def field(z):
        first, second = values_of(PLANTED, z), z[:, 2] * z[:, 4]
        return np.column_stack([first, 1e-9 * second, first - 4 * second, np.full(len(z), 0.1)])

    fit = fit_sparse(BASIS, Z[:80], field(Z[:80]))
    assert fit.values(Z[80:90]) == pytest.approx(field(Z[80:90]), rel=1e-7, abs=0) and fit.variance[3] == 0


def test_screening_gives_each_candidates_own_gain(either_way):
    rng = np.random.default_rng(1)
    weights, residual = rng.uniform(0.5, 1.5, 30), rng.normal(size=32)
    screen = Screen(BASIS, Z[:30], weights, QUADRATIC).widened(np.array([[0, 3, 0, 1, 1]], np.int16))
    matrix = screen.candidates.matrix(BASIS.recurrences, Z[:30]) * np.sqrt(weights)[:, None]
    expected = (residual[:30] @ matrix) ** 2 / np.maximum(np.sum(matrix**2, axis=0), 30)
    # It works in single precision.
    assert screen.gains(residual[None]) == pytest.approx(expected, abs=1e-5)


def test_a_hurdle_follows_the_odds_that_the_other_chosen_terms_give(either_way):
    indices, chosen = QUADRATIC.indices, [0, 2, 5, 11, 14]

    def hurdle(term):
        others = indices[[k for k in chosen if k != term]]

        def weight(index, among):
            same, shared = ((among == index).sum(axis=0), (among > 0).sum(axis=0))
            return np.prod((candidates.UNSEEN_FACTOR + same + candidates.SHARED_INPUT * shared)[index > 0])

        def is_alike(index):
            return (index.sum(), np.count_nonzero(index)) == (indices[term].sum(), np.count_nonzero(indices[term]))

        own = weight(indices[term], others)
        rivals = [i for k, i in enumerate(indices) if is_alike(i) and k not in (*chosen, term)]
        expected = sum(map(is_alike, others)) + candidates.UNSEEN_KIND / indices[term].sum()
        odds = expected * own / (own + sum(weight(index, indices[chosen]) for index in rivals))
        return candidates.LEAST_HURDLE + candidates.HURDLE_SLOPE * np.log(1 + 1 / odds)

    assert QUADRATIC.hurdles(np.array(chosen))[1:] == pytest.approx([hurdle(k) for k in range(1, len(indices))])


def test_neighbours_are_new_and_within_the_limits_and_the_large_terms_come_first():
    known = candidates.Candidates(np.array([[0, 0], [1, 0], [0, 2], [1, 1]]))

    def neighbours(count):
        found = known.neighbours(np.arange(3), np.array([9, 3.0, 0.1]), np.array([3, 3]), count)
        return sorted(map(tuple, found.tolist()))

    assert neighbours(99) == [(0, 1), (0, 3), (1, 2), (2, 0), (2, 2), (3, 0)] and neighbours(2) == [(2, 0), (3, 0)]
    wider, places = known.including(np.array([[5, 5], [0, 2], [4, 0]], np.int16))
    assert places.tolist() == [4, 2, 5] and wider.indices[places].tolist() == [[5, 5], [0, 2], [4, 0]]
