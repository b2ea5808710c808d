"""Reads a column as its writer meant it: numbers and dates held as text, and stray spellings.

Each conversion is a line of ordinary pandas. It is tried here on the column's values, and the same
line then stands in the code that the user approves. It holds none of those values but for a unit.
"""

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

# The share of the values with a digit that must convert, for a column to be read as not text.
_ENOUGH = 0.7
_TRIED = 500
_MOST_SPELLINGS = 100_000
_MOST_FORMATS = 3
_LONGEST_VALUE = 80
# A footnote's mark, or a remark in brackets.
_REMARK = r"\[[^\[\]]*\]|[*†‡]| \([^()]*\)"
_AMOUNT = re.compile(
    r"[-−+(]?(?P<before>[A-Z]{0,2}[$€£¥₹₩₽]|[A-Z]{3} )? ?[-−]?"  # noqa: RUF001
    r"(?P<digits>\.?\d(?:[\d.,' ]{0,30}\d)?) ?(?P<after>[^\d\s.,()-][^\d()]{0,11})?\)?"
)
_WITH_POINT = r"(\d{1,3}([,' ]\d{2,3})*[,' ]\d{3}|\d*)(\.\d+)?"
_WITH_COMMA = r"(\d{1,3}([.' ]\d{3})+|\d+)(,\d+)?"
_ORDINALS = ("st", "nd", "rd", "th")
_POWERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_FLAGS = {"y": "yes", "yes": "yes", "true": "yes", "n": "no", "no": "no", "false": "no"}
# Those that pandas does not guess.
_FORMATS = [
    *(f"{date}{time}" for date in ("%m/%d/%y", "%d/%m/%y") for time in ("", " %H:%M")),
    *("%d.%m.%y", "%d-%b-%y", "%d %B %Y", "%B %Y", "%b %Y", "%m/%d/%Y %I:%M %p"),
]


@dataclass(frozen=True, slots=True)
class Reading:
    """`code` converts the series that stands for its "{}". `how` ends "Read the column ...".

    `doubt` ends a sentence that begins with the column's name. `lost` did not convert.
    """

    values: Any
    code: str = ""
    how: str = ""
    doubt: str = ""
    lost: tuple[str, ...] = ()


def read_column(column: Any) -> Reading:
    if isinstance(column.dtype, pd.PeriodDtype):
        return Reading(column.dt.to_timestamp(), "{}.dt.to_timestamp()", "as its periods' starts")
    held = column.dtype.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    kind = infer_dtype(held)
    if kind not in ("string", "mixed", "mixed-integer", "decimal", "date", "interval"):
        return Reading(column)
    start = "{}" if kind == "string" and held is column else '{}.astype("string")'
    text = _run(start, column)
    codes, distinct = pd.factorize(text)
    distinct = pd.Series(distinct, dtype="string")
    tried = [" ".join(each.split()) for each in distinct[:: len(distinct) // _TRIED + 1]]
    tried = [each for each in tried if re.search(r"\d", each)]
    # Words may be many of the rows, as "unknown" is, but they are few of the distinct values.
    if tried and 2 * len(tried) >= min(len(distinct), _TRIED / 2):
        for read in (_durations, _dates, _numbers):
            if found := read(tried):
                code, how, doubt = found
                values = _run(code, distinct).reindex(codes).set_axis(column.index)
                lost = text[values.isna() & text.str.strip().fillna("").ne("")]
                return Reading(values, code.replace("{}", start), how, doubt, tuple(lost))
    return _spellings(text, distinct, start)


def _run(code: str, series: Any) -> Any:
    return eval(code.replace("{}", "series"), {"pd": pd, "series": series})


def _spellings(text: Any, distinct: Any, start: str) -> Reading:
    """Case is left alone where most values differ anyway, as codes and titles do."""
    code, how = "{}", ""
    if len(distinct) <= _MOST_SPELLINGS:
        spaced = distinct.str.split().str.join(" ").astype("string")
        if (spaced.ne(distinct) | spaced.eq("")).any():
            code, how = '{}.str.split().str.join(" ").replace("", None)', "without stray spaces"
        if spaced.nunique() > spaced.str.lower().nunique() <= text.count() / 2:
            common = "lambda same: same.mode()[0]"
            code += f".pipe(lambda text: text.groupby(text.str.lower()).transform({common}))"
            how = "with spellings that differ only in case or spaces as one"
        words = {*spaced.str.lower()} - {""}
        if words <= _FLAGS.keys() and len({*map(_FLAGS.get, words)}) < len(words):
            code, how = f"{{}}.str.strip().str.lower().map({_FLAGS})", "as yes or no"
    whole = code.replace("{}", start)
    return Reading(_run(code, text), "" if whole == "{}" else whole, how)


def _durations(texts: list[str]) -> tuple[str, str, str] | None:
    if all(re.fullmatch(r"\d{1,6}:[0-5]\d:[0-5]\d(\.\d{1,9})?", each) for each in texts):
        return 'pd.to_timedelta({}.str.strip(), errors="coerce")', "as lengths of time", ""
    return None


def _dates(texts: list[str]) -> tuple[str, str, str] | None:
    left = pd.Series(texts)
    formats: list[str] = []
    doubt = ""
    while len(left) and len(formats) < _MOST_FORMATS:
        fits = {each: _fits(left, each) for each in _formats_of([*left[:10]])}
        best = max(fits, key=lambda each: fits[each].sum(), default="")
        if not (best and fits[best].any()):
            break
        swapped = re.sub("%[dm]", lambda part: "%m" if part[0] == "%d" else "%d", best)
        is_open = re.match(r"%[dm].%[dm]", best) and fits[best].equals(_fits(left, swapped))
        if is_open and not _parsed(left, best).equals(_parsed(left, swapped)):
            first = "month" if best[1] == "m" else "day"
            doubt = f"has dates that can be read day or month first, and I took the {first} first"
        elif swapped in formats:
            doubt = "has some dates with the day first and some with the month first"
        formats.append(best)
        left = left[~fits[best]]
    if len(left) > (1 - _ENOUGH) * len(texts):
        return None
    utc = ", utc=True" * any("%z" in each.lower() for each in formats)
    first, *others = (
        f'pd.to_datetime({{}}.str.strip(), format={each!r}, errors="coerce"{utc})'
        for each in formats
    )
    code = first + "".join(f".fillna({each})" for each in others)
    how = f"as dates{' in UTC' * bool(utc)} ({' or '.join(formats)})"
    if any("%y" in each for each in formats):
        how += ", with years from 1969 to 2068"
    return code + ".dt.tz_localize(None)" * bool(utc), how, doubt


def _formats_of(texts: list[str]) -> list[str]:
    """With a year and a month, and not digits alone, which are as likely a code."""
    with warnings.catch_warnings(action="ignore"):
        guessed = [
            guess_datetime_format(each, dayfirst=is_day_first) or ""
            for each in texts
            if len(each) <= _LONGEST_VALUE and not re.fullmatch(r"\d+(\.\d+)?", each)
            for is_day_first in (("." in each[:3]), ("." not in each[:3]))
        ]
    dated = (each for each in guessed if "%Y" in each and re.search("%[mbB]", each))
    return [*dict.fromkeys(each for each in dated if not re.match(r"%Y.%d", each)), *_FORMATS]


def _parsed(texts: Any, date_format: str) -> Any:
    return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)


def _fits(texts: Any, date_format: str) -> Any:
    return _parsed(texts, date_format).notna()


def _numbers(texts: list[str]) -> tuple[str, str, str] | None:
    bare = [re.sub(_REMARK, "", each[:_LONGEST_VALUE]).strip() for each in texts]
    amounts = [found for each in bare if (found := _AMOUNT.fullmatch(each))]
    digits = [each["digits"] for each in amounts]
    if any(re.fullmatch(r"0\d+|\d{16,}", each) for each in digits):
        return None
    before, after = (_commonest([each[part] for each in amounts]) for part in ("before", "after"))
    units = {each["after"] for each in amounts if each["after"]}
    powers = {unit: power for unit, power in _POWERS.items() if unit in units & {*_POWERS}}
    powers = powers if after in powers and (before or len(powers) > 1) else {}
    dropped = [before.strip(), *(_ORDINALS if after in _ORDINALS else [] if powers else [after])]
    known = {None, before, *dropped, *powers}
    digits = [each["digits"] for each in amounts if {each["before"], each["after"]} <= known]
    with_point = sum(bool(re.fullmatch(_WITH_POINT, each)) for each in digits)
    with_comma = sum(bool(re.fullmatch(_WITH_COMMA, each)) for each in digits)
    if max(with_point, with_comma) < _ENOUGH * len(texts):
        return None
    has_comma = with_comma > with_point
    removed = [_REMARK] * (bare != texts) + [re.escape(each) for each in dropped if each]
    removed.append(r"[.'\s)]" if has_comma else r"[,'\s)]")
    code = f'{{}}.str.replace({_raw("|".join(removed))}, "", regex=True)'
    code += '.str.replace(",", ".")' * has_comma
    if any(re.search("[(−]", each) for each in bare):  # noqa: RUF001
        code += '.str.replace("[(−]", "-", regex=True)'  # noqa: RUF001
    code += f".replace({powers!r}, regex=True)" * bool(powers)
    how = "as numbers" + f", without {before.strip() or after!r}" * any(dropped)
    how += ", with a decimal comma" * has_comma + ", without remarks" * (bare != texts)
    doubt = ""
    if max(with_point, with_comma) < len(digits):
        doubt = "does not use commas and points in one way, so some numbers may be misread"
    elif with_point == with_comma and (before or after) and any("." in each for each in digits):
        doubt = "has points that may mark thousands, and I took them as decimal points"
    is_plain = all(re.fullmatch(r"-?[\d.]+", each) for each in texts) and not has_comma
    code = f'pd.to_numeric({"{}" if is_plain else code}, errors="coerce").astype(float)'
    return code, how, doubt


def _commonest(parts: list[str | None]) -> str:
    return next((part for part, _ in Counter(parts).most_common() if part), "")


def _raw(pattern: str) -> str:
    return repr(pattern) if '"' in pattern or not pattern.isprintable() else f'r"{pattern}"'


def has_totals_row(columns: list[Any]) -> bool:
    """Whether the last row sums the others: in two columns, or in one if it is called a total."""
    if not columns or len(columns[0]) < 3:
        return False
    numbers = [each.astype(float) for each in columns if each.dtype.kind in "iuf"]
    parts = [(each.iloc[:-1], each.iloc[-1]) for each in numbers]
    # With how far each may be off, for parts that were rounded.
    gaps = [abs(rest.sum() / last - 1) for rest, last in parts if last and (rest != 0).sum() > 1]
    is_named = any(re.search(r"(?i)\btotals?\b", str(each.iloc[-1])) for each in columns)
    return any(gap < 0.02 for gap in gaps) if is_named else len([g for g in gaps if g < 1e-9]) > 1
