"""The wiring: settings become adapters, and runs cross to the I/O thread."""

from pathlib import Path

# Where the package was imported. A script may leave that folder before its first run.
FIRST_FOLDER = Path.cwd()
