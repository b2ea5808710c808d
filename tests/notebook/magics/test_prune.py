import nbformat
import pytest

from tests.support.kernel import Kernel


@pytest.fixture
def kernel(tmp_path, server):
    """A kernel that has made one record, in a folder with a saved notebook's and an unused one."""
    server.add(*["ok"] * 3)
    env = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
    with Kernel(tmp_path, env) as kernel:
        kernel.run("%load_ext paladin_nb\nfrom paladin_nb.runtime.api import session")
        [output] = kernel.run("%%paladin\nsaved").outputs
        saved = nbformat.v4.new_output("display_data", output["data"], metadata=output["metadata"])
        cell = nbformat.v4.new_code_cell(outputs=[saved])
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "saved.ipynb")
        kernel.run("%%paladin\nunused")
        kernel.run("session.record_log.used.clear()")
        kernel.run("%%paladin\nmine")
        (tmp_path / "paladin_records/notes.json").write_text("{}")
        yield kernel


def left(folder):
    return sorted(
        path.name.removeprefix("paladin--")[:4] for path in (folder / "paladin_records").iterdir()
    )


def test_prune_lists_asks_and_spares_what_is_used(kernel, tmp_path):
    for answers in (None, ["no"]):
        assert "Nothing was deleted" in kernel.run("%paladin replay prune", answers=answers).stdout
    assert left(tmp_path) == ["mine", "note", "save", "unus"]
    (tmp_path / "broken.ipynb").write_text("<<<<<<<")
    assert "broken.ipynb" in kernel.run("%paladin replay prune", answers=["y"]).error
    (tmp_path / "broken.ipynb").unlink()
    cell = kernel.run("%paladin replay prune", answers=["y"])
    assert "paladin--unused--" in str(cell.shown_at_prompts)
    assert left(tmp_path) == ["mine", "note", "save"]


def test_records_stay_in_the_folder_of_load_time_until_another_is_chosen(kernel, server, tmp_path):
    server.add("ok", "ok")
    kernel.run("%mkdir sub\n%cd sub")
    kernel.run("%%paladin\nmoved")
    assert "move" in left(tmp_path)
    kernel.run("%paladin records kept")
    kernel.run("%%paladin\nchosen")
    assert len([*tmp_path.glob("sub/kept/*/*.json")]) == 1
