"""The line under an answer. It comes from the replies alone, so a replay gives the same one."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from paladin_nb.core.llm import NO_USAGE, Reply, Usage
from paladin_nb.core.trace import RunTrace
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import Markup, line


def footer(run: RunTrace) -> Markup | None:
    replies = list(run.replies())
    if not replies:
        return None
    usage = total_usage(replies)
    models = ", ".join(sorted({reply.model for reply in replies if reply.model}))
    times = [reply.recording.recorded_at for reply in replies if reply.recording]
    loops = count(len(replies), "loop")
    return line("footer", models, loops, tokens(usage), cost(usage), recorded_between(times))


def status(run: RunTrace, seconds: float) -> Markup:
    """The footer of a run that is under way."""
    steps = [step for each in run.walk() for step in each.steps]
    models = {step.reply.model if step.reply else step.asked.model for step in steps[-1:]}
    usage = total_usage(run.replies())
    return line(
        "footer",
        *models,
        f"loop {len(steps)}" if steps else "starting",
        tokens(usage) if usage.tokens else "",
        f"{int(seconds)} s",
    )


def total_usage(replies: Iterable[Reply]) -> Usage:
    # Sorted, because a sum of floats depends on their order.
    usages = sorted((reply.usage for reply in replies), key=lambda usage: usage.dollars or 0)
    return sum(usages, NO_USAGE)


def tokens(usage: Usage) -> str:
    return count(usage.tokens, "token") + (" (estimated)" if usage.estimated else "")


def cost(usage: Usage) -> str:
    if usage.dollars is None:
        return "cost unknown"
    if usage.dollars == 0:
        return "free"
    if usage.dollars < 0.0001:
        return "under $0.0001"
    return f"${usage.dollars:,.{2 if usage.dollars >= 1 else 4}f}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def recorded_between(times: Sequence[datetime]) -> str:
    if not times:
        return ""
    first, last = min(times), max(times)
    # An old reply must not pass for a new one because a later step was asked again.
    since = f"{moment(first)} to " if (last - first).total_seconds() > 3600 else ""
    return f"recorded {since}{moment(last)}"
