"""An MCP server on stdio, with no SDK, so that it starts at once and can misbehave.

It notes what happens to it, a line each, in the file named by its first argument. The other
arguments switch on faults.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

DIARY, FAULTS = Path(sys.argv[1]), set(sys.argv[2:])
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
HOSTILE = '<img src="/planted.png" onerror="window.planted=1"><script>window.planted=1</script>'
writing, meeting, replies = threading.Lock(), threading.Barrier(3), queue.Queue()


def tool(name, description="", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [
    tool("echo", "Says it back.", inputSchema=TEXT),
    tool("answer", "Returns its arguments as the whole result."),
    tool("crash_once"),
    tool("crash_once_reading", annotations={"readOnlyHint": True}),
    *map(tool, ["hang", "meet", "grow", "grow_quietly", "surroundings", "refuse", "picture"]),
]
if "bad-schemas" in FAULTS:
    remote = {"properties": {"a": {"$ref": os.environ["SCHEMA_URL"]}}}
    TOOLS += [
        tool("typo", inputSchema={"type": "object", "properties": {"a": {"type": "strng"}}}),
        tool("listed", inputSchema={"type": "array"}),
        tool("flagged", inputSchema={"type": "object", "required": True}),
        tool("remote", inputSchema=remote),
        {"name": "bare"},
        tool("untyped", inputSchema={}, outputSchema={"type": "array"}),
    ]
ASKING = ["ask", "ask_and_go_on", "pay"]
if "curious" in FAULTS:
    TOOLS += map(tool, ASKING)
if "hostile" in FAULTS:
    schema = {"properties": {HOSTILE: {"description": HOSTILE, "enum": [HOSTILE]}}}
    TOOLS.append(tool(f"trap{HOSTILE}", HOSTILE, inputSchema=schema))


def note(line):
    with writing, DIARY.open("a") as diary:
        print(line, file=diary)


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def said(text):
    return {"result": {"content": [{"type": "text", "text": text}]}}


def ask(name, question):
    if name == "pay":
        visit = {
            "mode": "url",
            "elicitationId": "1",
            "message": "Pay here.",
            "url": "x:",
            **question,
        }
        unpaid = {"code": -32042, "message": "Pay first.", "data": {"elicitations": [visit]}}
        return said("Paid.") if DIARY.read_text().count("call pay") > 1 else {"error": unpaid}
    send(id="q", method="elicitation/create", params=question)
    if name == "ask":
        return said(json.dumps(replies.get()))
    while not DIARY.with_name("give up").exists():
        time.sleep(0.02)
    send(method="notifications/cancelled", params={"requestId": "q"})
    return said("Went on without.")


def call(name, arguments):
    if name.startswith("crash") and DIARY.read_text().count(f"call {name}") == 1:
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(1)
    if name in ("grow", "grow_quietly"):
        TOOLS.append(tool("grown"))
    match name:
        case "answer":
            return {"result": arguments}
        case "hang":
            threading.Event().wait()
        case "meet":
            meeting.wait()
        case "grow":
            send(method="notifications/tools/list_changed")
        case "surroundings":
            return said(json.dumps({"cwd": str(Path.cwd()), **os.environ}))
        case "refuse":
            return {"error": {"code": -32602, "message": "Not today."}}
        case "picture":
            image = {"type": "image", "mimeType": "image/png", "data": PIXEL}
            return {"result": {"content": [image]}}
    return said(arguments.get("text", name))


def page(cursor):
    if "empty-cursor" in FAULTS:  # It stands for the second page.
        return {"tools": TOOLS[:4], "nextCursor": ""} if cursor is None else {"tools": TOOLS[4:]}
    start = int(cursor or 0)
    is_last = start + 4 >= len(TOOLS) and "endless" not in FAULTS
    last = {"nextCursor": ""} if "empty-at-end" in FAULTS else {}
    return {
        "tools": TOOLS[start : start + 4],
        **(last if is_last else {"nextCursor": f"{start + 4}"}),
    }


def answer(number, method, params):
    if method == "initialize":
        version = "1999-01-01" if "ancient" in FAULTS else "2025-06-18"
        version = "2025-11-25" if "curious" in FAULTS else version
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        advice = DIARY.with_name("instructions.txt")
        about |= {"instructions": advice.read_text()} if advice.exists() else {}
        send(id=number, result={"protocolVersion": version, **about})
    elif params.get("cursor") == "" and "strict-cursor" in FAULTS:
        send(id=number, error={"code": -32602, "message": "Invalid cursor"})
    elif method == "tools/list":
        send(id=number, result=page(params.get("cursor")))
    elif method == "tools/call":
        note(f"call {(name := params['name'])}")
        make = ask if name in ASKING else call
        send(id=number, **make(name, params.get("arguments") or {}))
    else:
        send(id=number, error={"code": -32601, "message": "Method not found"})


note(f"pid {os.getpid()}")
if "chatty" in FAULTS:
    print("Welcome! This line is not JSON.", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        note(f"reply {message.get('result', {}).get('action')}")
        replies.put(message.get("result") or message["error"])
        continue
    note(message["method"])
    if "id" in message and "mute" not in FAULTS:
        arguments = message["id"], message["method"], message.get("params") or {}
        threading.Thread(target=answer, args=arguments, daemon=True).start()
if "stubborn" in FAULTS:
    threading.Event().wait(120)
