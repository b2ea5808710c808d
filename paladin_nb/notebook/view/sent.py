"""The fold that shows exactly what a model was sent."""

from collections.abc import Iterator

from paladin_nb.adapters.variables import without_addresses
from paladin_nb.core.messages import Message
from paladin_nb.core.trace import RunTrace
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import Box, Fold, Part, Text, line


def what_was_sent(run: RunTrace) -> Fold | None:
    if not run.steps:
        return None
    return Fold("What was sent", [Box("aside", list(_sections(run)))], aside=True)


def _sections(run: RunTrace) -> Iterator[Part]:
    first = run.steps[0].asked
    tools = dict.fromkeys(name for step in run.steps for name in step.asked.tools)
    yield line(
        "note", f"Tools: {', '.join(tools) or 'none'}", f"Earlier turns: {first.earlier_turns}"
    )
    if first.system:
        yield from _section("System prompt", first.system)
    yield from _section(_titled("Task", first.message), first.message.content)
    for earlier, step in zip(run.steps, run.steps[1:], strict=False):
        for call in earlier.calls:
            yield from _section(f"Result of {call.call.name}", call.sent)
        if step.asked.message.role == "user":
            yield from _section("Correction", step.asked.message.content)


def _titled(title: str, message: Message) -> str:
    return f"{title}, with {count(len(message.images), 'image')}" if message.images else title


def _section(title: str, content: str) -> Iterator[Part]:
    yield line("note", ("strong", title))
    yield Box("excerpt", [Text(without_addresses(content))])
