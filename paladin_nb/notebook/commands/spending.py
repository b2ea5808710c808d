"""`%paladin usage` and `%paladin budget`."""

import math
from argparse import Namespace

from paladin_nb.adapters.console import say
from paladin_nb.notebook.command import Command, Option
from paladin_nb.runtime.api import configure, session, usage


def describe_budget() -> str:
    tokens, dollars = session.ledger.budget_tokens, session.ledger.budget_dollars
    limits = {f"{tokens:,.0f} tokens": tokens, f"${dollars:g}": dollars}
    return " and ".join(text for text, limit in limits.items() if limit < math.inf) or "none"


def _budget(options: Namespace) -> None:
    configure(budget_tokens=options.tokens, budget_dollars=options.dollars)
    say(f"budget: {describe_budget()}")


def amount(word: str) -> float:
    return math.inf if word == "off" else float(word.removeprefix("$"))


USAGE = Command(
    "%paladin usage", "Shows tokens and cost by agent and model.", lambda options: say(usage())
)
BUDGET = Command(
    "%paladin budget",
    "Shows or sets limits on what this kernel spends.",
    _budget,
    [
        Option("--tokens", "the most tokens in all, or off", metavar="N", type=amount),
        Option("--dollars", "the most dollars in all, or off", metavar="X", type=amount),
    ],
)
