"""A typed line as words, in the same way on every system."""

import shlex


def split_words(line: str) -> list[str]:
    """A backslash is a plain character, as in a Windows path. An open quote is a `ValueError`."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    return list(lexer)
