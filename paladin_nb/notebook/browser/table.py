"""The table that is saved with the notebook. It has no counts or times, so reruns give the same."""

from paladin_nb.core.tools import Armament
from paladin_nb.notebook.browser.search import matching
from paladin_nb.notebook.browser.words import brief, problems, state_html
from paladin_nb.notebook.view.markup import count, element, escape, page
from paladin_nb.notebook.view.styles import LOOKS, RULE, SURFACE
from paladin_nb.runtime.listing import Group

MOST_ROWS = 200
_MOST_PARAMETERS = 12
# With no kernel, JupyterLab would put an error where the widgets were.
_HIDE_DEAD_WIDGETS = (
    "<style>.jp-OutputArea-child:has(+.jp-OutputArea-child .paladin-tool-table)"
    ":has(.jp-OutputArea-output:not([data-mime-type]))"
    ":not(:has(.paladin-browser)){display:none}</style>"
)
_CELL = f"padding:5px 12px;border-bottom:{RULE};text-align:left;vertical-align:top"


def table_bundle(groups: list[Group], query: str = "", problem: str = "") -> dict[str, str]:
    groups = matching(groups, query)
    total = sum(len(group.tools) for group in groups)
    title = count(total, "tool") + (f" matching “{query}”" if query else "")
    rows, lines, room = [], [title, *filter(None, [problem])], MOST_ROWS
    for group in groups:
        tools, room = group.tools[:room], max(room - len(group.tools), 0)
        notes = problems(group)
        if more := len(group.tools) - len(tools):
            notes.append(f"{more:,} not shown. Narrow the list with %paladin tools WORD.")
        rows += [_heading(group), *(_row(group, tool) for tool in tools), *map(_note, notes)]
        lines += ["", brief(f"{group.title} ({group.state})" if group.state else group.title, 200)]
        lines += [*map(_line, tools), *(f"  {brief(note, 900)}" for note in notes)]
    content = [
        element("div", "heading", element("span", "agent", escape(title))),
        element("div", "failure", escape(problem)) if problem else "",
        f'<table style="{LOOKS["table"]};width:100%"><tbody>{"".join(rows)}</tbody></table>',
        element("div", "note", "* required. Run the cell to search the tools and try them."),
    ]
    card = element("div", "card", "".join(content))
    html = page(f'{_HIDE_DEAD_WIDGETS}<div class="paladin-tool-table">{card}</div>')
    return {"text/html": html, "text/plain": "\n".join(lines)}


def _heading(group: Group) -> str:
    title = element("span", "strong", escape(brief(group.title, 80)))
    cell = f'<td colspan="3" style="{_CELL};{SURFACE}">{title}&emsp;{state_html(group)}</td>'
    return element("tr", "tr", cell)


def _row(group: Group, tool: Armament) -> str:
    name = element("span", "strong", escape(brief(group.short_name(tool), 48)))
    cells = [
        f'<td style="{_CELL};white-space:nowrap">{name}</td>',
        f'<td style="{_CELL};width:55%">{escape(brief(tool.description, 160))}</td>',
        f'<td style="{_CELL};opacity:0.72">{escape(_signature(tool))}</td>',
    ]
    return element("tr", "tr", "".join(cells))


def _note(text: str) -> str:
    return element("tr", "tr", f'<td colspan="3" style="{_CELL}">{escape(brief(text, 900))}</td>')


def _line(tool: Armament) -> str:
    return f"  {brief(tool.name, 100)}({_signature(tool)})  {brief(tool.description, 80)}".rstrip()


def _signature(tool: Armament) -> str:
    names = list(tool.parameters.get("properties") or ())
    shown = [brief(n, 40) + "*" * (n in tool.required_params) for n in names[:_MOST_PARAMETERS]]
    return ", ".join(shown + ["…"] * (len(names) > _MOST_PARAMETERS))
