"""The pages of the manual, and the code in them."""

from markdown_it import MarkdownIt

from tests.support.kernel import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = sorted(DOCS.glob("*.md"))


def examples(page, *languages):
    """The fenced blocks in these languages. Any block of magics counts as "ipython"."""
    fences = (each for each in MarkdownIt().parse(page.read_text("utf-8")) if each.type == "fence")
    return [
        fence.content
        for fence in fences
        if ("ipython" if fence.content.startswith("%") else fence.info) in languages
    ]
