"""The words that describe a variable to a model, within a budget."""

from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.images import picture_of
from paladin_nb.adapters.variables import facts_about
from paladin_nb.core.messages import Attachment

_VARIABLE_BUDGET = 2500
_TOTAL_BUDGET = 8000
_MAX_VARIABLES = 20


def describe(variables: Mapping[str, Any], *, samples: bool) -> tuple[Attachment, ...]:
    """An attachment for each variable, and one more that counts any that did not fit."""
    names = [*variables][:_MAX_VARIABLES]
    budget = min(_VARIABLE_BUDGET, _TOTAL_BUDGET // max(len(names), 1))
    described = [_attachment(name, variables[name], samples, budget) for name in names]
    if left := len(variables) - len(names):
        text = f"{left} more variables are named and not described."
        described.append(Attachment(name="", text=text, facts={"undescribed": left}))
    return tuple(described)


def _attachment(name: str, value: Any, samples: bool, budget: int) -> Attachment:
    if samples and (image := picture_of(value)):
        text = f"`{name}` is the attached image."
        return Attachment(name=name, text=text, facts={"kind": "image"}, image=image)
    facts, is_cut = facts_about(value, samples=samples)
    is_table = "columns" in facts
    text = _table(name, facts, budget) if is_table else _other(name, facts, budget, is_cut)
    return Attachment(name=name, text=text, facts=facts)


def _table(name: str, facts: Mapping[str, Any], budget: int) -> str:
    rows, width = (*facts["shape"], 1)[:2]
    size = "not yet computed, with" if rows is None else f"with {rows} rows and"
    head = f"`{name}` is a {facts['kind']} {size} {width} column{'s' * (width != 1)}"
    if "index" in facts:
        head += f", indexed by {_listed(facts['index'])}"
    plain = [f"- {label!r} ({dtype})" for label, dtype in facts["columns"]]
    samples = facts.get("samples", [])
    sampled = [f"{line}: {_listed(values)}" for line, values in zip(plain, samples, strict=False)]
    if sampled and len(head) + len("\n".join(sampled)) + 100 <= budget:
        return _fitted(f"{head}. Columns, with sample values:", sampled, width, budget)
    return _fitted(f"{head}{' (no room for samples)' if sampled else ''}:", plain, width, budget)


def _fitted(head: str, lines: list[str], width: int, budget: int) -> str:
    kept, room = [], budget - len(head) - 50
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            break
        kept.append(line)
    if len(kept) < width:
        kept.append(f"({width - len(kept)} more columns are left out.)")
    return "\n".join([head, *kept])


def _other(name: str, facts: Mapping[str, Any], budget: int, is_cut: bool) -> str:
    text = f"`{name}` is a {facts['kind']}"
    if "shape" in facts:
        text += f" of shape {tuple(facts['shape'])} and type {facts['dtype']}"
    if "length" in facts:
        text += f" of length {facts['length']}"
    if "values" in facts:
        return f"{text}. A sample, its first values: {_listed(facts['values'])}"
    if "value" not in facts:
        return f"{text}."
    value = facts["value"][: budget - len(text) - 50]
    is_whole = value == facts["value"] and not is_cut
    return f"{text}{'' if is_whole else ', shown in part'}: {value}"


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values)) or "no values"
