"""Hides secrets in what leaves for a model, an output, a record or a store.

Each place where text leaves does this itself, so that a new feature cannot forget to: `MaskedLlm`,
the recorder, the stores' encoding, the views' escaping and `console`. A tool's result is also
masked as it comes in.
"""

import html
import json
import os
import re
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from pydantic import BaseModel

from paladin_nb.adapters.secret_values import (
    SHORTEST,
    URL_PASSWORD,
    is_placeholder,
    is_plain,
    is_secret,
    secrets_in,
)
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.ports import LlmPort, LlmWrapper
from paladin_nb.core.tools import Armament

T = TypeVar("T")
_Part = TypeVar("_Part", Message, Armament)
_Span = tuple[int, int]

MASK = "[hidden]"
# A password that is not plain words may be this short. It is then hidden only as a whole word.
_SHORTEST_PASSWORD = 6
# This much of a secret is hidden by itself, as when pandas cuts it. Plain words need more.
_PIECE, _PLAIN_PIECE = 12, 20
# Every piece holds one of the blocks that a secret divides into, so only those are searched for.
_BLOCK = _PIECE // 2
# A longer value is a document, in which "password: ..." is as likely to be prose.
_LONGEST_SETTING = 5000
# Fields that a program reads. Masking one would break the value, and hide nothing.
_IDENTIFIERS = {"role", "id", "call_id", "turn_id", "name", "tool_name", "source"}

# Secrets that nobody told us of, as in a printed file. The value counts unless it is plain words.
_VALUE = r"""(?P<value>(?:[^\s"'`\\()\[\]{}<>$,;&]|&(?!\w{1,30}+=)){8,}+)"""
_ASSIGNED_KEY = re.compile(
    r"""(?:(?:(?i:api[_-]?key|(?:secret|access)_key|secret|password|(?:access|api|auth)_token)"""
    r"""|_TOKEN)(?:["']?+ ?+[=:] ?+["']?+|', '(?=[^']{8,500}+'\)))"""
    rf"""|Bearer |Authorization["']?+: ?+["']?+(?:Basic|Token) ){_VALUE}"""
)
# A line of a `.env` file. Elsewhere, such a name is as likely that of a column of hashes.
_KEY_SETTING = re.compile(
    rf"""(?:^|\\n)(?:export )?+[A-Z]\w{{0,99}}+(?<=_KEY)=["']?+{_VALUE}""", re.M
)
_ISSUED_KEY = re.compile(
    r"(?<![\w+/-])(?P<value>(?:sk-|gh[pousr]_|github_pat_|hf_|xox[abp]-|AIza)[\w-]{24,}+)"
)
# A text with none of these, in lower case, needs no search for the pattern, which is far slower.
_SIGNS = {
    _ASSIGNED_KEY: ("key", "token", "secret", "password", "bearer ", "basic "),
    _KEY_SETTING: ("_key=",),
    _ISSUED_KEY: ("sk-", "gh", "github_pat_", "hf_", "xox", "aiza"),
}
_DIGIT_BEFORE, _DIGIT_AFTER = re.compile(r"\d\.?\Z"), re.compile(r"\.?\d")

_lock = threading.RLock()
_secrets: frozenset[str] = frozenset()
_environment_seen: dict[Any, Any] = {}


def mask(text: str) -> str:
    """The text without guarded values, the password of any URL, or what has the look of a key."""
    if len(text) < _SHORTEST_PASSWORD:
        return text
    spans = [*known_secrets().spans(text)]
    if "://" in text:
        spans += (found.span("value") for found in URL_PASSWORD.finditer(text))
    lowered = text.lower()
    for pattern, signs in _SIGNS.items():
        if any(map(lowered.__contains__, signs)):
            spans += (k.span("value") for k in pattern.finditer(text) if not is_plain(k["value"]))
    return _hidden(text, spans)


def mask_known(text: str) -> str:
    """`mask` for what a model wrote. It has seen no secret, so what looks like one is its own."""
    return _hidden(text, known_secrets().spans(text))


def mask_words(text: str, words: Iterable[str | None]) -> str:
    """Hides each of these where it stands as a whole word, however short or plain it is."""
    for word in filter(None, words):
        text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", MASK, text)
    return text


def masked(value: T, hide: Callable[[str], str] = mask) -> T:
    """A copy of a JSON value, or of one of our models, with each text in it masked."""
    result: Any = value
    if isinstance(value, str):
        result = hide(value)
    elif isinstance(value, dict):
        result = {masked(key, hide): masked(item, hide) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        items = [masked(item, hide) for item in value]
        result = items if isinstance(value, list) else tuple(items)
    elif isinstance(value, BaseModel) and not isinstance(value, Image):
        fields = ((n, item) for n, item in vars(value).items() if item and n not in _IDENTIFIERS)
        changes = {name: new for name, item in fields if (new := masked(item, hide)) != item}
        result = value.model_copy(update=changes) if changes else value
    return result  # type: ignore[no-any-return]


def mask_error(error: BaseException) -> None:
    """Masks an error's message in place. A notebook saves it, whatever traceback is shown."""
    error.args = masked(error.args)


def guard(secret: str) -> str:
    """Masks `secret` from now on, and returns it."""
    global _secrets
    is_long = len(secret) >= (SHORTEST if is_plain(secret) else _SHORTEST_PASSWORD)
    if is_long and not is_placeholder(secret) and secret not in _secrets:
        with _lock:
            _secrets = _secrets | {secret}
    return secret


def guard_variables(variables: Mapping[Any, Any]) -> None:
    """Guards each value that is a secret by its name, and each secret inside a value."""
    for name, value in variables.items():
        if isinstance(name, str) and isinstance(value, str):
            for secret in secrets_of(name, value):
                guard(secret)


def secrets_of(name: str, value: str) -> list[str]:
    """The secrets in a named value, however short: all of it, or parts such as a URL's password."""
    scheme, _, rest = (value := value.strip()).partition(" ")
    value = rest.strip() if scheme.lower() in ("bearer", "basic", "token") and rest else value
    if is_secret(name, value):
        return [value]
    return [*secrets_in(value)] if len(value) <= _LONGEST_SETTING else []


def known_secrets() -> "_Known":
    """All that is guarded, with the environment as it is now: a tool may just have changed it."""
    global _environment_seen
    # The public mapping decodes every variable at each look, which is too slow for each text.
    environment = getattr(os.environ, "_data", os.environ)
    if environment != _environment_seen:
        with _lock:
            now = environment.copy()
            guard_variables({os.fsdecode(name): os.fsdecode(text) for name, text in now.items()})
            _environment_seen = now
    return _known(_secrets)


class _Known:
    """Secrets, in each form in which they may be written."""

    def __init__(self, secrets: frozenset[str]) -> None:
        forms = {form for secret in secrets for form in _forms(secret)}
        long = [form for form in forms if len(form) >= _PIECE]
        self._short = forms.difference(long)
        self._long = set(long)
        self._pieces = {f[at : at + _PIECE] for f in long for at in range(len(f) - _PIECE + 1)}
        self._blocks = {
            f[at : at + _BLOCK] for f in long for at in range(0, len(f) - _BLOCK + 1, _BLOCK)
        }

    def spans(self, text: str) -> Iterator[_Span]:
        for form in filter(text.__contains__, self._short):
            for start in _places(form, text):
                end = start + len(form)
                beside = text[max(start - 1, 0) : start] + text[end : end + 1]
                if form.isdigit() and (
                    _DIGIT_BEFORE.search(text[max(start - 2, 0) : start])
                    or _DIGIT_AFTER.match(text, end)
                ):
                    continue  # It is part of another number.
                if len(form) >= SHORTEST or not any(map(str.isalnum, beside)):
                    yield start, end
        for start, end in _joined(self._piece_spans(text)):
            found = text[start:end]
            is_whole = any(form in found for form in self._long)
            if is_whole or len(found) >= _PLAIN_PIECE or not is_plain(found):
                yield start, end

    def _piece_spans(self, text: str) -> Iterator[_Span]:
        for block in filter(text.__contains__, self._blocks):
            for place in _places(block, text):
                for start in range(max(place - _BLOCK, 0), place + 1):
                    if text[start : start + _PIECE] in self._pieces:
                        yield start, start + _PIECE


_known = lru_cache(maxsize=1)(_Known)


@lru_cache(maxsize=1024)
def _forms(secret: str) -> set[str]:
    """The secret as Python, JSON, URLs, HTML, CSV and SQL write it, and as a `repr` of those."""
    data = secret.encode(errors="backslashreplace")
    once = {
        secret,
        repr(data)[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        json.dumps(secret)[1:-1].replace("/", "\\/"),
        *(quote(data), quote(data, safe=""), quote_plus(data)),
        *(html.escape(secret), html.escape(secret, quote=False)),
        *(secret.replace(mark, mark * 2) for mark in "'\""),
    }
    twice = {repr(form)[1:-1] for form in once} | {json.dumps(form)[1:-1] for form in once}
    # Beside a double quote, `repr` escapes single ones too.
    return once | twice | {repr(f'"{secret}')[2:-1], json.dumps(repr(secret)[1:-1])[1:-1]}


def _places(part: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place


def _joined(spans: Iterable[_Span]) -> list[_Span]:
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _hidden(text: str, spans: Iterable[_Span]) -> str:
    kept, at = [], 0
    for start, end in _joined(spans):
        kept.append(text[at:start])
        at = end
    return MASK.join([*kept, text[at:]])


class MaskedLlm(LlmWrapper):
    """The boundary to a model. No request passes it with a secret, whoever wrote it."""

    def __init__(self, llm: LlmPort) -> None:
        super().__init__(llm)
        self._secrets: object = None
        # Each request repeats the one before. Keeping the original keeps its id from being reused.
        self._done: dict[int, tuple[object, Any]] = {}

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if (secrets := known_secrets()) is not self._secrets:
            self._secrets, self._done = secrets, {}
        return self._llm.stream(
            replace(
                request,
                system=mask(request.system),
                turn=tuple(map(self._masked, request.turn)),
                history=tuple(tuple(map(self._masked, turn)) for turn in request.history),
                tools=tuple(map(self._masked, request.tools)),
                output_schema=masked(request.output_schema),
                facts={},  # They are for the records, which are outside this wrapper.
            )
        )

    def _masked(self, part: _Part) -> _Part:
        if id(part) not in self._done:
            safe = _offered(part) if isinstance(part, Armament) else masked_message(part)
            self._done[id(part)] = part, safe
        result: _Part = self._done[id(part)][1]
        return result


def masked_message(message: Message) -> Message:
    return masked(message, mask_known if message.role == "assistant" else mask)


def _offered(tool: Armament) -> Armament:
    """A parameter whose default is a secret is left out, or a model would make up a value."""
    tool = masked(tool)
    properties = tool.parameters.get("properties") or {}
    kept = {
        name: schema
        for name, schema in properties.items()
        if name in tool.required_params
        or not (isinstance(schema, dict) and MASK in str(schema.get("default")))
    }
    if len(kept) == len(properties):
        return tool
    return tool.model_copy(update={"parameters": {**tool.parameters, "properties": kept}})
