"""The style sheet of the widgets. It borrows the theme's colours where there is a theme."""

from paladin_nb.notebook.view.styles import BLUE, RED, RULE, SURFACE

_ELLIPSIS = "overflow:hidden;text-overflow:ellipsis;white-space:nowrap"
_RULES = {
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
    for selector, css in _RULES.items()
)
# The table stands in for the widgets, so it is out of sight while they are there.
_HIDE_TABLE = (
    ".jp-OutputArea-child:has(.paladin-browser)~.jp-OutputArea-child:has(.paladin-tool-table)"
    "{display:none}"
)
STYLE = f"<style>{_SHEET}{_HIDE_TABLE}</style>"
