"""Tool registries: in this process, or in a store that others may write to."""

from collections.abc import Callable, Iterable
from typing import Protocol

from paladin_nb.adapters.arsenal.toolbox import check_armament
from paladin_nb.adapters.stores.connection import StoreConnection, decode, encode, key
from paladin_nb.core.context import notify
from paladin_nb.core.errors import InvalidArguments
from paladin_nb.core.tools import Armament


class InMemoryRegistry:
    """Implements `ArsenalRegistry`."""

    def __init__(self) -> None:
        self._armaments: dict[str, Armament] = {}

    async def register(self, armament: Armament) -> None:
        await self.register_all([armament])

    async def register_all(self, armaments: Iterable[Armament]) -> None:
        copies = [armament.model_copy(deep=True) for armament in armaments]
        for armament in copies:
            check_armament(armament)
        self._armaments.update((armament.name, armament) for armament in copies)

    async def unregister(self, name: str) -> Armament | None:
        return self._armaments.pop(name, None)

    async def get(self, name: str) -> Armament | None:
        armament = self._armaments.get(name)
        return armament.model_copy(deep=True) if armament else None

    async def list_armaments(self) -> list[Armament]:
        return [each.model_copy(deep=True) for _, each in sorted(self._armaments.items())]


class Tools(Protocol):
    """Encoded tools by name. Each method blocks, and is atomic."""

    def put(self, tools: dict[str, str]) -> None: ...

    def take(self, name: str) -> list[str]:
        """Like `find`, and removes the tool."""

    def find(self, name: str) -> list[str]:
        """The tool of this name alone, or nothing."""

    def read(self) -> list[str]: ...


class StoredRegistry:
    """Implements `ArsenalRegistry`. A damaged entry costs that one tool, with a warning."""

    def __init__(self, store: StoreConnection[Tools]) -> None:
        self._store = store

    def __repr__(self) -> str:
        return f"<{self._store}>"

    async def register(self, armament: Armament) -> None:
        await self.register_all([armament])

    async def register_all(self, armaments: Iterable[Armament]) -> None:
        if encoded := {key(each.name): _encode(each) for each in armaments}:
            await self._store.call(lambda tools: tools.put(encoded))

    async def unregister(self, name: str) -> Armament | None:
        return next(iter(await self._fetch(lambda tools: tools.take(key(name)))), None)

    async def get(self, name: str) -> Armament | None:
        return next(iter(await self._fetch(lambda tools: tools.find(key(name)))), None)

    async def list_armaments(self) -> list[Armament]:
        return sorted(await self._fetch(lambda tools: tools.read()), key=lambda each: each.name)

    async def _fetch(self, work: Callable[[Tools], list[str]]) -> list[Armament]:
        found = await self._store.call(lambda tools: [decode(Armament, t) for t in work(tools)])
        whole = [each for each in found if each is not None]
        if damaged := len(found) - len(whole):
            notify(f"The {self._store} has damaged entries. Left out: {damaged}.", warning=True)
        return whole


def _encode(armament: Armament) -> str:
    check_armament(armament)
    try:
        # An earlier release takes a tool with a field that it does not know for a damaged one.
        return encode(armament, without=("instructions",))
    except (TypeError, RecursionError) as error:
        raise InvalidArguments(f"The origin of {armament.name} must be JSON: {error}") from None
