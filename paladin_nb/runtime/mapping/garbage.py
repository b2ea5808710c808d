"""Keeps Python's cycle collector from going over the whole heap again and again during a map."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Rows in flight outlive the young collections, and each few hundred of them then set off a full
# one. With pandas and an SDK loaded, that takes a quarter of a map's CPU.
YOUNG_OBJECTS = 100_000


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Leaves alone a collector that is off or already as patient, and any change made meanwhile."""
    before = gc.get_threshold()[0]
    is_raised = 0 < before < YOUNG_OBJECTS
    if is_raised:
        gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        if is_raised and gc.get_threshold()[0] == YOUNG_OBJECTS:
            gc.set_threshold(before)
