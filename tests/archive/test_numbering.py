from hypothesis import given
from hypothesis import strategies as st

from neptune_uq.archive.numbering import Numbering


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 20), st.integers(1, 9)), max_size=12))
def test_rows_are_numbered_in_the_order_in_which_they_are_first_asked_for(requests):
    notes, numbers = {}, {}
    for key, start, count in requests:
        for index in range(start + count):
            numbers.setdefault((key, index), len(numbers) + 1)
        stretches = Numbering(notes, 0, lambda _, name, block: notes.update({name: block})).stretches(
            key, start, start + count
        )
        found = [(index, first + index - low) for low, high, first in stretches for index in range(low, high)]
        assert found == [(index, numbers[key, index]) for index in range(start, start + count)]
