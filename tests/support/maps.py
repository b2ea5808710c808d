"""Parts that the tests of maps share."""

import pandas

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.records import FOLDER


def agent(model, **options):
    return pal.Paladin(**{"name": "tagger", "system_prompt": "Tag it.", "model": model, **options})


def texts(*values):
    return pandas.DataFrame({"text": values})


def numbered(count):
    return texts(*(f"row {number}" for number in range(count)))


def answering(answer=str.upper, **options):
    """A scripted model whose step is a function of the prompt."""
    return ScriptedLlm(otherwise=lambda request: answer(request.turn[0].content), **options)


def asked(llm):
    return [request.turn[0].content for request in llm.requests]


def prompt_in(body):
    """The row's prompt in a Chat Completions request."""
    return next(message["content"] for message in body["messages"] if message["role"] == "user")


def values(column):
    """A pandas column as a list, with None for what is missing."""
    return [None if gone else cell for cell, gone in zip(column, column.isna(), strict=True)]


def row_files():
    return sorted(FOLDER.glob("*/*.jsonl"))


def doubting(*prompts, **options):
    """A scripted model that says "Yes", with a doubt for these prompts."""
    unsure = pal.Reply(pal.Message(role="assistant", content="Yes"), doubts=("Unsure.",))
    return answering(lambda text: unsure if text in prompts else "Yes", **options)
