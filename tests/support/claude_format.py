"""Anthropic's Messages format, from the server's side."""

import json
import re

from tests.support.chat_format import LEGAL_NAME


def check(body):
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles do not alternate"
    assert json.dumps(body).count('"cache_control"') <= 4, "too many cache marks"
    names = [tool["name"] for tool in body.get("tools", [])]
    waiting, seen = [], []
    for message in messages:
        blocks = message["content"]
        assert blocks, "a message is empty"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        assert answered == leading == waiting, "results do not follow their calls"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        names += [block["name"] for block in blocks if block["type"] == "tool_use"]
        seen += waiting
        for block in blocks:
            if block["type"] == "thinking":
                assert block["signature"] == f"signed {block['thinking']}", "thinking was changed"
    assert len(set(seen)) == len(seen), "call ids repeat"
    assert all(re.fullmatch(r"[\w-]+", call_id) for call_id in seen), "illegal call id"
    assert all(map(LEGAL_NAME.fullmatch, names)), f"illegal tool name in {names}"


def events(say, body, number):
    blocks = []
    if say.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": p} for p in say.pieces(say.reasoning)]
        deltas.append({"type": "signature_delta", "signature": f"signed {say.reasoning}"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in say.pieces(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(say.calls):
        start = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in say.pieces(arguments)]
        blocks.append(({**start, "caller": {"type": "direct"}}, deltas))
    found = [_start(say, body)]
    for index, (start, deltas) in enumerate(blocks):
        found.append({"type": "content_block_start", "index": index, "content_block": start})
        found += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        found.append({"type": "content_block_stop", "index": index})
    return found, _ending(say)


def _start(say, body):
    prompt = say.usage[0] - say.cached if say.usage else 0
    usage = {"input_tokens": prompt, "cache_read_input_tokens": say.cached, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    return {"type": "message_start", "message": {**message, "content": [], "usage": usage}}


def _ending(say):
    stop = {"length": "max_tokens"}.get(say.finish, say.finish)
    delta = {"stop_reason": stop or ("tool_use" if say.calls else "end_turn")}
    if stop == "refusal":
        delta["stop_details"] = {"type": "refusal", "explanation": "That is not allowed."}
    usage = {"output_tokens": say.usage[1] if say.usage else 0, "input_tokens": None}
    return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]
