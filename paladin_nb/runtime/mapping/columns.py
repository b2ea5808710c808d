"""The columns that a map adds, which follow from the output type of its agent or team."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel, TypeAdapter

from paladin_nb.adapters.frames import Column
from paladin_nb.adapters.secrets import mask
from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.agent import Paladin
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.ports import Agent
from paladin_nb.runtime.mapping.progress import Outcome

_Find = Callable[[str], Agent]
_NOT_RUN = "Not run: the map stopped first."
_SIMPLE = (bool, int, float, str, datetime, date)


class AnswerColumns:
    """One column for each field of `annotation`, or else one called "output". None is text."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self._fields = _fields(annotation)
        types = self._fields or {"output": str if annotation is None else annotation}
        self.kinds = {name: _kind(each) for name, each in types.items()}

    def names(self, prefix: str) -> list[str]:
        return [prefix + name for name in (*self.kinds, "error", "tokens")]

    def check(self, prefix: str, taken: Sequence[str]) -> None:
        """Raises `ConfigurationError` if a new column would overwrite another."""
        for name in self.kinds.keys() & {"error", "tokens"}:
            raise ConfigurationError(
                f"A map adds a column {name!r} of its own. Rename that field of the output type."
            )
        if clashes := [name for name in self.names(prefix) if name in taken]:
            raise ConfigurationError(
                f"The map would overwrite the frame's column {', '.join(map(repr, clashes))}. "
                "Name the new columns with --prefix TEXT or prefix=."
            )

    def doubts_name(self, prefix: str, taken: Sequence[str]) -> str:
        """Few maps add this column, so a clash is no reason to refuse one."""
        name = f"{prefix}doubts"
        while name in taken or name in self.names(prefix):
            name += "_"
        return name

    def cells(self, value: Any) -> tuple[Any, ...]:
        """An answer as values that need none of the user's classes."""
        if not self._fields:
            return (_plain(value),)
        fields = _plain(value)
        return tuple(fields.get(name) for name in self._fields)

    def fits(self, value: Any) -> bool:
        """For a team, whose answer may come from another member if no branch was taken."""
        try:
            TypeAdapter(self.annotation).validate_python(value, strict=True)
        except ValueError:
            return False
        return True

    def build(
        self, prefix: str, outcomes: Sequence[Outcome | None], doubts_name: str
    ) -> dict[str, Column]:
        """None stands for a row that was not run. Doubts get a column only if there are any."""
        columns = [
            Column(kind, [each.cells[index] if each and each.cells else None for each in outcomes])
            for index, kind in enumerate(self.kinds.values())
        ]
        errors = Column(str, [each.error if each else _NOT_RUN for each in outcomes])
        tokens = Column(int, [each.usage.tokens if each else 0 for each in outcomes])
        built = dict(zip(self.names(prefix), [*columns, errors, tokens], strict=True))
        doubts = [_plain("\n".join(o.doubts)) if o and o.doubts else None for o in outcomes]
        return {**built, doubts_name: Column(str, doubts)} if any(doubts) else built


def output_type(agent: Agent, find: _Find, outer: tuple[Agent, ...] = ()) -> Any:
    """A team's is that of the members who can have the last word, if they agree. None is text."""
    if isinstance(agent, Paladin):
        return agent.output
    if not isinstance(agent, BaseTeam) or any(agent is each for each in outer):
        return None
    members = [agent.references()[name] for name in agent.answerers()]
    agents = [find(each) if isinstance(each, str) else each for each in members]
    types = [output_type(each, find, (*outer, agent)) for each in agents]
    return types[0] if types and all(each == types[0] for each in types) else None


def everyone(agent: Agent, find: _Find) -> tuple[list[Paladin], dict[str, Agent]]:
    """The agents that it can reach through members and handoffs, and what each name stands for."""
    seen: dict[int, Agent] = {}
    named: dict[str, Agent] = {}
    waiting: list[Any] = [agent]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            each = named.setdefault(each, find(each))
        if id(each) not in seen:
            seen[id(each)] = each
            waiting += each.references().values() if isinstance(each, BaseTeam) else ()
            waiting += each.handoffs if isinstance(each, Paladin) else ()
    return [each for each in seen.values() if isinstance(each, Paladin)], named


def _fields(annotation: Any) -> dict[str, Any]:
    if not isinstance(annotation, type) or issubclass(annotation, RootModel):
        return {}
    if issubclass(annotation, BaseModel):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    if dataclasses.is_dataclass(annotation):
        hints = get_type_hints(annotation)
        return {field.name: hints[field.name] for field in dataclasses.fields(annotation)}
    return get_type_hints(annotation) if issubclass(annotation, dict) else {}


def _kind(annotation: Any) -> Any:
    """The `Column.kind` of a type. Every column can hold a missing value."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin in (Union, UnionType):
        kinds = {_kind(each) for each in arguments if each is not NoneType}
        return kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else None
    if origin is Literal:
        return _kind_of_choices(arguments)
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return _kind_of_choices([*annotation])
    return annotation if annotation in _SIMPLE else None


def _kind_of_choices(choices: Sequence[Any]) -> Any:
    values = tuple(dict.fromkeys(_plain(each) for each in choices if each is not None))
    types = {type(value) for value in values}
    return values if types == {str} else _kind(types.pop()) if len(types) == 1 else None


def _plain(value: Any) -> Any:
    match value:
        case Enum():
            return _plain(value.value)
        case str():
            # Half a surrogate pair is valid JSON, but no frame can store it.
            return mask(value).encode(errors="replace").decode()
        case RootModel():
            return _plain(value.root)
        case BaseModel():
            return {name: _plain(item) for name, item in value}
        case Mapping():
            return {_plain(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case set() | frozenset():
            return sorted(map(_plain, value), key=str)
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return value
