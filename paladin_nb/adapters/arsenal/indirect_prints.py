"""Captures what a model's code prints by way of threads, loggers, processes and native code."""

import codecs
import ctypes
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, TextIO

from paladin_nb.adapters.arsenal.capture import (
    STREAMS,
    Capture,
    Stream,
    code_capture,
    describe_error,
    real_stream,
    working_for,
)
from paladin_nb.adapters.arsenal.patches import wrapping
from paladin_nb.adapters.secrets import mask_known
from paladin_nb.core import prompts

_DESCRIPTORS = dict(zip(STREAMS, (1, 2), strict=True))
_MOST_BYTES_ON_DISK = 2**26
_C_LIBRARY = ctypes.CDLL(None) if os.name == "posix" else None

# While a descriptor leads to a capture, a copy of it that leads where it did before.
_originals: dict[int, int] = {}


@contextmanager
def capturing_threads() -> Iterator[None]:
    """Captures the work that the code gives to threads, and the loggers that it uses."""
    with ExitStack() as stack:
        stack.enter_context(wrapping(threading.Thread, "start", _starting))
        stack.enter_context(wrapping(ThreadPoolExecutor, "submit", _submitting))
        for name in STREAMS:
            # A logger holds the stream itself. There may be none, or one that cannot be changed.
            with suppress(AttributeError, TypeError):
                stream = real_stream(name)
                stack.enter_context(wrapping(stream, "write", partial(_writing, name, stream)))
        yield


@contextmanager
def capturing_descriptors(capture: Capture) -> Iterator[None]:
    """Captures child processes and native code, but only for the main thread.

    Descriptors belong to the whole process, so runs on other threads would get each other's output.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for name in STREAMS:
                with suppress(OSError):  # It is closed, or there is no room for a file.
                    stack.enter_context(_redirected(name, capture.streams[name]))
        yield


def _for(capture: Capture, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with working_for(capture):
        return work(*args, **kwargs)


def _run_thread(capture: Capture, run: Callable[[], None]) -> None:
    try:
        _for(capture, run)
    except Exception as error:
        if not capture.is_running:
            raise
        capture.hints.append(prompts.THREAD_FAILED.format(error=describe_error(error)))


def _starting(start: Callable[[threading.Thread], None]) -> Callable[..., None]:
    def started(thread: threading.Thread) -> None:
        if capture := code_capture():
            vars(thread)["run"] = partial(_run_thread, capture, thread.run)
        start(thread)

    return started


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    def submitted(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        capture = code_capture()
        return submit(pool, partial(_for, capture, work) if capture else work, *args, **kwargs)

    return submitted


def _writing(name: str, stream: TextIO, write: Callable[[str], int]) -> Callable[[str], int]:
    def written(text: str) -> int:
        if capture := code_capture():
            capture.streams[name].write(text)
        elif original := _originals.get(_descriptor_of(stream)):
            # It is another thread's, or a view's, and the descriptor would lead it to the model.
            os.write(original, mask_known(text).encode(stream.encoding, "replace"))
        else:
            return write(text)
        return len(text)

    return written


def _descriptor_of(stream: TextIO) -> int:
    with suppress(OSError, ValueError):
        return stream.fileno()
    return -1


@contextmanager
def _redirected(name: str, stream: Stream) -> Iterator[None]:
    """To a file, since native code that holds the GIL would wait for ever on a full pipe."""
    descriptor, parent = _DESCRIPTORS[name], os.getpid()
    with tempfile.TemporaryFile("a+b", buffering=0) as file, ExitStack() as undo:
        _flush(name)
        undo.callback(os.close, before := os.dup(descriptor))
        if _originals.setdefault(descriptor, before) == before:
            undo.callback(_originals.pop, descriptor)
        undo.callback(stream.stop_reading)
        undo.callback(os.dup2, before, descriptor)
        undo.callback(_flush, name)
        os.dup2(file.fileno(), descriptor)
        stream.source = _Reader(file)
        undo.enter_context(wrapping(stream, "write", partial(_unless_forked, parent, descriptor)))
        yield


def _unless_forked(parent: int, descriptor: int, write: Callable[..., None]) -> Callable[..., Any]:
    """A forked process has only a copy of the capture, but shares the descriptor."""

    def written(text: str = "") -> Any:
        if os.getpid() == parent:
            return write(text)
        return os.write(descriptor, text.encode(errors="replace"))

    return written


def _flush(name: str) -> None:
    if _descriptor_of(stream := real_stream(name)) == _DESCRIPTORS[name]:
        stream.flush()
    if _C_LIBRARY:
        _C_LIBRARY.fflush(None)


class _Reader:
    """Gives what has been added to a file since it was last called."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._read = file, 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def __call__(self) -> str:
        if os.fstat(self._file.fileno()).st_size == self._read:
            return ""
        self._file.seek(self._read)
        data = self._file.read()
        self._read += len(data)
        if self._read > _MOST_BYTES_ON_DISK:
            self._read = self._file.truncate(0)
        return self._decoder.decode(data)
