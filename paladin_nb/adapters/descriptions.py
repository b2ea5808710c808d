"""Describes the variables and files that a task names: text for a model, facts for records."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.data_files import file_facts, is_data_name, is_there, text_facts
from paladin_nb.adapters.databases import database_facts
from paladin_nb.adapters.description_text import text_of, why_unread
from paladin_nb.adapters.documents.library import Documents, unread_files
from paladin_nb.adapters.documents.reading import is_document
from paladin_nb.adapters.estimators import model_facts
from paladin_nb.adapters.images import picture_of
from paladin_nb.adapters.labels import label_facts
from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.secrets import MASK, masked
from paladin_nb.adapters.sources import code_facts, is_code
from paladin_nb.adapters.tracebacks import error_facts
from paladin_nb.adapters.variables import exact, facts_about, is_frame, is_from, is_panic, is_table
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import MORE, Attachment

_VARIABLE_BUDGET = 2500
_TOTAL_BUDGET = 8000
# For the text of all the documents that a task names.
_DOCUMENTS_BUDGET = 50_000
_MAX_VARIABLES = 20
_MAX_FILES = 10
# The last digits of a computed number differ between machines, and more of them after a fit.
_MATCHED_DIGITS, _MATCHED_FITTED_DIGITS = 12, 6


class Reading(NamedTuple):
    """Whether the files that a task names are read, and the characters that each document gets."""

    is_allowed: bool = False
    room: int = 0


def reading_for(variables: Iterable[Any], names: Iterable[str], *, is_allowed: bool) -> Reading:
    files = [name for name in names if is_document(name) and is_there(Path(name))]
    count = len(files) + sum(map(holds_documents, variables))
    return Reading(is_allowed, _DOCUMENTS_BUDGET // max(count, 1))


def holds_documents(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, Documents) or (issubclass(kind, Path) and is_document(value))


def describe(
    variables: Mapping[str, Any], *, samples: bool, reading: Reading | None = None
) -> tuple[Attachment, ...]:
    """An attachment for each variable, and one more that counts any that did not fit.

    A value that raises is described by its error. `reading` is for those that are paths.
    """
    # Data comes before code, so that it is the last to be left out.
    names = sorted(variables, key=lambda name: is_code(variables[name]))[:_MAX_VARIABLES]
    budget, reading = _budget(len(names)), reading or Reading()
    described = [_variable(name, variables[name], samples, reading, budget) for name in names]
    if left := len(variables) - len(names):
        text = f"{left} more variables are named and not described."
        described.append(Attachment(name="", text=text, facts={"undescribed": left}))
    return tuple(described)


def describe_files(
    names: Mapping[str, bool], *, samples: bool, reading: Reading
) -> tuple[Attachment, ...]:
    """An attachment for each name that is a file's. `names` says which the task is to write.

    One of those is described alike before and after it is written, so that the task replays.
    """
    files = [name for name, is_output in names.items() if _is_file(name, is_output)]
    described = []
    for number, name in enumerate(files):
        reason = "output" if names[name] else "too many" if number >= _MAX_FILES else ""
        about = {"unread": reason} if reason else file_facts(Path(name), samples, *reading)
        more = masked({"kind": "file", **about})
        text = text_of(
            name, more, _budget(min(len(files), _MAX_FILES)) + reading.room * is_document(name)
        )
        described.append(Attachment(name=name, text=text, facts={MORE: more}))
    return tuple(described)


def _is_file(name: str, is_output: bool) -> bool:
    if is_output:
        return is_data_name(name)
    return is_data_name(name) or (("." in name or "/" in name) and is_there(Path(name)))


def file_doubts(attachments: Iterable[Attachment], *, has_tools: bool) -> list[str]:
    """Each file that the model was not given whole. With tools, it may read a plain one itself."""
    doubts = []
    for each in attachments:
        facts = each.all_facts
        if has_tools and facts.keys().isdisjoint(("gap", "cause")):
            continue
        if facts.get("unread") not in (None, "output"):
            doubts.append(f"The model was not shown `{each.name}`, because {why_unread(facts)}.")
        elif "text" in facts and (facts["is_cut"] or facts["text"] not in each.text):
            advice = " To search all of it, make pal.documents a tool." * ("gap" in facts)
            doubts.append(f"The model was shown only the start of `{each.name}`.{advice}")
        elif "gap" in facts and "text" not in facts:
            doubts.append(f"The model was not shown `{each.name}`, because share is schema.")
        if "has_paths" in facts:
            doubts.append(f"The model got only the names in `{each.name}`. See pal.documents.")
        if facts.get("gap"):
            doubts.append(f"The model was not shown all of `{each.name}`: {facts['gap']}.")
    return doubts


def _budget(count: int) -> int:
    return min(_VARIABLE_BUDGET, _TOTAL_BUDGET // max(count, 1))


def _variable(name: str, value: Any, samples: bool, reading: Reading, budget: int) -> Attachment:
    first: dict[str, Any] = {} if is_code(value) else {"kind": type(value).__name__}
    try:
        if samples and (picture := picture_of(value)):
            text = f"`{name}` is the attached image."
            facts: dict[str, Any] = {"kind": "image", MORE: {"shows": picture.facts}}
            return Attachment(name=name, text=text, facts=facts, image=picture.image)
        shown, is_cut = facts_about(value, samples=samples, is_exact=True)
        first = first and facts_about(value, samples=samples, is_exact=False)[0]
        shown |= masked(_particulars(value, samples, reading))
    except ConfigurationError:
        raise
    except BaseException as error:
        if not (isinstance(error, Exception) or is_panic(error)):
            raise
        shown = {"kind": first.get("kind", "function"), "error": _cause(error, value, samples)}
        is_cut = False
    digits = _MATCHED_FITTED_DIGITS if "details" in shown else _MATCHED_DIGITS
    more = {key: fact for key, fact in _steady(shown, digits).items() if fact != first.get(key)}
    budget += reading.room * holds_documents(value)
    text = text_of(name, {**shown, "is_cut": True} if is_cut else shown, budget)
    return Attachment(name=name, text=text, facts={**first, MORE: more} if more else first)


def _particulars(value: Any, samples: bool, reading: Reading) -> dict[str, Any]:
    if is_code(value):
        return code_facts(value, samples=samples)
    if isinstance(value, BaseException):
        return error_facts(value, samples=samples)
    if isinstance(value, Path):
        return _path_facts(value, samples, reading)
    if isinstance(value, Documents):
        return _library_facts(value, samples, reading.room)
    if type(value) in (list, tuple) and value and isinstance(value[0], Path):
        return {"has_paths": True}
    if is_frame(value) or is_table(value):
        return label_facts(value, samples=samples)
    return database_facts(value) or model_facts(value, samples=samples) or {}


def _path_facts(path: Path, samples: bool, reading: Reading) -> dict[str, Any]:
    """The folders above the working one differ between machines, and are left out."""
    if path.is_dir():
        return {"unread": "folder"}
    here = Path.cwd()
    inside = path.relative_to(here) if path.is_relative_to(here) else path
    name = path.name if inside.is_absolute() else inside.as_posix()
    return {"path": name if samples else "", **file_facts(path, samples, *reading)}


def _library_facts(library: Documents, samples: bool, room: int) -> dict[str, Any]:
    text = ""
    for passage in library.contents().passages:
        if len(text) <= room:
            text += f"[{passage.place}]\n{passage.text}\n\n"
    gap = unread_files(library.skipped, 3) if samples else ""
    facts = {"kind": "library", "format": "documents", "gap": gap.rstrip(".")}
    return {**facts, **text_facts(text.rstrip(), room)} if samples else facts


def _cause(error: BaseException, value: Any, samples: bool) -> str:
    """The error's first paragraph: polars goes on with the plan. A message may quote values."""
    error = getattr(error, "orig", None) or error  # The driver's, under SQLAlchemy's.
    name = type(error).__name__
    if not samples and name != "ColumnNotFoundError":
        return name
    try:
        message = str(error).strip().partition("\n\n")[0]
    except Exception:
        return name
    is_sqlalchemy = is_from(value, "sqlalchemy.engine", "Engine", "Connection")
    if is_sqlalchemy and (password := value.engine.url.password):
        message = message.replace(str(password), MASK)
    return f"{name}: {exact(without_addresses(message), 500)}"


def _steady(fact: Any, digits: int) -> Any:
    """Facts with each fraction cut to `digits`, though never to less than thousandths."""
    if isinstance(fact, dict):
        return {key: _steady(item, digits) for key, item in fact.items()}
    if isinstance(fact, list):
        return [_steady(item, digits) for item in fact]
    if isinstance(fact, float):
        return round(fact, 3) if abs(fact) >= 10 ** (digits - 3) else float(f"{fact:.{digits}g}")
    return fact
