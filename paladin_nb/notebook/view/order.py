"""Reads a trace in an order that does not depend on which run or call finished first."""

from paladin_nb.core.messages import Image
from paladin_nb.core.trace import CallTrace, RunTrace

# SVG can hold scripts, and a fresh output is not sanitized.
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def by_node(run: RunTrace) -> tuple[dict[str, list[RunTrace]], list[RunTrace]]:
    """The runs of each node of the chart, one for each attempt; and the children of no node."""
    nodes: dict[str, list[RunTrace]] = {label: [] for label in run.states}
    others: list[RunTrace] = []
    for child in run.children:
        nodes.get(child.node, others).append(child)
    return nodes, others


def figures(call: CallTrace) -> list[Image]:
    """The images of a call that are safe to show."""
    images = call.result.images if call.result else ()
    return [image for image in images if image.media_type in _PICTURE_TYPES]


def warnings(run: RunTrace) -> list[str]:
    """The lasting remarks of this run alone."""
    notes = [note for step in run.steps if step.reply for note in step.reply.notes]
    notices = sorted(notice.text for notice in run.notices if notice.warning)
    return list(dict.fromkeys([*notes, *notices]))
