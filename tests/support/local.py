"""An engine with scripted replies, each of which must fit the grammar of its request."""

from contextlib import nullcontext
from types import SimpleNamespace

from llguidance import LLMatcher, LLTokenizer

import paladin_nb as pal
from tests.support.llm import adapter, limiter

LOCAL = pal.ANALYST.replace(model="local")


def sql(text, route="Query"):
    return f"{route}\n```sql\n{text}\n```"


def python(text, route="Query"):
    return f"{route}\n```python\n{text}\n```"


def allows(grammar, text):
    """The engine silently ignores a grammar that it cannot compile, so that is checked too."""
    assert LLMatcher.validate_grammar(grammar) == ""
    tokenizer = LLTokenizer("byte")
    tokens = tokenizer.tokenize_str(text)
    return LLMatcher(tokenizer, grammar).validate_tokens(tokens) == len(tokens)


class ScriptedEngine:
    """`says` queues replies. `told` is the last message of a request, and `grammars` are theirs."""

    weights = SimpleNamespace(name="scripted")
    context, template = 4096, ""
    is_primed = property(lambda self: True, lambda self, value: None)

    def __init__(self, server):
        self.server, self.examples_slot, self.held, self.replies = server, limiter(1), [], []

    def says(self, *replies):
        self.replies += replies
        self.server.add(*replies)

    def hold(self, tokens):
        self.held.append(tokens)
        return nullcontext()

    def chat(self):
        return adapter("compatible:m", self.server.url)

    def told(self, number=-1):
        return self.server.requests[number]["messages"][-1]["content"]

    def may_write(self, text, number=-1):
        return allows(self.server.requests[number]["grammar"], text)

    def check(self):
        for request, reply in zip(self.server.requests, self.replies, strict=True):
            if isinstance(reply, str) and "grammar" in request:
                assert allows(request["grammar"], reply), reply
