"""What a reply carries, since the port keeps nothing between steps: its route and its programs."""

from collections.abc import Iterable, Iterator, Sequence

from paladin_nb.adapters.llm.local.analysis.checks import Attempt
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import Language, Program, read_program
from paladin_nb.adapters.llm.local.analysis.results import Result, read_results
from paladin_nb.adapters.llm.local.analysis.scripts import ROWS, TIES
from paladin_nb.adapters.llm.local.calls import facts_of
from paladin_nb.adapters.llm.local.prompts import QUERY
from paladin_nb.core.messages import Frozen, Message, ProviderState
from paladin_nb.core.tools import PYTHON_TOOL

_PROVIDER = "local"


class Step(Frozen):
    """An answer has the `programs` that it rests on, for a follow-up. They are by name."""

    route: str
    tables: tuple[str, ...] = ()
    programs: dict[str, str] = {}  # noqa: RUF012
    drawing: str = ""
    doubts: tuple[str, ...] = ()

    @staticmethod
    def of(message: Message) -> "Step | None":
        state = message.opaque
        return Step.model_validate(state.data) if state and state.provider == _PROVIDER else None

    def on(self, message: Message) -> Message:
        data = self.model_dump(mode="json", exclude_defaults=True)
        return message.model_copy(update={"opaque": ProviderState(provider=_PROVIDER, data=data)})

    def attempts(self, result: Message, scene: Scene) -> Iterator[Attempt]:
        """Each program, with its part of what the script printed."""
        facts = facts_of(result)
        results = read_results(facts.get("printed", ""))
        for name, text in self.programs.items():
            program = read_program(language_of(name), text, scene)
            unrun = Result(error=program.fault or facts.get("raised") or "It gave no result.")
            counts = results.get(f"{name}_{ROWS}", unrun)
            rows = {key: n or 0 for key, n in zip(counts.header, counts.cells, strict=True)}
            value, ties = results.get(name, unrun), results.get(f"{name}_{TIES}", unrun)
            yield Attempt(program, value, rows, ties if ties.length > value.length else None)


def language_of(name: str) -> Language:
    return "SQL" if name.startswith("SQL") else "pandas"


def by_name(programs: Iterable[Program], earlier: Iterable[Attempt] = ()) -> dict[str, Program]:
    """Such as "SQL", "pandas" and "SQL_2"."""
    languages, named = [each.program.language for each in earlier], {}
    for program in programs:
        languages.append(program.language)
        number = languages.count(program.language)
        named[program.language + f"_{number}" * (number > 1)] = program
    return named


def last_step(turn: Sequence[Message], titles: set[str]) -> Step:
    """Of a turn that another model answered, that is its last code."""
    if step := Step.of(turn[-1]):
        return step
    ran = {each.call_id for each in turn if each.tool_name == PYTHON_TOOL and not each.failed}
    made = [call for message in turn for call in message.calls if call.id in ran]
    code = str(made[-1].parsed_or_empty().get("code", "")) if made else ""
    named = tuple(title for title in titles if title in code)
    return Step(route=QUERY, tables=named, programs={"pandas": code} if code else {})
