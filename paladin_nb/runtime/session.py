"""All that lasts from one run to the next in a kernel or a script."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from paladin_nb.adapters.records.folder import Embedded, RecordFolder
from paladin_nb.adapters.records.notebooks import unused_records
from paladin_nb.adapters.records.recorder import CellRecords, Recorder, RecordLog
from paladin_nb.core import prompts
from paladin_nb.core.agent import Paladin
from paladin_nb.core.delegation import is_agent
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.members import HUMAN, as_member
from paladin_nb.core.ports import Agent
from paladin_nb.core.tools import PYTHON_TOOL
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.approvals import Approvals
from paladin_nb.runtime.catalogue import Catalogue
from paladin_nb.runtime.conversations import Conversations
from paladin_nb.runtime.frontend import Workspace
from paladin_nb.runtime.settings import Settings
from paladin_nb.runtime.threads import wait_for
from paladin_nb.runtime.usage import Ledger

# Not validated, because that would build the validator during `%load_ext`.
ANALYST = Paladin.model_construct(
    name="paladin",
    system_prompt=prompts.ANALYST,
    description="Answers questions about the notebook's data by running Python.",
    tools=(PYTHON_TOOL,),
)
_RECORDS_FOLDER = "paladin_records"


class Session:
    """A kernel or a script has one, and so has each batch on a Dask worker."""

    def __init__(self, first_folder: Path | None = None, settings: Settings | None = None) -> None:
        self.first_folder = first_folder or Path.cwd()
        self.settings = settings or Settings(self.first_folder)
        self.workspace = Workspace()
        self.approvals = Approvals(self.settings)
        self.catalogue = Catalogue(self.workspace, self.settings, self.approvals)
        self.record_log = RecordLog()
        self._embedded: Embedded = {}
        # One for each folder that has been used. It remembers what it lists, until the next cell.
        self._stores: dict[Path, RecordFolder] = {}
        self.conversations = Conversations(self.record_log.matcher)
        self.ledger = Ledger()
        self.map_frames: WeakValueDictionary[int, Any] = WeakValueDictionary()
        # The names of the columns that each map has added, for an evaluation to find them by.
        self.map_columns: set[tuple[str, ...]] = set()
        self.last_trace: Trace | None = None

    def enter(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.catalogue.enter(workspace)
        self.conversations.notebook = workspace.notebook
        folders = map(str, filter(None, [workspace.home, workspace.start]))
        self.settings.folders = [*dict.fromkeys([*self.settings.folders, *folders])]

    def agents(self) -> dict[str, Agent]:
        """The agents and teams among the user's variables."""
        variables = self.workspace.variables.items()
        return {name: value for name, value in variables if is_agent(value)}

    def find_agent(self, name: str, also: Iterable[str] = ()) -> Agent:
        """The agent in the variable `name`, or else the one so called. A hint may name `also`."""
        agents = self.agents()
        by_own_name = {agent.name: agent for agent in (ANALYST, *agents.values())}
        if found := agents.get(name) or by_own_name.get(name):
            return found
        if name in (variables := self.workspace.variables):
            raise ConfigurationError(f"{name} is a {type(variables[name]).__name__}, not an agent.")
        close = did_you_mean(name, [*agents, *also])
        hint = close or f" Create it with `%%paladin define {name}`."
        raise ConfigurationError(f"There is no agent named {name!r}.{hint}")

    def find_member(self, name: str) -> Agent:
        """For a team: an agent, else the person that `human` stands for, else a function."""
        value = self.workspace.variables.get(name)
        if is_agent(value) or any(each.name == name for each in self.agents().values()):
            return self.find_agent(name)
        if name == HUMAN.name:
            return HUMAN
        if callable(value):
            return as_member(value)
        functions = (n for n, each in self.workspace.variables.items() if inspect.isfunction(each))
        return self.find_agent(name, also=[HUMAN.name, *functions])

    def check_tools(self, agent: Paladin) -> None:
        """Raises for a tool that cannot be found, or cannot be a tool, as things stand."""
        for entry in agent.tools:
            self.catalogue.resolve(entry)

    def given_tools(self) -> list[Any]:
        """The entries in the `tools` of the agents among the variables, and of those in them."""
        entries: list[Any] = []
        agents: list[Any] = [*self.agents().values()]
        for each in agents:
            if isinstance(each, Paladin):
                entries += each.tools
                agents += each.handoffs
            elif hasattr(type(each), "references"):
                agents += each.references().values()
        return entries

    def records_folder(self) -> Path | None:
        """None in a script that has not asked for records."""
        home = self.workspace.home
        if self.settings.records:
            return self.settings.records
        if chosen := self.settings.variable("PALADIN_RECORDS"):
            return ((home or self.first_folder) / Path(chosen).expanduser()).absolute()
        return home / _RECORDS_FOLDER if home else None

    def open_recorder(self, *, fresh: bool) -> Recorder | None:
        """None if nothing is to be read or written."""
        folder, mode = self.records_folder(), self.settings.mode("replay")
        if folder is None and mode == "strict":
            # Strict never calls a model, so it must not be switched off by a missing folder.
            folder = self.first_folder / _RECORDS_FOLDER
        if folder is None or mode == "off":
            return None
        log, home, strict = self.record_log, str(self.workspace.home or ""), mode == "strict"
        log.matcher.ignore_folders(str(Path.cwd()), home)
        return Recorder(self.record_store(folder), folder, log, home, strict, fresh and not strict)

    def record_store(self, folder: Path) -> RecordFolder:
        return self._stores.setdefault(folder, RecordFolder(folder, self._embedded))

    def record_stores(self) -> list[RecordFolder]:
        return [*self._stores.values()]

    def embed(self, files: Mapping[str, bytes]) -> None:
        """Has these files, by id, found in any records folder. They are never written."""
        for id, data in files.items():
            topic, _, name = id.partition("/")
            self._embedded.setdefault(topic, {})[name] = data
        self._list_anew()

    def _list_anew(self) -> None:
        self._stores = {folder: RecordFolder(folder, self._embedded) for folder in self._stores}

    def prunable(self, store: RecordFolder) -> list[str]:
        """The ids that this kernel has not used, and that no saved notebook refers to."""
        folders = {store.root.parent, self.workspace.home or self.first_folder}
        return unused_records(store, folders, self.record_log.used)

    def begin_cell(self, cell: str | None, deleted: Iterable[str]) -> None:
        self.record_log.cell = CellRecords()
        self._list_anew()
        self.conversations.begin_cell(cell)
        self.catalogue.python.log.begin_cell(cell)
        if turns := self.conversations.delete_cells(deleted):
            wait_for(self.conversations.drop_turns(turns))

    def end_cell(self, *, succeeded: bool) -> None:
        self.catalogue.touch()  # The cell may have given an agent a function.
        if succeeded:
            self.record_log.cell.went_on()
        if turns := self.conversations.end_cell(succeeded=succeeded):
            wait_for(self.conversations.drop_turns(turns))
