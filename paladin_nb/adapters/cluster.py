"""A Dask cluster, as a place to call a function."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from paladin_nb.adapters.extras import require_extra
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ConfigurationError, ExecutionError

T = TypeVar("T")

_SECONDS_BETWEEN_COUNTS = 2.0


class WorkersDied(Exception):
    """Every worker that took up a call died, so Dask gave it up."""


class Cluster:
    """Dask itself gives a call to another worker when the one that has it dies."""

    def __init__(self, client: Any) -> None:
        require_extra("dask", "A map with a client")
        # Whoever has a client has imported its package.
        distributed = sys.modules.get("distributed")
        if distributed is None or not isinstance(client, distributed.Client):
            raise ConfigurationError(
                f"client must be a dask.distributed.Client, not a {type(client).__name__}."
            )
        if client.asynchronous:
            raise ConfigurationError("Make the client without asynchronous=True.")
        if client.status != "running":
            raise ConfigurationError("The Dask client is closed. Make a new one.")
        self._client = client
        self._threads, self._next_count = 0, 0.0

    def pack(self, value: object) -> bytes:
        """For `pickle.loads` on a worker. Functions and classes from a cell go by value."""
        try:
            return bytes(sys.modules["cloudpickle"].dumps(value))
        except Exception as error:
            raise ConfigurationError(
                f"The agent cannot be sent to Dask workers: {error}. Have each tool open what it "
                "needs inside its function, or leave out the client."
            ) from None

    async def threads(self) -> int:
        """How many calls the cluster can run at once. Workers come and go, so ask often."""
        if time.monotonic() >= self._next_count:
            with _explained():
                self._threads = sum((await asyncio.to_thread(self._client.nthreads)).values())
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        return self._threads

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        with _explained():
            future = self._client.get_executor(pure=False).submit(function, *arguments)
            result: T = await asyncio.wrap_future(future)
            return result


@contextmanager
def _explained() -> Iterator[None]:
    """Raises our errors in place of Dask's."""
    try:
        yield
    except sys.modules["distributed"].KilledWorker:
        raise WorkersDied from None
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise ExecutionError("Dask cancelled the work. Was the client closed?") from None
    except Exception as error:
        raise ExecutionError(
            f"Dask could not run a batch of rows: {mask(repr(error)):.300}. "
            "Check that the cluster is up, and that its workers have this kernel's packages."
        ) from None
