"""A tool registry that lasts as long as the process."""

from collections.abc import Iterable

from paladin_nb.adapters.arsenal.schemas import check_armament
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
