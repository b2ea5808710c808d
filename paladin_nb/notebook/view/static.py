"""The outputs that are saved in the notebook. They are the same for a live and a replayed run.

Figures are outputs of their own. nbval compares HTML but skips images, whose bytes differ from
one machine to the next.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from paladin_nb.battalions.team import BaseTeam
from paladin_nb.core.messages import Recording
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.trace import CallTrace, RunTrace, Trace
from paladin_nb.notebook.view import order
from paladin_nb.notebook.view.footer import footer
from paladin_nb.notebook.view.markup import page
from paladin_nb.notebook.view.parts import Box, Part, box
from paladin_nb.notebook.view.runs import Layout, ending, final_answer
from paladin_nb.notebook.view.teams import team_card

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Bundle = dict[str, Any]


def result_bundle(trace: Trace) -> tuple[Bundle, Bundle]:
    """The data and the metadata of a run's static output. `figure_bundles` follow it."""
    if trace.root is None:
        return {}, {}
    card = Layout(first_figure=_number_figures(trace.root)).card(trace.root, footer(trace.root))
    return bundle(card), {"paladin": run_metadata(trace.root)}


def bundle(part: Part) -> Bundle:
    """Any part as the data of an output."""
    return {"text/html": page(part.html()), "text/plain": part.plain().strip("\n")}


def figure_bundles(run: RunTrace) -> list[Bundle]:
    images = (image for call in run.all_calls() for image in order.figures(call))
    return [
        {image.media_type: image.data, "text/plain": f"<Figure {number}>"}
        for number, image in enumerate(images, 1)
    ]


def run_metadata(run: RunTrace) -> Bundle:
    """What may differ between runs. `replayed` is true if every reply came from a record."""
    replies = list(run.replies())
    return {
        "records": list(dict.fromkeys(recording.id for recording in _recordings(run))),
        "elapsed_ms": run.result.execution_time_ms if run.result else 0,
        "replayed": bool(replies) and all(r.recording and r.recording.replayed for r in replies),
    }


def register_formatters(shell: InteractiveShell) -> None:
    """Makes a `PaladinResult` display as its answer and footer, and a team as its diagram."""
    assert shell.display_formatter is not None
    formatters = shell.display_formatter.formatters
    formatters["text/html"].for_type(PaladinResult, lambda result: page(_brief(result).html()))
    formatters["text/plain"].for_type(PaladinResult, _print_result)
    formatters["text/html"].for_type(BaseTeam, lambda team: page(team_card(team).html()))
    formatters["text/plain"].for_type(BaseTeam, _print_team)


def _print_team(team: BaseTeam, printer: Any, cycle: bool) -> None:
    is_inside_another_value = len(printer.stack) > 1
    printer.text(repr(team) if is_inside_another_value else team_card(team).plain())


def _print_result(result: PaladinResult, printer: Any, cycle: bool) -> None:
    printer.text(_brief(result).plain().strip("\n"))


def _brief(result: PaladinResult) -> Part:
    run = result._trace.root if result._trace else None
    end = ending(result, cancelled=bool(run and run.cancelled))
    return Box("card", [box("answer", final_answer(result)), end, footer(run) if run else None])


def _number_figures(run: RunTrace) -> dict[CallTrace, int]:
    first, number = {}, 1
    for call in run.all_calls():
        first[call] = number
        number += len(order.figures(call))
    return first


def _recordings(run: RunTrace) -> list[Recording]:
    replies = [step.reply for each in run.walk() for step in each.steps]
    results = [call.result for call in run.all_calls()]
    return [each.recording for each in (*replies, *results) if each and each.recording]
