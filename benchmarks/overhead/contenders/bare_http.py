"""The floor: a tool loop on `http.client`, with no checks, retries or types."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

from benchmarks.overhead.script import SYSTEM, TASK, Tool

_NUMBERS = {"a": {"type": "integer"}, "b": {"type": "integer"}}
_SCHEMA = {"type": "object", "properties": _NUMBERS, "required": [*_NUMBERS]}
_OPENING = ({"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK})


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        self._options, self._address = (url, model, tools), urlsplit(url)
        self._connection = HTTPConnection(self._address.netloc)
        self._tools = {tool.__name__: tool for tool in tools}
        functions = [
            {"name": name, "description": tool.__doc__, "parameters": _SCHEMA}
            for name, tool in self._tools.items()
        ]
        self._body = {
            "model": model,
            "tools": [{"type": "function", "function": each} for each in functions],
        }

    def _post(self, **fields: Any) -> HTTPResponse:
        body = json.dumps(self._body | fields).encode()
        self._connection.request("POST", f"{self._address.path}/chat/completions", body)
        return self._connection.getresponse()

    def run(self) -> str:
        messages: list[Any] = [*_OPENING]
        while True:
            messages.append(
                reply := json.load(self._post(messages=messages))["choices"][0]["message"]
            )
            if not reply["tool_calls"]:
                return reply["content"]
            for call in reply["tool_calls"]:
                tool = self._tools[call["function"]["name"]]
                result = tool(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def stream(self) -> str:
        lines = self._post(messages=_OPENING, stream=True)
        events = (json.loads(line[6:]) for line in lines if line.startswith(b"data: {"))
        return "".join(c["delta"].get("content", "") for event in events for c in event["choices"])

    def together(self, count: int) -> Callable[[], list[str]]:
        copies, pool = [Contender(*self._options) for _ in range(count)], ThreadPoolExecutor(count)
        return lambda: [*pool.map(Contender.run, copies)]
