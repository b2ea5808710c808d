"""The tool browser: widgets while a kernel is there, and a static table for when it is not."""

import asyncio
from typing import Any

from paladin_nb.core.armaments import Armament
from paladin_nb.core.errors import ArsenalError
from paladin_nb.notebook.browser.listing import (
    Group,
    connect_all,
    groups,
    matching,
    one_line,
    problems,
    state_html,
)
from paladin_nb.notebook.view.elements import count
from paladin_nb.notebook.view.html import escape, page, tagged
from paladin_nb.notebook.view.live import Screen
from paladin_nb.notebook.view.styles import RULE, STYLES, SURFACE
from paladin_nb.runtime.io_thread import wait_for
from paladin_nb.runtime.session import session

MOST_ROWS = 200
_MOST_PARAMETERS = 12
# With no kernel, JupyterLab would put an error where the widgets were.
_HIDE_DEAD_WIDGETS = (
    "<style>.jp-OutputArea-child:has(+.jp-OutputArea-child .paladin-tool-table)"
    ":has(.jp-OutputArea-output:not([data-mime-type]))"
    ":not(:has(.paladin-browser)){display:none}</style>"
)
_CELL = f"padding:5px 12px;border-bottom:{RULE};text-align:left;vertical-align:top"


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

        browser = Browser(query, problem)
        browser.follow(loop)
        shell.display_pub.publish(browser.bundle)
    try:
        wait_for(connect_all())
    finally:
        if browser:
            browser.refresh()
        shell.display_pub.publish(table_bundle(groups(), query, problem))


def table_bundle(listed: list[Group], query: str = "", problem: str = "") -> dict[str, str]:
    listed = matching(listed, query)
    total = sum(len(group.tools) for group in listed)
    title = count(total, "tool") + (f" matching “{query}”" if query else "")
    rows, lines, room = [], [title, *filter(None, [problem])], MOST_ROWS
    for group in listed:
        tools, room = group.tools[:room], max(room - len(group.tools), 0)
        notes = problems(group)
        if more := len(group.tools) - len(tools):
            notes.append(f"{more:,} not shown. Narrow the list with %paladin tools WORD.")
        rows += [_heading(group), *(_row(group, tool) for tool in tools), *map(_note, notes)]
        lines += [
            "",
            one_line(f"{group.title} ({group.state})" if group.state else group.title, 200),
        ]
        lines += [*map(_line, tools), *(f"  {one_line(note, 900)}" for note in notes)]
    content = [
        tagged("div", "heading", tagged("span", "agent", escape(title))),
        tagged("div", "failure", escape(problem)) if problem else "",
        f'<table style="{STYLES["table"]};width:100%"><tbody>{"".join(rows)}</tbody></table>',
        tagged("div", "note", "* required. Run the cell to search the tools and try them."),
    ]
    card = tagged("div", "card", "".join(content))
    html = page(f'{_HIDE_DEAD_WIDGETS}<div class="paladin-tool-table">{card}</div>')
    return {"text/html": html, "text/plain": "\n".join(lines)}


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _heading(group: Group) -> str:
    title = tagged("span", "strong", escape(one_line(group.title, 80)))
    cell = f'<td colspan="3" style="{_CELL};{SURFACE}">{title}&emsp;{state_html(group)}</td>'
    return tagged("tr", "tr", cell)


def _row(group: Group, tool: Armament) -> str:
    name = tagged("span", "strong", escape(one_line(group.short_name(tool), 48)))
    cells = [
        f'<td style="{_CELL};white-space:nowrap">{name}</td>',
        f'<td style="{_CELL};width:55%">{escape(one_line(tool.description, 160))}</td>',
        f'<td style="{_CELL};opacity:0.72">{escape(_signature(tool))}</td>',
    ]
    return tagged("tr", "tr", "".join(cells))


def _note(text: str) -> str:
    return tagged("tr", "tr", f'<td colspan="3" style="{_CELL}">{escape(one_line(text, 900))}</td>')


def _line(tool: Armament) -> str:
    about = one_line(tool.description, 80)
    return f"  {one_line(tool.name, 100)}({_signature(tool)})  {about}".rstrip()


def _signature(tool: Armament) -> str:
    names = list(tool.parameters.get("properties") or ())
    shown = [one_line(n, 40) + "*" * (n in tool.required_params) for n in names[:_MOST_PARAMETERS]]
    return ", ".join(shown + ["…"] * (len(names) > _MOST_PARAMETERS))
