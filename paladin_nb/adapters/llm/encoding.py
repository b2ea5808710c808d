"""A request's body as bytes. What the last request also held is not encoded again."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic_core import PydanticSerializationError, to_json


class EncodedList(list[Any]):
    """A list that carries the JSON of its items. Neither it nor they may be changed."""

    data = b""

    def followed_by(self, items: Sequence[Any]) -> Self:
        longer = type(self)([*self, *items])
        longer.data = b",".join(filter(None, (self.data, _json(items)[1:-1])))
        return longer


def encoded(body: Mapping[str, Any]) -> bytes:
    fields = (
        b"%s:[%s]" % (_json(name), value.data)
        if isinstance(value, EncodedList)
        else b"%s:%s" % (_json(name), _json(value))
        for name, value in body.items()
    )
    return b"{%s}" % b",".join(fields)


def _json(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:  # A lone surrogate, as in an undecodable file name.
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")
