"""Checks the files and pages that an answer names against the passages that a search returned."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from paladin_nb.core.messages import Message, all_facts

# The source of a search tool, and the key that marks its results among their facts.
DOCUMENTS = "documents"

_SUFFIX = re.compile(
    r"\.(?:pdf|txt|md|markdown|qmd|rmd|rst|x?html?|ipynb|docx?|pptx?|odt|rtf)(?![a-z0-9])",
    re.IGNORECASE,
)
# What a name is made of, without the scripts in which the word before it would have no space.
_LETTERS = r"0-9A-Za-z\u00c0-\u058f\u1e00-\u1fff_./-"
_IS_PART_OF_NAME = re.compile(f"[{_LETTERS}]")
_BACKWARDS_NAME = re.compile(r"[\w./-]*+")
_NUMBERS = r"(\d{1,5}(?:(?: ?[-\u2013,&] ?| and )\d{1,5}){0,9})"
_PAGE_AFTER = re.compile(
    rf"[\s\"'`*,:;#(\[\]]{{0,5}}(?:on |at )?(?:pages?|pp?g?\.?)[ :=\"]{{0,4}}{_NUMBERS}",
    re.IGNORECASE,
)
_PAGE_BEFORE = re.compile(
    rf"\b(?:pages?|pp?\.) ?{_NUMBERS} (?:of|in) [\"'`*\[]{{0,3}}$", re.IGNORECASE
)
# Markdown's, as in q3\_plan.pdf.
_ESCAPE = re.compile(r"\\(?=[^A-Za-z0-9])")
_LONGEST_NAME = 300
_MOST_NAMES = 500
_MOST_DOUBTS = 5


class Passage(NamedTuple):
    """`source` is the file's path from its library's folder. Only a PDF has a `page`, from 1."""

    source: str
    page: int | None
    text: str

    @property
    def place(self) -> str:
        return f"{self.source}, page {self.page}" if self.page else self.source


class _Citation(NamedTuple):
    """`name` may stand for any of the `sources`. One in brackets, or with pages, `is_formal`."""

    name: str
    sources: list[str]
    pages: list[int]
    is_formal: bool


def passages_in(output: Sequence[dict[str, Any]]) -> list[Passage]:
    """Reads what a search tool returns."""
    return [Passage(each["source"], each.get("page"), each["text"]) for each in output]


def found_by(result: Message) -> list[Passage] | None:
    """None if the message is not the result of a search."""
    facts = all_facts(result.facts) if result.role == "tool" else None
    if not (isinstance(facts, dict) and facts.get(DOCUMENTS)):
        return None
    try:
        return passages_in(json.loads(facts["returned"]))
    except ValueError:  # A stored conversation keeps only the start of a very long result.
        return []


def citation_doubts(
    answer: str, passages: Iterable[Passage], inherited: str, whole: Sequence[str]
) -> list[str]:
    """`inherited` is text whose citations another run answers for, such as a member's task.

    `whole` are the files that the model was given without a search.
    """
    passages = [*passages]
    pages: dict[str, set[int]] = {name: set() for name in whole}
    for each in passages:
        pages.setdefault(each.source, set()).add(each.page or 1)
    quoted = " ".join(each.text for each in passages).casefold()
    passed_on = [*_citations(inherited, pages)]
    doubts = []
    for cited in _citations(answer, pages):
        same = [each for each in passed_on if each.name.casefold() == cited.name.casefold()]
        known = {n for source in cited.sources for n in pages[source]}
        known.update(*(each.pages for each in same))
        known.update(cited.pages if {*whole} & {*cited.sources} else ())
        # A passage may itself speak of a file, and an answer repeat that.
        is_repeated = not cited.is_formal and cited.name.casefold() in quoted
        if not (cited.sources or same or is_repeated):
            doubts.append(f"The answer cites {cited.name}, which no search returned.")
        elif unseen := [str(page) for page in cited.pages if page not in known]:
            which = f"{cited.name}, page {', '.join(unseen)}"
            doubts.append(f"The answer cites {which}, which no search returned.")
    return [*dict.fromkeys(doubts)][:_MOST_DOUBTS]


def _citations(text: str, sources: Iterable[str]) -> Iterator[_Citation]:
    text = _ESCAPE.sub("", text).replace("%20", " ")
    # A source may be cited without its folders.
    names: dict[str, list[str]] = {}
    for source in sources:
        parts = source.lower().split("/")
        for first in range(len(parts)):
            names.setdefault("/".join(parts[first:]), []).append(source)
    for _, suffix in zip(range(_MOST_NAMES), _SUFFIX.finditer(text), strict=False):
        end = suffix.end()
        before = text[max(end - _LONGEST_NAME, 0) : end]
        name = _name_ending(before, names)
        if len(name) > len(suffix[0]):
            before = before.removesuffix(name)
            said = _PAGE_AFTER.match(text, end) or _PAGE_BEFORE.search(before)
            pages = [*map(int, re.findall(r"\d+", said[1]))] if said else []
            is_formal = bool(pages) or before.endswith("[")
            yield _Citation(name, names.get(name.lower(), []), pages, is_formal)


def _name_ending(text: str, known: Iterable[str]) -> str:
    """The file's name that ends the text. One with a space in it is whole only if it is known."""
    for name in sorted(known, key=len, reverse=True):
        start = len(text) - len(name)
        is_whole = start == 0 or not _IS_PART_OF_NAME.match(text, start - 1)
        if text[start:].lower() == name and start >= 0 and is_whole:
            return text[start:]
    backwards = _BACKWARDS_NAME.match(text[::-1])
    return backwards[0][::-1] if backwards else ""
