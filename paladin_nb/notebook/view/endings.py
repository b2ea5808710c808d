"""What follows a run's work: its answer, the doubts about it, and why it ended."""

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.core.results import PaladinResult
from paladin_nb.notebook.view import details
from paladin_nb.notebook.view.elements import MARKDOWN, Element, banner, box, line, text

_LIMITS = {
    "MaxLoops": (
        "Loop limit reached.",
        "The run ended before it had an answer. To allow more, raise max_loops.",
    ),
    "Timeout": (
        "Time limit reached.",
        "The run ended before it finished. To allow longer, raise timeout.",
    ),
}
_NO_AGREEMENT = "Round limit reached.", "No draft was accepted. To allow more, raise rounds."


def final_answer(result: PaladinResult) -> Element | None:
    if result.value is not None and not isinstance(result.value, str):
        return box("block", details.arguments_text("", result.output) or text(result.output))
    if not result.output.strip() and result.stop_reason == "Completed":
        return line("note", "The answer is empty.")
    return text(result.output, MARKDOWN)


def doubts(result: PaladinResult) -> Element | None:
    return box(
        "group", *(banner("doubt", "⚠ Doubt:", without_addresses(each)) for each in result.doubts)
    )


def ending(
    result: PaladinResult, *, cancelled: bool = False, brief: bool = False
) -> Element | None:
    """Says why a run ended, unless it simply finished.

    If an error tells the cause, a `brief` mark still keeps the text from passing for an answer.
    """
    kind = result.stop_reason.kind
    if cancelled and brief:
        return line("heading", ("waiting", "■ interrupted"))
    if cancelled:
        return banner("warning", "Stopped.", "The run was interrupted before it finished.")
    if kind in _LIMITS:
        title, advice = _NO_AGREEMENT if result.rounds and kind == "MaxLoops" else _LIMITS[kind]
        return line("heading", ("waiting", title)) if brief else banner("warning", title, advice)
    if kind == "StopWord":
        return line("note", f"Ended on the stop word “{result.stop_reason.word}”.")
    if kind == "Failed" and brief:
        return line("heading", details.FAILED)
    if kind == "Failed":
        return banner("failure", "Failed:", without_addresses(result.error or ""))
    return None
