"""What a model is told of the variables and files that a task names."""

import paladin_nb as pal
from tests.support.agents import scripted


def sent(task, *, share="samples", agent=None, **options):
    """The first message of a run."""
    pal.configure(share=share)
    agent = agent or scripted("ok")
    pal.run(agent, task, **options)
    return agent.model.requests[0].turn[0]


def text_of(value, share="samples"):
    return sent("`v`", share=share, variables={"v": value}).attachments[0].text
