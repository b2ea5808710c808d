"""`%paladin replay`, `replay prune` and `records`."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace

from IPython.core.error import StdinNotImplementedError

from paladin_nb.adapters.console import say
from paladin_nb.adapters.records.folder import RecordFolder
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.notebook.command import Command, Option
from paladin_nb.notebook.commands.settings import mode_command
from paladin_nb.runtime.api import configure, session


def describe_records() -> str:
    """The folder as seen from the notebook, so that the output is the same on every machine."""
    folder, home = session.records_folder(), session.workspace.home
    return str(
        folder.relative_to(home) if folder and home and folder.is_relative_to(home) else folder
    )


def _records(options: Namespace) -> None:
    configure(records=options.folder)
    say(f"records: {describe_records()}")


def _prune(options: Namespace) -> None:
    folder = session.records_folder()
    assert folder
    store = RecordFolder(folder)
    unused = session.prunable(store)
    if not unused:
        say("Every record is in use.")
        return
    say(f"Neither this kernel nor a saved notebook uses these, in {describe_records()}:")
    for topic, count in Counter(id.partition("/")[0] for id in unused).items():
        say(f"  {topic}: {count} file{'s' * (count != 1)}")
    if not _confirmed(f"Delete {len(unused)} in all? [y]es or [n]o: "):
        say("Nothing was deleted.")
        return
    try:
        for id in unused:
            store.delete(id)
    except OSError as error:
        raise ConfigurationError(f"{error.filename} cannot be deleted: {error.strerror}.") from None
    say(f"Deleted {len(unused)}.")


def _confirmed(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except (StdinNotImplementedError, EOFError):
        say("No one can be asked here.")
        return False


REPLAY = replace(
    mode_command("replay", "Shows or sets the replay mode."),
    forms={
        "prune": Command("%paladin replay prune", "Deletes unused records. Asks first.", _prune)
    },
)
RECORDS = Command(
    "%paladin records",
    "Shows or chooses the records folder.",
    _records,
    [Option("folder", "where records are read and written", metavar="DIR", nargs="?")],
)
