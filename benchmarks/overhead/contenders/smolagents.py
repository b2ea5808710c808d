"""smolagents' `ToolCallingAgent`, with its log off outside a notebook."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

from benchmarks.overhead.script import KEY, SYSTEM, TASK, Tool


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        self._model = OpenAIModel(model, api_base=url, api_key=KEY)
        self._tools = [tool(each) for each in tools]
        self._agent = self._new_agent()

    def _new_agent(self, log: LogLevel = LogLevel.OFF, streams: bool = False) -> ToolCallingAgent:
        return ToolCallingAgent(
            self._tools,
            self._model,
            instructions=SYSTEM,
            max_steps=1000,
            verbosity_level=log,
            stream_outputs=streams,
        )

    def run(self) -> str:
        return str(self._agent.run(TASK))

    def stream(self) -> str:
        """The model alone, since a streaming agent renders Markdown even with its log off."""
        messages = [{"role": "user", "content": [{"type": "text", "text": TASK}]}]
        return "".join(delta.content or "" for delta in self._model.generate_stream(messages))

    def together(self, count: int) -> Callable[[], list[str]]:
        """On threads, since it has no async interface. An agent holds one conversation."""
        agents, pool = [self._new_agent() for _ in range(count)], ThreadPoolExecutor(count)
        return lambda: [*pool.map(lambda agent: str(agent.run(TASK)), agents)]

    def show(self) -> str:
        return str(self._new_agent(LogLevel.INFO, streams=True).run(TASK))
