"""The pages of the manual, the code in them, and the help of the magics."""

import functools
import re
import tempfile

from markdown_it import MarkdownIt

from tests.support.kernel import REPOSITORY, Kernel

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


@functools.cache
def magic_help():
    """What `--help` prints for each form, by its words, such as "%paladin mcp add"."""

    def with_its_forms(form):
        text = kernel.run(f"{form} --help\n").stdout
        yield form, text
        for word in re.findall(r"^  (\w+)", text.partition("\nforms ")[2], re.MULTILINE):
            yield from with_its_forms(f"{form} {word}")

    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        kernel.run("%load_ext paladin_nb")
        return dict([*with_its_forms("%%paladin"), *with_its_forms("%paladin")])
