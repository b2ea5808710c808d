import random
import re

import pytest
from nbconvert.filters import clean_html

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
        ("Price ($) and cost ($)", []),
        ("Price ($) per m^2 and cost ($)", []),
        ("$$a = b,$$", [r"\[a = b,\]"]),
        ("Revenue ($M) against cost ($M), in [$] or [$/kg]", []),
        ("US$ and A$, df$age+df$bmi, $HOME/$USER, $a,$b", []),
        ('the "$" and "$" signs', []),
        ("$5 for adults and 3$ for children", []),
        ("**$5** or **6$**", []),
        ("$$ is cheap and $$$ is not", []),
        ("$$ means cheap\ndear is $$", []),
        ("价格$5和成本6$", []),
        ("cost ($) is $c = 2n$, in ($)", [r"\(c = 2n\)"]),
        ("the $n$th of $[0, 1)$ is $P(A|B)$", [r"\(n\)", r"\([0, 1)\)", r"\(P(A|B)\)"]),
        (r"设$x$为 $\text{net cost}$", [r"\(x\)", r"\(\text{net cost}\)"]),
        ("so $$Profit = Sales - Cost$$ and $2x$", [r"\[Profit = Sales - Cost\]", r"\(2x\)"]),
        ("$p = 5% + 1$", [r"\(p = 5\% + 1\)"]),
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


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| P(A|B) | 0.731 |", ["P(A|B)", "0.731"]),
        ("|P(A | B)|0.731|", ["P(A | B)", "0.731"]),
        ("| `a || b` | 0.731 |", ["a || b", "0.731"]),
        ("| |x| | 0.731 |", ["|x|", "0.731"]),
        (r"| a \| b | 0.731 |", ["a | b", "0.731"]),
        ("| [0, 5) | (5, 9] |", ["[0, 5)", "(5, 9]"]),
        ("| a | b | 0.731 |", ["a", "b", "0.731"]),
        ("| a |", ["a", ""]),
    ],
)
def test_a_row_keeps_all_its_cells_and_a_cell_its_pipes(row, cells):
    html = markdown_html(f"| E(X|Y) | Value |\n|---|--:|\n{row}")
    found = re.findall(r"<t[hd] .*?</t[hd]>", html)
    assert [Parsed(cell).text for cell in found] == ["E(X|Y)", "Value", *cells]
    assert "text-align:right" in found[3]


@pytest.mark.parametrize(
    "text",
    [
        "Up 5%[1].\n\n[1]: https://example.org/a",
        'See [it][a].\n\n[a]: https://example.org/a "Its title"',
        "So[^1].\n\n[^1]: https://example.org/a",
        "2*3*4 and x**2 + y**2",
        r"Saved in C:\data\_new\out.csv and \\host\.share, by \d+\.csv",
        "42.",
        "2019. Good\n2021. Bad",
        ">5 mg",
        "> " * 40 + "deep",
    ],
)
def test_what_only_looks_like_markup_is_shown_as_written(text):
    assert Parsed(markdown_html(text)).text.split() == text.split()


# Each @ becomes a word or a number of its own.
INLINE = [
    *("@", "$@", "@$", "($)", "$", "$$", "$@$", "$$@$$", r"\(@\)", r"\[@\]", "P(@|@)", "|", r"\|"),
    *("`@`", "`@|@`", "`", "*@*", "**@**", "_@_", "~~@~~", "@*@*@", "[@]", "[^@]", "[@][@]"),
    *('[@](https://a.b "@")', '![@](https://a.b/@ "@")', "[@](@)", "<@>", "<!-- @ -->", "&@;"),
]
OPENINGS = [
    *("", "", "", "# ", "> ", "- ", "  - ", "1. ", "@. ", "@) ", "    ", "| ", "$$", "```@ @ "),
    *("[@]: https://a.b/@ ", "[^@]: ", "[@]: ", "~~~ @ @ ", "> " * 12, "- " * 12),
]
LINES = ["", "", "---", "===", "$$", "| @ | @ |\n|---|:-:|", "@ | @\n-|-", "> | @ |\n> |-|"]


@pytest.mark.parametrize("seed", range(10))
def test_no_word_or_number_of_an_answer_goes_missing(seed):
    pick = random.Random(seed)

    def line():
        phrases = pick.choices(INLINE, k=pick.randrange(6))
        own = pick.choice(OPENINGS) + pick.choice([" ", " | ", ""]).join(phrases)
        return pick.choice([own, own, pick.choice(LINES)])

    for _ in range(200):
        first, *rest = "\n".join(line() for _ in range(pick.randrange(1, 9))).split("@")
        words = [pick.choice([f"w{n}x", str(n)]) for n in range(101, 101 + len(rest))]
        text = first + "".join(word + after for word, after in zip(words, rest, strict=True))
        page = Parsed(markdown_html(text))
        shown = " ".join([page.text, *(attributes.get("value", "") for _, attributes in page.tags)])
        assert [word for word in words if word not in shown] == [], text


def test_all_of_markdown_reads_the_same_after_nbconverts_sanitizer():
    text = (
        "# Title\n\nOne\ntwo  \n~~old~~ *new* **`x`** [a](https://a.example) $x$\n\n---\n\n"
        "> Said\n\n1. First\n\n- Item\n\n| a | b |\n|--|--:|\n| 1 | 2 |\n\n```python\nx = 1\n```"
    )
    html = markdown_html(text)
    assert Parsed(clean_html(html)).text.split() == Parsed(html).text.split()
    assert "~~old~~" in Parsed(clean_html(html)).text
