"""Entries and tools that use every field. The version 1 stores hold these, so they never change."""

from datetime import UTC, datetime

import paladin_nb as pal

AWKWARD = "nul \0, lone \ud800, line\r\nend, 'quote\" \\ %s :x ? é 🐧"
_IMAGE = {"media_type": "image/png", "data": "iVBORw0KGgo="}
_TIME = datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)
_MESSAGES = [
    pal.Message(
        role="user",
        content=AWKWARD,
        facts={AWKWARD: [1, 1.0, 2**70, True, None, float("inf")]},
        images=(_IMAGE,),
        attachments=({"name": "frame", "text": "3 rows", "facts": {"rows": 3}, "image": _IMAGE},),
    ),
    pal.Message(
        role="assistant",
        calls=(pal.ToolCall(id="call_1", name="lookup", arguments='{"city": "Oslo"'),),
        reasoning="Look it up.",
        opaque={"provider": "anthropic", "data": [{"signature": "c2ln", "z": 0, "a": 1}]},
    ),
    pal.Message(role="tool", content="No.", call_id="call_1", tool_name="lookup", failed=True),
    pal.Message(role="assistant", content="It cannot be found."),
]
ENTRIES = [
    pal.GarrisonEntry(message=message, turn_id=turn_id, created_at=_TIME)
    for turn_id, messages in [("ada/second:0", _MESSAGES), (AWKWARD, _MESSAGES[::3])]
    for message in messages
]
TOOLS = [
    pal.Armament(
        name="get_time",
        description="The time in a zone.",
        parameters={"type": "object", "properties": {"zone": {}, "at": {}}, "required": ["zone"]},
        source="mcp:clock",
        origin={"command": ["mcp-server-time"], "tool": "get_time"},
    ),
    pal.Armament(name=AWKWARD, description=AWKWARD, required_params=["city"], source="function"),
]
