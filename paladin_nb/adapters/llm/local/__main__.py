"""Downloads and converts a model ahead of its first use, such as while an image is built."""

import argparse
import asyncio
import sys

from paladin_nb.adapters.llm.local.choice import weights_for
from paladin_nb.core.errors import PaladinError


def main() -> None:
    parser = argparse.ArgumentParser("python -m paladin_nb.adapters.llm.local", description=__doc__)
    parser.add_argument(
        "model", nargs="?", default="", help="a hub repository or a path (default: as `local`)"
    )
    model = parser.parse_args().model
    try:
        weights = asyncio.run(weights_for("" if model == "local" else model.removeprefix("local:")))
    except PaladinError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped.")
    print(f"{weights.name} is ready in {weights.path}")


if __name__ == "__main__":
    main()
