"""paladin_nb, through its public functions."""

from collections.abc import Callable

import paladin_nb as pal
from benchmarks.overhead.script import SYSTEM, TASK, Tool


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        self._agent = pal.Paladin(
            system_prompt=SYSTEM,
            model=f"compatible:{model}",
            base_url=url,
            tools=tools,
            max_loops=1000,
        )

    def run(self) -> str:
        return pal.run(self._agent, TASK).output

    def stream(self) -> str:
        return "".join(chunk.text for chunk in pal.stream(self._agent, TASK))

    def together(self, count: int) -> Callable[[], list[str]]:
        # Here, because it imports asyncio, which defining an agent does not need.
        from benchmarks.overhead import event_loop

        async def run() -> str:
            return (await pal.arun(self._agent, TASK)).output

        return event_loop.at_once([run] * count)

    def show(self) -> str:
        from IPython import get_ipython

        shell = get_ipython()
        shell.run_line_magic("load_ext", "paladin_nb")
        shell.user_ns["agent"] = self._agent
        shell.run_cell_magic("paladin", "agent --into result", TASK)
        return shell.user_ns["result"].output
