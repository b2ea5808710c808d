"""Takes out of a text what differs between two runs on the same data. Part of the record format.

Each rule is narrow. Noise that is kept costs a new reply, but data that is taken for noise would
put an old answer over new evidence.
"""

import re
from datetime import UTC, date, datetime

# Python puts an address only in a repr: after a name with a dot or a capital, or one of its own.
_REPR = re.compile(
    r"<(?:[A-Z_]|\w++\.|(?:object|function|bound|built-in|method|method-wrapper|generator|coroutine"
    r"|async_generator|code|frame|traceback|cell|memory|weakref|weakproxy|capsule|cyfunction"
    r"|locked|unlocked)\b|\w++ object\b)(?:[^<>\n]|<\w++>)*+>?"
)
# An object's address is a multiple of 8. pandas may have cut off its end, and reprlib its start.
_ADDRESS = re.compile(
    r" at 0x[0-9a-fA-F]{5,15}[08](?=[>;:,]| [a-z])| at 0x[0-9a-fA-F]{1,16}+(?=\.\.\.|…)"
    r"|(?<=\.\.\.)(?:t? ?0)?x?[0-9a-fA-F]{7,15}[08](?=>)"
)
_RANDOM_GENERATOR = re.compile(r"((?:Generator|RandomState)\(\w{1,20}\)) at 0x[0-9A-F]{6,16}")

# What IPython's `%time` and `%timeit` print.
_TIMING = re.compile(r"^(CPU times: |Wall time: |Compiler : |Parser   : )[^\n]*+", re.M)
_TIMEIT = re.compile(r"^[^\n]{1,60} per loop \(mean \S++ std\. dev\. of [^\n]*+", re.M)
# What scikit-learn's cross-validation and searches measure.
_FIT_TIMES = re.compile(r"('(?:mean_|std_)?(?:fit|score)_time': )array\(\[[\d\s.,e+-]*+\]\)")
# The head of a fitted model's summary, in statsmodels and the libraries that follow its layout.
_SUMMARY = re.compile(
    r"(?:Dep\. Variable|Dependent Variable):|Summary of Regression Results", re.ASCII
)
_SUMMARY_HEAD = 2500
_STAMP = re.compile(
    r"\b(Date:|Time:)[^\d\w]{1,60}+(?:t[dh]>\s{0,40}<td[^>]{0,40}>\s{0,30})?"
    r"(?:[A-Z][a-z]{2}, \w{2,3},? \w{2,3},? \d{4}|\d{4}-\d\d-\d\d \d\d:\d\d|\d\d:\d\d:\d\d)"
)
_TQDM = re.compile(r"\[(?:\d\d?:){1,2}\d\d(?:<[\d:?]{1,12})?, +[\d.?]{1,12}\w{0,12}/\w{1,12}[,\]]")

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_INNER = rf"""(?:{_QUOTED}|[^()'"\n])*+"""
_BRACKETED = rf"""\((?:{_QUOTED}|[^()'"\n]|\({_INNER}\))*+\)"""
_VALUE = rf"(?:{_QUOTED}|{_BRACKETED}|<[\w.]++: [^<>{{\n]{{1,200}}+>|[\w.+-]++)++"
_ITEM = re.compile(rf"(?:^|, )({_VALUE})")
_SET = re.compile(rf"\{{({_VALUE}(?:, {_VALUE})++)\}}")
# Numbers hash alike in every process. Text, dates, enums, None and NaN do not.
_HASHED_ANEW = re.compile(r"""['"<]|\b(?:None|nan|datetime)\b""")

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_BAR = re.compile(r"\d%\||[█━]{3}|\[[=#>.\- ]{10,200}+\]")
_DEPRECATION = re.compile(r"\b\w{0,40}(?:Deprecation|Future|Pandas\d)Warning: ")
_OF_THE_MACHINE = re.compile(r"findfont: |the font cache|missing from (?:current )?font")
_WARNING_PLACE = re.compile(r"^[^\n]{1,400}?:\d++: (?=\w{0,60}Warning: )")
_PATH = re.compile(
    r"(?<![\w/.<>:~-])(?:[A-Za-z]:|~|<library>)?(?:[/\\][\w.@+~-]++){2,}+(?:\", line \d++|:\d++)?"
)
_DATA_FILE = re.compile(r"(?!tmp)[^/\\]*\.(?!pyx?\b|c\b|cc\b|cpp\b|h\b|rs\b|so\b)[A-Za-z]\w{0,8}")
_CLOCK = re.compile(
    r"(?:(\d{4})[-/](\d\d)[-/](\d\d)[ T]|^\W{0,2}(?:[A-Z]{1,8}\d{0,4}\W{1,3})?)"
    r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
)
# A stopwatch gives a fraction. "Delivery took 93 min" is data.
_DURATION = re.compile(
    r"\b(elapsed|remaining|took|(?:done|finished|completed) in)"
    r"\W{1,9}+\d{1,9}+\.\d{1,20}+(?: ?(?:[mµn]?s|sec|seconds?)|min)\b",
    re.I,
)


def without_addresses(text: str) -> str:
    """Memory addresses tell a model nothing, and would make equal runs look different."""
    if "0x" not in text and "..." not in text:
        return text
    text = _REPR.sub(lambda found: _ADDRESS.sub("", found[0]), text)
    return _RANDOM_GENERATOR.sub(r"\1", text)


def without_timings(text: str) -> str:
    """Without what `%time`, `%timeit` and scikit-learn measured."""
    text = _FIT_TIMES.sub(r"\1<time>", text) if "_time': " in text else text
    text = _TIMING.sub("<time>", text) if "CPU times: " in text else text
    return _TIMEIT.sub("<time>", text) if " per loop (" in text else text


def without_stamps(text: str) -> str:
    """Without the date and the time at which a model's summary was made. Other dates stay."""
    if "Date:" not in text:
        return text
    before, *summaries = _SUMMARY.split(text)
    heads = (_STAMP.sub(r"\1", s[:_SUMMARY_HEAD], 2) + s[_SUMMARY_HEAD:] for s in summaries)
    return "Dep. Variable:".join([before, *heads])


def without_colours(text: str) -> str:
    """Without a terminal's codes for colours and for moving the cursor."""
    return _COLOUR.sub("", text)


def without_bars(text: str) -> str:
    """Without the lines that tqdm draws."""
    if "/s" not in text and "s/" not in text:
        return text
    lines = ([p for p in line.split("\r") if not _TQDM.search(p)] for line in text.split("\n"))
    return "\n".join("".join(parts) for parts in lines if parts)


def with_sets_sorted(text: str) -> str:
    """Each set that Python wrote, with its items in one order. A list or a dict keeps its own."""

    def in_order(found: re.Match[str]) -> str:
        if not _HASHED_ANEW.search(found[1]):
            return found[0]
        items = _ITEM.findall(found[1])
        items = [with_sets_sorted(i) if i.startswith("frozenset(") else i for i in items]
        return "{" + ", ".join(sorted(items)) + "}"

    return _SET.sub(in_order, text) if "{" in text else text


def log_lines(text: str) -> list[str]:
    """What stderr or a warning says of the data.

    That leaves out progress bars, deprecations, fonts, folders, places in code and the log's clock.
    """
    kept, is_after_warning = [], False
    for line in without_bars(without_colours(text).replace("\r\n", "\n")).split("\n"):
        if is_after_warning and line.startswith("  "):  # Python quotes the line that warned.
            continue
        line, places = _WARNING_PLACE.subn("", line.rstrip("\r").rpartition("\r")[2])
        is_after_warning = bool(places)
        if not (_BAR.search(line) or _DEPRECATION.search(line) or _OF_THE_MACHINE.search(line)):
            line = _DURATION.sub(r"\1", _CLOCK.sub(_if_not_now, _PATH.sub(_file_name, line)))
            kept.append(without_addresses(line).strip())
    return [*filter(None, kept)]


def _file_name(path: re.Match[str]) -> str:
    """A data file's name says which data is meant. Any other path is the machine's."""
    name = re.split(r"[/\\]", path[0])[-1]
    return name if _DATA_FILE.fullmatch(name) else "<path>"


def _if_not_now(clock: re.Match[str]) -> str:
    """A time on another day is data. One day either way allows for time zones."""
    try:
        day = date(*map(int, clock.groups())) if clock[1] else None
    except ValueError:
        return clock[0]
    return clock[0] if day and abs((day - datetime.now(UTC).date()).days) > 1 else "<time>"
