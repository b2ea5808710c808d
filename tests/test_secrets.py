"""No secret reaches a model, an output, a record or a store, and hiding them damages no data."""

import functools
import html
import itertools
import json
import os
import random
import reprlib
import secrets
import string
import textwrap
from pathlib import Path
from urllib.parse import quote, quote_plus

import pandas as pd
import polars as pl
import pydantic
import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_registry
from paladin_nb.testing import call
from tests.support.agents import results_seen, run_code, scripted, told
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel
from tests.support.records import model, restart


@pytest.fixture
def key():
    """A new one for each test, since a secret stays hidden for the life of the process."""
    return "wx" + secrets.token_hex(40)


def shown(text):
    """What a model is told of a tool that returns this text."""

    def show():
        return text

    return told(call("show"), show)


def on_disk():
    return "".join(p.read_text(errors="replace") for p in Path().rglob("*") if p.is_file())


class TestWhatAToolIsGiven:
    async def test_a_default_from_the_environment_is_used_and_not_offered(self, key, monkeypatch):
        monkeypatch.setenv("WEATHER_API_KEY", key)
        pal.configure(registry="sqlite:///tools.db", records="records")

        @pal.tool
        def rain(city: str, access=os.environ["WEATHER_API_KEY"]):
            return access == key

        steps = [call("rain", city="Faro"), call("rain", city="Faro", access="[hidden]")]
        agent = pal.Paladin(system_prompt="Hi.", model=model(steps, "ok"), tools=[rain])
        pal.run(agent, "Go.")
        assert [result.content for result in results_seen(agent)] == ["true", "true"]
        assert [*agent.model.requests[0].tools[0].parameters["properties"]] == ["city"]
        assert await open_registry("sqlite:///tools.db").get("rain")
        assert key not in repr(agent.model.requests) + on_disk()

    def test_a_default_that_is_written_out_is_known_by_its_name(self):
        class Login(pydantic.BaseModel):
            password: str = "pw1"

        def query(
            login: Login,
            password="pw2",
            headers={"Authorization": "Bearer pw3"},  # noqa: B006
            url="postgresql://ada:pw4@db.invalid/shop",
            key="pw5aB3dE7fG",
            sort_key="total_revenue",
            token="the",
            page_token=None,
            max_token=5,
        ): ...

        pal.run(agent := scripted("ok", tools=[query]), "Go.")
        [tool] = agent.model.requests[0].tools
        assert "pw" not in repr(tool)
        offered = ["login", "sort_key", "token", "page_token", "max_token"]
        assert [*tool.parameters["properties"]] == offered

    @pytest.mark.parametrize("is_open_ended", [False, True])
    def test_what_a_partial_binds_is_neither_shown_nor_open_to_change(self, is_open_ended):
        def exact(sql: str, frame=None, table="all", password=""):
            return [table, password == "s3same", len(frame)]

        def open_ended(sql: str, **options):
            return exact(sql, **options)

        inner = functools.partial(open_ended if is_open_ended else exact, password="s3same")
        tool = functools.partial(pal.tool(inner), table="orders", frame=pd.DataFrame({"a": [1]}))
        name = inner.func.__name__
        calls = [call(name, sql="q"), call(name, sql="q", table="salaries")]
        pal.run(agent := scripted(calls, "ok", tools=[tool]), "Go.")
        right, refused = results_seen(agent)
        assert (right.content, refused.failed) == ('["orders", true, 1]', True)
        assert [*agent.model.requests[0].tools[0].parameters["properties"]] == ["sql"]
        assert "s3same" not in repr(agent) + repr(agent.model.requests)

    def test_binding_an_argument_keeps_the_need_for_approval(self):
        @pal.tool(approve=True)
        def drop(table):
            return "dropped"

        pal.configure(approve="deny")
        pal.run(agent := scripted(call("drop"), "ok", tools=[functools.partial(drop, "a")]), "Go.")
        assert results_seen(agent)[0].failed

    @pytest.mark.parametrize(
        "bind",
        [
            lambda mark, count, table: mark(functools.partial(count, table=table)),
            lambda mark, count, table: functools.partial(mark(count), table),
            lambda mark, count, table: functools.partial(
                mark(functools.partial(count, table=table))
            ),
        ],
    )
    def test_a_recorded_result_is_not_replayed_for_another_binding(self, bind):
        def count(table):
            return table

        for table in ("orders", "refunds"):
            restart()
            tool = bind(pal.tool(replay="record"), count, table)
            llm = model(otherwise=lambda r: r.turn[-1].content if r.turn[1:] else call("count"))
            agent = pal.Paladin(system_prompt="Hi.", model=llm, tools=[tool])
            assert pal.run(agent, "Go.").output == table


@pytest.mark.parametrize(
    "name",
    [
        *("PGPASSWORD", "MYSQL_PWD", "DB_PASS", "SSHPASS", "REDISCLI_AUTH", "GPG_PASSPHRASE"),
        *("SECRET_KEY_BASE", "OPENAI_API_KEY_2", "DB_PASSWORD_PROD", "apiKey", "JUPYTER_TOKEN"),
        *("DBPASS", "ORACLE_PSWD"),
    ],
)
def test_a_customary_name_hides_even_plain_words(name, monkeypatch):
    value = "blue-" + "".join(
        random.Random(name).choices(["ka", "lo", "mi", "nu", "pe", "ro", "ti"], k=6)
    )
    assert shown(f"is {value}.") == f"is {value}."
    monkeypatch.setenv(name, value)
    assert shown(f"is {value}.") == "is [hidden]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PRIMARY_KEY", "{}"),
        ("GITHUB_PAT", "{}"),
        ("AWS_ACCESS_KEY_ID", "{}"),
        ("SERVICE_AUTH", "Bearer {}"),
        ("DATABASE_URL", "postgresql://ada:{}@db.invalid/shop"),
        ("STORAGE", "AccountName=shop;AccountKey={};Suffix=invalid"),
        ("PIP_INDEX_URL", "https://{}@packages.invalid/simple"),
        ("BLOB_URL", "https://blobs.invalid/shop?sp=r&sig={}"),
        ("SLACK_WEBHOOK_URL", "https://hooks.invalid/{}"),
    ],
)
def test_a_random_value_is_hidden_wherever_a_variable_holds_it(name, value, key, monkeypatch):
    monkeypatch.setenv(name, value.format(key))
    assert shown(f"is {key}.") == "is [hidden]."


def test_a_short_password_is_hidden_as_a_whole_word_only(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "7f3a9c")
    assert shown("7f3a9c 007f3a9c11") == "[hidden] 007f3a9c11"


def test_a_password_that_is_shaped_like_a_file_s_path_is_hidden(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Tr0ub/4dor.xq")
    assert shown("is Tr0ub/4dor.xq") == "is [hidden]"


def test_a_password_of_digits_leaves_other_numbers_whole(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "73519246")
    assert shown("73519246. 0.73519246 73519246.5 9735192460") == (
        "[hidden]. 0.73519246 73519246.5 9735192460"
    )


def test_a_password_that_repeats_the_user_s_name_is_hidden_in_its_url_only(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url := "postgresql://superset:superset@db.invalid")
    assert shown(f"a superset {url}") == "a superset postgresql://superset:[hidden]@db.invalid"


def test_a_described_variable_keeps_its_secrets(namespace, key):
    namespace["config"] = {"api_key": key[:32], "db": {"password": key[-16:]}}
    pal.run(agent := scripted("ok"), "Connect using `config`")
    assert agent.model.requests[0].turn[0].content.count("[hidden]") == 2


FORMS = [
    lambda secret: repr(pd.Series({"key": secret * 3})),
    lambda secret: repr(pl.DataFrame({"key": [secret]})),
    lambda secret: repr({"password": secret, "both": "'\"" + secret}),
    lambda secret: json.dumps(json.dumps([secret])),
    lambda secret: json.dumps(secret, ensure_ascii=False).replace("/", "\\/"),
    lambda secret: repr(secret.encode()),
    lambda secret: pd.Series([secret]).to_csv(),
    lambda secret: secret[5:25],
    reprlib.repr,
    quote,
    quote_plus,
    html.escape,
]


@pytest.mark.parametrize("seed", range(10))
def test_no_cut_or_escaped_form_leaves_a_long_piece(seed, monkeypatch):
    chance = random.Random(seed)
    plain = ["".join(chance.choices(string.ascii_letters + string.digits, k=7)) for _ in range(6)]
    secret = "".join(part + chance.choice("\\'\"/&@é+ ") for part in plain) + "0"
    monkeypatch.setenv("DB_PASSWORD", secret)
    for form in FORMS:
        text = shown(form(secret))
        assert sum(part in text for part in plain) <= 1, (form(secret), text)


def test_a_wrapped_key_is_hidden_on_every_line(key, monkeypatch):
    monkeypatch.setenv("ACME_KEY", key)
    assert set(shown(textwrap.fill(key, 30)).split()) == {"[hidden]"}


@pytest.mark.parametrize(
    "text",
    [
        "OPENAI_API_KEY={}\nDEBUG=1",
        "{{'DB_PASSWORD': '{}'}}",
        "Authorization: Bearer {}",
        "{{'Authorization': 'Token {}'}}",
        "Config(user='ada', password='{}')",
        "password: a1&{}",
        "aws_secret_access_key = {}",
        "401 for url: https://api.invalid?q=1&api_key={}",
        "DEBUG=1\nPAY_KEY={}",
        "OrderedDict([('DB_PASSWORD', '{}')])",
        "sk-{}",
        "redis://:{}@db.invalid",
        "postgresql://ada@shop:p@ss{}@db.invalid",
    ],
)
def test_a_secret_that_is_in_no_variable_is_known_by_its_look(text, key):
    assert key[:12] not in shown(text.format(key))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SORT_KEY", "total_revenue"),
        ("PARTITION_KEY", "customer_key"),
        ("TARGET_KEY", "netProfit2024"),
        ("S3_KEY", "exports/2024/sales.csv"),
        ("S3_KEY", "raw/dt=2024-01-05/part-00000-9f2c1a7b.parquet"),
        ("DAY_KEY", "20240105"),
        ("CACHE_KEY", "v2_sales_2024q1"),
        ("FIRST_PASS", "baseline"),
        ("SSH_KEY", "/home/ada/.ssh/id_rsa"),
        ("PAD_TOKEN", "<|endoftext|>"),
        ("PASSWORD_POLICY", "strict_mode"),
        ("TOKEN_URL", "https://login.invalid/oauth2/v2"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("MONKEY", "capuchin_family"),
    ],
)
def test_a_value_that_is_plainly_no_secret_is_left_alone(name, value, monkeypatch, namespace):
    monkeypatch.setenv(name, value)
    restart()
    namespace["row"] = {value: 5}
    llm = model(call("python", code=f"print({value!r}, row[{value!r}])"), "ok")
    pal.run(agent := pal.Paladin(system_prompt="Hi.", model=llm, tools=["python"]), "Go.")
    assert results_seen(agent)[0].content == f"{value} 5"


@pytest.mark.parametrize(
    "text",
    [
        '{"site":"https://example.org","owner":"ann@example.org"}',
        '{"site":"https://example.org:8080","owner":"ann@example.org"}',
        "{'site':'https://example.org','owner':'ann@example.org'}",
        "https://example.org:8080,ann@example.org",
        "https://example.org|12:30|ann@example.org",
        "https://example.org?to=mailto:ann@example.org",
        'f"postgresql://ada:{password}@db.invalid"',
        'API_KEY=os.environ["API_KEY"], SECRET=settings.APP_SECRET, HF_TOKEN=your-token-here',
        '{"key": "A1B2C3D4E5F6", "next_page_token": "CAoQAA8f3a9c"}',
        "{'ORDER_KEY': '9c1e07aa52d84b0e', 'columns': ['password', 'x7_f3a9c11b']}",
        "docker://python:3.11@sha256:9c1e07aa52d84b0e",
    ],
    ids=itertools.count(),  # A test's id is put in the environment.
)
def test_data_that_only_resembles_a_secret_is_whole(text):
    assert shown(text) == text


class TestCodeIsNeverRewritten:
    def run(self, *steps):
        agent = pal.Paladin(system_prompt="Hi.", model=model(*steps), tools=["python"])
        return pal.run(agent, "Go.")

    def test_what_looks_like_a_secret_runs_replays_and_exports_as_written(self, namespace):
        code = "url = 'postgresql://scott:tiger@db.invalid'"
        restart()
        self.run(call("python", code=code), "ok")
        first = namespace.pop("url")
        restart("strict")
        assert code in pal.export(self.run())
        assert first == namespace["url"] == "postgresql://scott:tiger@db.invalid"

    def test_code_that_holds_a_secret_runs_and_is_kept_out_of_files(
        self, namespace, key, monkeypatch, capsys
    ):
        monkeypatch.setenv("ACME_KEY", key)
        restart()
        pal.export(self.run(call("python", code=f"got = {key!r}"), "ok"), "run.py")
        assert namespace.pop("got") == key
        assert "A reply was not recorded" in capsys.readouterr().err
        assert key not in on_disk()
        restart("strict")
        with pytest.raises(pal.ReplayMiss):
            self.run()
        assert "got" not in namespace


async def test_every_part_of_a_request_and_of_a_turn_is_masked(key, monkeypatch):
    class Answer(pydantic.BaseModel):
        text: str = pydantic.Field(description=key)

    def look(): ...

    look.__doc__ = f"Uses {key}."
    monkeypatch.setenv("ACME_KEY", key)
    helper = scripted(pal.LlmError(f"Bad {key}"), name="helper", description=key)
    steps = call("handoff_to_helper", task="Go."), '{"text": "ok"}'
    options = {"tools": [look], "handoffs": [helper], "output": Answer}
    agent = scripted(*steps, system_prompt=key, memory=pal.InMemoryGarrison(), **options)
    await pal.arun(agent, f"Use {key}")
    assert "Bad [hidden]" in results_seen(agent)[0].content
    assert key not in repr(agent.model.requests) + repr(await agent.memory.recall_recent())


def test_a_key_that_the_code_loads_reaches_no_request_cell_or_file(tmp_path, key):
    (folder := tmp_path / "notebook").mkdir()
    Path("prod.env").write_text(f"PAYMENTS_KEY={key}")
    code = (
        "import os, dotenv, pandas\ndotenv.load_dotenv('../prod.env')\n"
        "key = os.environ['PAYMENTS_KEY']\nprint(key, pandas.Series({'key': key}))\nint(key)"
    )
    with (
        ChatServer(Say(calls=[("python", {"code": code})]), "ok") as server,
        Kernel(folder, {"PALADIN_APPROVE": "auto"}) as kernel,
    ):
        kernel.run(f"%load_ext paladin_nb\n%paladin model compatible:m --base-url {server.url}")
        kernel.run("%%paladin define a --tools python --memory sqlite:///talk.db\nHi.")
        cells = [kernel.run(each, answers=[]) for each in ("%%paladin a\nGo", "%paladin memory a")]
        cells.append(kernel.run("get_ipython().run_line_magic('paladin', 'model ' + key)"))
    assert "[hidden] key    [hidden]" in cells[0].text
    assert "[hidden]" in cells[2].error
    Path("prod.env").unlink()
    assert key[:12] not in str([server.requests, [cell.messages for cell in cells]]) + on_disk()


@pytest.mark.parametrize("tool", ["python", "function"])
def test_a_key_that_a_logger_a_thread_or_a_child_writes_reaches_no_cell(tmp_path, key, tool):
    code = (
        "log.warning('logged %s', key := os.environ['ACME_KEY'])\n"
        "ThreadPoolExecutor().submit(print, 'threaded', key).result()\n"
        "subprocess.run(['printenv', 'ACME_KEY']); time.sleep(0.5)"
    )
    with (
        ChatServer(Say(calls=[(tool, {"code": code})]), "ok") as server,
        Kernel(tmp_path, {"PALADIN_APPROVE": "auto", "ACME_KEY": key}) as kernel,
    ):
        kernel.run(f"%load_ext paladin_nb\n%paladin model compatible:m --base-url {server.url}")
        kernel.run(
            "import logging as log, os, subprocess, time; log.basicConfig()\n"
            "from concurrent.futures import ThreadPoolExecutor\n"
            "def function(code: str): exec(code, globals())"
        )
        kernel.run(f"%%paladin define a --tools {tool}\nHi.")
        cell = kernel.run("%%paladin a\nGo")
        assert key in kernel.run("print(key)").stdout
    assert "logged [hidden]" in cell.text
    assert "threaded [hidden]" in cell.text
    assert cell.text.count("[hidden]") == 3
    assert key[:12] not in str([cell.messages, server.requests])


@pytest.mark.parametrize("mode", ["schema", "unnamed"])
def test_an_enum_is_described_by_its_type_alone(namespace, mode):
    illness = pl.Enum(["asthma", "gout"])
    schema = {"a": illness, "b": pl.List(illness), "c": pl.Struct({"x": illness})}
    frame = pl.DataFrame({"a": ["gout"], "b": [["gout"]], "c": [{"x": "gout"}]}, schema=schema)
    namespace.update(frame=frame, lazy=frame.lazy(), column=frame["a"])
    pal.configure(share="schema" if mode == "schema" else "samples")
    agent = scripted("ok", tools=["python"])
    pal.run(agent, "Count `frame`, `lazy` and `column`." if mode == "schema" else "Count.")
    task = agent.model.requests[0].turn[0]
    assert "'a' (enum)" in task.content
    assert "asthma" not in repr(task)


def test_a_word_that_is_a_password_does_not_rename_a_tool(monkeypatch, namespace):
    def moonflower_hours():
        return 7

    monkeypatch.setenv("DB_PASSWORD", "moonflower")
    assert told(call("moonflower_hours"), moonflower_hours) == "7"
    assert run_code("print('moonflower')") == "[hidden]"
