"""Text, Markdown and code as HTML that runs nothing of theirs and loads nothing.

JupyterLab's export to HTML prints as text any tag but a few: `div`, `span`, `pre`, `code`, `a`,
`strong`, `em`, `blockquote`, those of lists, and `table`, `tr` and `td`. So no other is written.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from paladin_nb.adapters.secrets import mask
from paladin_nb.notebook.view.styles import AMBER, BLUE, GREEN, GREY, PURPLE, STYLES

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_core import StateCore
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token


_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Controls could drive a terminal, and half a surrogate pair cannot be saved as UTF-8.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# A model names the language, and some of Pygments' rarer lexers take minutes on odd input.
_LANGUAGES = frozenset(
    {"python", "py", "python3", "json", "sql", "r", "julia", "bash", "sh", "shell", "yaml"}
    | {"toml", "javascript", "js", "typescript", "rust", "go", "c", "cpp", "java", "diff"}
)
# On some input, such as a string that never ends, a lexer's time grows with the square of the size.
_LONGEST_CODE = 8_000
# These lexers slow down far less.
_LONGEST_CODE_IN = {"python": 30_000, "py": 30_000, "python3": 30_000, "json": 200_000}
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

_LOOK_OF = {
    "bullet_list_open": "list",
    "ordered_list_open": "list",
    "blockquote_open": "quote",
    "tr_open": "tr",
    "th_open": "th",
    "td_open": "td",
    "paragraph_open": "p",
    "heading_open": "title",
}
_STAND_INS = {"p": "div", "th": "td"} | {f"h{level}": "div" for level in range(1, 7)}
# These keep their weight where styles are dropped.
_BOLD = ("strong", "agent", "member")
_TOGGLE = (
    "const o=this.ariaExpanded!='true';this.ariaExpanded=o;"
    "this.nextSibling.style.display=o?'block':'none';"
    "this.style.listStyleType='disclosure-'+(o?'open':'closed')"
)
# The only script in a card.
FOLD_HANDLERS = {"onclick": _TOGGLE, "onkeydown": "if(event.key=='Enter')this.click()"}
_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
# TeX that links, takes CSS, loads code, defines commands for later cells, or ends the formula.
_ACTIVE_TEX = re.compile(
    r"\\(href|url|style|class|cssId|data|require|autoload|setOptions|unicode|mmlToken|bbox|enclose"
    r"|[a-z]*color[a-z]*|[bx]?cancel(to)?|[gex]?def|let|csname|(re)?new[a-z]+|Declare[a-z]+"
    r"|includegraphics|img)(?![a-z])|(?<!\\)\\[\])]",
    re.IGNORECASE,
)
# The parser's time or output grows with the square of some texts. These are far from ordinary use.
_STEPS_PER_CHARACTER = 5
_LONGEST_PARAGRAPH = 50_000
# The parser drops what is nested deeper than its limit, so such a text is shown as it is.
_DEEPEST = 20
_LANGUAGE_NAME = re.compile(r"[A-Za-z][\w+#.-]{0,20}")


def readable(text: str) -> str:
    """The text without keys, colour codes and control characters."""
    text = _COLOUR_CODE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSHOWABLE.sub("\ufffd", mask(text))


def one_line(text: str, limit: int) -> str:
    """One line. Keys are masked first, since a cut could leave part of one."""
    line = " ".join(readable(text).split())
    if len(line) <= limit:
        return line
    gap = line.rfind(" ", limit * 3 // 4, limit)
    return f"{line[: gap if gap > 0 else limit - 1]}…"


def escape(text: str) -> str:
    """Text for an element's content or a quoted attribute."""
    return html.escape(readable(text))


def tagged(tag: str, look: str, *content: str) -> str:
    """A tag in one of the `STYLES` around `content`, which is HTML already."""
    style = f' style="{STYLES[look]}"' if STYLES[look] else ""
    return f"<{tag}{style}>{''.join(content)}</{tag}>"


div = partial(tagged, "div")


def span(look: str, text: str) -> str:
    return tagged("strong" if look in _BOLD else "span", look, escape(text))


def fold_html(summary: str, content: str, *, is_open: bool) -> str:
    """Where scripts and `var()` are dropped, as in an untrusted notebook, it is open."""
    state = f'role="button" tabindex="0" aria-expanded="{str(is_open).lower()}"'
    handlers = " ".join(f'{name}="{script}"' for name, script in FOLD_HANDLERS.items())
    style = f"{STYLES['summary']};list-style:inside disclosure-{'open' if is_open else 'closed'}"
    handle = f'<div {state} {handlers} style="{style}">{escape(summary)}</div>'
    return div("group", handle, div("group" if is_open else "folded", content))


def if_trusted(content: str) -> str:
    """Hidden wherever a fold cannot close. An export keeps the classes, and has their rule."""
    return f'<div class="lm-Widget lm-mod-hidden" style="{STYLES["if-trusted"]}">{content}</div>'


def page(content: str) -> str:
    """The outside of an output. MathJax leaves it alone, but for what is marked as maths."""
    return f'<div class="paladin tex2jax_ignore mathjax_ignore">{content}</div>'


def code_html(code: str, language: str) -> str:
    """The code, character for character. An unknown language or long code is left uncoloured."""
    is_too_long = len(code) > _LONGEST_CODE_IN.get(language, _LONGEST_CODE)
    if language not in _LANGUAGES or is_too_long or _LONG_BLANK.search(code):
        return tagged("pre", "pre", html.escape(code))
    spans = []
    for colour, run in groupby(_lexer(language).get_tokens(code), lambda token: _colour(token[0])):
        text = html.escape("".join(text for _, text in run), quote=False)
        spans.append(f'<span style="color:{colour}">{text}</span>' if colour else text)
    return tagged("pre", "pre", *spans)


def link_html(url: str) -> str:
    """An address in full, so that one sees where it leads. Only a web address can be clicked."""
    text = html.escape(url)
    return div("address", f"{_opening_link(url)}{text}</a>" if _is_web_address(url) else text)


def markdown_html(text: str) -> str:
    text = readable(text)
    try:
        rendered: str = _parser().render(text, {"steps": _STEPS_PER_CHARACTER * len(text) + 10_000})
    except _TooCostly:
        return code_html(text, "")
    return rendered


@cache
def _colour(kind: object) -> str:
    return next((colour for name, colour in _COLOURS.items() if str(kind).startswith(name)), "")


@cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


class _TooCostly(Exception):
    """Ends the parsing of a text that is better shown as it is."""


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    from paladin_nb.notebook.view.markdown_rules import use_rules

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": _DEEPEST + 5})
    parser.enable(["table", "strikethrough"]).use(use_rules)
    # As a rule that may end these blocks, it is also asked about each line that they look ahead to.
    blocks = ["paragraph", "blockquote", "list"]
    parser.block.ruler.before("table", "count_step", _count_step, {"alt": blocks})
    parser.inline.ruler.before("text", "check_length", _check_length)
    parser.core.ruler.push("show_titles", _show_titles)
    parser.core.ruler.push("use_stand_ins", _use_stand_ins)
    parser.validateLink = _is_web_address  # type: ignore[method-assign]
    for kind in _LOOK_OF:
        parser.add_render_rule(kind, _styled)
    for kind in _RENDERERS:
        parser.add_render_rule(kind, _rendered)
    return parser


def _count_step(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Tokens count as well, since a table's short rows are padded with cells."""
    state.env["steps"] -= 1
    if state.env["steps"] < len(state.tokens) or state.level > _DEEPEST:
        raise _TooCostly
    return False


def _check_length(state: StateInline, silent: bool) -> bool:
    if len(state.src) > _LONGEST_PARAGRAPH:
        raise _TooCostly
    return False


def _show_titles(state: StateCore) -> None:
    """Moves each link's title to its end, where it is shown."""
    title = ""
    for token in (child for block in state.tokens for child in block.children or ()):
        if token.type == "link_open":
            title = _title(token)
        elif token.type == "link_close":
            token.content = title


def _use_stand_ins(state: StateCore) -> None:
    for token in state.tokens:
        token.tag = _STAND_INS.get(token.tag, token.tag)


def _title(token: Token) -> str:
    return f' "{title}"' if (title := token.attrGet("title")) else ""


def _is_web_address(url: str) -> bool:
    return bool(_WEB_ADDRESS.match(url))


def _styled(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    token = tokens[index]
    alignment = token.attrGet("style")
    token.attrSet("style", STYLES[_LOOK_OF[token.type]] + (f";{alignment}" if alignment else ""))
    return str(renderer.renderToken(tokens, index, *rest))


def _rendered(renderer: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    return _RENDERERS[tokens[index].type](tokens[index])


def _code(token: Token) -> str:
    """What follows the opening fence is shown, unless it only names the language of some code."""
    info, code = token.info.strip(), token.content.removesuffix("\n")
    is_said = info and not (code.strip() and _LANGUAGE_NAME.fullmatch(info))
    caption = div("note", html.escape(info)) if is_said else ""
    return div("block", caption, code_html(code, info.partition(" ")[0].lower()))


def _item(token: Token) -> str:
    """An item keeps its number. Only a row of ones is counted up, as its writer meant."""
    return "<li>" if token.info in ("", "1") else f'<li value="{token.info}">'


def _link(token: Token) -> str:
    return _opening_link(str(token.attrs["href"]))


def _opening_link(url: str) -> str:
    address = html.escape(url)
    return (
        f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer" '
        f'style="{STYLES["link"]}">'
    )


def _maths(token: Token) -> str:
    tex = html.escape(token.content.strip())
    if _ACTIVE_TEX.search(token.content):
        return tagged("code", "code", tex)
    tex = re.sub(r"(?<!\\)%", r"\\%", tex)  # TeX would drop the rest of the line as a comment.
    formula = rf"\({tex}\)" if token.type == "math_inline" else rf"\[{tex}\]"
    return f'<span class="tex2jax_process mathjax_process">{formula}</span>'


_RENDERERS: dict[str, Callable[[Token], str]] = {
    "fence": _code,
    "code_block": _code,
    "code_inline": lambda token: tagged("code", "code", html.escape(token.content)),
    "link_open": _link,
    "link_close": lambda token: f"</a>{html.escape(token.content)}",
    "image": lambda token: html.escape(f"![{token.content}]({token.attrs['src']}{_title(token)})"),
    "list_item_open": _item,
    "table_open": lambda _: f'<div style="{STYLES["scroll"]}"><table style="{STYLES["table"]}">',
    "table_close": lambda _: "</table></div>",
    **dict.fromkeys(("thead_open", "thead_close", "tbody_open", "tbody_close"), lambda _: ""),
    **dict.fromkeys(("softbreak", "hardbreak"), lambda _: "<div></div>\n"),
    "hr": lambda _: div("rule"),
    # Where styles are dropped, the tildes still say that it was struck out.
    "s_open": lambda _: f'<span style="{STYLES["struck"]}">{span("unseen", "~~")}',
    "s_close": lambda _: f"{span('unseen', '~~')}</span>",
    "math_inline": _maths,
    "math_block": _maths,
}
