"""The view of a map in a plain script: notices, failures and a limit's estimate, on stderr."""

from paladin_nb.adapters.console import say
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.mapping.progress import MapProgress, summarise
from paladin_nb.runtime.script_view import ScriptView, visible


class ScriptMapView(ScriptView):
    """Implements `View`."""

    def __init__(self, progress: MapProgress) -> None:
        super().__init__()
        self.progress = progress
        self._told = 0

    def refresh(self, trace: Trace) -> None:
        for notice in self.progress.notices[self._told :]:
            self._told += 1
            _say(notice.text)

    def close(self, trace: Trace) -> None:
        self.refresh(trace)
        progress = self.progress
        if progress.failed:
            _say(f"{progress.agent}: {progress.failed:,} of {progress.total:,} rows failed.")
        if progress.left_out and (rest := summarise(progress).rest):
            price = f" (${rest.dollars:,.4f})" if rest.dollars else ""
            _say(f"The other {progress.left_out:,} would take about {rest.tokens:,} tokens{price}.")


def _say(text: str) -> None:
    say(visible(text), stderr=True)
