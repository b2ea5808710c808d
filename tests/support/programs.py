"""Outside programs that some tests need."""

import os
import shutil

import pytest


def missing(reason):
    """Skips the test on a user's machine, and fails it in CI, where nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program):
    """The path of a program on PATH."""
    return shutil.which(program) or missing(f"{program} is not installed")
