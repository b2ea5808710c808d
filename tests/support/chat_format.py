"""The Chat Completions format, from the server's side."""

import json
import re

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check(body):
    names = [tool["function"]["name"] for tool in body.get("tools", [])]
    assert len(set(names)) == len(names), "tool names repeat"
    assert body.get("tools") != [], "tools is empty"
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result answers no call"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "a call has no result"
        assert message["content"] or message.get("tool_calls"), "a message is empty"
        for call in message.get("tool_calls", []):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            assert call["id"] not in waiting, "call ids repeat"
            waiting.append(call["id"])
            names.append(call["function"]["name"])
    assert not waiting, "a call has no result"
    assert all(map(LEGAL_NAME.fullmatch, names)), f"illegal tool name in {names}"


def chunk(delta=None, finish=None, **more):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    head = {"id": "chat-1", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    return {**head, "choices": choices, **more}


def events(say, body, number):
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in say.pieces(say.reasoning)]
    deltas += [{"content": piece} for piece in say.pieces(say.text)]
    for index, (name, arguments) in enumerate(say.calls):
        opening = {"id": f"call_{number}_{index}", "type": "function", "function": {"name": name}}
        parts = [opening, *({"function": {"arguments": each}} for each in say.pieces(arguments))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    return [chunk(delta) for delta in deltas], _ending(say, body)


def _ending(say, body):
    finish = {"refusal": "content_filter"}.get(say.finish, say.finish)
    ending = [chunk(finish=finish or ("tool_calls" if say.calls else "stop"))]
    if say.usage and body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": say.usage[0],
            "completion_tokens": say.usage[1],
            "total_tokens": sum(say.usage),
            "prompt_tokens_details": {"cached_tokens": say.cached},
        }
        ending.append(chunk(choices=[], usage=usage))
    return [*ending, b"data: [DONE]\n\n"]
