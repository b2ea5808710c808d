"""Cells that have run, as a model is told of them. Nothing here holds an execution count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paladin_nb.adapters.noise import log_lines
from paladin_nb.adapters.secrets import mask
from paladin_nb.core import prompts
from paladin_nb.core.messages import MORE, Attachment, Message
from paladin_nb.core.tools import shorten

MOST_CELLS = 50
# It leaves the embedded model room for a task and a reply.
MOST_CHARACTERS = 12_000
_WORD = re.compile(r"\w+")
_TICKS = re.compile(r"`+")


@dataclass(frozen=True, slots=True)
class Failure:
    """A traceback with the messages that may hold data, and without them."""

    with_values: str
    without_values: str
    # What the namespace suggested was meant. These name variables and columns, and no values.
    hints: tuple[str, ...] = ()

    def text(self, *, values: bool) -> str:
        return self.with_values if values else self.without_values


@dataclass(frozen=True, slots=True)
class RanCell:
    """`output` is what it printed and displayed, and its value. None means that it was not seen."""

    source: str
    output: str | None = None
    stderr: str = ""
    failure: Failure | None = None
    has_images: bool = False
    # Whether the middle of its output was too long to keep.
    is_cut: bool = False


def with_cells(task: Message, cells: Sequence[RanCell], *, outputs: bool) -> Message:
    """The task, after the cells. The longest parts lose their middles until all of them fit."""
    parts = [_parts(cell, outputs) for cell in cells]
    sizes = [len(text) for each in parts for text in each.values()]
    most = MOST_CHARACTERS
    while sum(min(size, most) for size in sizes) > MOST_CHARACTERS:
        most = most * 19 // 20
    shown = "\n\n".join(
        f"{prompts.CELL_PARTS[name]}\n{fenced(shorten(text, most))}"
        for each in parts
        for name, text in each.items()
    )
    has_images = outputs and any(cell.has_images for cell in cells)
    remark = prompts.UNSEEN_IMAGE if has_images else "" if outputs else prompts.NO_OUTPUTS
    facts: list[Any] = [{n: text for n, text in each.items() if n != "stderr"} for each in parts]
    logs: list[Any] = [log_lines(each.get("stderr", "")) for each in parts]
    attachment = Attachment(
        name="earlier cells",
        text=f"{prompts.EARLIER_CELLS.format(cells=shown)}\n{remark}".rstrip(),
        facts={"cells": facts, **({MORE: {"stderr": logs}} if any(logs) else {})},
    )
    is_cut = max(sizes) > most or (outputs and any(cell.is_cut for cell in cells))
    is_unseen = outputs and any(cell.output is None for cell in cells)
    doubts = {
        f"The earlier cells were too long to send whole, so each source or output over {most:,} "
        "characters was cut to its start and its end.": is_cut,
        "The model did not see the figures of the earlier cells.": has_images,
        "The model did not see the output of cells that ran before paladin_nb was loaded.": (
            is_unseen
        ),
    }
    raised = (*task.doubts, *filter(doubts.get, doubts))
    return task.model_copy(update={"doubts": raised}).attach((attachment,))


def _parts(cell: RanCell, outputs: bool) -> dict[str, str]:
    parts = {
        "source": cell.source.strip("\n"),
        "output": outputs and cell.output,
        "stderr": outputs and cell.stderr,
        "error": cell.failure and cell.failure.text(values=outputs),
    }
    return {name: mask(text) for name, text in parts.items() if text}


def variables_in(code: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Found by their words, since the code may not parse, or may hold them in a magic's line."""
    return {word: variables[word] for word in _WORD.findall(code) if word in variables}


def fenced(text: str, language: str = "") -> str:
    """In a Markdown fence that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, _TICKS.findall(text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
