"""Facts about a database's tables, from its catalogue. The connection is left as it was found."""

import sys
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paladin_nb.adapters.variables import MAX_COLUMNS, is_from

_MAX_NAMED = 300
_MAX_DETAILED = 100
_SYSTEM_SCHEMAS = {"information_schema", "performance_schema", "mysql", "sys"}
_DUCKDB_COLUMNS = """
    SELECT database_name, schema_name, table_name,
        table_oid IN (SELECT view_oid FROM duckdb_views()),
        -- An enum's type spells out its values.
        list([column_name, regexp_replace(data_type, 'ENUM[(].*[)]', 'ENUM')] ORDER BY column_index)
    FROM duckdb_columns() WHERE NOT internal GROUP BY ALL ORDER BY 1, 2, 3
"""


class _Table(NamedTuple):
    """`schema` is empty where the name alone finds it. `columns` gives each name and type."""

    schema: str
    name: str
    is_view: bool
    columns: Callable[[], Iterable[Any]]


def database_facts(value: Any) -> dict[str, Any] | None:
    """Its "tables" and their "count", or else its "state". None if it is not a connection."""
    if is_from(value, "sqlite3", "Connection"):
        return {"kind": "sqlite3 connection", **_sqlite(value)}
    if is_from(value, "duckdb", "DuckDBPyConnection"):
        return {"kind": "DuckDB connection", **_duckdb(value)}
    if is_from(value, "sqlite3", "Cursor"):
        return {"kind": "sqlite3 cursor", "by": ".connection", **_sqlite(value.connection)}
    if is_from(value, "sqlalchemy.orm", "Session") and (facts := database_facts(value.bind)):
        return {**facts, "kind": f"session on a {facts['kind']}", "by": ".connection()"}
    if is_from(value, "sqlalchemy.engine", "Engine"):
        return {"kind": f"SQLAlchemy engine for {value.dialect.name}", **_engine(value)}
    if is_from(value, "sqlalchemy.engine", "Connection"):
        return {"kind": f"SQLAlchemy connection to {value.dialect.name}", **_connection(value)}
    return None


def _listing(tables: list[_Table]) -> dict[str, Any]:
    ordered = sorted(tables, key=lambda table: table[:2])[:_MAX_NAMED]
    listed = [_entry(table, number < _MAX_DETAILED) for number, table in enumerate(ordered)]
    return {"tables": listed, "count": len(tables)}


def _entry(table: _Table, is_detailed: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": ".".join(filter(None, [table.schema, _name(table.name)]))}
    if table.is_view:
        entry["is_view"] = True
    if not is_detailed:
        return entry
    try:
        columns = [[_name(name), kind] for name, kind in table.columns()]
    except Exception:  # Such as a view of a table that was dropped. The others are still of use.
        return {**entry, "is_broken": True}
    return {**entry, "columns": columns[:MAX_COLUMNS], "width": len(columns)}


def _name(name: str) -> str:
    return name if name.isidentifier() else _quoted(name)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _sqlite(connection: Any) -> dict[str, Any]:
    sqlite3 = sys.modules["sqlite3"]
    try:
        connection.total_changes  # noqa: B018
    except sqlite3.ProgrammingError:
        return {"state": "closed"}

    def rows(query: str, *parameters: str) -> list[list[Any]]:
        # A plain cursor, so that the user's factories do not shape the rows.
        with closing(sqlite3.Cursor(connection)) as cursor:
            found = cursor.execute(query, parameters).fetchall()
        return [[each.decode() if isinstance(each, bytes) else each for each in r] for r in found]

    columns = "SELECT name, type FROM pragma_table_xinfo(?, ?) WHERE hidden != 1"
    tables = [
        _Table(
            "" if schema == "main" else _name(schema),
            name,
            kind == "view",
            partial(rows, columns, name, schema),
        )
        for _, schema, _ in rows("PRAGMA database_list")
        for name, kind in rows(f"SELECT name, type FROM {_quoted(schema)}.sqlite_master")
        if kind in ("table", "view") and not name.startswith("sqlite_")
    ]
    return _listing(tables)


def _duckdb(connection: Any) -> dict[str, Any]:
    """Only the connection itself sees its temporary tables, but it may hold an unread result.

    DuckDB 2 then refuses a query. DuckDB 1 would run it, and silently cut that result short.
    """
    duckdb = sys.modules["duckdb"]
    try:
        other = connection.cursor()
    except duckdb.ConnectionException:
        return {"state": "closed"}
    with closing(other):
        if hasattr(duckdb, "ResourceInUseException"):
            with suppress(duckdb.Error):
                return _duckdb_tables(connection)
        return {**_duckdb_tables(other), "lacks_temporary": True}


def _duckdb_tables(connection: Any) -> dict[str, Any]:
    [here] = connection.sql("SELECT current_database(), current_schema()").fetchall()
    rows = connection.sql(_DUCKDB_COLUMNS).fetchall()

    def prefix(database: str, schema: str) -> str:
        if database == "temp" or (database, schema) == here:
            return ""
        return _name(schema) if database == here[0] else f"{_name(database)}.{_name(schema)}"

    return _listing(
        [
            _Table(prefix(database, schema), name, is_view, columns.copy)
            for database, schema, name, is_view, columns in rows
        ]
    )


def _engine(engine: Any) -> dict[str, Any]:
    if _would_create_a_file(engine):
        return {"state": "missing"}
    if engine.dialect.name == "sqlite" and is_from(engine.pool, "sqlalchemy.pool", "StaticPool"):
        # All share its one connection, and handing that back would roll back the user's work.
        return _sqlite(engine.pool.connection.driver_connection)
    if engine.dialect.name in ("sqlite", "duckdb"):
        with closing(engine.raw_connection()) as raw:
            return _driver(engine, raw.driver_connection)
    with engine.connect() as connection:
        return _connection(connection)


def _would_create_a_file(engine: Any) -> bool:
    name = engine.url.database or ""
    if engine.dialect.name not in ("sqlite", "duckdb") or engine.url.query.get("mode") == "memory":
        return False
    if not name or ":memory:" in name or name.startswith("md:"):
        return False
    return not Path(unquote(urlsplit(name).path) if name.startswith("file:") else name).exists()


def _driver(owner: Any, connection: Any) -> dict[str, Any]:
    return _sqlite(connection) if owner.dialect.name == "sqlite" else _duckdb(connection)


def _connection(connection: Any) -> dict[str, Any]:
    if connection.closed or connection.invalidated:
        return {"state": "closed"}
    if connection.dialect.name in ("sqlite", "duckdb"):
        return _driver(connection, connection.connection.driver_connection)
    was_idle = not connection.in_transaction()
    try:
        return _reflected(sys.modules["sqlalchemy"].inspect(connection))
    finally:
        if was_idle:  # SQLAlchemy begins a transaction at any query.
            connection.rollback()


def _reflected(inspector: Any) -> dict[str, Any]:
    def columns(name: str, schema: str) -> list[tuple[str, str]]:
        found = inspector.get_columns(name, schema)
        return [(each["name"], type(each["type"]).__name__) for each in found]

    tables = []
    for schema in {*inspector.get_schema_names()} - _SYSTEM_SCHEMAS:
        views = inspector.get_view_names(schema)
        with suppress(NotImplementedError):
            views = views + inspector.get_materialized_view_names(schema)
        prefix = "" if schema == inspector.default_schema_name else _name(schema)
        for name in inspector.get_table_names(schema) + views:
            tables.append(_Table(prefix, name, name in views, partial(columns, name, schema)))
    return _listing(tables)
