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
_DAMAGED = "it is damaged, or not what its suffix says"
_BLOCKS = [
    *("p", "div", "section", "article", "header", "footer", "aside", "nav", "main", "title"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote", "figcaption", "table", "ul", "ol"),
]
_BREAKS = {
    **dict.fromkeys(_BLOCKS, "\n\n"),
    **dict.fromkeys(("br", "li", "tr", "dt", "dd", "caption", "option", "summary"), "\n"),
    **dict.fromkeys(("td", "th"), " | "),
}
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n)++")
# PDFium must not be called from two threads at once, even for different files.
_PDFIUM = threading.Lock()


class Unreadable(Exception):
    """Its message is a clause that can follow "because"."""


class Document(NamedTuple):
    """`pages` has each text by its number. Only a PDF has numbers; any other's one key is None.

    `scans` are the pages that have a picture and no text.
    """

    pages: dict[int | None, str]
    scans: tuple[int, ...] = ()

    @property
    def text(self) -> str:
        return "\n\n".join(f"[page {n}]\n{text}" if n else text for n, text in self.pages.items())

    @property
    def gap(self) -> str:
        """A clause on what is missing from the text, if anything is."""
        if not self.scans:
            return ""
        shown = ", ".join(map(str, self.scans[:10])) + ", …" * (len(self.scans) > 10)
        which = f"pages {shown} are scans" if self.scans[1:] else f"page {shown} is a scan"
        return f"{which} with no text"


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
    return Document(pages, document.scans)


def decoded(data: bytes) -> Any:
    """The likeliest reading, as charset-normalizer gives it, or None."""
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    return next((each for each in readings if each.encoding == "utf_8"), readings.best())


def _check_length(characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise Unreadable(f"it has over {_MOST_CHARACTERS:,} characters")


def _tidy(text: str) -> str:
    """Half a surrogate pair, which JSON and PDF allow, can be neither stored nor sent."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace").decode()
    return _BLANK_LINES.sub("\n\n", text).strip()


def _text(data: bytes) -> str:
    if (reading := decoded(data)) is None or "\0" in (text := str(reading)):
        raise Unreadable(_DAMAGED)
    return text


def _plain(data: bytes) -> Document:
    return Document({None: _text(data)})


def _html(data: bytes) -> Document:
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):  # That it looks like XML, or like an address.
        soup = BeautifulSoup(data, "html.parser")
    for tag in soup.find_all([*_BREAKS]):
        tag.insert(0, _BREAKS[tag.name])
        if tag.name in _BLOCKS:
            tag.append("\n\n")
    lines = soup.get_text().split("\n")  # That leaves out scripts, styles and comments.
    return Document({None: "\n".join(" ".join(line.split()) for line in lines)})


def _notebook(data: bytes) -> Document:
    import nbformat

    parts = []
    for cell in nbformat.convert(nbformat.reader.reads(data.decode("utf-8-sig")), 4).cells:
        parts.append(cell.source)
        for output in cell.get("outputs", ()):
            shown = output.get("data", {})
            parts.append(output.get("text") or shown.get("text/markdown", shown.get("text/plain")))
    return Document({None: "\n\n".join(filter(None, parts))})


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
    if len(pdf) > _MOST_PAGES:
        raise Unreadable(f"it has over {_MOST_PAGES:,} pages")
    pages: dict[int | None, str] = {}
    scans, characters = [], 0
    for number, page in enumerate(pdf, 1):
        with closing(page):
            # PDFium marks the hyphen of a word that a line's end splits.
            text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\x02", "")
            # A scanner may stamp a page's number on it.
            if not any(map(str.isalpha, text)) and any(page.get_objects(pictures)):
                scans.append(number)
            else:
                pages[number] = text
        _check_length(characters := characters + len(text))
    return Document(pages, tuple(scans))


_READERS: dict[str, Callable[[bytes], Document]] = {
    **dict.fromkeys((".txt", ".md", ".markdown", ".qmd", ".rmd", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".ipynb": _notebook,
    ".pdf": _pdf,
}
SUFFIXES = tuple(_READERS)
