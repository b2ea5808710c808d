"""Where this kernel's records are, and which of them are no longer needed."""

from pathlib import Path

from paladin_nb.adapters.records.recorder import Recorder
from paladin_nb.adapters.records.references import unused_records
from paladin_nb.adapters.records.shelf import FolderShelf
from paladin_nb.runtime.session import session

DEFAULT_FOLDER = "paladin_records"


def records_folder() -> Path | None:
    """None in a script that has not asked for records."""
    home = session.workspace.home
    if session.settings.records:
        return session.settings.records
    if chosen := session.settings.variable("PALADIN_RECORDS"):
        return ((home or session.first_folder) / Path(chosen).expanduser()).absolute()
    return home / DEFAULT_FOLDER if home else None


def open_recorder(*, fresh: bool) -> Recorder | None:
    """None if nothing is to be read or written."""
    folder, mode = records_folder(), session.settings.mode("replay")
    if folder is None and mode == "strict":
        # Strict never calls a model, so it must not be switched off by a missing folder.
        folder = session.first_folder / DEFAULT_FOLDER
    if folder is None or mode == "off":
        return None
    log = session.record_log
    log.matcher.ignore_folders(str(Path.cwd()), str(session.workspace.home or ""))
    return Recorder(FolderShelf(folder), folder, log, strict=mode == "strict", fresh=fresh)


def prunable(shelf: FolderShelf) -> list[str]:
    """The ids that this kernel has not used, and that no saved notebook refers to."""
    folders = {shelf.root.parent, session.workspace.home or session.first_folder}
    return unused_records(shelf, folders, session.record_log.used)
