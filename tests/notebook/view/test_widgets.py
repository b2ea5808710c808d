import random

import pytest

from paladin_nb.notebook.view.elements import MARKDOWN, Text
from paladin_nb.notebook.view.widgets import LONGEST, TextSplitter


@pytest.mark.parametrize("seed", range(20))
def test_pieces_are_bounded_and_keep_every_word_in_order(seed):
    rng = random.Random(seed)
    marks = ["\n", "\n\n", "\n```\n", "\n|a|b|\n|-|-|\n", *[" "] * rng.choice([3, 300])]
    whole = "".join(f"w{number}z{rng.choice(marks)}" for number in range(2000))
    cutter, pieces, end = TextSplitter(MARKDOWN), [], 0
    while end < len(whole):
        end += rng.randrange(1, 3000)
        finished, rest = cutter.advance(Text(whole[:end], MARKDOWN))
        pieces += finished
        assert len(rest.text) < 2 * LONGEST
    words = [word for piece in [*pieces, rest] for word in piece.text.split() if word[0] == "w"]
    assert words == [f"w{number}z" for number in range(2000)]
