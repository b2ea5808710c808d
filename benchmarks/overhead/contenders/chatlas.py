"""chatlas, on Chat Completions, with its echo off outside a notebook."""

from collections.abc import Callable
from functools import partial

from chatlas import Chat, ChatOpenAICompletions

from benchmarks.overhead import event_loop
from benchmarks.overhead.script import KEY, SYSTEM, TASK, Tool


class Contender:
    def __init__(self, url: str, model: str, tools: list[Tool]) -> None:
        self._options = url, model, tools
        self._chat = ChatOpenAICompletions(
            base_url=url, model=model, api_key=KEY, system_prompt=SYSTEM
        )
        for tool in tools:
            self._chat.register_tool(tool)

    def run(self) -> str:
        return _emptied(self._chat).chat(TASK, echo="none", stream=False).content

    def stream(self) -> str:
        return "".join(_emptied(self._chat).stream(TASK))

    def together(self, count: int) -> Callable[[], list[str]]:
        async def run(chat: Chat) -> str:
            return (await _emptied(chat).chat_async(TASK, echo="none", stream=False)).content

        # A chat holds one conversation. New ones run faster than copies, which share a client.
        chats = [Contender(*self._options)._chat for _ in range(count)]
        return event_loop.at_once([partial(run, chat) for chat in chats])

    def show(self) -> str:
        return _emptied(self._chat).chat(TASK).content


def _emptied(chat: Chat) -> Chat:
    chat.set_turns([])
    return chat
