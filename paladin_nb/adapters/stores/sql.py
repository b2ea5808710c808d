"""Registries and conversations in SQLite and PostgreSQL, in tables that are made on first use."""

import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from paladin_nb.adapters.stores.connection import (
    VERSION,
    Address,
    check_deadline,
    check_version,
    key,
)

_TOOLS = sa.Table(
    "paladin_tools",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("armament", sa.Text, nullable=False),
)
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
_VERSIONS = sa.Table(
    "paladin_versions",
    sa.MetaData(),
    sa.Column("part", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)
_COLUMNS = _ENTRIES.c
_ALL_TOOLS = sa.select(_TOOLS.c.armament)
_DELETE_TOOL = _TOOLS.delete().where(_TOOLS.c.name == sa.bindparam("name"))
# The first half of the key of each PostgreSQL advisory lock of ours. It spells "PALA".
_LOCK_SPACE = 0x50414C41


class SqlTools:
    """Implements `Tools`."""

    def __init__(self, address: Address) -> None:
        self._database = _Database(address, "registry", _TOOLS)

    def put(self, tools: dict[str, str]) -> None:
        rows = [{"name": name, "armament": text} for name, text in tools.items()]
        with self._database.writing("tools") as connection:
            connection.execute(_DELETE_TOOL, [{"name": name} for name in tools])
            connection.execute(_TOOLS.insert(), rows)

    def take(self, name: str) -> list[str]:
        if self._database.is_absent:
            return []
        with self._database.writing("tools") as connection:
            found = list(connection.scalars(_ALL_TOOLS.where(_TOOLS.c.name == name)))
            connection.execute(_DELETE_TOOL, {"name": name})
        return found

    def find(self, name: str) -> list[str]:
        return self._database.read(_ALL_TOOLS.where(_TOOLS.c.name == name))

    def read(self) -> list[str]:
        return self._database.read(_ALL_TOOLS)


class SqlTurns:
    """Implements `Turns`."""

    def __init__(self, address: Address, conversation: str) -> None:
        self._database = _Database(address, "garrison", _ENTRIES)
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


class _Database:
    """One part of a store, kept in `table`. Each transaction checks the part's version."""

    def __init__(self, address: Address, part: str, table: sa.Table) -> None:
        self._address, self._part, self._table = address, part, table
        self._engine, self._writer = _shared(address, os.getpid())

    @property
    def is_absent(self) -> bool:
        """Whether connecting would create the file. A missing folder is left to be an error."""
        file = Path(self._address.database)
        return self._address.kind == "sqlite" and not file.exists() and file.parent.is_dir()

    def read(self, query: sa.Select[str]) -> list[str]:
        """The query's one column. It creates nothing, so it needs no right to write."""
        if self.is_absent:
            return []
        with self._engine.connect() as connection:
            return list(connection.scalars(query)) if self._is_set_up(connection) else []

    @contextmanager
    def writing(self, subject: str) -> Iterator[sa.Connection]:
        """A transaction that no other writer of `subject`, in any process, overlaps."""
        with self._transaction() as connection:
            if not self._is_set_up(connection):
                self._set_up(connection)
            self._lock(connection, f"{self._part}:{subject}")
            yield connection
            check_deadline()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        if self._address.kind == "sqlite":
            # SQLite's writers poll for the file, so this process sends one at a time.
            with self._writer, self._engine.begin() as connection:
                check_deadline()
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            return
        with self._engine.begin() as connection:
            # A client that goes silent must not hold its lock against everyone else.
            limit = str(math.ceil(self._address.timeout * 1000))
            names = ("statement_timeout", "idle_in_transaction_session_timeout")
            connection.execute(sa.select(*(sa.func.set_config(n, limit, True) for n in names)))
            yield connection

    def _lock(self, connection: sa.Connection, name: str) -> None:
        if self._address.kind == "postgresql":
            number = zlib.crc32(name.encode()) >> 1
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_SPACE, number)))

    def _is_set_up(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(_VERSIONS.name):
            return False
        query = sa.select(_VERSIONS.c.version).where(_VERSIONS.c.part == self._part)
        if (version := connection.scalar(query)) is not None:
            check_version(version, self._address)
        return version is not None

    def _set_up(self, connection: sa.Connection) -> None:
        self._lock(connection, "set-up")
        # Unlike a look in the catalogue, this sees a table that was made during the wait.
        connection.execute(sa.schema.CreateTable(_VERSIONS, if_not_exists=True))
        if not self._is_set_up(connection):
            self._table.create(connection, checkfirst=True)
            connection.execute(_VERSIONS.insert().values(part=self._part, version=VERSION))


@cache
def _shared(address: Address, process: int) -> tuple[sa.Engine, threading.Lock]:
    engine = _sqlite(address) if address.kind == "sqlite" else _postgresql(address)
    return engine, threading.Lock()


def _sqlite(address: Address) -> sa.Engine:
    # No file is held open between calls, and no write-ahead log is used: it fails on NFS.
    return sa.create_engine(
        sa.URL.create("sqlite", database=address.database),
        poolclass=sa.NullPool,
        connect_args={"timeout": address.timeout, "isolation_level": None},
    )


def _postgresql(address: Address) -> sa.Engine:
    seconds = math.ceil(address.timeout)
    # With these, the system gives up a connection that the network has lost, which frees its slot.
    patience = {
        "connect_timeout": str(seconds),
        "tcp_user_timeout": str(seconds * 1000),
        "keepalives_idle": "30",
    }
    url = sa.URL.create(
        "postgresql+psycopg",
        address.user,
        address.password,
        address.host,
        address.port,
        address.database or None,
        patience | dict(address.options),
    )
    # A class shares the server's connections, so an idle kernel keeps only one.
    return sa.create_engine(
        url,
        isolation_level="READ COMMITTED",
        pool_size=1,
        max_overflow=7,
        pool_timeout=address.timeout,
        pool_pre_ping=True,
        # A pooler in front of the server may not keep prepared statements.
        connect_args={"prepare_threshold": None},
    )
