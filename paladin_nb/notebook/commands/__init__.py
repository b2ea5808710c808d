"""The forms of `%%paladin` and `%paladin`. Each parses, calls the Python interface and displays."""

from dataclasses import replace

from paladin_nb.notebook.commands import ask, define, memory, settings, status

CELL = replace(ask.ASK, forms={"define": define.DEFINE})
LINE = replace(
    status.STATUS,
    forms={
        "model": settings.MODEL,
        "approve": settings.APPROVE,
        "share": settings.SHARE,
        "memory": memory.MEMORY,
    },
)
