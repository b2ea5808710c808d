"""Turns a frame's rows into what a model is asked: text, and the images that the cells hold."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from paladin_nb.adapters.data_files import is_there
from paladin_nb.adapters.documents.reading import Unreadable, is_document, read_document
from paladin_nb.adapters.frames import Table, plain_cell, rows_of
from paladin_nb.adapters.images import is_picture, picture_of
from paladin_nb.adapters.records.rows import row_key
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import MORE, Attachment
from paladin_nb.runtime.mapping.progress import Row
from paladin_nb.runtime.mapping.template import Template

_EXCERPT = 200
_MOST_IMAGES = 20
# A cell that is one of these is only ever text, which spares most cells all other tests.
_PLAIN = (str, int, float, bool, type(None))


class Prompts:
    """If it `reads_documents`, a `Path` of one stands for its text. A tool would want the name."""

    def __init__(self, text: str, table: Table, *, reads_documents: bool) -> None:
        self._template, self._table = Template(text, table.names), table
        self._reads_documents = reads_documents
        self.names = [field.name for field in self._template.fields]

    def survey(self) -> Iterator[Row]:
        """Every row. Raises `ConfigurationError` if a cell does not fit its field."""
        return (self._row(position, cells) for position, cells in enumerate(self._cells()))

    def rows(self, positions: Container[int], keys: Sequence[str]) -> Iterator[Row]:
        """These rows again, under the `keys` of the survey, though a file may have changed."""
        for position, cells in enumerate(self._cells()):
            if position in positions:
                row, key = self._row(position, cells), keys[position]
                fault = "Its file changed while the map ran." if row.key != key else row.fault
                yield row._replace(key=key, fault=fault)

    def advice(self) -> str:
        """For a column of files' names, which a model would answer for without seeing the files."""
        first = next(self._cells(), ())
        for field, cell in zip(self._template.fields, first, strict=False):
            if type(cell) is str and self._reads_documents and not field.form:
                path = Path(cell)
                if (is_picture(path) or is_document(path)) and is_there(path):
                    return (
                        f"{{{field.name}}} holds text, so the model gets each file's name and not "
                        "the file. To send the files, make the cells pathlib.Path objects. "
                        f"If the names are meant, write {{{field.name}!s}}."
                    )
        return ""

    def _cells(self) -> Iterator[tuple[Any, ...]]:
        return rows_of(self._table, [field.column for field in self._template.fields])

    def _row(self, position: int, cells: Sequence[Any]) -> Row:
        files, texts, shown = _Files(self._reads_documents), [], []
        for field, cell in zip(self._template.fields, cells, strict=True):
            cell = field.value(cell if type(cell) in _PLAIN else plain_cell(cell), position)
            text = None if type(cell) in _PLAIN or field.form else files.add(field.name, cell)
            if text is None:
                text = field.text(cell, position)
                shown.append(text)
            else:
                shown.append(cell.name if isinstance(cell, Path) else f"({type(cell).__name__})")
            texts.append(text)
        prompt = mask(self._template.fill(texts))
        more = [*(str(each.facts) for each in files.images), *files.faults]
        # Masked before it is cut, since the start of a key would no longer be recognised.
        excerpt = mask(" · ".join(shown))[:_EXCERPT]
        key, fault = row_key("\0".join([prompt, *more])), mask(" ".join(files.faults))
        return Row(position, key, prompt, excerpt, (*files.images,), (*files.doubts,), fault)


class _Files:
    """The images and documents in one row's cells, and what went wrong in reading them."""

    def __init__(self, reads_documents: bool) -> None:
        self._reads_documents = reads_documents
        self.images: list[Attachment] = []
        self.faults: list[str] = []
        self.doubts: list[str] = []

    def add(self, field: str, cell: Any) -> str | None:
        """The text of its documents and the names of its images. None if the cell has neither."""
        items = (
            [each for each in cell if each is not None]
            if isinstance(cell, list | tuple)
            else [cell]
        )
        try:
            texts = [self._add(field, each) for each in items]
        except (ConfigurationError, OSError, ValueError) as error:
            self.faults.append(f"{{{field}}}: {error}")
            return ""
        if not any(texts):
            return None
        return "\n\n".join(text or str(each) for text, each in zip(texts, items, strict=True))

    def _add(self, field: str, value: Any) -> str:
        if type(value) in _PLAIN:
            return ""
        # A data set's image that is not decoded.
        is_packed = isinstance(value, dict) and value.keys() == {"bytes", "path"}
        if is_packed and (value := value["bytes"]) is None:
            raise ConfigurationError("Its image has no bytes. Make the cell a Path.")
        if is_picture(value):
            if len(self.images) == _MOST_IMAGES:
                raise ConfigurationError(f"A row may have at most {_MOST_IMAGES} images.")
            self.images.append(_attachment(value, len(self.images) + 1))
            return f"`{self.images[-1].name}`"
        if not (self._reads_documents and isinstance(value, Path)):
            return ""
        if not is_document(value):
            self.doubts.append(f"The model got only the name of the file in {{{field}}}.")
            return ""
        try:
            document = read_document(value)
        except Unreadable as error:
            raise ConfigurationError(f"{value.name} was not read, because {error}.") from None
        self.doubts += [f"In {value.name}, {document.gap}."] * bool(document.gap)
        return document.text


def _attachment(value: Any, number: int) -> Attachment:
    """With no file name, which may well give away the label that is asked for."""
    picture = picture_of(value)
    assert picture is not None
    return Attachment(
        name=f"image {number}",
        text=f"`image {number}` is attached, as number {number}.",
        facts={"kind": "image", MORE: {"shows": picture.facts}},
        image=picture.image,
    )
