"""Highlighted code, in colours that read in light and dark themes."""

import html
import re
from functools import cache
from itertools import groupby
from typing import Any

from paladin_nb.notebook.view.markup import element
from paladin_nb.notebook.view.styles import AMBER, BLUE, GREEN, GREY, PURPLE

# A model names the language, and some of Pygments' rarer lexers take minutes on odd input.
_LANGUAGES = frozenset(
    {"python", "py", "python3", "json", "sql", "r", "julia", "bash", "sh", "shell", "yaml"}
    | {"toml", "javascript", "js", "typescript", "rust", "go", "c", "cpp", "java", "diff"}
)
# On some input, such as a string that never ends, a lexer's time grows with the square of the size.
_LONGEST = 8_000
# These lexers slow down far less.
_LONGEST_IN = {"python": 30_000, "py": 30_000, "python3": 30_000, "json": 200_000}
# What slows lexers down the most, and no real code has.
_LONG_BLANK = re.compile(r"(?<!\s)\s{500}")
_COLOURS = {
    "Token.Comment": GREY,
    "Token.Keyword": PURPLE,
    "Token.Operator.Word": PURPLE,
    "Token.Literal.String": GREEN,
    "Token.Literal.Number": AMBER,
    "Token.Name.Builtin": BLUE,
    "Token.Name.Function": BLUE,
    "Token.Name.Class": BLUE,
    "Token.Name.Tag": BLUE,
}


def code_html(code: str, language: str) -> str:
    """The code, character for character. An unknown language or long code is left uncoloured."""
    is_too_long = len(code) > _LONGEST_IN.get(language, _LONGEST)
    if language not in _LANGUAGES or is_too_long or _LONG_BLANK.search(code):
        return element("pre", "pre", html.escape(code))
    tokens = _lexer(language).get_tokens(code)
    runs = groupby(tokens, key=lambda token: _colour(token[0]))
    spans = (_span(colour, "".join(text for _, text in run)) for colour, run in runs)
    return element("pre", "pre", "".join(spans))


def _span(colour: str, text: str) -> str:
    text = html.escape(text, quote=False)
    return f'<span style="color:{colour}">{text}</span>' if colour else text


@cache
def _colour(kind: object) -> str:
    return next((colour for name, colour in _COLOURS.items() if str(kind).startswith(name)), "")


@cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False, ensurenl=False)
