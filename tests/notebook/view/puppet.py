"""A model that sends what a test hands it, when the test hands it over."""

import asyncio
import threading
from collections import deque

# Only a download reports progress, and only faults that are hard to stage give a warning.
from paladin_nb.core.context import notify, report_progress


class Puppet:
    """An `LlmPort`. A step is an event to send, an error to raise, or a function to call."""

    model_id = "asked-model"

    def __init__(self, *steps):
        self._steps = deque(steps)
        # Set while a request is open and every step has been carried out.
        self.is_waiting = threading.Event()

    @staticmethod
    def notice(text, warning=False):
        return lambda: notify(text, warning=warning)

    @staticmethod
    def progress(*report):
        return lambda: report_progress(*report)

    def send(self, step):
        """For when `is_waiting` is set."""
        self.is_waiting.clear()
        self._steps.append(step)
        self._next.get_loop().call_soon_threadsafe(self._next.set_result, None)

    async def stream(self, request):
        while True:
            if not self._steps:
                self._next = asyncio.get_running_loop().create_future()
                self.is_waiting.set()
                await self._next
            step = self._steps.popleft()
            if isinstance(step, Exception):
                raise step
            if callable(step):
                step()
            else:
                yield step
