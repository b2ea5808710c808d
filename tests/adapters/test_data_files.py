import os
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted
from tests.support.descriptions import sent

pytestmark = pytest.mark.usefixtures("namespace")
DUE = "who,owes\nprivate,40012345.67\n"


def told(name, content=None, **options):
    if content is not None:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sent(f"What is in `{name}`?", **options).content


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        *((each, "Größe Preis€ 1,5 Köln") for each in ("utf-8", "utf-8-sig", "cp1252")),
        *((each, "size price 1,5 Oslo") for each in ("utf-16", "utf-32")),
        ("cp932", "名前 金額 田中 東京"),
        ("gbk", "城市 销售额 北京 上海"),
        ("cp1251", "Город Сумма Москва Казань"),
    ],
)
def test_a_table_is_read_however_it_was_saved(encoding, rows, delimiter):
    a, b, *row = rows.split()
    pd.DataFrame([row], columns=[a, b]).to_csv(
        "due.csv", sep=delimiter, encoding=encoding, index=False, lineterminator="\r\n"
    )
    text = told("due.csv")
    assert f"its first row is {a!r}, {b!r}." in text
    assert f"delimiter {delimiter!r}" in text
    assert row[1] in text
    loaded = eval(text.partition("Load it with ")[2].partition("\n")[0])
    assert (list(loaded), loaded.iloc[0, 1]) == ([a, b], row[1])


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("sep=;\na;b\n1;2\n", "after 1 line to skip, and its first row is 'a', 'b'"),
        ("Report\n\na,b\n1,2\n3,4\n", "after 2 lines to skip, and its first row is 'a', 'b'"),
        ("Report,,\n,,\na,b,c\n1,2,3\n", "after 2 lines to skip, and its first row is 'a', 'b'"),
        ("#,name\n1,Ann\n", "2 columns, and its first row is '#', 'name'"),
        ('"a, or\nb",c\n1,2\n', r"'a, or\nb', 'c'"),
        ("note\nyes, please\nno\n", "1 column, and its first row is 'note'"),
        ("a,b\r1,2\r", "first row is 'a', 'b'."),
        ("", "It is empty"),
        (",".join(f"c{n}" for n in range(3000)), "'c59', and 2940 more"),
        (b"\x00\x00\x01\x02" * 9, "not read, because it is damaged"),
    ],
    ids=range(10),
)
def test_an_odd_table_is_described_as_it_is(content, part):
    assert part in (text := told("due.csv", content))
    assert len(text) < 2600


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("due.tsv", lambda frame, to: frame.to_csv(to, sep="\t")),
        ("my data/DUE.CSV", pd.DataFrame.to_csv),
        ("due.json", lambda frame, to: frame.to_json(to, orient="records", indent=2)),
        ("due.jsonl", lambda frame, to: frame.to_json(to, orient="records", lines=True)),
        ("due[1].parquet", lambda frame, to: pl.DataFrame(frame.to_dict("list")).write_parquet(to)),
        ("due.xlsx", pd.DataFrame.to_excel),
    ],
)
def test_a_schema_has_a_file_s_columns_and_none_of_its_values(name, write):
    Path("my data").mkdir()
    write(pd.DataFrame({"who": ["private"] * 9000, "owes": 40012345.67}), name)
    schema, whole = told(name, share="schema"), told(name)
    assert all(column in text for column in ("'who'", "'owes'") for text in (schema, whole))
    assert "private" not in schema
    assert "40012345.67" in whole or name.endswith("parquet")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "private"), ("a.csv", "private,3\n"), ("a.json", '{"private":1}')],
)
def test_a_schema_has_no_text_and_no_first_row_of_data(name, content):
    assert "private" in told(name, content)
    assert "private" not in str(sent(f"`{name}`", share="schema"))


def test_only_the_start_is_read_and_an_agent_that_cannot_read_on_has_a_doubt():
    Path("short.txt").write_text("All of it.")
    with Path("long.txt").open("w") as file:
        file.write("é" * 100_000)
        file.truncate(2**33)
    assert "Only its start:\néé" in told("long.txt")
    doubts = pal.run(scripted("ok"), "Sum up `long.txt` and `short.txt`").doubts
    assert doubts == ["The model was shown only the start of `long.txt`."]
    assert not pal.run(scripted("ok", tools=["python"]), "Sum up `long.txt`").doubts


def test_a_path_is_described_without_the_folders_above(namespace, tmp_path):
    Path("due.csv").write_text(DUE)
    namespace.update(path=tmp_path / "due.csv", gone=Path("gone.csv"))
    task = sent("`path` and `gone`")
    assert "'due.csv'" in task.content
    assert "'who', 'owes'" in task.content
    assert "`gone` names a file that does not exist" in task.content
    assert tmp_path.name not in str(task)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        (".env", "hidden"),
        (".cache/due.csv", "hidden"),
        ("settings.yaml", "not a known kind"),
        ("client_secret.json", "secrets"),
        ("../due.csv", "outside"),
        ("due.parquet", "damaged"),
        ("due.xlsx", "damaged"),
    ],
)
@pytest.mark.parametrize("as_path", [False, True])
def test_a_file_that_is_not_read_is_said_to_be(name, why, as_path, namespace, monkeypatch):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    text = told(name, DUE)
    if as_path:
        namespace["path"] = Path(name).absolute()
        text = sent("`path`").content
    assert "It was not read, because" in text
    assert why in text
    assert "owes" not in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")
def test_a_link_is_judged_by_its_target_and_a_pipe_is_not_opened(monkeypatch):
    Path("work").mkdir()
    for name in ("far.csv", "work/.env"):
        Path(name).write_text(DUE)
    monkeypatch.chdir("work")
    Path("a.csv").symlink_to("../far.csv")
    Path("b.csv").symlink_to(".env")
    os.mkfifo("c.csv")
    text = sent("`a.csv` `b.csv` `c.csv`").content
    assert text.count("It was not read") == 3
    assert "owes" not in text


def test_a_workbook_with_no_reader_is_said_to_be_unread(monkeypatch):
    pd.DataFrame({"a": [1]}).to_excel("due.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "no library that reads it" in told("due.xlsx")


def test_no_file_is_read_for_a_task_that_may_be_a_stranger_s(new_script):
    Path("due.csv").write_text(DUE)
    given = sent("`due.csv` `path`", variables={"path": Path("due.csv")}).content
    assert given.count("It was not read") == 2

    row, inner = scripted(call("look", task="`due.csv`"), "ok"), scripted("ok")

    def look(task: str) -> str:
        return pal.run(inner, task).output

    pal.map_rows(row.replace(tools=[look]), pd.DataFrame({"text": ["`due.csv`"]}), "{text}")
    assert "It was not read" in inner.model.requests[0].turn[0].content
    assert "owes" not in given + str(row.model.requests + inner.model.requests)

    new_script()
    assert "It was not read" in told("due.csv")
    assert "owes" in told("due.csv", agent=scripted("ok", tools=["python"]))


def test_a_key_in_a_file_is_hidden():
    assert "sk-a1" not in str(told("notes.txt", "key: sk-" + "a1B2" * 10))


def test_only_a_name_in_backticks_is_taken_for_a_file(namespace):
    Path("due.csv").write_text(DUE)
    namespace["reply"] = pal
    task = f"due.csv, `cat due.csv`, `a/b`, `reply.json`, `\0.csv`, `~nobody0/a`, `{'a.' * 9000}`"
    assert sent(task).content == task
    assert "`dew.csv` names a file that does not exist" in told("dew.csv")


@pytest.mark.parametrize(
    ("task", "is_read"),
    [
        ("Save the totals to `due.csv`", False),
        ("Export it as `due.csv`.", False),
        ("Write a summary of `due.csv`", True),
        ("Write code that compares it to `due.csv`", True),
        ("Save a plot. Compare it to `due.csv`", True),
    ],
)
def test_a_file_that_the_task_is_to_write_is_not_read(task, is_read):
    Path("due.csv").write_text(DUE)
    text = sent(task).content
    assert ("owes" in text, "It was not read" in text) == (is_read, not is_read)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
@pytest.mark.parametrize("padding", range(3))
def test_a_long_file_is_read_wherever_its_start_ends(encoding, padding):
    content = "x" * padding + "名前,金額\n" + "田中さん,東京都\n" * 20_000
    assert "田中さん,東京都" in told("due.csv", content.encode(encoding))


def test_no_call_is_given_that_would_take_a_row_for_the_header():
    assert "read_csv" not in told("due.csv", "Ann,40\nBo,95\n")
