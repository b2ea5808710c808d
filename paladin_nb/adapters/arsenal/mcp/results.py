"""A server's answer to a call, as an `ArmamentResult`."""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING, Any
from uuid import UUID

from paladin_nb.core.messages import Image
from paladin_nb.core.tools import ArmamentResult

if TYPE_CHECKING:
    from mcp.types import CallToolResult

# Not SVG, which can hold a script, nor whatever else a server calls an image.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def result_of(call_id: UUID, answer: CallToolResult) -> ArmamentResult:
    parts = [_part(block) for block in answer.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    images = tuple(part for part in parts if isinstance(part, Image))
    data = answer.structured_content
    if answer.is_error:
        error = text or json.dumps(data or "The server gave no reason.").strip('"')
        return ArmamentResult(call_id=call_id, success=False, error=error, images=images)
    if data is None:
        return ArmamentResult(call_id=call_id, success=True, output=text or None, images=images)
    # Servers wrap a value that is not an object, and repeat their data as text for older clients.
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    forms = [data, value, *(value if isinstance(value, list) else ())]
    said = [part for part in parts if isinstance(part, str) and not _repeats(part, forms)]
    return ArmamentResult(
        call_id=call_id, success=True, output=value, printed="\n".join(said), images=images
    )


def _repeats(text: str, forms: list[Any]) -> bool:
    try:
        return text in forms or json.loads(text) in forms
    except (ValueError, RecursionError):
        return False


def _part(block: Any) -> str | Image:
    match block.type:
        case "text":
            return str(block.text)
        case "resource_link":
            return " ".join(filter(None, [f"[{block.name}: {block.uri}]", block.description]))
        case "resource" if hasattr(block.resource, "text"):
            return f"[{block.resource.uri}]\n{block.resource.text}"
        case "resource":
            return _binary(block.resource.blob, block.resource.mime_type, str(block.resource.uri))
    return _binary(block.data, block.mime_type, block.type)


def _binary(encoded: str, media_type: str | None, label: str) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{label}: unreadable data]"
    if media_type in _PICTURES:
        return Image(media_type=media_type, data=base64.b64encode(data).decode())
    if media_type and media_type.startswith("text/"):
        return f"[{label}]\n{data.decode(errors='replace')}"
    return f"[{label}: {len(data):,} bytes of {media_type or 'data'}, not shown]"
