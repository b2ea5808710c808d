"""Where an answer's Markdown departs from CommonMark, so that nothing in it is lost or misread.

These are rules for markdown-it. Where a text can be read two ways, it stays as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath.index import math_block_dollar

_BRACKETED = re.compile(r"\\\((.{1,2000}?)\\\)|\\\[(.{1,4000}?)\\\]", re.DOTALL)
_DOLLARS = re.compile(r"(\$\$?+)((?:[^$\\]|\\.){1,4000}+)\1(?![\d$])", re.DOTALL)
_TEX = re.compile(r"\\[A-Za-z{|]|[\^_]\{|\^\w")
_BAD_EDGE = re.compile(r"^[),;:/\"'*]|[(\[/\"]$")
# Markdown's bold, and the scripts of East Asia, whose words have no spaces between them.
_PROSE = re.compile(r"\*\*|[\u2e80-\ud7ff\uff00-\uffef]")
_NEXT_VARIABLE = re.compile(r"[-+,;:]\$[A-Za-z]")
_WORD = re.compile(r"(?<!\S)(?:[^\W\d_]{3,}+|or|to|vs|in|of|is)[,.;:]?(?!\S)")
_MOST_FORMULA_LINES = 100
_dollar_block = math_block_dollar(allow_labels=False, allow_blank_lines=False)

_PRODUCT = re.compile(r"(?<=[A-Za-z\d)])(?:\*(?=[A-Za-z\d(])|\*\*(?=\d))")
# The first look ahead only spares the second a long run of backslashes.
_PATH = re.compile(r"(?![\W_]{202})(?=[^\s`]{0,200}\\[^\W_])(?:\\[^\s`]|[^\s\\`*\]]){1,300}+")
# "42." alone is an answer, "2019. It…" a year, and ">5" a comparison.
_NUMBER = re.compile(r"\d++[.)]\s*+$|\d{4}")
_COMPARISON = re.compile(r">[\d=$]")

_PIPE = re.compile(r"(?<!\\)\|")
_PIPE_OR_SPAN = re.compile(
    r"\\.|`[^`]{1,200}+`|\$[^$\s][^$]{0,200}+(?<!\s)\$"
    r"|\([^()]{1,200}+\)|\[[^\[\]]{1,200}+\]|\{[^{}]{1,200}+\}|\|"
)
_SPACED_PIPE = re.compile(r"^\||(?<=\s)\|(?=\s)|\|$")
_COLUMN = re.compile(r"(:?)-++(:?)")
_ALIGNMENT = {(":", ""): "left", ("", ":"): "right", (":", ":"): "center"}


def use_rules(parser: MarkdownIt) -> None:
    # A definition would vanish, and "5%[1]" would read "5%1". Both stay as they were written.
    parser.disable("reference")
    block, inline = parser.block.ruler, parser.inline.ruler
    block.at("table", _table, {"alt": ["paragraph"]})
    block.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    block.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
    block.before("fence", "math_block", _maths_block)
    inline.before("escape", "bracketed_maths", _bracketed_maths)
    inline.before("escape", "dollar_maths", _dollar_maths)
    inline.before("escape", "path", _path)
    inline.before("emphasis", "product", _product)


def _bracketed_maths(state: StateInline, silent: bool) -> bool:
    found = _BRACKETED.match(state.src, state.pos, state.posMax)
    # Without a sign of maths, "\[1\]" is Markdown's way to write plain brackets.
    if not found or (found[2] and not re.search(r"[\\^_=+\n]", found[2])):
        return False
    return _take_maths(state, silent, found, found[1] or found[2], is_inline=bool(found[1]))


def _dollar_maths(state: StateInline, silent: bool) -> bool:
    found = _DOLLARS.match(state.src, state.pos, state.posMax)
    if not found or re.match(r"[A-Za-z\d$]", state.src[state.pos - 1 : state.pos]):
        return False  # As in US$ and df$age.
    if _NEXT_VARIABLE.match(state.src, found.end() - 2):
        return False  # As in $a,$b.
    tex, is_inline = found[2], found[1] == "$"
    is_loose = tex != tex.strip() or ("\n" in tex and not _TEX.search(tex))
    if (is_inline and is_loose) or not _is_formula(tex.strip()):
        return False
    return _take_maths(state, silent, found, tex, is_inline=is_inline)


def _take_maths(
    state: StateInline, silent: bool, found: re.Match[str], tex: str, *, is_inline: bool
) -> bool:
    if not silent:
        state.push("math_inline" if is_inline else "math_block", "math", 0).content = tex
    state.pos = found.end()
    return True


def _maths_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if not _dollar_block(state, line, min(end, line + _MOST_FORMULA_LINES), silent):
        return False
    tex = state.tokens[-1].content.strip()
    if _is_formula(tex) and "$$" not in tex:
        return True
    state.tokens.pop()
    state.line = line
    return False


def _is_formula(text: str) -> bool:
    """Whether what lies between two dollar signs is maths, and not the words between two prices."""
    if not text or "`" in text or _BAD_EDGE.search(text):
        return False
    if _TEX.search(text):
        return True
    is_unbalanced = sum(map(text.count, "([")) != sum(map(text.count, ")]"))
    if is_unbalanced or _PROSE.search(text):
        return False
    is_equation = "=" in text and not text[0].isdigit()
    return is_equation or not (text == "and" or (len(text.split()) > 1 and _WORD.search(text)))


def _product(state: StateInline, silent: bool) -> bool:
    """As emphasis, 2*3*4 would read 234."""
    return _take_as_written(state, silent, _PRODUCT)


def _path(state: StateInline, silent: bool) -> bool:
    """Where a backslash stands before a letter, as in a path or a pattern, none is an escape."""
    return state.src[state.pos] == "\\" and _take_as_written(state, silent, _PATH)


def _take_as_written(state: StateInline, silent: bool, pattern: re.Pattern[str]) -> bool:
    if not (found := pattern.match(state.src, state.pos, state.posMax)):
        return False
    state.pending += "" if silent else found[0]
    state.pos = found.end()
    return True


def _list(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    is_number = _NUMBER.match(state.src, _start(state, line), state.eMarks[line])
    return not is_number and rules_block.list_block(state, line, end, silent)


def _quote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    is_comparison = _COMPARISON.match(state.src, _start(state, line))
    return not is_comparison and rules_block.blockquote(state, line, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """GitHub's table, except that a row with more cells than the header keeps them."""
    if start + 2 > end or state.is_code_block(start) or not _is_inside(state, start + 1):
        return False
    if not (styles := _column_styles(_line(state, start + 1))):
        return False
    header = _line(state, start)
    if "|" not in header or len(titles := _cells(header, len(styles))) != len(styles):
        return False
    if silent:
        return True
    outer, state.parentType, line = state.parentType, "table", start + 2
    state.push("table_open", "table", 1)
    _push_row(state, "th", titles, styles)
    endings = state.md.block.ruler.getRules("blockquote")
    while line < end and _is_inside(state, line) and (row := _line(state, line)):
        if any(rule(state, line, end, True) for rule in endings):
            break
        _push_row(state, "td", _cells(row, len(styles)), styles)
        line += 1
    state.push("table_close", "table", -1)
    state.parentType, state.line = outer, line
    return True


def _column_styles(line: str) -> list[str]:
    """One for each column, if this is the line under a table's header."""
    if "|" not in line or line.startswith("- ") or line.strip("|-: \t"):
        return []
    columns = [_COLUMN.fullmatch(cell) for cell in _split(line, _PIPE)]
    sides = [_ALIGNMENT.get((each[1], each[2]), "") for each in columns if each]
    return [side and f"text-align:{side}" for side in sides] if all(columns) else []


def _cells(row: str, columns: int) -> list[str]:
    """If there are too many, a pipe may be part of a cell, as in P(A|B), `a|b` or |x|."""
    plain = _split(row, _PIPE)
    if len(plain) <= columns:
        return plain
    readings = [_split(row, _PIPE_OR_SPAN), _split(row, _SPACED_PIPE), plain]
    return min((cells for cells in readings if len(cells) >= columns), key=len)


def _split(row: str, marks: re.Pattern[str]) -> list[str]:
    """Splits at the matches that are one pipe. The pipes at either end only close the row."""

    def pieces() -> Iterator[str]:
        start = 0
        for pipe in (mark for mark in marks.finditer(row) if mark[0] == "|"):
            if pipe.start():
                yield row[start : pipe.start()]
            start = pipe.end()
        if start < len(row):
            yield row[start:]

    return [piece.strip().replace("\\|", "|") for piece in pieces()]


def _push_row(state: StateBlock, tag: str, cells: list[str], styles: list[str]) -> None:
    state.push("tr_open", "tr", 1)
    for column in range(max(len(cells), len(styles))):
        opening = state.push(f"{tag}_open", tag, 1)
        opening.attrSet("style", styles[column] if column < len(styles) else "")
        content = state.push("inline", "", 0)
        content.content, content.children = cells[column] if column < len(cells) else "", []
        state.push(f"{tag}_close", tag, -1)
    state.push("tr_close", "tr", -1)


def _is_inside(state: StateBlock, line: int) -> bool:
    return state.sCount[line] >= state.blkIndent and not state.is_code_block(line)


def _start(state: StateBlock, line: int) -> int:
    return state.bMarks[line] + state.tShift[line]


def _line(state: StateBlock, line: int) -> str:
    return state.src[_start(state, line) : state.eMarks[line]].strip()
