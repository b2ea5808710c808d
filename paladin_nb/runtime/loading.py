"""`load`: an agent or a team from a YAML file of the Paladin framework."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from paladin_nb.adapters.yaml_files import Section, read_definition
from paladin_nb.battalions import Campaign, ChainOfCommand, Formation, Phalanx
from paladin_nb.battalions.team import MAX_DEPTH, MAX_MEMBERS
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.llm import PROVIDERS
from paladin_nb.core.ports import Agent

T = TypeVar("T")

_NAMED_IN_WARNING = 20


def load(path: str | os.PathLike[str]) -> Agent:
    """The agent or team in a YAML file. Nothing is started, and unused keys get a warning."""
    loader = _Loader()
    agent = loader.file(Path(path).expanduser(), depth=0)
    for name, keys in loader.unused.items():
        listed = ", ".join(keys[:_NAMED_IN_WARNING]) + ", ..." * (len(keys) > _NAMED_IN_WARNING)
        warnings.warn(f"{name}: these keys are not used: {listed}.", stacklevel=2)
    return agent


class _Loader:
    """Follows one file's members, which may be in other files."""

    def __init__(self) -> None:
        self.unused: dict[str, list[str]] = {}
        self._open: list[Path] = []
        self._members = 0

    def file(self, path: Path, depth: int) -> Agent:
        if path.resolve() in self._open:
            raise ConfigurationError(f"{path.name} has itself as a member.")
        section = read_definition(path)
        self._open.append(path.resolve())
        agent = self._definition(section, depth)
        self._open.pop()
        if keys := list(section.unused()):
            self.unused[path.name] = keys
        return agent

    def _definition(self, section: Section, depth: int) -> Agent:
        if any(key in section for key in ("type", "paladins", "nodes", "delegates")):
            return self._team(section, depth + 1)
        return _agent(section)

    def _member(self, section: Section, depth: int) -> Agent:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise section.error(f"a team may have at most {MAX_MEMBERS:,} members.")
        if "file" in section:
            return self.file(_member_file(section), depth)
        inner = section.section("inline") if "inline" in section else section
        return self._definition(inner, depth)

    def _team(self, section: Section, depth: int) -> Agent:
        if depth > MAX_DEPTH:
            raise ConfigurationError(
                f"{section.file.name}: teams may nest {MAX_DEPTH} deep at most."
            )
        kind = section.choice("type", "formation", "phalanx", "campaign", "chain_of_command")
        if kind == "campaign":
            return self._campaign(section, depth)
        key = "delegates" if kind == "chain_of_command" else "paladins"
        section.require(key, list)
        members = [self._member(each, depth) for each in section.sections(key)]
        if kind != "chain_of_command":
            pattern = Formation if kind == "formation" else Phalanx
            return _built(section, pattern, members=members, **_team_options(section, members))
        section.require("commander", dict)
        lead = self._member(section.section("commander"), depth)
        options = _team_options(section, [lead, lead, *members])
        return _built(section, ChainOfCommand, lead=lead, members=members, **options)

    def _campaign(self, section: Section, depth: int) -> Campaign:
        section.require("nodes", list)
        members: dict[str, Agent] = {}
        for node in section.sections("nodes"):
            if (name := node.require("id", str)) in members:
                raise node.error(f"two nodes have the id {name!r}.")
            inner = node.section("paladin") if "paladin" in node else node
            members[name] = self._member(inner, depth)
        edges = [(e.require("from", str), e.require("to", str)) for e in section.sections("edges")]
        options = _team_options(section, list(members.values()))
        campaign = _built(section, Campaign, members=members, edges=edges, **options)
        _check_start(section, campaign)
        return campaign


def _member_file(section: Section) -> Path:
    """Taken from the folder of the file that names it, or else from the current one."""
    path = Path(section.require("file", str).replace("\\", "/")).expanduser()
    beside = section.file.parent / path
    return path if path.exists() and not beside.exists() else beside


def _check_start(section: Section, campaign: Campaign) -> None:
    start = section.get("start_node", str)
    targets = {edge.target for edge in campaign.edges}
    roots = [name for name in campaign.members if name not in targets]
    if start is not None and start not in roots:
        raise section.error(
            f"start_node {start!r} must be a node that no edge leads to: {', '.join(roots[:10])}."
        )


def _team_options(section: Section, members: list[Agent]) -> dict[str, Any]:
    timeout = section.get("timeout_seconds", float)
    return {
        "name": section.get("name", str),
        "description": section.get("description", str),
        # The file's members have limits of their own, which our default must not cut short.
        "timeout": (sum(each.timeout for each in members) or None) if timeout is None else timeout,
    }


def _agent(section: Section) -> Paladin:
    agent = _built(
        section,
        Paladin,
        name=section.get("name", str),
        system_prompt=section.require("system_prompt", str),
        description=section.get("description", str),
        model=_model(section),
        temperature=section.get("temperature", float),
        max_loops=_max_loops(section),
        timeout=section.get("timeout_seconds", float),
        stop_words=section.texts("stop_words") or None,
        memory=_memory(section.section("garrison")) if "garrison" in section else None,
        tools=[_server(each) for each in section.section("arsenal").sections("mcp_servers")]
        or None,
    )
    _built(section, agent.check)
    return agent


def _model(section: Section) -> str | None:
    model = section.get("model", str)
    if "provider" not in section:
        if model and model.partition(":")[0] not in PROVIDERS:
            raise section.error(f"provider.type is missing. Say whose model {model[:40]!r} is.")
        return model
    if isinstance(section.raw("provider"), str):
        provider = section.choice("provider", *PROVIDERS)
    else:
        provider = section.section("provider").choice("type", *PROVIDERS)
    if provider == "local" and model is None:
        return provider
    return f"{provider}:{section.require('model', str).removeprefix(f'{provider}:')}"


def _max_loops(section: Section) -> int | str | None:
    is_auto = isinstance(word := section.raw("max_loops"), str) and word.lower() == "auto"
    return "auto" if is_auto else section.get("max_loops", int)


def _memory(garrison: Section) -> str | bool:
    key = "garrison_type" if "garrison_type" in garrison else "type"
    if garrison.choice(key, "in_memory", "sqlite") == "in_memory":
        return True
    config = garrison.section("config")
    path = Path((config if "path" in config else garrison).require("path", str)).expanduser()
    return f"sqlite:///{path}"


def _server(section: Section) -> Any:
    from paladin_nb.adapters.arsenal.mcp.server import McpServer

    name = section.require("name", str)
    kind = section.choice("type", "stdio", "sse", "http") if "type" in section else None
    if kind == "stdio" or (kind is None and "command" in section):
        command = [section.require("command", str), *section.texts("args")]
        return _built(section, McpServer, name=name, command=command, confirm_start=True)
    url = section.require("url" if "url" in section else "endpoint", str)
    return _built(section, McpServer, name=name, url=url, confirm_start=True)


def _built(section: Section, make: Callable[..., T], **options: Any) -> T:
    try:
        return make(**{name: value for name, value in options.items() if value is not None})
    except ConfigurationError as error:
        raise section.error(str(error)) from None
