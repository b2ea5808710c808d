"""A tool registry in SQLite or PostgreSQL: one row for each tool."""

import sqlalchemy as sa

from paladin_nb.adapters.storage.address import Address
from paladin_nb.adapters.storage.sql import Database

_TOOLS = sa.Table(
    "paladin_tools",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("armament", sa.Text, nullable=False),
)
_ALL = sa.select(_TOOLS.c.armament)
_DELETE = _TOOLS.delete().where(_TOOLS.c.name == sa.bindparam("name"))


class SqlTools:
    """Implements `Tools`."""

    def __init__(self, address: Address) -> None:
        self._database = Database(address, "registry", _TOOLS)

    def put(self, tools: dict[str, str]) -> None:
        rows = [{"name": name, "armament": text} for name, text in tools.items()]
        with self._database.writing("tools") as connection:
            connection.execute(_DELETE, [{"name": name} for name in tools])
            connection.execute(_TOOLS.insert(), rows)

    def take(self, name: str) -> list[str]:
        if self._database.is_absent:
            return []
        with self._database.writing("tools") as connection:
            found = list(connection.scalars(_ALL.where(_TOOLS.c.name == name)))
            connection.execute(_DELETE, {"name": name})
        return found

    def find(self, name: str) -> list[str]:
        return self._database.read(_ALL.where(_TOOLS.c.name == name))

    def read(self) -> list[str]:
        return self._database.read(_ALL)
