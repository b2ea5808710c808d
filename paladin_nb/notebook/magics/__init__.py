"""The forms of `%%paladin` and `%paladin`, and their completion.

Each form parses its line, calls the Python interface and displays.
"""

import re
from collections.abc import Callable, Iterable

from IPython.core.completer import Completion

from paladin_nb.notebook.magics import cells, embedding, history, settings, tools
from paladin_nb.notebook.magics.parser import Command, public
from paladin_nb.runtime.api import session

Completions = Callable[[str, int], Iterable[Completion]]

CELL = cells.ask.with_forms(cells.define, cells.team, cells.map_frame)
LINE = settings.status.with_forms(
    cells.fix,
    settings.model,
    settings.approve,
    tools.browse,
    tools.registry,
    tools.mcp.with_forms(tools.mcp_add, tools.mcp_remove, tools.mcp_login, tools.mcp_logout),
    settings.replay,
    settings.records.with_forms(embedding.embed),
    settings.share,
    history.memory,
    history.export_run,
    settings.spending,
    settings.budget,
)
_MAGIC_LINE = re.compile(r"\s*(%%?)paladin\s(.*)")


def complete(others: Completions, text: str, offset: int) -> Iterable[Completion]:
    """Ours where there are any, and else those of the `others`."""
    before = text[:offset].rpartition("\n")[2]
    if magic := _MAGIC_LINE.fullmatch(before):
        *words, typed = re.split(r"\s+", magic[2].lstrip())
        fragment = typed.rpartition(",")[2]
        candidates = _next_words(CELL if magic[1] == "%%" else LINE, words, typed)
    elif text.lstrip().startswith("%%paladin") and not before.startswith("%%"):
        fragment = re.split(r"\W", before)[-1]
        candidates = public(session.workspace.variables)
    else:
        return others(text, offset)
    matches = sorted({word for word in candidates if word.startswith(fragment)})
    ours = [Completion(offset - len(fragment), offset, word, type="keyword") for word in matches]
    return ours or others(text, offset)


def _next_words(root: Command, words: list[str], typed: str) -> Iterable[str]:
    command, words = root.select(words)
    flags = {option.name: option for option in command.options if option.is_flag}
    valued = {name for name, option in flags.items() if option.takes_value}
    if words and words[-1] in valued:
        return flags[words[-1]].suggest()
    given = sum(
        w not in flags and p not in valued for p, w in zip(["", *words], words, strict=False)
    )
    wanted = [option for option in command.options if not option.is_flag][given : given + 1]
    values = [*(() if words else command.forms), *(v for o in wanted for v in o.suggest())]
    return values if values and not typed.startswith("-") else [*flags, "--help"]
