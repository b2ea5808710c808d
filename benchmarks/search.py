"""How well and how quickly documents are searched.

    python -m benchmarks.search                    # times, on made-up text
    python -m benchmarks.search xquad.en.json ...  # how often the right file is found, and times

The files are in SQuAD's format, as XQuAD's are (Artetxe, Ruder and Yogatama, CC BY-SA 4.0). Each
paragraph is saved as a document. For the times, documents are made of paragraphs drawn at random.
"""

import argparse
import json
import random
import statistics
import string
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import paladin_nb as pal


def paragraphs_of(file: Path) -> list[dict]:
    articles = json.loads(file.read_text("utf-8"))["data"]
    return [paragraph for article in articles for paragraph in article["paragraphs"]]


def saved(paragraphs: list[dict], folder: Path) -> dict[str, dict]:
    """Each paragraph by the name of its file, which says nothing of its subject."""
    files = {f"p{number}.txt": each for number, each in enumerate(paragraphs)}
    for name, paragraph in files.items():
        (folder / name).write_text(paragraph["context"], "utf-8")
    return files


def recall(file: Path, folder: Path) -> None:
    files, library = saved(paragraphs_of(file), folder), pal.documents(folder)
    cases = [
        (name, each["question"]) for name, paragraph in files.items() for each in paragraph["qas"]
    ]
    found = [(name, [each.source for each in library.search(query)]) for name, query in cases]
    five, one = (statistics.mean(name in best[:n] for name, best in found) for n in (5, 1))
    print(f"{file.name}: {len(cases)} questions, {five:.1%} in the first five, {one:.1%} first")


def made_up(count: int) -> tuple[list[str], list[str]]:
    """Texts and queries, whose words are as often used as Zipf's law has it."""
    chance = random.Random(0)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9)))
        for _ in range(50_000)
    ]
    weights = [*accumulate(1 / rank for rank in range(1, len(words) + 1))]

    def text(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    return [text(4000) for _ in range(count)], [text(10) for _ in range(100)]


def drawn(paragraphs: list[dict]) -> tuple[list[str], list[str]]:
    chance, contexts = random.Random(0), [each["context"] for each in paragraphs]
    questions = [each["question"] for paragraph in paragraphs for each in paragraph["qas"]]
    texts = ["\n\n".join(chance.choices(contexts, k=100)) for _ in range(1000)]
    return texts, chance.sample(questions, 100)


def speed(texts: list[str], queries: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            cut = text.encode()[:20_000].decode(errors="ignore")
            Path(folder, f"{number}.txt").write_text(cut, "utf-8")
        started = time.perf_counter()
        library = pal.documents(folder)
        indexing, searches = time.perf_counter() - started, []
        for query in queries:
            started = time.perf_counter()
            library.search(query)
            searches.append(1000 * (time.perf_counter() - started))
    print(
        f"{len(texts):,} files of 20 kB: indexed in {indexing:.1f} s; a search takes "
        f"{statistics.median(searches):.0f} ms, and {max(searches):.0f} ms at worst"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path)
    files = parser.parse_args().files
    for file in files:
        with tempfile.TemporaryDirectory() as folder:
            recall(file, Path(folder))
        speed(*drawn(paragraphs_of(file)))
    for count in () if files else (1000, 10_000):
        speed(*made_up(count))


if __name__ == "__main__":
    main()
