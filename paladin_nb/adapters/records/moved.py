"""A record in a copy of its project: the old folder's path becomes the new one's.

Otherwise the copy's code would read, and write, the original's files.
"""

import json
import re
from pathlib import Path
from typing import Any

from paladin_nb.adapters.records.matching import change_texts, spellings_of
from paladin_nb.adapters.records.record import Record
from paladin_nb.core.messages import ToolCall

# These could end a string, or begin a field in one.
_NOT_IN_A_STRING = re.compile(r"""['"\\{}\r\n]""")
_NOT_IN_A_COMMAND = re.compile(r"[^\w./:@+=,-]")
_COMMAND = re.compile(
    r"(?:^|=)[ \t]*+[!%]|\b(?:system|popen|get\w{0,6}output)\(|shell=|shlex", re.M
)


def folders_in(content: Any, home: str) -> dict[str, str]:
    """The fields of a record that name the folders which its content mentions."""
    here, text = str(Path.cwd()), repr(content).replace("\\", "")
    folders = {"folder": here, "home": "" if home == here else home}
    return {
        field: folder
        for field, folder in folders.items()
        if any(each.replace("\\", "") in text for each in spellings_of(folder))
    }


def moved_content(record: Record, home: str) -> Any:
    """The record's content, for this working folder and this notebook's `home`."""
    if not (moves := _moves(record, home)):
        return record.content
    paths = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.-])(?:{paths})(?![\w-]|\.\w)")

    def move(text: str) -> str:
        return pattern.sub(lambda found: moves[found[0]], text)

    if record.kind != "reply":
        return change_texts(record.content, move)
    # Not the provider's own state, which may be signed.
    message = {**record.content["message"]}
    message["content"] = move(message.get("content", ""))
    message["calls"] = [
        {**call, "arguments": json.dumps(change_texts(values, move), ensure_ascii=False)}
        if (values := _arguments(call))
        else call
        for call in message.get("calls", ())
    ]
    return {**record.content, "message": message}


def cannot_move(record: Record, home: str) -> bool:
    """Whether the new path, put into the reply's code, could be taken for code."""
    moves = _moves(record, home) if record.kind == "reply" else {}
    calls = record.content["message"].get("calls", ()) if moves else ()
    for code in (str(_arguments(call).get("code", "")) for call in calls):
        unsafe = _NOT_IN_A_COMMAND if _COMMAND.search(code) else _NOT_IN_A_STRING
        if any(old in code and unsafe.search(new) for old, new in moves.items()):
            return True
    return False


def _moves(record: Record, home: str) -> dict[str, str]:
    if not (record.folder or record.home):
        return {}
    pairs = (record.folder, Path.cwd()), (record.home, Path(home).absolute())
    return {s: new.as_posix() for old, new in pairs if old != str(new) for s in spellings_of(old)}


def _arguments(call: dict[str, Any]) -> dict[str, Any]:
    return ToolCall(**call).parsed_or_empty()
