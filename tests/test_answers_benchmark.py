"""The scoring behind the figures for answer quality."""

import pytest

from benchmarks.answers.calls import pair_up
from benchmarks.answers.peer import appears


@pytest.mark.parametrize(
    ("value", "answer", "is_found"),
    [
        ("No", "no, it is skewed", True),
        ("No", "It is normal.", False),
        ("2.50", "The mean is 2.496.", True),
        ("2.5", "The mean is 12.5.", False),
    ],
)
def test_a_value_must_be_in_a_peers_answer_whole(value, answer, is_found):
    assert appears(value, answer) is is_found


def test_calls_match_in_any_order_with_none_left_over():
    expected = [{"f": {"x": [1], "unit": ["kg", ""]}}, {"f": {"x": [2]}}]
    given = [{"f": {"x": 2}}, {"f": {"x": 1}}]
    assert pair_up(given, expected)
    assert not pair_up(given[:1], expected)
    assert not pair_up([given[0], {"f": {"x": 1, "unit": "lb"}}], expected)
