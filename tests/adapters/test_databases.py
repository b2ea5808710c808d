import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from tests.support import stores
from tests.support.descriptions import text_of

CONNECT = {
    "sqlite3": lambda: sqlite3.connect(":memory:"),
    "duckdb": duckdb.connect,
    "sqlalchemy": lambda: sa.create_engine("sqlite://").connect(),
}


def execute(connection, *statements):
    for each in statements:
        connection.execute(sa.text(each) if isinstance(connection, sa.Connection) else each)


def listing(*arguments):
    return text_of(*arguments).rpartition("\nQuery it")[0]


@pytest.fixture(params=CONNECT)
def connection(request):
    connection = CONNECT[request.param]()
    yield connection
    connection.close()


def test_tables_views_and_other_schemas_have_their_columns(connection):
    execute(
        connection,
        "ATTACH ':memory:' AS old",
        "CREATE TABLE old.lost (why DOUBLE)",
        'CREATE TABLE "a ""b" ("unit price" INTEGER)',
        "CREATE TEMP TABLE scratch (n INTEGER)",
        "CREATE VIEW cheap AS SELECT 1 AS one",
    )
    text = text_of(connection)
    for part in ('"a ""b": "unit price" INTEGER', "cheap (view): one", "scratch: n", "with 4 t"):
        assert part in text
    assert re.search(r"old\.(main\.)?lost: why DOUBLE", text)


def test_many_tables_fit_the_budget_and_the_rest_are_counted(connection):
    execute(connection, *(f"CREATE TABLE table_{n:03} (a INTEGER, b TEXT)" for n in range(400)))
    text = text_of(connection)
    left = int(re.search(r"(\d+) more tables are left out", text)[1])
    assert len(text) <= 2500
    assert "- table_000: a INTEGER" in text
    assert "Columns are left out for: table_" in text
    assert text.count("table_") + left == 400


def test_a_wide_table_counts_the_columns_that_are_left_out(connection):
    execute(connection, f"CREATE TABLE wide ({', '.join(f'c{n} INTEGER' for n in range(100))})")
    assert listing(connection).endswith("c59 INTEGER, and 40 more")


def test_an_empty_and_a_closed_connection_are_told_apart(connection):
    assert text_of(connection).endswith("with no tables or views.")
    connection.close()
    assert text_of(connection).endswith("which is closed.")


def test_sqlite_keeps_its_transaction_its_cursor_and_its_factories():
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3);")
    connection.row_factory, connection.text_factory = (lambda _, row: {"a": row[0]}), bytes
    assert listing(connection).endswith("- t: a")
    assert not connection.in_transaction
    connection.execute("INSERT INTO t VALUES (4)")
    rows = connection.execute("SELECT a FROM t")
    rows.fetchone()
    text_of(connection)
    assert rows.fetchall() == [{"a": 2}, {"a": 3}, {"a": 4}]
    assert connection.in_transaction


def test_a_broken_view_does_not_hide_the_tables():
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE t (a); CREATE VIEW v AS SELECT * FROM gone")
    assert listing(connection).endswith("- t: a\n- v (view): its columns cannot be read")


def test_a_connection_of_another_thread_is_described_by_its_error():
    with ThreadPoolExecutor(1) as pool:
        connection = pool.submit(sqlite3.connect, ":memory:").result()
        assert "same thread" in text_of(connection)


def test_duckdb_shows_registered_frames_and_keeps_an_unread_result():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t (kind ENUM ('private'))")
    connection.register("pets", pd.DataFrame({"age": [1]}))
    assert listing(connection, "schema").endswith("- pets (view): age BIGINT\n- t: kind ENUM")
    connection.execute("SELECT * FROM range(100000)").fetchone()
    assert "besides any that are temporary" in (text := text_of(connection))
    assert "- t: kind" in text
    assert len(connection.fetchall()) == 99_999


def test_duckdb_s_transaction_stays_open():
    connection = duckdb.connect()
    execute(connection, "BEGIN", "CREATE TABLE t (a INTEGER)")
    assert "- t: a" in text_of(connection)
    connection.rollback()
    assert "no tables" in text_of(connection)


@pytest.mark.parametrize("pool", [sa.StaticPool, sa.SingletonThreadPool])
def test_an_engine_that_shares_one_connection_keeps_its_uncommitted_rows(pool):
    engine = sa.create_engine("sqlite://", poolclass=pool)
    with engine.connect() as connection:
        assert "no tables" in text_of(connection)
        assert not connection.in_transaction()
        execute(connection, "CREATE TABLE t (a)", "INSERT INTO t VALUES (1)")
        assert "- t: a" in text_of(engine)
        assert connection.scalar(sa.text("SELECT count(*) FROM t")) == 1


@pytest.mark.parametrize("url", ["sqlite:///shop.db", "sqlite:///file:shop.db?uri=true"])
def test_an_engine_creates_no_database_file(url):
    engine = sa.create_engine(url)
    assert "does not exist" in text_of(engine)
    assert not Path("shop.db").exists()
    sqlite3.connect("shop.db").execute("CREATE TABLE t (a)")
    assert "- t: a" in text_of(engine)


@pytest.mark.slow
def test_a_server_s_schemas_are_described_without_its_password():
    url = sa.make_url(stores.server("postgresql").new_url()).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(url)
    with engine.connect() as connection:
        execute(
            connection,
            "CREATE SCHEMA hr",
            "CREATE TYPE mood AS ENUM ('private')",
            "CREATE TABLE hr.staff (mood mood)",
            "CREATE MATERIALIZED VIEW one AS SELECT 1 AS n",
        )
        assert "hr.staff" in text_of(connection)
        assert "no tables" in text_of(engine)
        connection.commit()
        for each in (engine, connection):
            assert listing(each).endswith(":\n- one (view): n INTEGER\n- hr.staff: mood ENUM")
        assert not connection.in_transaction()
    engine.dispose()
    # The server's refusal quotes the user's name.
    refused = text_of(sa.create_engine(url.set(username="zebra", password="zebra")))
    assert "authentication failed" in refused
    assert "zebra" not in refused


@pytest.mark.parametrize("kind", ["cursor", "session"])
def test_a_cursor_or_a_session_is_described_by_its_database(kind):
    value = sqlite3.connect(":memory:").cursor()
    if kind == "session":
        value = Session(sa.create_engine("sqlite:///shop.db"))
    value.execute((str if kind == "cursor" else sa.text)("CREATE TABLE t AS SELECT 7 AS n"))
    told, call = text_of(value).split("\nQuery it with ")
    assert "- t: n" in told
    assert eval(call.replace("...", "n FROM t"), {"pd": pd, "v": value}).n.tolist() == [7]


def test_the_call_that_it_is_told_of_queries_it(connection):
    execute(connection, "CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (7)")
    name, call = re.fullmatch(r"(?s)`(\w+)`.*Query it with (.+)", text_of(connection)).groups()
    assert eval(call.replace("...", "n FROM t"), {"pd": pd, name: connection}).n.tolist() == [7]
