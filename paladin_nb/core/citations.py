"""Checks the files and pages that an answer names against the passages that a model was given.

A page is recognised by the word before its number, in English and a few other languages.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from paladin_nb.core.messages import Attachment, Message, all_facts

# The source of a search tool, and the key that marks its results among their facts.
DOCUMENTS = "documents"
SEARCH_PREFIX = "search_"

_SUFFIX = re.compile(
    r"\.(?:pdf|txt|md|markdown|qmd|rmd|rst|x?html?|ipynb|docx?|pptx?|odt|rtf)(?![a-z0-9])", re.I
)
# Without the scripts in which the word before a name would have no space.
_IS_PART_OF_NAME = re.compile(r"[0-9A-Za-z\u00c0-\u058f\u1e00-\u1fff_./-]")
_BACKWARDS_NAME = re.compile(r"(?:\)\d{1,3}\( ?)?[\w./-]*+")
# What may stand before a name in brackets.
_LEAD = re.compile(
    r"(?:.{0,300}[:;,] )?(?:(?:see|also|from|in|per|and|source) ){0,2}[\"'`*]{0,2}", re.I
)
_ONE = r"page|pg?\.?|seite|p[aá]gina|sayfa|trang|стр(?:аница|\.)?|第"
_GAP, _NUMBER = r"[\s:=*\"]{0,5}", r"\d{1,5}"
_LIST = rf"{_NUMBER}(?:(?: ?[-\u2013,&] ?| and | to ){_NUMBER}){{0,9}}"
_PAGES = re.compile(
    rf"(?<![a-z])(?:(?:pages|pp\.?){_GAP}{_LIST}|(?:{_ONE}){_GAP}{_NUMBER}(?:[-\u2013]{_NUMBER})?)"
    r"(?!\d)(?P<of> (?:of|in) (?!\d)[\"'`*\[]{0,3})?",
    re.I,
)
_END_OF_CITATION = re.compile(r"[\];\n。]|(?<![pg])\. ")
_PAGE_MARK = re.compile(r"^\[page (\d{1,5})\]$", re.M)
# Markdown's, as in q3\_plan.pdf.
_ESCAPE = re.compile(r"\\(?=[^A-Za-z0-9])")
_LONGEST_NAME, _LONGEST_CITATION = 300, 60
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


def passages_in(output: Sequence[dict[str, Any]]) -> list[Passage]:
    """Reads what a search tool returns."""
    return [Passage(each["source"], each.get("page"), each["text"]) for each in output]


def found_by(result: Message) -> list[Passage]:
    """Nothing unless the message is the result of a search."""
    facts = all_facts(result.facts) if result.role == "tool" else None
    if isinstance(facts, dict) and facts.get(DOCUMENTS):
        with suppress(ValueError):  # A stored conversation keeps only the start of a long result.
            return passages_in(json.loads(facts["returned"]))
    return []


@dataclass
class Sources:
    """What models were given of documents. `pages` has a file under each path that ends its own."""

    pages: dict[str, set[int]] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            folder = message.tool_name.removeprefix(SEARCH_PREFIX)
            for each in found_by(message):
                self._add(f"{folder}/{each.source}", [each.page or 1], each.text)
            for attachment in message.attachments:
                self._add_named(attachment)

    def _add_named(self, attachment: Attachment) -> None:
        facts = attachment.all_facts
        if text := facts.get("text"):
            pages = [*map(int, _PAGE_MARK.findall(text))] or [1]
            self._add(facts.get("path", attachment.name), pages, text)

    def _add(self, path: str, pages: Sequence[int], text: str) -> None:
        parts = path.lower().split("/")
        for first in range(len(parts)):
            self.pages.setdefault("/".join(parts[first:]), set()).update(pages)
        self.texts.add(text)

    def doubts(self, answer: str, inherited: str) -> list[str]:
        """`inherited` is text whose citations another run answers for, such as a member's task."""
        pages = {name: {*numbers} for name, numbers in self.pages.items()}
        for cited in _citations(inherited, self.pages):
            pages.setdefault(cited.name.lower(), set()).update(cited.pages)
        quoted, unseen = " ".join(self.texts).lower(), []
        for cited in _citations(_as_prose(answer), pages):
            if (known := pages.get(cited.name.lower())) is None:
                # A passage may itself speak of a file, and an answer repeat that.
                unseen += [cited.name] * (cited.is_formal or cited.name.lower() not in quoted)
            elif numbers := [str(page) for page in cited.pages if page not in known]:
                unseen.append(f"{cited.name}, page {', '.join(numbers)}")
        named = islice(dict.fromkeys(unseen), _MOST_DOUBTS)
        return [f"The answer cites {each}, which no search returned." for each in named]


class _Citation(NamedTuple):
    """One in brackets, or with pages, `is_formal`."""

    name: str
    pages: list[int]
    is_formal: bool


def _as_prose(answer: str) -> str:
    """A typed answer has a file and its page in two fields of one object, in any order."""
    lines: list[str] = []

    def note(fields: dict[str, Any]) -> None:
        pages = str([value for key, value in fields.items() if "page" in key.lower()])
        cited = "".join(f", page {number}" for number in re.findall(r"\d+", pages))
        for text in (str(value) for value in fields.values() if isinstance(value, str | list)):
            is_name = _SUFFIX.fullmatch(f".{text.rpartition('.')[2]}")
            lines.append(f"{text}{cited}" if is_name else text)

    with suppress(ValueError, RecursionError):
        if answer.startswith("{"):
            json.loads(answer, object_hook=note)
            return "\n".join(lines)
    return answer


def _citations(text: str, known: Mapping[str, object]) -> Iterator[_Citation]:
    text = _ESCAPE.sub("", text).replace("%20", " ")
    ends = [suffix.end() for suffix in islice(_SUFFIX.finditer(text), _MOST_NAMES)]
    longest_first = sorted(known, key=len, reverse=True)
    for start, end, stop in zip([0, *ends], ends, [*ends[1:], len(text)], strict=False):
        before = text[max(end - _LONGEST_NAME, start) : end].rpartition("\n")[2]
        _, bracket, inside = before.rpartition("[")
        is_bracketed = bool(bracket) and "]" not in inside
        name = _name_ending(before, longest_first)
        if is_bracketed and (lead := _LEAD.match(inside)) and len(inside[lead.end() :]) > len(name):
            name = inside[lead.end() :]
        if _SUFFIX.fullmatch(name):
            continue
        after = _END_OF_CITATION.split(text[end : min(end + _LONGEST_CITATION, stop)])[0]
        before = before.removesuffix(name)
        # "Page 3 of" belongs to the name that follows it.
        said = [each for each in _PAGES.finditer(after) if not each["of"]]
        said += (
            each for each in _PAGES.finditer(before) if each["of"] and each.end() == len(before)
        )
        pages = [int(number) for each in said for number in re.findall(r"\d+", each[0])]
        yield _Citation(name.removeprefix("./"), pages, bool(pages) or is_bracketed)


def _name_ending(text: str, known: Iterable[str]) -> str:
    """The file's name that ends the text. One with a space in it is whole only if it is known."""
    for name in known:
        start = len(text) - len(name)
        is_whole = start == 0 or not _IS_PART_OF_NAME.match(text, start - 1)
        if start >= 0 and text[start:].lower() == name and is_whole:
            return text[start:]
    stem, _, suffix = text.rpartition(".")
    backwards = _BACKWARDS_NAME.match(stem[::-1])
    return f"{backwards[0][::-1] if backwards else ''}.{suffix}"
