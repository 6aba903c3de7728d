"""Sets of multi-indices against enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neptune_uq.numerics.index_sets import DownwardClosedSet, corners, degree_set, degree_set_size, index_keys, merged

LIMITS = st.lists(st.integers(0, 5), min_size=1, max_size=4)


@given(LIMITS, st.sampled_from([0, 1, 2, 2.6, 4, 5]), st.sampled_from([0.5, 0.75, 1.0]), st.sampled_from([None, 1, 2]))
def test_a_degree_set_is_every_index_within_the_norm(limits, degree, q_norm, interactions):
    expected = [
        index
        for index in itertools.product(*(range(limit + 1) for limit in limits))
        if sum(entry**q_norm for entry in index) <= degree**q_norm + 1e-12
        and np.count_nonzero(index) <= (interactions or 4)
    ]
    found = degree_set(limits, degree, q_norm, interactions)
    assert sorted(map(tuple, found.tolist())) == expected and (np.diff(found.sum(axis=1)) >= 0).all()
    assert degree_set_size(limits, degree, q_norm, interactions) == len(expected)


def test_the_key_of_a_sum_is_the_sum_of_the_keys():
    indices = degree_set([4] * 6, 4)
    keys = index_keys(indices)
    assert len(set(keys.tolist())) == len(indices) == 210
    assert (index_keys(indices + indices[::-1]) == keys + keys[::-1]).all()


def test_a_union_keeps_the_order_of_first_appearance():
    union, places = merged([np.array([[0, 0], [2, 1]]), np.array([[1, 0], [2, 1], [0, 0]]), np.array([[0, 3]])])
    assert union.tolist() == [[0, 0], [2, 1], [1, 0], [0, 3]] and [p.tolist() for p in places] == [
        [0, 1],
        [2, 1, 0],
        [3],
    ]


def test_mixed_differences_add_up_to_the_value_at_the_top():
    values = np.random.default_rng(0).random((4, 3, 2))
    total = sum(sign * values[corner] for index in np.ndindex(values.shape) for corner, sign in corners(index))
    assert total == pytest.approx(values[-1, -1, -1]) and corners((3, 0)) == [((2, 0), -1), ((3, 0), 1)]


@given(LIMITS, st.randoms())
def test_the_frontier_is_all_that_has_everything_below_it_accepted(limits, random):
    grown = DownwardClosedSet(len(limits), limits)
    box = list(itertools.product(*(range(limit + 1) for limit in limits)))
    for _ in range(min(len(box), 12)):
        grown.accept(random.choice(grown.frontier))
        ready = [i for i in box if i not in grown and all(below in grown for below, _ in corners(i)[:-1])]
        assert sorted(grown.frontier) == ready
