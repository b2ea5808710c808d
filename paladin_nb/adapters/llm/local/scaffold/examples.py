"""Picks the recipes and tips that fit a task about pandas tables."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from paladin_nb.adapters.llm.local.scaffold import prompts
from paladin_nb.adapters.llm.local.scaffold.brevity import is_named, words_of
from paladin_nb.adapters.llm.local.scaffold.grammars import FENCE
from paladin_nb.adapters.llm.local.scaffold.recipes import CONVERSIONS, RECIPES, TIPS
from paladin_nb.core.messages import Attachment

MOST_RECIPES = 2
MOST_TIPS = 2
# Cues are sought in this many characters from the start, which keeps the search quick.
_READ = 1500


def examples_for(task: str, tables: Sequence[Attachment]) -> list[tuple[str, str]]:
    """Questions with their code. The one that fits best comes last."""
    if not _are_pandas(tables):
        return []
    fitting = [each for each in RECIPES if _is_cued(each.cue, task) and _is_installed(each.needs)]
    return [
        line
        for recipe in reversed(fitting[:MOST_RECIPES])
        for line in (("user", recipe.question), ("assistant", f"{FENCE}{recipe.code}\n```"))
    ]


def tips_for(task: str, tables: Sequence[Attachment]) -> str:
    """Lines to follow the task."""
    if not _are_pandas(tables):
        return ""
    tips = [tip for cue, tip in TIPS.items() if _is_cued(cue, task)]
    for conversion in (each for each in CONVERSIONS if _is_cued(each.cue, task)):
        for table, column in _named_columns(conversion.sample, task, tables):
            # A name of its own, or the model would overwrite the user's column.
            name = "_".join(["the", *words_of(str(column).lower())])
            code = conversion.code.format(column=f"{table}[{column!r}]")
            tips.append(prompts.CONVERT.format(column=column, code=f"{name} = {code}"))
    return "".join(prompts.TIP.format(tip=tip) for tip in tips[:MOST_TIPS])


def _are_pandas(tables: Sequence[Attachment]) -> bool:
    return {table.all_facts["kind"] for table in tables} == {"pandas DataFrame"}


def _is_cued(cue: str, task: str) -> bool:
    return bool(re.search(cue, task[:_READ], re.IGNORECASE | re.DOTALL))


def _named_columns(sample: str, task: str, tables: Sequence[Attachment]) -> list[tuple[str, Any]]:
    """Each text column that the task names and whose samples all match, with its table's name."""
    found = []
    for table in tables:
        facts = table.all_facts
        for (name, dtype), values in zip(facts["columns"], facts.get("samples", ()), strict=False):
            matches = values and all(re.match(sample, str(value)) for value in values)
            if dtype == "text" and matches and is_named(name, task):
                found.append((table.name, name))
    return found


@cache
def _is_installed(module: str) -> bool:
    return find_spec(module) is not None
