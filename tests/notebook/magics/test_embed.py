"""A notebook that is handed over as one file, and replays with no folder beside it."""

import base64
import gzip
import subprocess
import sys
from contextlib import contextmanager

import nbformat
import pytest

from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel, private_environment
from tests.support.maps import prompt_in

STRICT = {"PALADIN_REPLAY": "strict", "PALADIN_APPROVE": "auto"}
LOAD = "%load_ext paladin_nb\nimport pandas as pd\nsales = pd.DataFrame({'eur': [1, 2, 3]})"
CELLS = [
    LOAD,
    "%%paladin\nTotal of `sales`?",
    "6 * 7",
    "%%paladin --cells 3\nIs {In[3]} equal to {Out[3]}? Leave `{In[3]}` and {{In[3]}}.",
    "%%paladin define tagger\nTag it.",
    "%%paladin map tagger sales --into tagged\nTag {eur}",
    "print(total, tagged.output.tolist())",
]
ID = "paladin--go--0123abcd/0123456789abcdef.0123abcd.json"


def reply(body):
    last = body["messages"][-1]["content"]
    if "Total of" in last and "equal to" not in last:
        return Say(calls=[("python", {"code": "total = sales.eur.sum(); print(total)"})])
    return prompt_in(body).upper() if prompt_in(body).startswith("Tag") else "So it is."


@contextmanager
def author(folder, **env):
    folder.mkdir(exist_ok=True)
    with ChatServer(reply) as server:
        model = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
        with Kernel(folder, {**model, "PALADIN_APPROVE": "auto", **env}) as kernel:
            yield kernel


def run_and_save(kernel, path, sources):
    """Returns the notebook, which is saved with its outputs."""
    cells = []
    for count, source in enumerate(sources, 1):
        ran = kernel.run(source)
        assert ran.error is None, ran.error
        outputs = [{k: v for k, v in each.items() if k != "transient"} for each in ran.outputs]
        cells.append(nbformat.v4.new_code_cell(source, execution_count=count))
        cells[-1].outputs = nbformat.from_dict(outputs)
    nbformat.write(saved := nbformat.v4.new_notebook(cells=cells), path)
    return saved


def new_text(cell):
    [payload] = cell.reply["payload"]
    assert (payload["source"], payload["replace"]) == ("set_next_input", True)
    return payload["text"]


def unpacked(source):
    return gzip.decompress(base64.b64decode(source.splitlines()[-1])).decode()


def packed(plain):
    return f"%%paladin --records\n{base64.b64encode(gzip.compress(plain, 1)).decode()}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The author's kernel, after a run of a.ipynb, and its folder."""
    folder = tmp_path_factory.mktemp("author")
    with author(folder) as kernel:
        run_and_save(kernel, folder / "a.ipynb", CELLS)
        yield kernel, folder


def test_its_own_cell_replays_the_notebook_and_writes_nothing(made, tmp_path):
    asking = made[0].run("# For the class\n%paladin records embed")
    source = new_text(asking)
    assert source.startswith("%%paladin --records\n# For the class\n")
    with Kernel(tmp_path, STRICT) as reader:
        reader.run(LOAD)
        assert "ReplayMiss" in reader.run(CELLS[1]).error
        # As a mail program may wrap it.
        wrapped = f"{source[:-100]}\n {source[-100:]}".replace("\n", "\r\n")
        assert reader.run(wrapped).stdout == asking.stdout
        cells = [reader.run(CELLS[number]) for number in (1, 4, 5, 6)]
        assert cells[-1].stdout == "6 ['TAG 1', 'TAG 2', 'TAG 3']\n"
        again = unpacked(new_text(reader.run("%paladin records embed")))
        assert "TAG 3" in again
        assert "Leave" in unpacked(source)
        assert "Leave" not in again
        reader.run("sales.loc[0, 'eur'] = 10")
        assert "ReplayMiss" in reader.run(CELLS[1]).error
    assert [*tmp_path.iterdir()] == []


def test_the_copy_passes_nbval_alone(made, tmp_path):
    kernel, folder = made
    saved = nbformat.read(folder / "a.ipynb", as_version=4)
    saved.cells.insert(0, nbformat.v4.new_markdown_cell("%load_ext paladin_nb"))
    saved.cells += map(
        nbformat.v4.new_code_cell,
        ["%paladin records embed --to b.ipynb", "x = 1\n%paladin records embed --to c.ipynb"],
    )
    nbformat.write(saved, source := tmp_path / "source.ipynb")
    before, copy = source.read_bytes(), tmp_path / "alone/copy.ipynb"
    copy.parent.mkdir()
    cell = kernel.run(f"%paladin records embed {source} --to {copy}")
    assert (cell.error, cell.reply["payload"], source.read_bytes()) == (None, [], before)
    sources = [each.source for each in nbformat.read(copy, as_version=4).cells]
    assert sources[1] == LOAD
    assert sources[2].startswith("%%paladin --records\n")
    assert sources[5].endswith("Is {In[4]} equal to {Out[4]}? Leave `{In[3]}` and {{In[3]}}.")
    assert sources[-2:] == [CELLS[-1], "x = 1\n"]
    command = [sys.executable, "-m", "pytest", "--nbval", "copy.ipynb"]
    env = private_environment(tmp_path / "home", STRICT)
    done = subprocess.run(command, cwd=copy.parent, env=env, capture_output=True, text=True)
    assert "9 passed" in done.stdout, done.stdout

    second = tmp_path / "second.ipynb"
    assert kernel.run(f"%paladin records embed {copy} --to {second}").error is None
    assert [each.source for each in nbformat.read(second, as_version=4).cells] == sources


def test_only_what_was_used_is_packed(tmp_path):
    with author(tmp_path) as kernel:
        run_and_save(kernel, tmp_path / "a.ipynb", CELLS)
    with author(tmp_path) as kernel:
        kernel.run(LOAD)
        assert "has used no record" in kernel.run("%paladin records embed").error
        for source in (CELLS[4], "sales = sales[:2]", CELLS[5], "%paladin records ./embed"):
            kernel.run(source)
        for source in ("%%paladin tagger\nHello", "%%paladin tagger --fresh\nHello"):
            kernel.run(source, cell_id="same")
        plain = unpacked(new_text(kernel.run("%paladin records embed")))
        assert [word in plain for word in ("TAG 2", "TAG 3", "Total")] == [True, False, False]
        assert plain.count("tagger--hello--") == 1
        [record] = tmp_path.glob("embed/*/*.json")
        assert record.read_text() in plain
        record.unlink()
        assert "has been deleted" in kernel.run("%paladin records embed").error


def test_the_notebook_is_the_one_that_the_front_end_names_or_the_only_one_that_fits(tmp_path):
    def copied(kernel):
        cell = kernel.run("%paladin records embed --to ../copy.ipynb")
        (tmp_path / "copy.ipynb").unlink(missing_ok=True)
        return cell.error or cell.stdout

    with author(folder := tmp_path / "work") as kernel:
        nbformat.write(nbformat.v4.new_notebook(), folder / "other.ipynb")
        saved = run_and_save(kernel, folder / "a.ipynb", CELLS[:2])
        assert "a.ipynb as saved, with 2 record files" in copied(kernel)
        nbformat.write(saved, folder / "b.ipynb")
        assert "cannot tell which" in copied(kernel)
        assert "b.ipynb exists" in kernel.run("%paladin records embed --to b.ipynb").error
    with author(folder, JPY_SESSION_NAME=folder / "b.ipynb") as kernel:
        run_and_save(kernel, folder / "b.ipynb", CELLS[:2])
        assert "b.ipynb as saved" in copied(kernel)


def test_an_old_notebook_saved_on_windows_gets_a_valid_copy(made, tmp_path):
    saved = nbformat.read(made[1] / "a.ipynb", as_version=4)
    saved.nbformat_minor = 0
    for cell in saved.cells:
        del cell["id"]
    source, copy = tmp_path / "a.ipynb", tmp_path / "b.ipynb"
    source.write_text(nbformat.writes(saved), "utf-8-sig", newline="\r\n")
    assert made[0].run(f"%paladin records embed {source} --to {copy}").error is None
    written = nbformat.read(copy, as_version=4)
    nbformat.validate(written)
    assert len(written.cells) == len(CELLS) + 1


def without_loading(saved):
    saved.cells[0].source = "# %load_ext paladin_nb"


def asking_while_loading(saved):
    saved.cells[0].outputs = saved.cells[1].outputs


def with_another_answer(saved):
    saved.cells[1].outputs[0].metadata.paladin.records = [ID]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without_loading, "has no cell with `%load_ext paladin_nb`"),
        (asking_while_loading, "also runs an agent"),
        (with_another_answer, "Code cell 2 of a.ipynb, as saved, shows an answer"),
    ],
)
def test_no_copy_is_written_that_would_not_replay(made, tmp_path, change, cause):
    change(saved := nbformat.read(made[1] / "a.ipynb", as_version=4))
    nbformat.write(saved, tmp_path / "a.ipynb")
    line = f"%paladin records embed {tmp_path}/a.ipynb --to {tmp_path}/b.ipynb"
    assert cause in made[0].run(line).error
    assert not (tmp_path / "b.ipynb").exists()


@pytest.mark.parametrize("text", ["", "<<<<<<<", "[]", "{}", '{"nbformat": 4, "cells": [1]}'])
def test_a_file_that_is_no_notebook_is_named(made, tmp_path, text):
    (tmp_path / "a.ipynb").write_text(text)
    line = f"%paladin records embed {tmp_path}/a.ipynb --to {tmp_path}/b.ipynb"
    assert "a.ipynb cannot be read as a notebook: " in made[0].run(line).error


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\n%paladin records embed", "holds other code"),
        ("get_ipython().run_line_magic('paladin', 'records embed')", "holds other code"),
        ("%paladin records embed a.ipynb", "with --to FILE.ipynb"),
        ("%paladin records embed --to a.ipynb", "a.ipynb exists"),
        ("%paladin records embed --to a.py", "must be an .ipynb"),
        ("%paladin records embed gone.ipynb --to b.ipynb", "gone.ipynb cannot be read"),
        ("%%paladin tagger --records\nAAAA", "takes no agent"),
    ],
)
def test_a_request_that_cannot_be_met_changes_nothing(made, source, cause):
    kernel, folder = made
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    cell = kernel.run(source)
    assert cause in cell.error
    assert not cell.reply.get("payload")
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


@pytest.mark.parametrize(
    "source",
    [
        "%%paladin --records",
        "%%paladin --records\nopen('ran', 'w')",
        "%%paladin --records\nü",
        packed(b"paladin_records 1\n")[:-8],
        packed(b"open('ran', 'w')"),
        packed(b"paladin_records 1\n../ran 1\nx"),
        packed(b"paladin_records 1\n%s 5\nx" % ID.encode()),
    ],
    ids=["empty", "code", "prose", "cut", "packed code", "path", "short file"],
)
def test_the_cell_is_only_data(made, source):
    assert "cut short or changed" in made[0].run(source).error
    assert not [*made[1].rglob("ran")]


def test_a_changed_character_is_noticed(made):
    source = new_text(made[0].run("%paladin records embed"))
    changed = source[:-99] + ("B" if source[-99] == "A" else "A") + source[-98:]
    assert "cut short or changed" in made[0].run(changed).error


def test_a_record_that_was_edited_and_packed_again_is_damaged(made, tmp_path):
    plain = unpacked(new_text(made[0].run("%paladin records embed")))
    with Kernel(tmp_path, STRICT) as reader:
        reader.run(LOAD)
        assert reader.run(packed(plain.replace("So it is.", "It is not").encode())).error is None
        assert "is damaged" in reader.run(CELLS[1]).error


def test_a_newer_cell_and_one_over_the_limit_are_refused(made):
    assert "Upgrade paladin_nb" in made[0].run(packed(b"paladin_records 2\n")).error
    large = b"paladin_records 1\n%s %d\n" % (ID.encode(), 101 * 2**20) + bytes(101 * 2**20)
    assert "over the limit of 100 MB" in made[0].run(packed(large)).error
