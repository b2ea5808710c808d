import errno
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.records import FOLDER, files, model, restart, trace_of


def ask(*steps, task="Go", **options):
    return pal.run(pal.Paladin(system_prompt="Be brief.", model=model(*steps)), task, **options)


def warnings(result):
    return [notice.text for notice in trace_of(result).notices if notice.warning]


@pytest.fixture
def record():
    restart()
    ask("line one\nline two")
    return files()[0]


def test_a_script_records_only_when_asked_and_says_so_once(monkeypatch, capsys):
    ask("a")
    assert files() == []
    monkeypatch.setenv("PALADIN_RECORDS", str(FOLDER))
    ask("a", task="One")
    ask("b", task="Two")
    assert len(files()) == 2
    assert capsys.readouterr().err.count("Recording in paladin_records. Records hold") == 1


def test_strict_in_a_script_with_no_records_calls_no_model(monkeypatch):
    monkeypatch.setenv("PALADIN_REPLAY", "strict")
    with pytest.raises(pal.ReplayMiss):
        ask("never")


DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "merge-conflict markers": lambda text: f"<<<<<<< ours\n{text}=======\n{text}>>>>>>> theirs\n",
    "newer format 3": lambda text: json.dumps({"format": 3, "unheard_of": []}),
    "changed after it was written": lambda text: text.replace("line two", "line 2"),
    "damaged": lambda text: json.dumps(
        {**{k: v for k, v in json.loads(text).items() if k != "digest"}, "format": 1}
    ),
    "is not a record": lambda text: json.dumps({**json.loads(text), "content": {"message": 1}}),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_an_unusable_record_is_named_and_left_as_it_is(record, reason):
    record.write_text(damaged := DAMAGE[reason](record.read_text()))
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=f"{record.name}.*{reason}"):
        ask()
    restart()
    [warning] = warnings(ask("again"))
    assert record.name in warning
    restart()
    ask("and again", fresh=True)
    assert record.read_text() == damaged


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_windows_checkout_replays(record, start):
    record.write_bytes(start + record.read_bytes().replace(b"\n", b"\r\n"))
    restart("strict")
    assert ask().output == "line one\nline two"


def test_a_record_that_a_formatter_rewrote_replays(record):
    record.write_text(json.dumps(json.loads(record.read_text()), sort_keys=True, indent="\t"))
    restart("strict")
    assert ask().output == "line one\nline two"


def test_a_record_under_the_name_of_another_is_damaged(record):
    ask("other", task="Stop")
    [other] = {*files()} - {record}
    record.write_bytes(other.read_bytes())
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match="damaged"):
        ask()


@pytest.mark.slow
def test_a_result_too_large_to_read_again_is_not_written():
    @pal.tool(replay="record")
    def dump():
        return "0" * 101 * 2**20

    for expected in ([call("dump"), "Zeros."], []):
        restart()
        agent = pal.Paladin(system_prompt="Be brief.", model=model(*expected), tools=[dump])
        result = pal.run(agent, "Go")
        assert result.output == "Zeros."
        assert warnings(result) == [
            "The result of dump was not recorded, because its record is over 100 MB. "
            "The tool will be called again next time."
        ]
    assert max(path.stat().st_size for path in files()) < 50_000


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_folder_that_cannot_be_written_replays_and_keeps_a_new_answer(record, monkeypatch, code):
    # Permissions would not stop a test that runs as root.
    def refuse(path, data):
        raise OSError(code, "No room or no right")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    restart()
    assert warnings(ask()) == []
    result = ask("new", task="Other")
    assert result.output == "new"
    assert "No room or no right" in warnings(result)[0]


@pytest.mark.parametrize("name", ["../../up", "CON", "a/b\\c", "?", "東京", "x" * 999])
def test_any_name_gives_one_plain_folder(name):
    def run(*steps):
        return pal.run(pal.Paladin(name=name, system_prompt="Be brief.", model=model(*steps)), name)

    restart()
    run("Kept")
    [record] = Path.cwd().rglob("*.json")
    assert record.parent.parent == FOLDER.absolute()
    assert re.fullmatch(r"[a-z0-9_-]{1,64}", record.parent.name)
    restart("strict")
    assert run().output == "Kept"


WRITER = """
import sys, paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
pal.configure(records="paladin_records")
llm = ScriptedLlm(otherwise=sys.argv[1] * 50_000, recorded=True)
agent = pal.Paladin(system_prompt="Be brief.", model=llm)
for n in range(10_000):
    print(n, pal.run(agent, f"task {n}").output[0], flush=True)
"""


def test_two_writers_that_are_killed_lose_no_finished_reply():
    start = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen([*start, mark], stdout=subprocess.PIPE, text=True) for mark in "ab"]
    finished = []
    for writer in writers:
        with writer:
            finished += [writer.stdout.readline().split() for _ in range(40)]
            writer.kill()
    kept = [(path.parent.name, json.loads(path.read_bytes())["content"]) for path in files()]
    marks = [[folder.split("--")[1], content["message"]["content"][0]] for folder, content in kept]
    for number, mark in finished:
        assert [f"task-{number}", mark] in marks
    restart("strict")
    for task in {task for task, _ in marks}:
        assert warnings(ask(task=task.replace("-", " "))) == []
