"""Writes a file that the user has named, and never over another."""

from pathlib import Path

from paladin_nb.core.errors import ConfigurationError


def write_new(path: Path, text: str) -> None:
    try:
        file = path.open("x", encoding="utf-8", errors="backslashreplace")
        try:
            with file:
                file.write(text)
        except BaseException:
            path.unlink()  # A part of it would pass for the whole, and stand in the next try's way.
            raise
    except FileExistsError:
        raise ConfigurationError(f"{path} exists. Delete it or choose another name.") from None
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be written: {error.strerror}.") from None
