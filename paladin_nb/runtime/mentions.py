"""Finds what a task names."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from paladin_nb.adapters.data_files import is_there
from paladin_nb.adapters.sources import is_code
from paladin_nb.adapters.variables import is_frame
from paladin_nb.core.agent import Definition
from paladin_nb.runtime.fields import NAME, marks

_SUBJECT = re.compile(rf"\s*({NAME})\s*(?:$|[.\[])")
_CALLED = re.compile(rf"\s*({NAME})\(")
_WORD = re.compile(rf"(?<!\w){NAME}")
# Scripts in which no space ends a word: Thai, Lao, Tibetan, Burmese, Khmer, and those of Chinese,
# Japanese and Korean.
_UNSPACED = (
    r"\u0e00-\u109f\u1780-\u17ff\u1100-\u11ff\u3005-\u31ff\u3400-\u9fff\uac00-\ud7ff\uf900-\ufaff"
    r"\uff66-\uffdc\U00020000-\U0003ffff"
)
# Hebrew, Arabic and the scripts of India have spaces, but join particles to a foreign word.
_JOINING = rf"{_UNSPACED}\u0590-\u06ff\u0900-\u0dff"
_IS_UNSPACED, _IS_JOINING = re.compile(f"[{_UNSPACED}]"), re.compile(f"[{_JOINING}]")
_OTHER_LETTER = rf"[^\W{_JOINING}]"
_MAX_QUOTED = 200
_LONGEST_CLAUSE = 120
_SENTENCE_END = re.compile(r"[.?!]\s|\n")
_SAVES = re.compile(
    r"\b(?:save|export|store|dump|write(?! (?:an? |the |some )?(?:code|function|script)))\b", re.I
)
_DESTINATION = re.compile(r"\b(?:to|as|into|called|named) (?:(?:a|the) (?:new )?file )?$", re.I)


def mentioned(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """What is named in backticks, and then the frames that are named as bare words."""
    spans = [span for _, span in marks(body)]
    subjects = [subject[1] for span in spans if (subject := _SUBJECT.match(span))]
    called = [call[1] for span in spans if (call := _CALLED.match(span))]
    words = dict.fromkeys(_WORD.findall(body))
    names = [
        *(name for name in subjects if name in variables and _is_described(variables[name])),
        *(word for word in words if word in variables and is_frame(variables[word])),
        *(name for name in called if is_code(variables.get(name))),
    ]
    return {name: variables[name] for name in names}


def filled_in(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The paths of files that are `{name}` fields, which by themselves give only a name."""
    names = (match["field"] for match, _ in marks(body))
    paths = {name: variables[name] for name in names if issubclass(type(variables.get(name)), Path)}
    return {name: path for name, path in paths.items() if is_there(path)}


def unspaced(body: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The frames that are named in a script which puts no spaces around a name."""
    if body.isascii() or not _IS_JOINING.search(body):
        return {}
    frames = [name for name, value in variables.items() if is_frame(value) and name in body]
    # Of two names that begin at one place, the longer is meant.
    pattern = "|".join(map(_as_word, sorted(frames, key=len, reverse=True)))
    return {name: variables[name] for name in re.findall(pattern, body)} if frames else {}


def _as_word(name: str) -> str:
    """A pattern for the name where it is not part of a longer word, as far as that can be told."""

    def continuation(edge: str) -> str:
        if _IS_UNSPACED.match(edge):
            return r"\w" if len(name) == 1 else "_"  # One character is a part of too many words.
        return r"\w" if _IS_JOINING.match(edge) else _OTHER_LETTER

    return f"(?<!{continuation(name[0])}){re.escape(name)}(?!{continuation(name[-1])})"


def quoted(body: str) -> dict[str, bool]:
    """Each text in backticks, and whether the task says to save something under that name."""
    found: dict[str, bool] = {}
    for match, span in marks(body):
        if (name := span.strip()) and name not in found and len(found) < _MAX_QUOTED:
            before = body[max(match.start() - _LONGEST_CLAUSE, 0) : match.start()]
            clause = _SENTENCE_END.split(before)[-1]
            found[name] = bool(_SAVES.search(clause) and _DESTINATION.search(clause))
    return found


def _is_described(value: Any) -> bool:
    return not issubclass(type(value), ModuleType | Definition)
