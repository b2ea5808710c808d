"""The embedded model as an `LlmPort`."""

from collections.abc import AsyncGenerator

from paladin_nb.adapters.llm.local.look import Look, no_variables
from paladin_nb.core.llm import LlmEvent, LlmRequest


class LocalLlm:
    """`model` is a hub repository, a path, or nothing for the best model that fits this machine.

    Making one costs nothing. The first `stream` prepares the weights and starts the engine, which
    every `LocalLlm` with the same weights then shares.
    """

    def __init__(self, model: str = "", look: Look = no_variables) -> None:
        self._model, self._look = model, look

    @property
    def model_id(self) -> str:
        return f"local:{self._model}" if self._model else "local"

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        from paladin_nb.adapters.llm.local.replies import reply_to

        return reply_to(request, self._model, self._look)
