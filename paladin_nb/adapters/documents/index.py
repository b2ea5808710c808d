"""Cuts text into passages, and ranks them for a query with SQLite's FTS5, which uses BM25.

No language is detected. A word matches in full and by its start, which stands in for stemming.
Scripts that have no spaces, or that join small words to the front of others, go by short runs of
letters.
"""

import math
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, pairwise
from operator import add

_LONGEST_PASSAGE = 1200
# Where a passage may end, from the best place to the worst. Each is found in its last half.
_ENDS = [
    ("\n\n#",),
    ("\n\n",),
    (". ", ".\n", "? ", "! ", "。", "\uff01", "\uff1f", "।", "؟"),
    ("\n",),
    (" ", "\uff0c", "、"),
]
# Chinese, Japanese and Korean, in which a character is a syllable or more.
_DENSE = r"\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
# Thai, Lao, Tibetan, Burmese and Khmer.
_UNSPACED = r"\u0e01-\u0e4e\u0e81-\u0ece\u0f40-\u0fbc\u1000-\u103f\u1780-\u17d3"
# Hebrew and Arabic.
_JOINING = r"\u05d0-\u05ea\u0621-\u064a\u066e-\u06d3"
_RUNS = re.compile(f"([{_DENSE}]+)|([{_UNSPACED}]+)|([{_JOINING}]+)")
_DENSE_RUN = re.compile(f"[{_DENSE}]+")
# Accents, the vowel points of Hebrew and Arabic, and characters that only shape a line.
_IGNORED = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u093c"
    r"\u00ad\u200c\u200d\u2060\ufeff]"
)
# Letters that people type as another, and that Unicode does not take apart.
_TYPED_AS = {
    **dict(zip("\u0131đðøłħ", "iddolh", strict=True)),
    **dict(zip("\u0629\u0649\u06cc\u06a9", "\u0647\u064a\u064a\u0643", strict=True)),
    **{"æ": "ae", "œ": "oe"},
}
_VARIANT = re.compile(f"[{''.join(_TYPED_AS)}]|(?![0-9])\\d")
# Python's \w lacks the vowel signs of India's scripts and of the unspaced ones.
_WORD = re.compile(rf"(?:[^\W_]|[\u0900-\u0963\u0970-\u0dff{_UNSPACED}])+")
_MOST_QUERY_WORDS = 200
_STEMS = (4, 6)


def passages_of(text: str) -> Iterator[str]:
    """Pieces of about equal length, which leave nothing out and do not overlap."""
    is_dense = not text.isascii() and len(_DENSE_RUN.sub("", text)) < len(text) / 2
    longest, start = _LONGEST_PASSAGE // (3 if is_dense else 1), 0
    while (left := len(text) - start) > longest:
        stop = start + min(longest, left * 5 // 4 // math.ceil(left / longest))
        end = _best_end(text, (start + stop) // 2, stop)
        if piece := text[start:end].strip():
            yield piece
        start = end
    if piece := text[start:].strip():
        yield piece


def _best_end(text: str, start: int, stop: int) -> int:
    for marks in _ENDS:
        if (end := max(text.rfind(mark, start, stop) for mark in marks)) >= 0:
            return end + 1
    return stop


def words_of(text: str) -> list[str]:
    """The words as the index has them."""
    return _WORD.findall(_searchable(text).lower())


def _searchable(text: str) -> str:
    if text.isascii():
        return text
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text)).casefold()
    folded = _VARIANT.sub(_as_typed, unicodedata.normalize("NFC", bare))
    return _RUNS.sub(_as_runs, folded)


def _as_typed(found: re.Match[str]) -> str:
    return _TYPED_AS.get(found[0]) or str(unicodedata.digit(found[0]))


def _as_runs(found: re.Match[str]) -> str:
    run = found[0]
    pairs = [*map(add, run, run[1:])]
    if found[1]:
        return f" {' '.join(run)} {' '.join(pairs)} "
    # The last pair is a word of two letters, if that is what follows a particle.
    return f" {' '.join([*map(add, pairs, run[2:]), *pairs[-1:] * bool(found[3])]) or run} "


class Index:
    """Takes each passage as a title and a text, and knows it by its position."""

    def __init__(self, passages: Iterable[tuple[str, str]]) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(title, text, content='', "
            "tokenize=\"unicode61 remove_diacritics 0 categories 'L* N* Mn Mc'\")"
        )
        title_of = cache(_searchable)
        rows = ((n, title_of(title), _searchable(text)) for n, (title, text) in enumerate(passages))
        with self._database:
            insert = "INSERT INTO passages(rowid, title, text) VALUES (?, ?, ?)"
            self._count = self._database.executemany(insert, rows).rowcount

    def __del__(self) -> None:
        self._database.close()

    def search(self, query: str, limit: int) -> list[int]:
        """The best first. No part of the query is taken for FTS5's own syntax."""
        words = [*islice(dict.fromkeys(words_of(query)), _MOST_QUERY_WORDS)]
        # BM25 gives no weight to a word that half the passages have, but would score them all.
        rare = dict.fromkeys(word for word in words if not self._is_common(f'"{word}"'))
        wanted = [term for word in rare for term in _terms(word)]
        pairs = (
            pair for pair in pairwise(words) if all(w in rare and not _RUNS.match(w) for w in pair)
        )
        wanted += (f'"{first} {second}"' for first, second in pairs)
        found = self._best(wanted, limit)
        if len(found) < limit:
            others = self._best([f'"{word}"' for word in words if word not in rare], 2 * limit)
            found = [*dict.fromkeys([*found, *others])][:limit]
        return found

    def _is_common(self, term: str) -> bool:
        sql = "SELECT count(*) FROM passages(?)"
        return bool(self._database.execute(sql, [term]).fetchone()[0] > max(self._count / 2, 100))

    def _best(self, terms: list[str], limit: int) -> list[int]:
        sql = "SELECT rowid FROM passages(?) ORDER BY bm25(passages), rowid LIMIT ?"
        rows = self._database.execute(sql, [" OR ".join(terms), limit]) if terms else ()
        return [position for (position,) in rows]


def _terms(word: str) -> list[str]:
    """The word, and its starts. One that is close to the whole word still loses its ending."""
    if len(word) < 3 or any(map(str.isdigit, word)) or _RUNS.match(word):
        return [f'"{word}"'] * 2
    stems = dict.fromkeys(word[: min(length, max(len(word) - 1, 3))] for length in _STEMS)
    return [f'"{word}"', *(f'"{stem}"*' for stem in stems)]
