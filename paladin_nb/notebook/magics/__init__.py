"""The forms of `%%paladin` and `%paladin`, and their completion.

Each form parses its line, calls the Python interface and displays.
"""

import re
from collections.abc import Iterable

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from paladin_nb.notebook.magics import cells, embedding, history, settings, tools
from paladin_nb.notebook.magics.parser import Command, public
from paladin_nb.runtime.api import session

CELL = cells.ask.with_forms(cells.define, cells.team, cells.map_frame)
LINE = settings.status.with_forms(
    cells.fix,
    settings.model,
    settings.approve,
    tools.browse,
    tools.registry,
    tools.mcp.with_forms(tools.mcp_add, tools.mcp_remove),
    settings.replay,
    settings.records.with_forms(embedding.embed),
    settings.share,
    history.memory,
    history.export_run,
    settings.spending,
    settings.budget,
)
_MAGIC_LINE = re.compile(r"\s*(%%?)paladin\s(.*)")


@context_matcher(identifier="paladin_nb")  # type: ignore[untyped-decorator]
def complete(context: CompletionContext) -> SimpleMatcherResult:
    before = context.text_until_cursor
    if magic := _MAGIC_LINE.fullmatch(before):
        *words, typed = re.split(r"\s+", magic[2].lstrip())
        fragment = typed.rpartition(",")[2]
        candidates = _next_words(CELL if magic[1] == "%%" else LINE, words, typed)
    elif context.full_text.lstrip().startswith("%%paladin") and not before.startswith("%%"):
        fragment = re.split(r"\W", before)[-1]
        candidates = public(session.workspace.variables)
    else:
        return {"completions": []}
    matches = [word for word in dict.fromkeys(candidates) if word.startswith(fragment)]
    return {
        "completions": [SimpleCompletion(word, type="keyword") for word in matches],
        "matched_fragment": fragment,
        "suppress": True,
    }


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
