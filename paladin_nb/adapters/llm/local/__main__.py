"""Downloads, converts and primes a model ahead of its first use, such as in an image build."""

import argparse
import asyncio
import sys

from paladin_nb.adapters.llm.engine.engine import engines
from paladin_nb.adapters.llm.engine.weights import Weights
from paladin_nb.adapters.llm.local.writer import prime
from paladin_nb.core.errors import PaladinError


async def _prepare(model: str) -> Weights:
    async with engines.using(model) as engine:
        await prime(engine)
        return engine.weights


def main() -> None:
    parser = argparse.ArgumentParser("python -m paladin_nb.adapters.llm.local", description=__doc__)
    parser.add_argument(
        "model", nargs="?", default="", help="a hub repository or a path (default: as `local`)"
    )
    model = parser.parse_args().model
    try:
        weights = asyncio.run(_prepare("" if model == "local" else model.removeprefix("local:")))
    except PaladinError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped.")
    print(f"{weights.name} is ready in {weights.path}")


if __name__ == "__main__":
    main()
