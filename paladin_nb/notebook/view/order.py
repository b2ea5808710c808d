"""Reads a trace in an order that does not depend on which run or call finished first."""

import re
from collections.abc import Iterable, Iterator

from paladin_nb.core.chart import node_of
from paladin_nb.core.messages import Image
from paladin_nb.core.trace import CallTrace, RunTrace

# SVG can hold scripts, and a fresh output is not sanitized.
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def in_order(runs: Iterable[RunTrace]) -> list[RunTrace]:
    """By label, with "2" before "10". Runs with equal labels stay in the order they began."""
    return sorted(runs, key=lambda run: re.sub(r"\d+", lambda n: n[0].zfill(12), run.label))


def by_node(run: RunTrace) -> tuple[dict[str, list[RunTrace]], list[RunTrace]]:
    """The runs of each node of the chart, one for each attempt; and the children of no node."""
    nodes: dict[str, list[RunTrace]] = {label: [] for label in run.states}
    others: list[RunTrace] = []
    for child in run.children:
        nodes.get(node_of(child.label), others).append(child)
    return nodes, others if run.chart else in_order(others)


def children(run: RunTrace) -> list[RunTrace]:
    nodes, others = by_node(run)
    return [*others, *(child for attempts in nodes.values() for child in attempts)]


def all_runs(run: RunTrace) -> Iterator[RunTrace]:
    yield run
    for call in run.calls():
        for inner in in_order(call.runs):
            yield from all_runs(inner)
    for child in children(run):
        yield from all_runs(child)


def all_calls(run: RunTrace) -> Iterator[CallTrace]:
    for each in all_runs(run):
        yield from each.calls()


def figures(call: CallTrace) -> list[Image]:
    """The images of a call that are safe to show."""
    images = call.result.images if call.result else ()
    return [image for image in images if image.media_type in _PICTURE_TYPES]


def warnings(run: RunTrace) -> list[str]:
    """The lasting remarks of this run alone."""
    notes = [note for step in run.steps if step.reply for note in step.reply.notes]
    notices = sorted(notice.text for notice in run.notices if notice.warning)
    return list(dict.fromkeys([*notes, *notices]))
