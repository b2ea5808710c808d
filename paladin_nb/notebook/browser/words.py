"""The phrases that the table and the widgets share."""

from paladin_nb.notebook.view.markup import count, element, escape, readable
from paladin_nb.runtime.catalogue import Count
from paladin_nb.runtime.listing import Group

_STATE_LOOKS = {
    "connected": "good",
    "connecting": "busy",
    "failed": "bad",
    "needs approval": "waiting",
}


def state_html(group: Group) -> str:
    look = _STATE_LOOKS.get(group.state, "faint")
    return element("span", look, f"● {group.state}") if group.state else ""


def problems(group: Group) -> list[str]:
    if group.server is None:
        return []
    skipped = [f"Left out {name}. {why}" for name, why in group.server.skipped.items()]
    return [*filter(None, [group.server.connection.error]), *skipped[:10]]


def brief(text: str, limit: int) -> str:
    """One line. Keys are masked first, since a cut could leave part of one."""
    line = " ".join(readable(text).split())
    if len(line) <= limit:
        return line
    gap = line.rfind(" ", limit * 3 // 4, limit)
    return f"{line[: gap if gap > 0 else limit - 1]}…"


def use_html(used: Count) -> str:
    if used.typical_seconds is None:
        return ""
    seconds = used.typical_seconds
    time = f"{seconds:.1f} s" if seconds >= 1 else f"{max(round(seconds * 1000), 1)} ms"
    failed = element("span", "bad" if used.failures else "group", f"{used.failures:,} failed")
    return f"{escape(count(used.calls, 'call'))} · {failed} · {time}"
