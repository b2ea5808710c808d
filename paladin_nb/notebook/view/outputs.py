"""The figures and rich displays of a run's calls, which follow its card as outputs of their own.

nbval compares HTML but skips images, whose bytes differ from one machine to the next. And only an
output of its own gives a display the renderer, and the trust, that it would have in a cell.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from paladin_nb.adapters.images import SAFE_TYPES
from paladin_nb.core.tools import ArmamentResult, output_text, replace_in_turn
from paladin_nb.core.trace import CallTrace, RunTrace
from paladin_nb.notebook.view.elements import Bundle


class Output(NamedTuple):
    """`label` is what the card calls it. A script that only prepares the page has none."""

    label: str
    data: Bundle
    metadata: Bundle


def outputs_of(run: RunTrace) -> dict[CallTrace, list[Output]]:
    """Each call's, in the order in which it showed them."""
    figures, displays = count(1), count(1)
    calls = run.all_calls()
    return {call: [*_outputs(call.result, figures, displays)] for call in calls if call.result}


def without_stand_ins(result: ArmamentResult) -> ArmamentResult:
    """The result without the plain text of its displays, for where they are shown themselves."""
    if not result.displays:
        return result
    stand_ins = [each.stand_in for each in result.displays]
    printed, _ = replace_in_turn(result.printed, [(f"{s}\n", "") for s in stand_ins if s])
    output = None if output_text(result) == stand_ins[-1] else result.output
    return result.model_copy(update={"printed": printed, "output": output})


def _outputs(
    result: ArmamentResult, figures: Iterator[int], displays: Iterator[int]
) -> Iterator[Output]:
    for place, image in enumerate([*result.images, None]):
        for each in result.displays:
            if each.data and min(each.figures_before, len(result.images)) == place:
                label = f"Output {next(displays)}" if each.text else ""
                yield Output(label, each.data, each.metadata)
        if image and image.media_type in SAFE_TYPES:
            label = f"Figure {next(figures)}"
            yield Output(label, {image.media_type: image.data, "text/plain": f"<{label}>"}, {})
