"""A scripted Chat Completions server. Run as a module, it prints its address and serves."""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from benchmarks.overhead.processes import REPOSITORY
from benchmarks.overhead.script import Script

_USAGE = {"prompt_tokens": 60, "completion_tokens": 6, "total_tokens": 66}
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\n%s\r\n\r\n"


@contextmanager
def running() -> Iterator[str]:
    """The base URL of a server in another process."""
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().decode().strip()
        finally:
            process.kill()


def _reply(script: Script, done: int, ends_in_call: bool) -> tuple[list[str], list[Any]]:
    """The pieces of text, and the calls."""
    if done < script.calls:
        return [], [_call(done, "add_0", {"a": done, "b": 1})]
    if ends_in_call:
        return script.pieces, [_call(done, "final_answer", {"answer": "".join(script.pieces)})]
    return script.pieces, []


def _call(number: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"index": 0, "id": f"call_{number}", "type": "function", "function": function}


def _json(kind: str, script: Script, done: int, **fields: Any) -> bytes:
    head = {"id": f"reply-{done}", "object": kind, "created": 1, "model": script.name}
    return json.dumps(head | fields).encode()


@cache
def _whole(script: Script, done: int, ends_in_call: bool) -> list[bytes]:
    pieces, calls = _reply(script, done, ends_in_call)
    message = {"role": "assistant", "content": "".join(pieces) or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    body = _json("chat.completion", script, done, choices=[choice], usage=_USAGE)
    return [_HEAD % (b"application/json", b"content-length: %d" % len(body)) + body]


@cache
def _streamed(script: Script, done: int, ends_in_call: bool) -> list[bytes]:
    pieces, calls = _reply(script, done, ends_in_call)
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in pieces] + [{"tool_calls": [c]} for c in calls]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"})
    kind = "chat.completion.chunk"
    events = [_json(kind, script, done, choices=[choice]) for choice in choices]
    events += [_json(kind, script, done, choices=[], usage=_USAGE), b"[DONE]"]
    lines = [b"data: %s\n\n" % event for event in events]
    parts = [_HEAD % (b"text/event-stream", b"transfer-encoding: chunked")]
    parts += [b"%x\r\n%s\r\n" % (len(line), line) for line in [*lines, b""]]
    return parts if script.gap_ms else [b"".join(parts)]


async def _answer(body: bytes, writer: asyncio.StreamWriter) -> None:
    request, loop = json.loads(body), asyncio.get_running_loop()
    script = Script.named(request["model"])
    # Only a library that ran each call, and sent back the whole history, gets to the answer.
    done = len(set(re.findall(rb"sum=(\d+);", body)))
    # smolagents ends a run only through this tool.
    ends_in_call = any(t["function"]["name"] == "final_answer" for t in request.get("tools", ()))
    parts = (_streamed if request.get("stream") else _whole)(script, done, ends_in_call)
    start = loop.time() + script.wait_ms / 1000
    for number, part in enumerate(parts):
        await asyncio.sleep(start + number * script.gap_ms / 1000 - loop.time())
        writer.write(part)
        await writer.drain()


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while length := re.search(
            rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")
        ):
            await _answer(await reader.readexactly(int(length[1])), writer)
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def _serve() -> None:
    server = await asyncio.start_server(_converse, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
