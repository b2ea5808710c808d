"""How records of version 1 are matched. None is written any more, and nothing here may change.

That rule knows none of the facts under `MORE`. A run follows such records from its first request
for as long as they match, each naming the key of the one before.

Such a record has no `digest` field, so only the digest in its file's name shows an edit. A map's
rows have no such name, so an edit of one is not noticed.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from paladin_nb.adapters.records import matching
from paladin_nb.adapters.records.matching import Match, Matcher
from paladin_nb.adapters.records.record import Record, digest
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message, first_facts
from paladin_nb.core.tools import REFUSED

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
_TIMING = re.compile(r"^(CPU times: |Wall time: |Compiler : |Parser   : )[^\n]*+", re.M)


def opening(matcher: Matcher, request: LlmRequest, lane: Sequence[str]) -> Match:
    agent = stable(matcher, dict(request.facts))
    return matching.opening(request, lane, agent, partial(_message, matcher))


def sequel(matcher: Matcher, before: Record, messages: Sequence[Message]) -> Match:
    """`messages` are the reply that is recorded in `before`, and what followed it."""
    reply, *rest = (_message(matcher, each) for each in messages)
    return {"after": before.key, "said": digest(reply), "results": rest}


def stable(matcher: Matcher, value: Any) -> Any:
    return matcher.stable(value, _clean)


def task_facts(raw: Any) -> Any:
    """A task that we wrote holds the task that it came from."""
    if isinstance(raw, dict) and "task" in raw:
        return first_facts(raw) | {"task": task_facts(raw["task"])}
    return raw


def was_refused(records: Sequence[Record], before: Record, number: int) -> bool:
    """Whether call `number`, from 1, was refused. Only the reply that followed it tells."""
    names = (before.key, before.digest)
    sequels = [r for r in records if r.kind == "reply" and r.match.get("after") in names]
    latest = max(sequels, key=lambda record: record.recorded_at, default=None)
    results = latest.match["results"][number - 1 : number] if latest else []
    return any(each.get("result") == {"raised": REFUSED} for each in results)


def _message(matcher: Matcher, message: Message) -> Any:
    facts: Match = {"task": task_facts(message.raw)}
    described = {each.name: first_facts(each.facts) for each in message.attachments}
    if message.role == "assistant":
        calls = [[call.name, call.parsed_or_empty()] for call in message.calls]
        facts = {"text": message.content, "calls": calls}
    elif message.role == "tool":
        facts = {"tool": message.tool_name, "result": first_facts(message.raw)}
    elif variables := {name: first for name, first in described.items() if first}:
        facts["variables"] = variables
    return stable(matcher, facts)


def _clean(text: str) -> str:
    text = _TIMING.sub("<time>", text) if "CPU times: " in text else text
    return _ADDRESS.sub("", text) if " at 0x" in text else text
