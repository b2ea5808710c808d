"""All CSS: inline styles for cards, and the sheets of the widgets.

An untrusted notebook loses style sheets and `var()`, so `STYLES` cannot ask for the theme. Text
inherits its colour, surfaces are translucent, and accents are mid-tones that read on both. The
sheets borrow the theme's colours where there is a theme.
"""

from __future__ import annotations

BLUE, GREEN, PURPLE = "#3b7dd8", "#2a9058", "#9d5fd3"
AMBER, RED, GREY = "#bd6c14", "#dc4c52", "#7c828a"
RULE = "1px solid rgba(128,128,128,0.28)"
SURFACE = "background-color:rgba(128,128,128,0.09)"

_SMALL = "font-size:12px;line-height:1.5"
# Said outright, because nbconvert's page sets `pre` and `code` in the font of its prose.
_MONO = "font-family:menlo,consolas,monospace"
_PRE = (
    "margin:0;padding:0;border:none;background-color:transparent;"
    f"{_MONO};font-size:12.5px;line-height:1.45"
)
_BANNER = "margin:8px 0;padding:6px 10px;border-radius:4px;font-size:13px;white-space:pre-wrap"
_LINE = "1px solid #8a8f98"
_NODE = (
    "flex-shrink:0;margin:4px 0;padding:4px 10px;border-radius:6px;max-width:200px;"
    "font-size:12px;line-height:1.4;text-align:center"
)

STYLES = {
    "group": "",
    "card": (
        f"margin:4px 0;padding:10px 16px;border:{RULE};border-radius:8px;max-width:920px;"
        "font-size:14px;line-height:1.55;text-align:left;overflow-wrap:break-word"
    ),
    "approval": (
        f"margin:4px 0;padding:10px 16px;border:2px solid {AMBER};border-radius:8px;"
        "max-width:920px;font-size:14px;line-height:1.55;overflow-wrap:break-word"
    ),
    "nested": f"margin:8px 0;padding:0 0 0 12px;border-left:2px solid {PURPLE};font-size:13px",
    "row": "display:flex;flex-wrap:wrap;column-gap:16px",
    "column": "flex-grow:1;flex-basis:240px;min-width:0",
    "round": f"margin:10px 0 0 0;border-bottom:{RULE};{_SMALL};font-weight:600",
    "checklist": "margin:6px 0",
    "item": "margin:6px 0 0 0;font-size:13px",
    "subtask": f"margin:2px 0 2px 5px;padding:0 0 0 12px;border-left:{RULE};font-size:13px",
    "diagram": "margin:6px 0;overflow-x:auto",
    "graph": "display:inline-flex",
    "nodes": "display:flex;flex-wrap:wrap;column-gap:8px",
    "series": "display:flex;align-items:center;flex-grow:1;flex-shrink:0",
    "fork": "display:flex;flex-direction:column;flex-grow:1;flex-shrink:0",
    "branch": "display:flex",
    "rails": "display:flex;flex-direction:column",
    "rail": f"flex-grow:1;border-left:{_LINE}",
    "no-rail": "flex-grow:1",
    "wire": f"flex-shrink:0;width:10px;border-top:{_LINE}",
    "long-wire": f"flex-grow:1;min-width:10px;border-top:{_LINE}",
    "arrowhead": (
        "border-left:7px solid #8a8f98;border-top:4px solid transparent;"
        "border-bottom:4px solid transparent"
    ),
    "gap": "padding:0 10px;opacity:0.72",
    "caption": "font-size:11px;opacity:0.8",
    "node-defined": f"{_NODE};border:1px solid {PURPLE};background-color:rgba(157,95,211,0.08)",
    "node-waiting": f"{_NODE};border:{_LINE}",
    "node-running": f"{_NODE};border:1px solid {BLUE};background-color:rgba(59,125,216,0.14)",
    "node-done": f"{_NODE};border:1px solid {GREEN};background-color:rgba(42,144,88,0.09)",
    "node-failed": f"{_NODE};border:1px solid {RED};background-color:rgba(220,76,82,0.11)",
    "node-skipped": f"{_NODE};border:1px dashed #8a8f98;opacity:0.72",
    "node-held": f"{_NODE};border:1px solid {AMBER}",
    "inset": "padding:0 10px",
    "heading": "margin:2px 0;font-size:13px",
    "agent": f"font-weight:600;color:{BLUE}",
    "member": f"font-weight:600;color:{PURPLE}",
    "strong": "font-weight:600",
    "faint": "opacity:0.72",
    "good": f"color:{GREEN}",
    "bad": f"color:{RED}",
    "busy": f"color:{BLUE}",
    "waiting": f"color:{AMBER}",
    "answer": (
        f"margin:12px 0;padding:1px 0 1px 14px;border-left:3px solid {BLUE};"
        "font-size:15px;line-height:1.6"
    ),
    "prose": "margin:6px 0",
    "aside": "margin:4px 0 4px 14px;font-size:13px;opacity:0.85",
    "note": f"margin:4px 0;{_SMALL};opacity:0.72;white-space:pre-wrap",
    "warning": f"{_BANNER};border-left:3px solid {AMBER};background-color:rgba(230,150,30,0.13)",
    "doubt": f"{_BANNER};border:2px solid {AMBER};background-color:rgba(230,150,30,0.2)",
    "failure": f"{_BANNER};border-left:3px solid {RED};background-color:rgba(220,76,82,0.11)",
    "footer": f"margin:8px 0 0 0;padding:6px 0 0 0;border-top:{RULE};{_SMALL};opacity:0.72",
    # With `var()`, these three hold only where a fold's script runs too.
    "summary": (
        f"display:var(--paladin-unset,list-item);cursor:pointer;margin:2px 0;{_SMALL};opacity:0.72"
    ),
    "folded": "display:var(--paladin-unset,none)",
    "if-trusted": "display:none;display:var(--paladin-unset,block)!important",
    "call": f"margin:8px 0;border:{RULE};border-radius:6px;overflow:hidden",
    "call-heading": f"padding:4px 10px;{_SMALL};{SURFACE}",
    "call-code": f"padding:2px 10px 8px 10px;{SURFACE}",
    "call-result": f"padding:6px 10px;border-top:{RULE};max-height:260px;overflow:auto",
    "address": "margin:6px 0;word-break:break-all",
    "block": f"margin:6px 0;padding:8px 10px;border-radius:6px;{SURFACE}",
    "excerpt": f"padding:6px 10px;border-radius:6px;max-height:260px;overflow:auto;{SURFACE}",
    "pre": f"{_PRE};white-space:pre-wrap;overflow-wrap:break-word;word-break:normal",
    "error": f"{_PRE};white-space:pre-wrap;color:{RED}",
    # Printed tables lose their columns when they wrap.
    "output": f"{_PRE};white-space:pre;overflow:visible",
    "code": f"padding:1px 4px;border-radius:4px;{_MONO};font-size:90%;{SURFACE}",
    "p": "margin:6px 0",
    "title": "margin:12px 0 4px 0;font-size:112%;font-weight:600;line-height:1.3",
    "list": "margin:6px 0;padding-left:24px",
    "quote": "margin:6px 0;padding:0 12px;border-left:3px solid rgba(128,128,128,0.4)",
    "rule": f"margin:10px 0;border-top:{RULE}",
    "struck": "text-decoration:line-through",
    "unseen": "display:none",
    "link": f"color:{BLUE};text-decoration:underline",
    "scroll": "overflow-x:auto",
    "table": "margin:8px 0;border-collapse:collapse;border:none;font-size:13px;table-layout:auto",
    "figures": "margin:4px 0;border-collapse:collapse;border:none;font-size:13px;table-layout:auto",
    "section": "margin:14px 0 0 0;font-size:13px",
    "passage": f"margin:2px 0 8px 14px;padding:0 10px;border-left:{RULE};white-space:pre-wrap",
    "tr": "background-color:transparent",
    "th": f"padding:4px 12px;border-bottom:{RULE};font-weight:600;text-align:left;{SURFACE}",
    "td": f"padding:4px 12px;border-bottom:{RULE};text-align:left;vertical-align:top",
    "tool-cell": f"padding:5px 12px;border-bottom:{RULE};text-align:left;vertical-align:top",
    "track": (
        "display:flex;height:8px;margin:8px 0;border-radius:4px;overflow:hidden;"
        "background-color:rgba(128,128,128,0.18)"
    ),
    "stop": (
        f"padding:2px 12px;border:{RULE};border-radius:12px;background:transparent;color:{RED};"
        "font-size:12px;cursor:pointer"
    ),
    "figure": "display:block;max-width:100%;margin:8px 0",
    "progress": f"width:220px;margin-right:8px;vertical-align:middle;accent-color:{BLUE}",
}

# Widgets whose kernel has gone stay on the page, each under a broken icon.
_DEAD = ".jupyter-widgets-disconnected"
_OUTPUT = ".jp-OutputArea-child"

# The tool browser.
_ELLIPSIS = "overflow:hidden;text-overflow:ellipsis;white-space:nowrap"
_BROWSER_RULES = {
    "": (
        f"margin:4px 0;border:{RULE};border-radius:8px;max-width:952px;overflow:hidden;"
        "display:block;color:var(--jp-content-font-color1,inherit);font-size:13px"
    ),
    " .jupyter-widgets": "margin:0;color:inherit;font-size:inherit",
    " .widget-box": "overflow:visible",
    " .widget-html, .widget-html>.widget-html-content": "display:block;line-height:1.5;min-width:0",
    " pre, code": "font-family:var(--jp-code-font-family,monospace);word-break:normal!important",
    " .jupyter-button": (
        f"width:auto;height:28px;padding:0 14px;border:{RULE};border-radius:6px;{SURFACE};"
        "box-shadow:none!important;line-height:26px;flex:none"
    ),
    " .jupyter-button.pb-main": f"background-color:{BLUE};border-color:{BLUE};color:#fff",
    " .jupyter-button.pb-drop": f"margin-left:auto;background-color:transparent;color:{RED}",
    " .jupyter-button:disabled": "opacity:0.4",
    " .widget-text, .widget-textarea, .widget-dropdown": "width:100%",
    " input[type=text], textarea, select": "border-radius:6px;border-color:rgba(128,128,128,0.45)",
    " .pb-bar": f"padding:10px 12px;gap:16px;align-items:center;border-bottom:{RULE}",
    " .pb-bar>.widget-text": "flex:1;width:auto",
    " .pb-body": "flex-wrap:wrap",
    " .pb-list": f"flex:2 1 280px;min-width:0;flex-direction:column;border-right:{RULE}",
    " .pb-row": "position:relative;display:block",
    " .pb-row>.jupyter-button": (
        "position:absolute;inset:0;width:100%;height:100%;border:none;border-radius:0;"
        "background-color:transparent;color:transparent;cursor:pointer"
    ),
    " .pb-row>.jupyter-button:hover": SURFACE,
    " .pb-row>.jupyter-button:focus-visible": f"outline:2px solid {BLUE};outline-offset:-2px",
    " .pb-entry": f"padding:4px 10px;border-left:3px solid transparent;border-bottom:{RULE}",
    " .pb-group": SURFACE,
    " .pb-chosen": f"border-left-color:{BLUE};background-color:rgba(59,125,216,0.14)",
    " .pb-line": "display:flex;gap:8px;align-items:baseline",
    " .pb-name": f"font-weight:600;{_ELLIPSIS}",
    " .pb-group .pb-name": f"color:{BLUE}",
    " .pb-aside": "margin-left:auto;font-size:11.5px;white-space:nowrap;opacity:0.85",
    " .pb-brief": f"font-size:12px;opacity:0.72;{_ELLIPSIS}",
    " .pb-pager": "margin-top:auto;padding:8px 12px;gap:8px;align-items:center",
    " .pb-pager>.widget-html": "flex:1;font-size:12px;opacity:0.72",
    " .pb-pane": "flex:3 1 340px;min-width:0;display:block;padding:14px;overflow-wrap:anywhere",
    " .pb-title": "font-size:16px;font-weight:600",
    " .pb-about": "margin:8px 0;max-height:190px;overflow:auto;white-space:pre-wrap",
    " .pb-form": "display:block",
    " .pb-label": "margin:10px 0 3px 0",
    " .pb-actions": "margin:14px 0 8px 0;gap:8px",
    " .pb-actions:empty": "display:none",
}
_SHEET = "".join(
    ",".join(f".paladin-browser.widget-box{part}" for part in selector.split(",")) + f"{{{css}}}"
    for selector, css in _BROWSER_RULES.items()
)
# The table stands in for the widgets, so it is out of sight while they are there.
_TABLE_OR_WIDGETS = (
    f"{_OUTPUT}:has(.paladin-browser:not({_DEAD}))~{_OUTPUT}:has(.paladin-tool-table),"
    f"{_OUTPUT}:has(.paladin-browser{_DEAD}),.paladin-browser.widget-box{_DEAD}{{display:none}}"
)
BROWSER_SHEET = f"<style>{_SHEET}{_TABLE_OR_WIDGETS}</style>"
# With no kernel, JupyterLab would put an error where the widgets were.
TABLE_SHEET = (
    "<style>.jp-OutputArea-child:has(+.jp-OutputArea-child .paladin-tool-table)"
    ":has(.jp-OutputArea-output:not([data-mime-type]))"
    ":not(:has(.paladin-browser)){display:none}</style>"
)

# A live card, whose boxes are widgets and so take `STYLES` from a sheet.
_CARD_RESET = (
    ".paladin.widget-box,.paladin .widget-box,.paladin .widget-htmlmath,"
    ".paladin .widget-htmlmath>.widget-htmlmath-content"
    "{display:block;margin:0;overflow:visible;line-height:inherit;font-size:inherit;color:inherit}"
    ".paladin.widget-box{color:var(--jp-content-font-color1);padding-right:20px}"
    ".paladin pre,.paladin code{font-family:var(--jp-code-font-family,monospace)}"
)
# The card's text streams too, in an output of its own, for a front end that shows no widgets.
_LIVE = f".paladin.widget-box:not({_DEAD})"
_TEXT_OR_WIDGETS = (
    f"body:has({_LIVE}) :is(.paladin-text,{_OUTPUT}:has(.paladin-text)),"
    f".paladin.widget-box{_DEAD}{{display:none}}"
)
_CARD_RULES = (f".paladin .widget-box.paladin-{look}{{{css}}}" for look, css in STYLES.items())
CARD_SHEET = f"<style>{_CARD_RESET}{''.join(_CARD_RULES)}{_TEXT_OR_WIDGETS}</style>"

# After a reload, or with no kernel, JupyterLab would put an error where a live card was. The note
# fades in late, since a card that is alive also takes a moment to appear.
_BEFORE = ".lm-Widget.jp-OutputArea-child:has(.paladin-stand-in)"
_IS_LIVE = f":has(+{_OUTPUT} {_LIVE})"
STAND_IN_SHEET = (
    f"<style>{_BEFORE}+{_OUTPUT}:not(:has({_LIVE})){{display:none}}"
    f".jp-NotebookPanel {_BEFORE}{_IS_LIVE} .paladin-stop{{display:block!important}}"
    f"{_BEFORE}:not({_IS_LIVE}) .paladin-stand-in"
    "{display:block!important;animation:paladin-in .2s 1s backwards}"
    "@keyframes paladin-in{from{opacity:0}}</style>"
)
