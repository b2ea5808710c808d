"""Entries and tools that use every field. The version 1 stores hold these, so they never change."""

from datetime import UTC, datetime

from paladin_nb.core.armaments import Armament
from paladin_nb.core.memory import GarrisonEntry
from paladin_nb.core.messages import Attachment, Image, Message, ProviderState, ToolCall

AWKWARD = "nul \0, lone \ud800, line\r\nend, 'quote\" \\ %s :x ? é 🐧"
_IMAGE = Image(media_type="image/png", data="iVBORw0KGgo=")
_TIME = datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)
_MESSAGES = [
    Message(
        role="user",
        content=AWKWARD,
        facts={AWKWARD: [1, 1.0, 2**70, True, None, float("inf")]},
        images=(_IMAGE,),
        attachments=(Attachment(name="frame", text="3 rows", facts={"rows": 3}, image=_IMAGE),),
    ),
    Message(
        role="assistant",
        calls=(ToolCall(id="call_1", name="lookup", arguments='{"city": "Oslo"'),),
        reasoning="Look it up.",
        opaque=ProviderState(provider="anthropic", data=[{"signature": "c2ln", "z": 0, "a": 1}]),
    ),
    Message(role="tool", content="No.", call_id="call_1", tool_name="lookup", failed=True),
    Message(role="assistant", content="It cannot be found."),
]
ENTRIES = [
    GarrisonEntry(message=message, turn_id=turn_id, created_at=_TIME)
    for turn_id, messages in [("ada/second:0", _MESSAGES), (AWKWARD, _MESSAGES[::3])]
    for message in messages
]
TOOLS = [
    Armament(
        name="get_time",
        description="The time in a zone.",
        parameters={"type": "object", "properties": {"zone": {}, "at": {}}, "required": ["zone"]},
        source="mcp:clock",
        origin={"command": ["mcp-server-time"], "tool": "get_time"},
    ),
    Armament(name=AWKWARD, description=AWKWARD, required_params=["city"], source="function"),
]
