"""A notebook that carries its own records: their cell, and a copy of a notebook with it."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from paladin_nb.adapters.console import say
from paladin_nb.adapters.new_file import write_new
from paladin_nb.adapters.records.notebooks import ids_in, ids_in_cell
from paladin_nb.adapters.records.packing import pack, unpack, used_files
from paladin_nb.core.errors import ConfigurationError, counted
from paladin_nb.core.tools import shorten
from paladin_nb.notebook.magics.parser import Command, Option
from paladin_nb.notebook.replacement import code_lines
from paladin_nb.notebook.workspace import notebook
from paladin_nb.runtime.api import session
from paladin_nb.runtime.fields import renumbered

_MAGIC = ["%%paladin", "--records"]
_EXPLANATION = (
    "# Recorded prompts, model replies and tool output, packed. Running this runs none of it.\n"
    "# Keep this cell right after %load_ext. To make it anew: %paladin records embed"
)
_EMBEDS = re.compile(r"^%?paladin[ \t]+records[ \t]+embed\b.*\n?", re.MULTILINE)
_LOADS = re.compile(r"^[ \t]*+%?(?:re)?load_ext[ \t]+paladin_nb\b", re.MULTILINE)
# For JupyterLab and for Colab.
_COLLAPSED = {"jupyter": {"source_hidden": True}, "cellView": "form"}


@Command.of(
    "%paladin records embed",
    "Packs the records that this kernel used into this cell, or into a copy of the notebook.",
    Option("[NOTEBOOK]", "the saved notebook that --to copies; by default, this one"),
    Option("--to FILE.ipynb", "a new file for the copy"),
)
def embed(options: Namespace) -> None:
    if options.notebook and not options.to:
        raise ConfigurationError(
            f"Name the copy of {options.notebook} with --to FILE.ipynb. "
            "For a records folder named embed, write ./embed."
        )
    if options.to and Path(options.to).suffix != ".ipynb":
        raise ConfigurationError(f"The copy must be an .ipynb file, and {options.to} is not.")
    if not options.to and not _only_embeds(notebook().cells.source):
        raise ConfigurationError(
            "The records would replace this cell, which holds other code. "
            "Run `%paladin records embed` in a cell of its own."
        )
    if not (used := session.record_log.used):
        raise ConfigurationError("This kernel has used no record. Run the notebook's cells first.")
    text = pack(used_files(session.record_log, session.record_stores()))
    if not options.to:
        notebook().put_in_cell(_cell(text, notebook().cells.source))
        _report(len(used))
        return
    copy = Path(options.to).expanduser()
    source = Path(options.notebook).expanduser() if options.notebook else _this_notebook(copy)
    write_new(copy, _copy(source, _cell(text)))
    say(f"Wrote {options.to}: {source.name} as saved, with {counted(len(used), 'record file')}.")


def load(options: Namespace) -> None:
    """What `%%paladin --records` does."""
    notebook().cells.leave_out()
    if any(value for name, value in vars(options).items() if name not in ("records", "body")):
        raise ConfigurationError("--records takes no agent and no other option.")
    files = unpack("".join(code_lines(options.body)))
    session.embed(files)
    _report(len(files))


def _only_embeds(source: str) -> bool:
    code = code_lines(source)
    return len(code) == 1 and bool(_EMBEDS.match(code[0].lstrip()))


def _report(count: int) -> None:
    """Making the cell and running it say the same, so that its saved output passes nbval."""
    say(f"{counted(count, 'record file')} for this cell. Keep it right after %load_ext.")


def _cell(packed: str, request: str = "") -> str:
    comments = [line for line in request.splitlines() if line.lstrip().startswith("#")]
    return "\n".join([" ".join(_MAGIC), *comments, _EXPLANATION, packed])


def _this_notebook(copy: Path) -> Path:
    """The one that the front end names, or else the only one in its folder that fits."""
    if (named := Path(notebook().notebook)).suffix == ".ipynb" and named.is_file():
        return named
    found = sorted(Path(notebook().start or "").glob("*.ipynb"))
    if len(found) > 1:
        found = [each for each in found if each.resolve() != copy.resolve()]
        found = [each for each in found if (ids_in(each) or set()) & session.record_log.used]
    if len(found) != 1:
        raise ConfigurationError(
            "The kernel cannot tell which saved notebook is this one. Save it, and name it: "
            "`%paladin records embed NOTEBOOK --to FILE.ipynb`."
        )
    return found[0]


def _copy(path: Path, records: str) -> str:
    """The notebook with this cell of records, and with no earlier one or request for one."""
    import nbformat

    saved = _read(path)
    before = [cell for cell in saved.cells if cell.cell_type == "code" and cell.source.strip()]
    loading = _loading_cell(path, before)
    new = nbformat.v4.new_code_cell(records, metadata=_COLLAPSED)
    if saved.nbformat_minor < 5:
        del new["id"]
    cells = []
    for cell in saved.cells:
        source = cell.source.strip() if cell.cell_type == "code" else ""
        if _only_embeds(source) or source.split(None, 2)[:2] == _MAGIC:
            continue
        if source and not source.startswith("%%"):
            cell.source = _EMBEDS.sub("", cell.source)
        cells += [cell, new] if cell is loading else [cell]
    saved.cells = cells
    _renumber(before, [cell for cell in cells if cell.cell_type == "code" and cell.source.strip()])
    return f"{nbformat.writes(saved)}\n"


def _read(path: Path) -> Any:
    import nbformat

    try:
        saved = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        nbformat.validate(saved, relax_add_props=True)
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:  # nbformat has many ways to fail on what is no notebook.
        cause = shorten(str(error).partition("\n")[0] or type(error).__name__, 200)
        raise ConfigurationError(f"{path} cannot be read as a notebook: {cause}") from None
    return saved


def _loading_cell(path: Path, cells: list[Any]) -> Any:
    """Raises if a copy with the records after that cell would not replay."""
    loading = next((cell for cell in cells if _LOADS.search(cell.source)), None)
    if loading is None:
        raise ConfigurationError(
            f"{path.name}, as saved, has no cell with `%load_ext paladin_nb` for the records to "
            "follow. Save it with one."
        )
    if ids_in_cell(loading):
        raise ConfigurationError(
            f"In {path.name}, the cell with `%load_ext paladin_nb` also runs an agent, which "
            "would come before its records. Split that cell, and save."
        )
    for number, cell in enumerate(cells, 1):
        if not session.record_log.used.issuperset(ids_in_cell(cell)):
            raise ConfigurationError(
                f"Code cell {number} of {path.name}, as saved, shows an answer that this kernel "
                "has not given, so the copy would not replay it. Run all cells, and save."
            )
    return loading


def _renumber(before: list[Any], after: list[Any]) -> None:
    """Keeps each `{In[n]}` and `{Out[n]}` on the cell that it names in a run from the top.

    A task that sends a renumbered cell with `--cells` no longer matches its record.
    """
    now = {id(cell): number for number, cell in enumerate(after, 1)}
    numbers = {old: now.get(id(cell), old) for old, cell in enumerate(before, 1)}
    for cell in after:
        magic, gap, body = cell.source.lstrip().partition("\n")
        if magic.split()[0] == "%%paladin" and (text := renumbered(body, numbers)) != body:
            cell.source = magic + gap + text
