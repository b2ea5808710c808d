"""The embedded model: llama.cpp in a child process, with weights from the hub or a path."""

from paladin_nb.adapters.llm.local.llm import LocalLlm

__all__ = ["LocalLlm"]
