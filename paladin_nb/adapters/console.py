"""The one place that prints. The linter refuses `print` elsewhere, so none can skip the mask."""

import sys

from paladin_nb.adapters.secrets import mask


def say(*lines: object, end: str = "\n", stderr: bool = False, flush: bool = False) -> None:
    text = mask("\n".join(map(str, lines)))
    print(text, end=end, file=sys.stderr if stderr else sys.stdout, flush=flush)
