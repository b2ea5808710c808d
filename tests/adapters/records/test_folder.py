import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.adapters.records.shelf import FolderShelf, topic_of
from tests.support.records import FOLDER, files, model, restart


def ask(*steps, task="Go", **options):
    return pal.run(pal.Paladin(system_prompt="Be brief.", model=model(*steps)), task, **options)


def warnings(result):
    return [notice.text for notice in result._trace.notices if notice.warning]


@pytest.fixture
def record():
    restart()
    ask("line one\nline two")
    return files()[0]


DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "merge-conflict markers": lambda text: f"<<<<<<< ours\n{text}=======\n{text}>>>>>>> theirs\n",
    "newer format 2": lambda text: json.dumps({"format": 2, "unheard_of": []}),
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


@pytest.mark.parametrize("name", ["../../up", "CON", "a/b\\c", "", "東京", "x" * 999])
def test_any_name_gives_one_plain_folder(name):
    (FOLDER / topic_of(name, name)).mkdir(parents=True)
    assert FolderShelf(FOLDER).topics() == [topic_of(name, name)]
    assert len(topic_of(name, name)) <= 64


WRITER = """
import sys, paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
pal.configure(records="paladin_records")
llm = ScriptedLlm(otherwise=sys.argv[1] * 50_000, recorded=True)
for n in range(10_000):
    print(n, pal.run(pal.Paladin(system_prompt="x", model=llm), f"task {n}").output[0], flush=True)
"""


def test_two_writers_that_are_killed_lose_no_finished_reply():
    start = [sys.executable, "-c", WRITER]
    writers = [subprocess.Popen([*start, mark], stdout=subprocess.PIPE, text=True) for mark in "ab"]
    finished = []
    for writer in writers:
        with writer:
            finished += [writer.stdout.readline().split() for _ in range(40)]
            writer.kill()
    shelf = FolderShelf(FOLDER)
    assert [fault for topic in shelf.topics() for fault in shelf.find(topic)[1]] == []
    for number, mark in finished:
        records, _ = shelf.find(topic_of("paladin", f"task {number}"))
        assert mark in [record.content["message"]["content"][0] for record in records]
