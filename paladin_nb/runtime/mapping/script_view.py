"""The view of a map in a plain script: notices, failures and a limit's estimate, on stderr."""

from paladin_nb.adapters.console import say
from paladin_nb.core.trace import Trace
from paladin_nb.runtime.mapping.summary import summarise
from paladin_nb.runtime.mapping.tally import Tally
from paladin_nb.runtime.script_view import ScriptView, visible


class ScriptMapView(ScriptView):
    """Implements `View`."""

    def __init__(self, tally: Tally) -> None:
        super().__init__()
        self.tally = tally
        self._told = 0

    def refresh(self, trace: Trace) -> None:
        for notice in self.tally.notices[self._told :]:
            self._told += 1
            _say(notice.text)

    def close(self, trace: Trace) -> None:
        self.refresh(trace)
        tally = self.tally
        if tally.failed:
            _say(f"{tally.agent}: {tally.failed:,} of {tally.total:,} rows failed.")
        if tally.left_out and (rest := summarise(tally).rest):
            price = f" (${rest.dollars:,.4f})" if rest.dollars else ""
            _say(f"The other {tally.left_out:,} would take about {rest.tokens:,} tokens{price}.")


def _say(text: str) -> None:
    say(visible(text), stderr=True)
