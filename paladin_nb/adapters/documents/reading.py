"""A document's text, page by page, or the reason why there is none."""

import math
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.extras import require_extra
from paladin_nb.core.errors import ConfigurationError

MOST_MEGABYTES = 100
_MOST_PAGES = 5000
_MOST_CHARACTERS = 20_000_000
# Unicode, and what Windows saves in.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949", "cp950"]
# Western prose has its accents and signs one or two at a time, and other scripts have whole words.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}|\x00")
# With a picture on half of it, a page that has no more than a stamp or a title counts as a scan.
_FEW_LETTERS = 80
_DAMAGED = "it is damaged, or not what its suffix says"
_BLOCKS = [
    *("p", "div", "section", "article", "header", "footer", "aside", "nav", "main", "title", "hr"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote", "figcaption", "table"),
    *("ul", "ol", "dl"),
]
# What stands in for a tag's start and its end. With nothing, 10<sup>6</sup> would read 106.
_MARKS = {
    **dict.fromkeys(_BLOCKS, ("\n\n", "\n\n")),
    **dict.fromkeys(("br", "li", "tr", "dt", "dd", "caption", "option", "summary"), ("\n", "")),
    **dict.fromkeys(("td", "th"), (" | ", "")),
    **dict.fromkeys(("del", "s", "strike"), ("~~", "~~")),
    **{"sup": ("^(", ")"), "sub": ("_(", ")")},
}
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n)++")
# PDFium must not be called from two threads at once, even for different files.
_PDFIUM = threading.Lock()


class Unreadable(Exception):
    """Its message is a clause that can follow "because"."""


class Document(NamedTuple):
    """`pages` has each text by its number. Only a PDF has numbers; any other's one key is None.

    `scans` are the pages that are a picture, and `guess` is an encoding that may be the wrong one.
    """

    pages: dict[int | None, str]
    scans: tuple[int, ...] = ()
    guess: str = ""

    @property
    def text(self) -> str:
        return "\n\n".join(f"[page {n}]\n{text}" if n else text for n, text in self.pages.items())

    @property
    def gap(self) -> str:
        """A clause on what is missing from the text or may be wrong, if anything."""
        if not self.scans:
            return self.guess and f"it is not UTF-8, and was read as {self.guess} on a guess"
        shown = ", ".join(map(str, self.scans[:10])) + ", …" * (len(self.scans) > 10)
        which = f"pages {shown} are scans" if self.scans[1:] else f"page {shown} is a scan"
        return f"{which} or mainly pictures" if self.scans[1:] else f"{which} or mainly a picture"


def is_document(path: Path | str) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def is_plain_text(path: Path) -> bool:
    return _READERS.get(path.suffix.lower()) is _plain


def read_document(path: Path) -> Document:
    """Raises `Unreadable`, or `ConfigurationError` for a PDF if its extra is missing."""
    if path.suffix.lower() not in _READERS:
        raise Unreadable("it is not a text, Markdown, HTML, notebook or PDF file")
    try:
        if path.stat().st_size > MOST_MEGABYTES * 2**20:
            raise Unreadable(f"it is over {MOST_MEGABYTES} MB")
        if not path.is_file():  # A pipe would never end.
            raise Unreadable("it is not a regular file")
        document = _READERS[path.suffix.lower()](path.read_bytes())
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from None
    except (Unreadable, ConfigurationError):
        raise
    except Exception:  # Each reader has errors of its own, and they quote the file.
        raise Unreadable(_DAMAGED) from None
    pages = {number: text for number, page in document.pages.items() if (text := _tidy(page))}
    if not pages:
        raise Unreadable("it is a scan with no text" if document.scans else "it has no text")
    _check_length(sum(map(len, pages.values())))
    return document._replace(pages=pages)


def decoded(data: bytes, *, is_prose: bool) -> Any:
    """The likeliest reading, as charset-normalizer gives it, or None.

    Prose in Latin letters that is not UTF-8 is taken for Windows-1252, with no warning.
    """
    from charset_normalizer import from_bytes

    is_western = is_prose and not data.isascii() and not _OTHER_SCRIPT.search(data)
    allowed = ["utf_8", "cp1252"] if is_western else _ENCODINGS
    readings = from_bytes(data, cp_isolation=allowed, threshold=math.inf)
    return next((each for each in readings if each.encoding == "utf_8"), readings.best())


def _check_length(characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise Unreadable(f"it has over {_MOST_CHARACTERS:,} characters")


def _tidy(text: str) -> str:
    """Half a surrogate pair, which JSON and PDF allow, can be neither stored nor sent."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()
    return _BLANK_LINES.sub("\n\n", text).strip()


def _plain(data: bytes) -> Document:
    if (reading := decoded(data, is_prose=True)) is None or "\0" in (text := str(reading)):
        raise Unreadable(_DAMAGED)
    is_guess = reading.encoding != "utf_8" and not reading.bom and _OTHER_SCRIPT.search(data)
    return Document({None: text}, guess=reading.encoding if is_guess else "")


def _html(data: bytes) -> Document:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):  # That it looks like XML, or like an address.
        soup = BeautifulSoup(data, "html.parser")
    for tag in soup.find_all([*_MARKS]):
        start, end = _MARKS[tag.name]
        tag.insert(0, start)
        tag.append(end)
    lines = soup.get_text().split("\n")  # That leaves out scripts, styles and comments.
    return Document({None: "\n".join(" ".join(line.split()) for line in lines)})


def _notebook(data: bytes) -> Document:
    import nbformat

    parts = []
    for cell in nbformat.convert(nbformat.reader.reads(data.decode("utf-8-sig")), 4).cells:
        parts.append(cell.source)
        parts += map(_output_text, cell.get("outputs", ()))
    return Document({None: "\n\n".join(filter(None, parts))})


def _output_text(output: Any) -> str:
    shown = output.get("data", {})
    if "text/html" in shown:
        return _html(shown["text/html"].encode()).text
    if output.output_type == "error":
        return f"{output.ename}: {output.evalue}"
    return str(output.get("text") or shown.get("text/markdown", shown.get("text/plain", "")))


def _pdf(data: bytes) -> Document:
    require_extra("pdf", "Reading a PDF")
    import pypdfium2 as pdfium

    with _PDFIUM:
        try:
            pdf = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            locks = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
            is_locked = error.err_code in locks
            raise Unreadable("it is locked with a password" if is_locked else _DAMAGED) from None
        with closing(pdf):
            return _pdf_pages(pdf, pictures=[pdfium.raw.FPDF_PAGEOBJ_IMAGE])


def _pdf_pages(pdf: Any, pictures: list[int]) -> Document:
    pdf.init_forms()
    if len(pdf) > _MOST_PAGES:
        raise Unreadable(f"it has over {_MOST_PAGES:,} pages")
    pages: dict[int | None, str] = {}
    scans, characters = [], 0
    for number in range(1, len(pdf) + 1):
        if pdf.formenv:  # What was typed into a form is no part of its page until then.
            with closing(pdf[number - 1]) as page:
                page.flatten()
        with closing(pdf[number - 1]) as page:
            # PDFium marks the hyphen of a word that a line's end splits.
            text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\x02", "")
            letters = sum(map(str.isalpha, text))
            if letters < _FEW_LETTERS and _pictured(page, pictures) > (0.5 if letters else 0):
                scans.append(number)
        pages[number] = "" if number in scans[-1:] and not letters else text
        _check_length(characters := characters + len(text))
    return Document(pages, tuple(scans))


def _pictured(page: Any, pictures: list[int]) -> float:
    """The share of the page that pictures cover."""
    boxes = (each.get_bounds() for each in page.get_objects(pictures))
    area = sum(abs((right - left) * (top - bottom)) for left, bottom, right, top in boxes)
    return float(area / math.prod(page.get_size()))


_READERS: dict[str, Callable[[bytes], Document]] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".qmd", ".rmd", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".ipynb": _notebook,
    ".pdf": _pdf,
}
SUFFIXES = tuple(_READERS)
