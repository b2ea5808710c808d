"""Every look, as inline CSS.

An untrusted notebook loses style sheets and `var()`, so nothing here can ask for the theme. Text
inherits its colour, surfaces are translucent, and accents are mid-tones that read on both.
"""

BLUE, GREEN, PURPLE, AMBER, RED, GREY = (
    "#3b7dd8",
    "#2a9058",
    "#9d5fd3",
    "#bd6c14",
    "#dc4c52",
    "#7c828a",
)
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

LOOKS = {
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
    "checklist": "margin:6px 0",
    "item": "margin:6px 0 0 0;font-size:13px",
    "subtask": f"margin:2px 0 2px 5px;padding:0 0 0 12px;border-left:{RULE};font-size:13px",
    "diagram": "margin:6px 0;overflow-x:auto",
    "graph": "display:inline-block",
    "nodes": "display:flex;flex-wrap:wrap;column-gap:8px",
    "series": "display:flex;align-items:center;flex-grow:1",
    "fork": "display:flex;flex-direction:column;flex-grow:1",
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
    "node-stopped": f"{_NODE};border:1px solid {AMBER}",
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
    "failure": f"{_BANNER};border-left:3px solid {RED};background-color:rgba(220,76,82,0.11)",
    "footer": f"margin:8px 0 0 0;padding:6px 0 0 0;border-top:{RULE};{_SMALL};opacity:0.72",
    "summary": f"display:list-item;cursor:pointer;margin:2px 0;{_SMALL};opacity:0.72",
    "call": f"margin:8px 0;border:{RULE};border-radius:6px;overflow:hidden",
    "call-heading": f"padding:4px 10px;{_SMALL};{SURFACE}",
    "call-code": f"padding:2px 10px 8px 10px;{SURFACE}",
    "call-result": f"padding:6px 10px;border-top:{RULE};max-height:260px;overflow:auto",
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
    "link": f"color:{BLUE};text-decoration:underline",
    "scroll": "overflow-x:auto",
    "table": "margin:8px 0;border-collapse:collapse;border:none;font-size:13px;table-layout:auto",
    "tr": "background-color:transparent",
    "th": f"padding:4px 12px;border-bottom:{RULE};font-weight:600;text-align:left;{SURFACE}",
    "td": f"padding:4px 12px;border-bottom:{RULE};text-align:left;vertical-align:top",
    "figure": "display:block;max-width:100%;margin:8px 0",
    "progress": f"width:220px;margin-right:8px;vertical-align:middle;accent-color:{BLUE}",
}
