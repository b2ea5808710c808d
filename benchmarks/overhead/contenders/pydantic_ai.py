"""pydantic-ai, on Chat Completions."""

from collections.abc import AsyncIterator, Callable

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.overhead import event_loop
from benchmarks.overhead.script import KEY, SYSTEM, TASK, Tool


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        chat = OpenAIChatModel(model, provider=OpenAIProvider(base_url=url, api_key=KEY))
        self._agent = Agent(chat, instructions=SYSTEM, tools=tools)

    async def _run(self) -> str:
        return (await self._agent.run(TASK, usage_limits=UsageLimits(request_limit=None))).output

    async def _pieces(self) -> AsyncIterator[str]:
        async with self._agent.run_stream(TASK) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                yield piece

    def run(self) -> str:
        return event_loop.wait(self._run())

    def stream(self) -> str:
        return event_loop.joined(self._pieces())

    def together(self, count: int) -> Callable[[], list[str]]:
        return event_loop.at_once([self._run] * count)
