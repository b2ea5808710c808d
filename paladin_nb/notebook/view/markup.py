"""Turns text into HTML in which it stays text."""

import html
import re

from paladin_nb.adapters.secrets import mask
from paladin_nb.notebook.view.styles import LOOKS

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Controls could drive a terminal, and half a surrogate pair cannot be saved as UTF-8.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def readable(text: str) -> str:
    """The text without keys, colour codes and control characters."""
    text = _COLOUR_CODE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSHOWABLE.sub("\ufffd", mask(text))


def escape(text: str) -> str:
    """Text for an element's content or a quoted attribute."""
    return html.escape(readable(text))


def element(tag: str, look: str, content: str) -> str:
    """An element around `content`, which is HTML already."""
    style = f' style="{LOOKS[look]}"' if LOOKS[look] else ""
    return f"<{tag}{style}>{content}</{tag}>"


def page(content: str) -> str:
    """The outside of an output. MathJax leaves it alone, but for what is marked as maths."""
    return f'<div class="paladin tex2jax_ignore mathjax_ignore">{content}</div>'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
