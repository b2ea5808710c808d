"""Cuts growing text into pieces that render on their own, so that only the last is sent again."""

import re
from collections.abc import Iterator
from itertools import accumulate

from paladin_nb.notebook.view.parts import MARKDOWN, Text

# A piece ends at the first paragraph break after SHORTEST characters, and at LONGEST if none comes.
SHORTEST, LONGEST = 400, 1600

_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r" *+\|? *:?-+:? *\|[-:| ]*$")
_GAP = re.compile(r"\n\n(?=\S)")
_LONGEST_REOPENING = 400


class Cutter:
    """Follows one text as it grows."""

    def __init__(self, form: str) -> None:
        self._form = form
        self._taken = ""
        # The opening of the code block or table that the last cut fell in.
        self._reopening = ""

    def follows(self, text: Text) -> bool:
        return text.form == self._form and text.text.startswith(self._taken)

    def advance(self, text: Text) -> tuple[list[Text], Text]:
        """The pieces finished since the last call, and the unfinished rest."""
        finished, start = [], len(self._taken)
        while length := self._next_cut(window := text.text[start : start + LONGEST + 1]):
            piece = self._reopening + window[:length]
            finished.append(Text(piece, self._form))
            self._reopening = _left_open(piece) if self._form == MARKDOWN else ""
            start += length
        self._taken = text.text[:start]
        return finished, Text(self._reopening + text.text[start:], self._form)

    def _next_cut(self, window: str) -> int:
        if self._form == MARKDOWN:
            ends_of_rows = _openings(self._reopening + window)
            closed = {end - len(self._reopening) for end, opening in ends_of_rows if not opening}
            for gap in _GAP.finditer(window, SHORTEST):
                if gap.end() in closed:
                    return gap.end()
        if len(window) <= LONGEST:
            return 0
        ends = (window.rfind(mark, SHORTEST, LONGEST) + 1 for mark in "\n ")
        return next(filter(None, ends), LONGEST)


def _left_open(markdown: str) -> str:
    """The lines that open the code block or table in which `markdown` ends, if it does."""
    return dict(_openings(markdown)).get(len(markdown), "")


def _openings(markdown: str) -> Iterator[tuple[int, str]]:
    """Where each row ends, and the lines that open the code block or table that is open there."""
    opening = fence = previous = ""
    ends = accumulate(map(len, markdown.splitlines(keepends=True)))
    for row, end in zip(markdown.splitlines(), ends, strict=True):
        if fence:
            if row.strip().startswith(fence) and not row.strip().strip(fence[0]):
                opening = fence = ""
        elif found := _FENCE.match(row):
            opening, fence = f"{row}\n", found[1]
        elif _TABLE_RULE.match(row):
            opening = f"{previous}\n{row}\n"
        elif not row.strip():
            opening = ""
        previous = row
        yield end, opening if len(opening) <= _LONGEST_REOPENING else ""
