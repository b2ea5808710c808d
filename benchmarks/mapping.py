"""The speed and memory of `map_rows`, against a scripted server in another process.

    python benchmarks/mapping.py            # 10,000 rows, live and replayed
    python benchmarks/mapping.py --large    # and 100,000 rows, which takes a few minutes

Each map runs in a new process, with a typed answer and records on. Imports and a first request
come before the clock starts. Memory is the peak growth of the process, less the result's columns.
The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Literal, NamedTuple

import psutil

CONCURRENCY, DELAY = 200, 0.2
PROMPT = "Is this review positive? {text}"
CHUNKS = [
    {"choices": [{"index": 0, "delta": {"role": "assistant", "content": '{"value": '}}]},
    {"choices": [{"index": 0, "delta": {"content": '"yes"}'}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 60, "completion_tokens": 6}},
]
BODY = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, CHUNKS), "[DONE]"]).encode()
RESPONSE = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s"
) % (len(BODY), BODY)


class Measure(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            await asyncio.sleep(DELAY)
            writer.write(RESPONSE)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(ports: multiprocessing.Queue) -> None:
    async def forever() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def measure(url: str, rows: int, folder: str, replay: str) -> Measure:
    import pandas

    import paladin_nb as pal

    tagger = pal.Paladin(
        name="tagger",
        system_prompt="You label product reviews.",
        model="compatible:scripted",
        base_url=url,
        output=Literal["yes", "no"],
    )
    frame = pandas.DataFrame({"text": [f"Review {n}. {'It works. ' * 20}" for n in range(rows)]})
    pal.configure(replay="off")
    if replay != "strict":
        pal.map_rows(tagger, frame, PROMPT, limit=1)
    pal.configure(records=folder, replay=replay)

    process, ended = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not ended.wait(0.1):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began, cpu = time.perf_counter(), time.process_time()
    mapped = pal.map_rows(tagger, frame, PROMPT, concurrency=CONCURRENCY)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    ended.set()
    assert (mapped.output == "yes").sum() == rows, mapped.error.value_counts()
    columns = mapped.drop(columns="text").memory_usage(deep=True).sum()
    peak = max(*sizes, process.memory_info().rss)
    return Measure(seconds, cpu, (peak - sizes[0] - columns) / 1e6)


def live_and_replayed(url: str, rows: int) -> list[Measure]:
    measures = []
    with tempfile.TemporaryDirectory() as folder:
        for label, replay in (("live", "auto"), ("replayed", "strict")):
            with ProcessPoolExecutor(1) as pool:
                each = pool.submit(measure, url, rows, folder, replay).result()
            print(
                f"{rows:>7,} rows {label:<8} {each.seconds:6.1f} s, "
                f"{each.cpu_seconds / rows * 1000:.2f} ms of CPU a row, {each.megabytes:.0f} MB",
                flush=True,
            )
            measures.append(each)
    return measures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--large", action="store_true", help="also map 100,000 rows")
    large = parser.parse_args().large
    multiprocessing.set_start_method("spawn")
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=[ports], daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}/v1"

    small, _ = live_and_replayed(url, 10_000)
    targets = [("10,000 live rows, s", small.seconds, 30)]
    if large:
        live, replayed = live_and_replayed(url, 100_000)
        targets += [
            ("time a row, 100,000 over 10,000", live.seconds / 10 / small.seconds, 1.2),
            ("memory at 100,000 rows, MB", max(live.megabytes, replayed.megabytes), 300),
            ("replay of 100,000 rows, s", replayed.seconds, 30),
        ]
    for name, value, limit in targets:
        print(f"{name}: {value:.2f} (target {limit}) {'met' if value <= limit else 'MISSED'}")
    return int(any(value > limit for _, value, limit in targets))


if __name__ == "__main__":
    sys.exit(main())
