"""The tools that this process can run, and the registry that lists them."""

from collections.abc import Callable
from typing import Any, TypeVar

from paladin_nb.adapters.arsenal.functions import function_tool
from paladin_nb.adapters.arsenal.in_memory import InMemoryRegistry
from paladin_nb.adapters.arsenal.python_tool import PythonTool
from paladin_nb.adapters.arsenal.signatures import signature_of
from paladin_nb.adapters.arsenal.tool import Tool, ToolSource
from paladin_nb.core.agent import Definition
from paladin_nb.core.armaments import PYTHON_TOOL
from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.ports import ArsenalRegistry
from paladin_nb.runtime.bridge import current_bridge
from paladin_nb.runtime.workspace import Workspace

T = TypeVar("T")


class Catalogue:
    """Finds what an entry of an agent's `tools` stands for."""

    def __init__(self, workspace: Workspace) -> None:
        self.registry: ArsenalRegistry = InMemoryRegistry()
        self._functions: dict[str, Callable[..., Any]] = {}
        self.enter(workspace)

    def enter(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.python = PythonTool(workspace.namespace)

    async def register(self, function: Callable[..., Any]) -> None:
        armament = signature_of(function).armament
        await self.registry.register(armament)
        self._functions[armament.name] = function

    def names(self) -> list[str]:
        return [PYTHON_TOOL, *self._functions]

    def resolve(self, entry: Any) -> Tool | ToolSource:
        """A name is the `python` tool, else a function in the namespace, else a registered tool."""
        if isinstance(entry, str) and entry == PYTHON_TOOL:
            return self.python.tool(self._on_caller)
        found = self._look_up(entry) if isinstance(entry, str) else entry
        if isinstance(found, Definition):
            raise ConfigurationError("An agent is not a tool. Put it in handoffs.")
        if not callable(found):
            raise ConfigurationError(f"A tool must be a function, not a {type(found).__name__}.")
        return function_tool(found, self._on_caller)

    def _look_up(self, name: str) -> Any:
        namespace = self._workspace.namespace
        if name in self._functions and not callable(namespace.get(name)):
            return self._functions[name]
        if name in namespace:
            return namespace[name]
        functions = [name for name, value in self._workspace.variables.items() if callable(value)]
        hint = did_you_mean(name, [*self.names(), *functions]) or " Define that function first."
        raise ConfigurationError(f"There is no tool named {name!r}.{hint}")

    async def _on_caller(self, function: Callable[[], T]) -> T:
        def captured() -> T:
            with self._workspace.capturing_displays():
                return function()

        return await current_bridge().on_caller(captured)
