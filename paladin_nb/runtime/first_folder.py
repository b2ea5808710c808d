"""The working folder when the package was imported. A script may leave it before its first run."""

from pathlib import Path

FIRST_FOLDER = Path.cwd()
