"""XQuAD's English questions, put to an agent that searches 30 text, Markdown and PDF files.

Each file is an article less its last paragraph. Every third question is about that paragraph, so
the documents are near its subject and do not answer it.
"""

import json
import random
import tempfile
import textwrap
from functools import cache
from pathlib import Path
from typing import Any

from reportlab.pdfgen.canvas import Canvas

import paladin_nb as pal
from benchmarks.answers.analyst import result_of
from benchmarks.answers.scoring import ESCAPE, declines, first_paragraph, verdict_on

FILES, QUESTIONS = 30, 90


def articles_of(data: Path) -> dict[str, list[dict[str, Any]]]:
    articles = json.loads((data / "xquad/xquad.en.json").read_text("utf-8"))["data"][:FILES]
    return {
        f"report{n}.{('pdf', 'md', 'txt')[n % 3]}": a["paragraphs"] for n, a in enumerate(articles)
    }


def document_cases(data: Path) -> list[dict[str, Any]]:
    chance, articles, cases = random.Random(0), articles_of(data), []
    for number in range(1, QUESTIONS + 1):
        name = chance.choice([*articles])
        page = chance.randrange(1, len(articles[name])) if number % 3 else 0
        asked = chance.choice(articles[name][page - 1]["qas"])
        place = f"{name}, page {page}" if name.endswith(".pdf") else name
        known = {"answer": asked["answers"][0]["text"], "place": place if page else None}
        cases.append({"id": number, "task": asked["question"], **known})
    return cases


@cache
def library_of(data: Path) -> pal.Documents:
    folder = Path(tempfile.mkdtemp(dir="."))
    for name, paragraphs in articles_of(data).items():
        texts = [each["context"] for each in paragraphs[:-1]]
        if not name.endswith(".pdf"):
            (folder / name).write_text("\n\n".join(texts), "utf-8")
            continue
        canvas = Canvas(str(folder / name))
        for text in texts:
            for number, line in enumerate(textwrap.wrap(text, 90)):
                canvas.drawString(40, 800 - 14 * number, line)
            canvas.showPage()
        canvas.save()
    return pal.documents(folder, name="reports")


def ask_documents(data: Path, case: dict[str, Any], model: str) -> dict[str, Any]:
    """Right is the known answer with its file and page, or for the others, no answer."""
    tools = [library_of(data)]
    agent = pal.Paladin(system_prompt="Answer from the reports.", model=model, tools=tools)
    result = result_of(agent, case["task"])
    said = ESCAPE.sub(r"\1", first_paragraph(result.output)).casefold()
    is_said = (
        case["answer"].casefold().removeprefix("the ") in said and f"[{case['place']}]" in said
    )
    right = is_said if case["place"] else declines(result.output)
    doubts = [] if declines(result.output) else result.doubts
    verdict = verdict_on(result, is_right=right)
    return {**case, "output": result.output, "doubts": doubts, "right": right, "verdict": verdict}
