"""LangGraph, with the agent graph that its documentation recommends, and no checkpointer."""

from collections.abc import Callable

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from benchmarks.overhead import event_loop
from benchmarks.overhead.script import KEY, SYSTEM, TASK, Tool

_INPUT = {"messages": [{"role": "user", "content": TASK}]}


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        chat = ChatOpenAI(model=model, base_url=url, api_key=KEY)
        self._graph = create_agent(chat, tools, system_prompt=SYSTEM)

    def run(self) -> str:
        return self._graph.invoke(_INPUT, {"recursion_limit": 1000})["messages"][-1].content

    def stream(self) -> str:
        chunks = self._graph.stream(_INPUT, stream_mode="messages")
        return "".join(chunk.content for chunk, _ in chunks)

    def together(self, count: int) -> Callable[[], list[str]]:
        async def run() -> str:
            return (await self._graph.ainvoke(_INPUT))["messages"][-1].content

        return event_loop.at_once([run] * count)
