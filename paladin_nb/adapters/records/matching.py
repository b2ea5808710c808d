"""The facts that a record is matched on. Any change here changes the format."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, islice
from typing import Any

from paladin_nb.adapters import noise
from paladin_nb.adapters.records.record import digest
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import replace_folder
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import ON_DISK, Message, all_facts

Match = dict[str, Any]
Clean = Callable[[str], str]

_MOST_WRITTEN, _MOST_FORMS = 4, 30
# Of a longer text only the start is kept, for the diff, with a digest of the whole.
_KEPT_CHARACTERS = 20_000
_DIGEST_OF_THE_REST = re.compile(r"\n\[\d++ characters, digest [0-9a-f]{16}\]")


def _written(text: str) -> str:
    """For what a person or a model wrote, in which an order is always meant."""
    return noise.without_stamps(noise.without_timings(noise.without_addresses(text)))


def _computed(text: str) -> str:
    return noise.with_sets_sorted(noise.without_bars(_written(text)))


class Matcher:
    """Gives the facts of a request, without what differs between machines and runs."""

    def __init__(self) -> None:
        self._folders: list[str] = []

    def opening(self, request: LlmRequest, lane: Sequence[str]) -> Match:
        """What the model is shown in a turn's first request."""
        return opening(request, lane, self.stable(dict(request.facts)), self.message)

    def message(self, message: Message) -> Match:
        if message.role == "assistant":
            calls = [[call.name, call.parsed_or_empty()] for call in message.calls]
            said: Match = self.stable({"text": message.content, "calls": calls})
            return said
        if message.role == "tool":
            result = self.stable(all_facts(message.raw), _computed)
            return {"tool": message.tool_name, "result": result}
        variables = self.stable({a.name: a.all_facts for a in message.attachments}, _computed)
        return {"task": self.stable(message.raw), **({"variables": variables} if variables else {})}

    def stable(self, value: Any, clean: Clean = _written) -> Any:
        """Facts without folders, secrets and what `clean` takes out, and with long texts cut."""
        return change_texts(value, lambda text: self._stable_text(text, clean))

    def bounded(self, message: Message) -> Any:
        """Facts that match as the message's do, in which only the long texts are made stable."""
        clean = _computed if message.role == "tool" else _written
        return change_texts(
            message.facts,
            lambda text: self._stable_text(text, clean) if len(text) > _KEPT_CHARACTERS else text,
        )

    def ignore_folders(self, *folders: str) -> None:
        spellings = {each for folder in folders for each in spellings_of(folder)}
        self._folders = sorted({*self._folders, *spellings}, key=len, reverse=True)

    def _stable_text(self, text: str, clean: Clean) -> str:
        if _DIGEST_OF_THE_REST.fullmatch(text, _KEPT_CHARACTERS):
            return mask(text)
        for folder in self._folders:
            if folder in text:
                text = replace_folder(text, folder, "<folder>")
        text = mask(clean(text.replace("\r\n", "\n")))
        if len(text) <= _KEPT_CHARACTERS:
            return text
        return f"{text[:_KEPT_CHARACTERS]}\n[{len(text)} characters, digest {digest(text)}]"


def opening(
    request: LlmRequest, lane: Sequence[str], agent: Any, facts_of: Callable[[Message], Match]
) -> Match:
    """Earlier turns count by digest alone, so that a record does not grow with them."""
    history = [[*map(facts_of, turn)] for turn in request.history]
    match = {
        "agent": agent,
        "earlier_turns": history and {"count": len(history), "digest": digest(history)},
        **facts_of(request.turn[0]),
        "lane": [*lane],
    }
    return {"task": ""} | {name: part for name, part in match.items() if part}


def before_writing(task: Message) -> list[Message]:
    """The task as it was if some of the files that it names did not exist, fewest first."""
    files = [each.name for each in task.attachments if ON_DISK in each.all_facts]
    groups = (group for size in range(_MOST_WRITTEN) for group in combinations(files, size + 1))
    return [task.less_described(group) for group in islice(groups, _MOST_FORMS)]


def spellings_of(folder: str) -> list[str]:
    """As it is, in a Python string, and with slashes. A root would match far more than itself."""
    forms = folder, folder.replace("\\", "\\\\"), folder.replace("\\", "/")
    return [*dict.fromkeys(forms)] if len(folder) > 3 else []


def change_texts(value: Any, change: Clean) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {str(name): change_texts(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [change_texts(item, change) for item in value]
    return value
