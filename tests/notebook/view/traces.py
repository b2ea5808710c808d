"""Traces made by hand, for tests of rendering."""

import itertools
import json
from html.parser import HTMLParser
from uuid import uuid4

from paladin_nb.core import events
from paladin_nb.core.llm import Reply, Usage
from paladin_nb.core.messages import Message, ToolCall, user_message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import ArmamentResult
from paladin_nb.core.trace import Trace
from paladin_nb.notebook.view import result_bundle

_ids = itertools.count(1)


class Run:
    """Emits the events of one run, as the loop would."""

    def __init__(self, name="analyst", task="Which?", parent=None, label="", call=None):
        self.id, self.trace = next(_ids), parent.trace if parent else Trace()
        self._last = user_message(task)
        self.emit(events.RunStarted, name, self._last, parent and parent.id, label, call or "")

    def emit(self, kind, *fields, **named):
        self.trace.add(kind(self.id, *fields, **named))
        return self

    def ask(self, correction=None, model="asked-model"):
        message = user_message(correction) if correction else self._last
        return self.emit(events.Asked, model, "Be careful.", ("python", "lookup"), 3, message)

    def stream(self, delta):
        return self.emit(events.Streamed, delta)

    def reply(self, text="", calls=(), reasoning="", usage=None, model="small", **more):
        message = Message(role="assistant", content=text, calls=tuple(calls), reasoning=reasoning)
        self._last = Message(role="tool")
        return self.emit(events.Replied, Reply(message, usage or Usage(10, 5), model, **more))

    def call(self, name, arguments, **reply):
        """Asks, and gets one call back. Returns its id."""
        self.pending = ToolCall(id=uuid4().hex, name=name, arguments=json.dumps(arguments))
        self.ask().reply(calls=[self.pending], **reply)
        return self.pending.id

    def result(self, sent="sent text", **fields):
        result = ArmamentResult(call_id=uuid4(), success="error" not in fields, **fields)
        return self.emit(events.ToolEnded, self.pending, result, sent)

    def end(self, cancelled=False, **fields):
        return self.emit(events.RunEnded, PaladinResult(**fields), cancelled)

    def answer(self, text, **reply):
        return self.ask().reply(text, **reply).end(output=text)

    @property
    def html(self):
        return result_bundle(self.trace)[0]["text/html"]

    @property
    def plain(self):
        return result_bundle(self.trace)[0]["text/plain"]


class Parsed(HTMLParser):
    """The `text` that a page shows, and its `tags` as (name, attributes)."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag != "style" or not self.cdata_elem:
            self.text += data
