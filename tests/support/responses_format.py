"""OpenAI's Responses format, from the server's side."""

import json

from tests.support.chat_format import LEGAL_NAME


def check(body):
    assert body["store"] is False, "the response would be stored"
    names = [tool["name"] for tool in body.get("tools", [])]
    waiting, seen = set(), set()
    for item in body["input"]:
        if item["type"] == "function_call":
            assert item["call_id"] not in seen, "call ids repeat"
            assert isinstance(json.loads(item["arguments"]), dict)
            seen.add(item["call_id"])
            waiting.add(item["call_id"])
            names.append(item["name"])
        elif item["type"] == "function_call_output":
            waiting.remove(item["call_id"])
        elif item["type"] == "reasoning":
            assert item["encrypted_content"] == f"sealed {item['id']}", "reasoning was changed"
        else:
            assert item["role"] == "assistant" or not waiting, "a call has no result"
    assert not waiting, "a call has no result"
    assert all(map(LEGAL_NAME.fullmatch, names)), f"illegal tool name in {names}"
    _check_reasoning_is_back(body["input"])
    if body.get("text", {}).get("format", {}).get("strict"):
        _check_strict(body["text"]["format"]["schema"])


def _check_reasoning_is_back(items):
    ids = [item.get("id", "") for item in items]
    for position, item_id in enumerate(ids):
        if "_after_" in item_id:
            assert item_id.partition("_after_")[2] in ids[:position], "reasoning is missing"


def _check_strict(node):
    if isinstance(node, dict):
        assert "$ref" not in node or len(node) == 1, "$ref has siblings"
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert node["required"] == list(node["properties"])
        node = list(node.values())
    for part in node if isinstance(node, list) else ():
        _check_strict(part)


def events(say, body, number):
    parts = []
    suffix = f"_after_rs_{number}" if say.reasoning else ""
    if say.reasoning:
        parts.append(_reasoning(say, f"rs_{number}"))
    if say.text or say.finish == "refusal":
        parts.append(_message(say, f"msg_{number}{suffix}"))
    for index, call in enumerate(say.calls):
        parts.append(_call(say, f"{number}_{index}", suffix, *call))
    found = [{"type": "response.created", "response": _response(body, "in_progress", [])}]
    for index, (added, deltas, done) in enumerate(parts):
        found.append({"type": "response.output_item.added", "output_index": index, "item": added})
        found += [{**delta, "output_index": index, "item_id": done["id"]} for delta in deltas]
        found.append({"type": "response.output_item.done", "output_index": index, "item": done})
    found.append(_ending(say, body, [done for _, _, done in parts]))
    found = [{**event, "sequence_number": position} for position, event in enumerate(found)]
    return found[:-1], found[-1:]


def _reasoning(say, item_id):
    item = {"type": "reasoning", "id": item_id, "summary": [], "encrypted_content": "unfinished"}
    delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
    done = {
        "summary": [{"type": "summary_text", "text": say.reasoning}],
        "encrypted_content": f"sealed {item_id}",
    }
    return item, [{**delta, "delta": piece} for piece in say.pieces(say.reasoning)], item | done


def _message(say, item_id):
    item = {"type": "message", "id": item_id, "role": "assistant", "status": "in_progress"}
    item |= {"content": [], "phase": "commentary" if say.calls else "final_answer"}
    delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    content = [{"type": "output_text", "text": "".join(say.text), "annotations": []}]
    if say.finish == "refusal":
        content.append({"type": "refusal", "refusal": "That is not allowed."})
    deltas = [{**delta, "delta": piece} for piece in say.pieces(say.text)]
    return item, deltas, item | {"status": "completed", "content": content}


def _call(say, number, suffix, name, arguments):
    item = {"type": "function_call", "id": f"fc_{number}{suffix}", "call_id": f"call_{number}"}
    item |= {"name": name, "arguments": ""}
    pieces = say.pieces(arguments)
    deltas = [{"type": "response.function_call_arguments.delta", "delta": p} for p in pieces]
    return item, deltas, item | {"arguments": "".join(pieces), "status": "completed"}


def _response(body, status, output):
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": status,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _ending(say, body, output):
    status = "incomplete" if say.finish == "length" else "completed"
    response = _response(body, status, output)
    if say.finish == "length":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if say.usage:
        response["usage"] = {
            "input_tokens": say.usage[0],
            "output_tokens": say.usage[1],
            "total_tokens": sum(say.usage),
            "input_tokens_details": {"cached_tokens": say.cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    return {"type": f"response.{status}", "response": response}
