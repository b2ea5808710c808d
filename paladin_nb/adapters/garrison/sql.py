"""A conversation in SQLite or PostgreSQL: one row for each entry."""

import sqlalchemy as sa

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.storage.encoding import key
from paladin_nb.adapters.storage.sql import Database

_ENTRIES = sa.Table(
    "paladin_entries",
    sa.MetaData(),
    sa.Column("conversation", sa.Text, primary_key=True),
    # The turn's place in the conversation, and the entry's in the turn.
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("turn", sa.Text, nullable=False),
    sa.Column("entry", sa.Text, nullable=False),
    sa.Index("paladin_entries_by_turn", "conversation", "turn"),
)
_COLUMNS = _ENTRIES.c


class SqlTurns:
    """Implements `Turns`."""

    def __init__(self, address: Address, conversation: str) -> None:
        self._database = Database(address, "garrison", _ENTRIES)
        self._name = key(conversation)
        self._ours = _COLUMNS.conversation == self._name

    def append(self, turn: str, entry: str) -> None:
        with self._database.writing(self._name) as connection:
            place, length = self._locate(connection, turn)
            self._insert(connection, turn, place, {length: entry})

    def replace(self, turn: str, entries: list[str]) -> None:
        if not entries and self._database.is_absent:
            return
        with self._database.writing(self._name) as connection:
            place, _ = self._locate(connection, turn)
            connection.execute(_ENTRIES.delete().where(self._ours, _COLUMNS.place == place))
            if entries:
                self._insert(connection, turn, place, dict(enumerate(entries)))

    def read(self) -> list[str]:
        query = sa.select(_COLUMNS.entry).where(self._ours)
        return self._database.read(query.order_by(_COLUMNS.place, _COLUMNS.number))

    def clear(self) -> None:
        if self._database.is_absent:
            return
        with self._database.writing(self._name) as connection:
            connection.execute(_ENTRIES.delete().where(self._ours))

    def _locate(self, connection: sa.Connection, turn: str) -> tuple[int, int]:
        """A turn's place and its next entry's number. A new turn's place is after the last."""
        ends = sa.select(sa.func.max(_COLUMNS.place), sa.func.max(_COLUMNS.number))
        place, number = connection.execute(ends.where(self._ours, _COLUMNS.turn == turn)).one()
        if place is not None:
            return place, number + 1
        final = connection.scalar(sa.select(sa.func.max(_COLUMNS.place)).where(self._ours))
        return (final or 0) + 1, 0

    def _insert(
        self, connection: sa.Connection, turn: str, place: int, entries: dict[int, str]
    ) -> None:
        shared = {"conversation": self._name, "place": place, "turn": turn}
        rows = [{**shared, "number": number, "entry": entry} for number, entry in entries.items()]
        connection.execute(_ENTRIES.insert(), rows)
