"""openai-agents, on Chat Completions and with tracing off."""

from collections.abc import AsyncIterator, Callable

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks.overhead import event_loop
from benchmarks.overhead.script import KEY, SYSTEM, TASK, Tool


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        set_tracing_disabled(True)
        self._agent = Agent(
            name="counter",
            instructions=SYSTEM,
            model=OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=url, api_key=KEY)),
            tools=[function_tool(tool) for tool in tools],
        )

    async def _run(self) -> str:
        return (await Runner.run(self._agent, TASK, max_turns=1000)).final_output

    async def _pieces(self) -> AsyncIterator[str]:
        async for event in Runner.run_streamed(self._agent, TASK).stream_events():
            if (
                event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
            ):
                yield event.data.delta

    def run(self) -> str:
        return event_loop.wait(self._run())

    def stream(self) -> str:
        return event_loop.joined(self._pieces())

    def together(self, count: int) -> Callable[[], list[str]]:
        return event_loop.at_once([self._run] * count)
