"""Replays the commonest kind of row, one request and one answer, without starting a run."""

from paladin_nb.adapters.records.row_shelf import ReplyRecord, RowShelf
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.agent import Paladin
from paladin_nb.core.facts import agent_facts
from paladin_nb.core.ports import Agent
from paladin_nb.core.recording import Recording
from paladin_nb.core.scope import current_scope
from paladin_nb.core.typed import answer_type
from paladin_nb.runtime.mapping.columns import AnswerColumns
from paladin_nb.runtime.mapping.outcome import Outcome, Row
from paladin_nb.runtime.mapping.row import RowRecords
from paladin_nb.runtime.options import RunOptions
from paladin_nb.runtime.session import session
from paladin_nb.runtime.wiring import chosen_model


class Shortcut:
    """It gives what a run would, several times faster. Whatever is unusual it leaves to a run."""

    def __init__(
        self, agent: Paladin, columns: AnswerColumns, records: RowRecords, named_model: str | None
    ) -> None:
        self._agent, self._columns, self._records = agent, columns, records
        self._named_model = named_model
        self._type = None if agent.output is None else answer_type(agent.output)
        self._stable = records.recorder.log.matcher.stable
        schema = self._type.schema if self._type else None
        self._facts = self._stable(agent_facts(agent, (), schema))

    def replay(self, row: Row) -> Outcome | None:
        if (found := self._record(row)) is None:
            return None
        record, file = found
        reply = record.content.reply(Recording(file, record.recorded_at, replayed=True))
        text = reply.message.content
        if reply.message.calls or any(word in text for word in self._agent.stop_words):
            return None
        try:
            value = self._type.read(text)[0] if self._type else text
        except Exception:  # The type's validators may raise anything.
            return None
        outcome = Outcome(self._columns.cells(value), usage=reply.usage, replayed=True)
        outcome.count(reply)
        session.ledger.add(self._agent.name, reply)
        self._records.used.add(file)
        return outcome

    def _record(self, row: Row) -> tuple[ReplyRecord, str] | None:
        """The one that `Recorder.replay` would choose, and its file."""
        found = RowShelf(self._records.lines, row.key).replies()
        if not found:
            return None
        match, named = {"task": self._stable(row.prompt), "agent": self._facts}, self._named_model
        fitting = [(r, file) for r, file in found if r.match == match and named in (None, r.model)]
        return max(
            fitting, key=lambda f: (f[0].named == bool(named), f[0].recorded_at), default=None
        )


def open_shortcut(
    agent: Agent, columns: AnswerColumns, options: RunOptions, records: RowRecords | None
) -> Shortcut | None:
    """None if no row of this map can take it."""
    if records is None or (records.recorder.fresh and not records.recorder.strict):
        return None
    if not isinstance(agent, Paladin) or agent.tools or agent.handoffs or agent.max_loops.plans:
        return None
    model, named = chosen_model(agent, options, session.settings)
    # In a map that a tool started, each row is a part of that tool's run.
    if current_scope.get() or not getattr(model, "recorded", True):
        return None
    model_id = ":".join(map(str.strip, model.split(":", 1))) if isinstance(model, str) else None
    return Shortcut(agent, columns, records, mask(model_id or model.model_id) if named else None)
