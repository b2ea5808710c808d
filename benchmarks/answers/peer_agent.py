"""Puts one question to smolagents' CodeAgent. It runs in the peers' venv."""

import json
import sys
import time
from pathlib import Path

import pandas
from smolagents import CodeAgent, OpenAIModel

# As many requests as ours may make: four attempts at code, and then the answer.
STEPS = 4
MOST_TOKENS = 400
IMPORTS = ["pandas", "pandas.*", "numpy", "numpy.*", "scipy", "scipy.*", "sklearn", "sklearn.*"]


def main(table: str, task: str, out: str) -> None:
    started = time.perf_counter()
    agent = CodeAgent(
        tools=[],
        model=OpenAIModel("local", temperature=0, max_tokens=MOST_TOKENS),
        additional_authorized_imports=IMPORTS,
        code_block_tags="markdown",
        max_steps=STEPS,
    )
    given = agent.run(task, additional_args={"df": pandas.read_csv(table)})
    attempts = [
        [step.model_output, str(step.error or step.observations)] for step in agent.memory.steps[1:]
    ]
    seconds = round(time.perf_counter() - started, 1)
    outcome = {"given": str(given), "attempts": attempts, "seconds": seconds}
    Path(out).write_text(json.dumps(outcome), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
