"""Has the model write programs. None is shown another, so that two which agree are evidence."""

import re
from dataclasses import replace

from paladin_nb.adapters.llm.local import calls, grammars, prompts
from paladin_nb.adapters.llm.local.analysis.checks import slips
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.one_program import code_in, showing_code
from paladin_nb.adapters.llm.local.analysis.programs import Language, Program, read_program
from paladin_nb.adapters.llm.local.analysis.steps import language_of, last_step
from paladin_nb.adapters.llm.local.prompts import BOTH, CHANGE, CHART, CHAT, OVERVIEW, QUERY
from paladin_nb.adapters.llm.local.writer import Line, Writer
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.prompts import ANALYST
from paladin_nb.core.tools import PYTHON_TOOL

# A longer query from a small model is seldom right, and takes a minute to write.
_MOST_TOKENS = {"SQL": 130, "pandas": 400}
_ONLY_ASKS = re.compile(r"\W*(wh\w+|how|is|are|was|were|did|does|has)\b", re.IGNORECASE)
# No table lacks data on these. Denied such a word, the model would decline on the next one.
_OF_ANY_TABLE = re.compile(
    "(missing|empty|blank|null|nan|gap|duplicate|outlier|row|column|value|table)s?"
)


class Author:
    """`tries` seeds its samples. It adds to `doubts` when a filter on a value is given up."""

    def __init__(self, writer: Writer, request: LlmRequest, scene: Scene, tries: int) -> None:
        self._writer, self._request, self._scene, self._tries = writer, request, scene, tries
        self._show = showing_code(writer)
        self.doubts: list[str] = []
        self.may_change = not (request.output_schema or _ONLY_ASKS.match(scene.question))

    async def first(self) -> tuple[str, Program | None]:
        """The route that the model takes, and the first program of one that has programs."""
        scene, is_typed = self._scene, bool(self._request.output_schema)
        routes: dict[str, Language] = {QUERY: "SQL"}
        declining = {f"{prompts.MISSING} {word}": word for word in scene.unexplained()}
        words = []
        if not is_typed:
            routes |= {BOTH: "SQL", CHART: "pandas"}
            words.append(OVERVIEW)
        if self.may_change:
            routes[CHANGE] = "pandas"
        words += [CHAT] * (not (is_typed and scene.is_about_tables()))
        longest: Language = "pandas" if self.may_change else "SQL"
        reply = await self._write(grammars.program(routes, [*declining, *words]), longest)
        if _OF_ANY_TABLE.fullmatch(declining.get(reply, "")):
            reply = await self._write(grammars.program(routes, words), longest)
        route = reply.partition("\n")[0]
        if route not in routes:
            return route, None
        return route, await self._mended(route, self._program(routes[route], reply))

    async def query(self) -> Program:
        return await self._mended(QUERY, await self._fresh(QUERY, "SQL"))

    async def second(self, route: str) -> Program:
        return await self._mended(route, await self._fresh(route, "pandas"))

    async def drawing(self, route: str) -> Program:
        turn = ("assistant", route), ("user", prompts.DRAW)
        return await self._mended(CHART, await self._fresh(CHART, "pandas", *turn))

    async def another(self, language: Language) -> Program:
        """Begun with a comment, pandas comes out step by step, and with other mistakes."""
        if language == "SQL":
            return await self._fresh(QUERY, language, tries=self._tries + 2)
        grammar = grammars.program({QUERY: language}, plan=True)
        return self._program(language, await self._write(grammar, language, tries=self._tries - 1))

    async def again(self, route: str, program: Program, fault: str) -> Program:
        shown = ("assistant", route + prompts.block(program.language, program.text))
        fix = ("user", prompts.FIX.format(fault=fault))
        new = await self._fresh(route, program.language, shown, fix)
        if new.text == program.text:  # It copies what it is shown, so this time it is not.
            new = await self._fresh(route, program.language, tries=self._tries + 1)
        for column, text in program.absent if not new.absent else ():
            self.doubts.append(f"No row has {column.label!r} = {text!r}, so I tried another way.")
        return new

    async def _mended(self, route: str, program: Program) -> Program:
        """With one more try, before anyone is asked to approve what is known to be wrong."""
        fault = program.fault or next(slips(program, self._scene), "")
        if fault and (route != QUERY or not program.is_long):
            for column, _ in program.absent[:1]:
                fault += f" Its values are such as {self._scene.sketch(column)}"
            new = await self.again(route, program, fault)
            return program if new.fault and not program.fault else new
        return program

    async def _fresh(self, route: str, language: Language, *more: Line, tries: int = 0) -> Program:
        reply = await self._write(grammars.program({route: language}), language, *more, tries=tries)
        return self._program(language, reply)

    async def _write(self, grammar: str, language: Language, *more: Line, tries: int = 0) -> str:
        lines, limit = [*self._lines(), *more], {"max_tokens": _MOST_TOKENS[language]}
        reply = await self._writer.write(
            lines, grammar, tries=tries, show=self._show, options=limit
        )
        self._show("\n\n")
        return reply

    def _program(self, language: Language, reply: str) -> Program:
        program = read_program(language, code_in(reply), self._scene)
        return program if self._writer.is_whole else replace(program, fault="It is too long.")

    def _lines(self) -> list[Line]:
        """All but the last is the same from one question to the next, and so is not read again."""
        scene, request = self._scene, self._request
        own = "" if request.system == ANALYST else f"{request.system}\n"
        tables = prompts.NEW_TABLES.format(tables=scene.description()) + own
        others = [each for each in request.turn if each.tool_name != PYTHON_TOOL]
        task = "\n".join([*calls.outcomes(others), scene.wording()])
        task += f"\n({hints})" if (hints := scene.hints()) else ""
        if schema := request.output_schema:
            task += prompts.FIELDS.format(fields=", ".join(schema.get("properties", ())))
        typed = prompts.TYPED_EXAMPLES if schema else ()
        return [*prompts.EXAMPLES, *typed, ("user", tables), *self._last_turn(), ("user", task)]

    def _last_turn(self) -> list[Line]:
        """The latest about these tables, with its programs. Shown more, the model mixes them up."""
        titles = {each.title for each in self._scene.tables}
        for turn in reversed(self._request.history):
            step = last_step(turn, titles)
            if titles.intersection(step.tables) and (step.programs or step.drawing):
                programs = (step.programs or {"pandas": step.drawing}).items()
                blocks = (prompts.block(language_of(name), text) for name, text in programs)
                return [("user", turn[0].own_text), ("assistant", step.route + "".join(blocks))]
        return []
