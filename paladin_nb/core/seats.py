"""Where a nested run stands among the others, in an order that does not depend on timing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from paladin_nb.core.results import PaladinResult
from paladin_nb.core.scope import current_call

Rank = tuple[int, ...]


@dataclass(slots=True)
class Seat:
    """The run that takes it leaves its `result` here, so that it is known however the run ends."""

    rank: Rank
    result: PaladinResult | None = None


_current: ContextVar[Seat | None] = ContextVar("paladin_seat", default=None)


def rank_here() -> Rank:
    """The rank of the current run, followed by the position of its tool call under way."""
    seat, position = _current.get(), current_call.get()[1]
    return (*(seat.rank if seat else ()), *map(int, filter(str.isdecimal, position.split("."))))


@contextmanager
def reserve_seat(*place: int) -> Iterator[Seat]:
    """A seat for the next run that starts inside the block."""
    seat = Seat((*rank_here(), *place))
    token = _current.set(seat)
    try:
        yield seat
    finally:
        _current.reset(token)


@contextmanager
def take_seat() -> Iterator[Seat]:
    """The seat that was reserved for the run that is starting, or else a new one."""
    if (seat := _current.get()) and seat.result is None:
        yield seat
        return
    with reserve_seat() as seat:
        yield seat
