import numpy as np
import pytest

from neptune_uq.numerics.candidates import Candidates, first_candidates
from neptune_uq.numerics.index_sets import degree_set
from neptune_uq.numerics.shares import Reference, centred_variance


def terms_in(indices):
    return set(map(tuple, np.asarray(indices).tolist()))


def test_neighbours_are_new_within_the_limits_and_beside_the_largest_terms_first():
    own = Candidates(np.array([[0, 0], [2, 0], [0, 1], [1, 0]], np.int16))

    def neighbours(count):
        return terms_in(own.neighbours(np.arange(3), np.array([99, -3, 1.0]), np.array([4, 2]), count))

    # Their promises are 8.1, 1.8, 0.9 twice, 0.2, 0.1 and 0.02.
    assert neighbours(1) == {(3, 0)} and neighbours(2) == {(3, 0), (4, 0)}
    assert neighbours(99) == {(3, 0), (4, 0), (2, 1), (1, 1), (0, 2), (2, 2)}


def test_terms_that_are_lacking_join_at_the_end():
    own = Candidates(np.array([[0, 0], [1, 0], [0, 1]], np.int16))
    wider, places = own.including(np.array([[0, 1], [3, 3], [0, 0], [2, 0]], np.int16))
    assert list(places) == [2, 3, 0, 4] and len(wider) == 5 and own.including(own.indices[:2])[0] is own


def test_the_first_candidates_grow_with_the_rows_and_hold_every_pair_from_32():
    highest = np.full(30, 20)
    few, more, many = (first_candidates(highest, rows).indices for rows in (16, 17, 512))
    assert len(few) == 61 and terms_in(more) == terms_in(degree_set([20] * 30, 2))
    assert terms_in(more) < terms_in(many) and len(many) <= 8 * 512
    assert [len(first_candidates(highest[:1], rows)) for rows in (4, 8, 16, 1000)] == [3, 4, 9, 15]


def test_shares_are_pooled_over_the_entries_that_vary():
    values = np.array([[1.0, 10, 7], [np.nan, 0, 0], [3, 18, 7]])
    reference = Reference.of(values)
    measured = reference.measure(values[::2])
    variance = centred_variance(2, measured.sum(axis=0) + 2, np.square(measured + 1).sum(axis=0))
    assert reference.variance(variance) == pytest.approx([1, 16, 0, 17])
    assert reference.shares(variance * [1, 0.5, 9], variance) == pytest.approx([1, 0.5, np.nan, 9 / 17], nan_ok=True)
