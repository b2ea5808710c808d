"""The one place that prints. The linter refuses `print` elsewhere, so none can skip the mask."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from paladin_nb.adapters.secrets import mask, mask_known

_runs: set[object] = set()


def say(*lines: object, end: str = "\n", stderr: bool = False, flush: bool = False) -> None:
    text = mask("\n".join(map(str, lines)))
    print(text, end=end, file=sys.stderr if stderr else sys.stdout, flush=flush)


@contextmanager
def masking_streams(run: object) -> Iterator[None]:
    """Masks what a tool writes around its capture: by a logger, a thread or a child process.

    A logger holds the stream itself, so it is the stream's method that is replaced.
    """
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):  # There may be no stream, or one that cannot be changed.
            if not isinstance(stream.write, _MaskedWrite):
                stream.write = _MaskedWrite(stream.write)  # type: ignore[method-assign]
    _runs.add(run)
    try:
        yield
    finally:
        _runs.discard(run)


class _MaskedWrite:
    """It is left in place between runs, since IPython may have put its own around it."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write

    def __call__(self, text: str) -> int:
        self._write(mask_known(text) if _runs and isinstance(text, str) else text)
        return len(text)
