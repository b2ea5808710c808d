import re

import pytest

from paladin_nb.notebook.view.html import code_html, markdown_html
from tests.notebook.shell import Parsed


def formulas(text):
    return re.findall(r'mathjax_process">(.*?)</span>', markdown_html(text), re.DOTALL)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from $5 to $10, where $x^2$", [r"\(x^2\)"]),
        ("$5-$10 or US$20", []),
        ("5$ and 6$", []),
        (r"so \(a_1 * b_1 * c\) holds", [r"\(a_1 * b_1 * c\)"]),
        ("\\[\nx^2\n\\]", [r"\[x^2\]"]),
        ("$$\na < b\n$$", [r"\[a &lt; b\]"]),
        (r"as in \[1\], and `$x$`", []),
    ],
)
def test_prices_stay_prices_and_maths_is_maths(text, expected):
    assert formulas(text) == expected


@pytest.mark.parametrize(
    "tex",
    [r"\href{javascript:go()}{x}", r"\style{background:url(/a)}{x}", r"\def\pi{3}", r"a\) \(b"],
)
def test_tex_that_does_more_than_typeset_is_shown_as_code(tex):
    assert formulas(f"${tex}$") == []
    assert tex in Parsed(markdown_html(f"${tex}$")).text


@pytest.mark.parametrize(
    "text",
    [
        "[a](javascript:go())",
        "[a](JaVaScRiPt&colon;go())",
        "<javascript:go()>",
        "[a](data:text/html,x)",
        "[a](/api/shutdown)",
        "![a](https://example.org/a.png)",
        "![a][b]\n\n[b]: https://example.org/a.png",
        "<img src=x onerror=go()>",
        '```"><script>go()</script>\nx\n```',
    ],
)
def test_nothing_links_to_a_script_or_loads(text):
    assert {tag for tag, _ in Parsed(markdown_html(text)).tags} <= {"p", "div", "pre"}


def test_a_web_link_opens_in_a_new_tab():
    [_, (tag, link)] = Parsed(markdown_html("[docs](https://example.org/?a=1&b=2)")).tags
    assert (tag, link["href"], link["target"]) == ("a", "https://example.org/?a=1&b=2", "_blank")


@pytest.mark.parametrize("language", ["python", "json", "no-such-language"])
def test_highlighting_keeps_every_character(language):
    code = '\n\nif a < b:\n\tprint("<b>&amp;")  # \n\n'
    html = code_html(code, language)
    assert Parsed(html).text == code
    assert ("<span" in html) == (language != "no-such-language")
