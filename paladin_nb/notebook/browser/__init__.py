"""The tool browser: widgets while a kernel is there, and a static table for when it is not.

A front end other than JupyterLab may show both.
"""

import asyncio
from typing import Any

from paladin_nb.core.errors import ArsenalError
from paladin_nb.core.tools import Armament
from paladin_nb.notebook.browser.listing import (
    Group,
    connect_all,
    groups,
    matching,
    parameter_names,
)
from paladin_nb.notebook.view.elements import count
from paladin_nb.notebook.view.html import div, escape, one_line, page, span, tagged
from paladin_nb.notebook.view.live import Screen
from paladin_nb.notebook.view.styles import STYLES, SURFACE, TABLE_SHEET
from paladin_nb.runtime.api import session
from paladin_nb.runtime.threads import wait_for

_MOST_ROWS = 200
_MOST_PARAMETERS = 12
_CELL = STYLES["tool-cell"]
# An export that sanitizes would print a sheet as text, but drops a script. So does a notebook that
# is not trusted, which shows the HTML in its place.
_SHEET = {
    "application/javascript": f"document.head.insertAdjacentHTML('beforeend', {TABLE_SHEET!r})",
    "text/html": "<div></div>",
}


def open_browser(shell: Any, query: str = "") -> None:
    """Shows what is known at once, connects the servers, and then adds the table."""
    try:
        wait_for(session.catalogue.read_registry())
        problem = ""
    except ArsenalError as error:
        problem = str(error)
    browser = None
    if hasattr(shell, "kernel") and Screen(shell).is_watched and (loop := _running_loop()):
        from paladin_nb.notebook.browser.window import Browser

        browser = Browser(query, problem, loop)
        shell.display_pub.publish(browser.bundle)
    try:
        wait_for(connect_all())
    finally:
        if browser:
            browser.refresh()
        shell.display_pub.publish(_table(query, problem))
        if browser:
            shell.display_pub.publish(_SHEET)


def _table(query: str, problem: str) -> dict[str, str]:
    """What is saved with the notebook. It has no counts or times, so reruns give the same."""
    listed = matching(groups(), query)
    total = sum(len(group.tools) for group in listed)
    title = count(total, "tool") + (f" matching “{query}”" if query else "")
    rows, lines, room = [], [title, *filter(None, [problem])], _MOST_ROWS
    for group in listed:
        if group.state == "connected":  # The table outlasts the kernel, and so the connection.
            group.state = ""
        tools, room = group.tools[:room], max(room - len(group.tools), 0)
        notes = group.problems
        if more := len(group.tools) - len(tools):
            notes.append(f"{more:,} not shown. Narrow the list with %paladin tools WORD.")
        rows += [_heading(group), *(_row(group, tool) for tool in tools), *map(_note, notes)]
        heading = f"{group.title} ({group.state})" if group.state else group.title
        lines += ["", one_line(heading, 200), *map(_line, tools)]
        lines += [f"  {one_line(note, 900)}" for note in notes]
    card = div(
        "card",
        div("heading", span("agent", title)),
        div("failure", escape(problem)) if problem else "",
        f'<table style="{STYLES["table"]};width:100%">{"".join(rows)}</table>',
        div("note", "* required. Run the cell to search the tools and try them."),
    )
    html = page(f'<div class="paladin-tool-table">{card}</div>')
    return {"text/html": html, "text/plain": "\n".join(lines)}


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _heading(group: Group) -> str:
    title = span("strong", one_line(group.title, 80))
    cell = f'<td colspan="3" style="{_CELL};{SURFACE}">{title}&emsp;{group.state_html}</td>'
    return tagged("tr", "tr", cell)


def _row(group: Group, tool: Armament) -> str:
    name = span("strong", one_line(group.short_name(tool), 48))
    return tagged(
        "tr",
        "tr",
        f'<td style="{_CELL};white-space:nowrap">{name}</td>',
        f'<td style="{_CELL};width:55%">{escape(one_line(tool.description, 160))}</td>',
        f'<td style="{_CELL};opacity:0.72">{escape(_signature(tool))}</td>',
    )


def _note(text: str) -> str:
    return tagged("tr", "tr", f'<td colspan="3" style="{_CELL}">{escape(one_line(text, 900))}</td>')


def _line(tool: Armament) -> str:
    about = one_line(tool.description, 80)
    return f"  {one_line(tool.name, 100)}({_signature(tool)})  {about}".rstrip()


def _signature(tool: Armament) -> str:
    names = parameter_names(tool)
    shown = [one_line(n, 40) + "*" * (n in tool.required_params) for n in names[:_MOST_PARAMETERS]]
    return ", ".join(shown + ["…"] * (len(names) > _MOST_PARAMETERS))
