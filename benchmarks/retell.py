"""Retelling against a loopback server that answers at once, beside a bare loop on the same client.

    python -m benchmarks.retell CORPUS --stories 10000 100000

The server is a process of its own on the same cores. Ours is `topk retell` as a whole, so it
includes choosing the stories, checking each reply, storing it and writing the asset's files.
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import socket
import tempfile
import time
from pathlib import Path

import openai
import yaml
from aiohttp import web

from benchmarks.measure import BIN, measure

CONCURRENCY = 16


def serve(listener: socket.socket) -> None:
    known: set[str] = set()

    async def answer(request: web.Request) -> web.Response:
        prompt = (await request.json())["messages"][0]["content"]
        if not known:
            words, names = map(str.split, prompt.split("\n\n")[1:3])
            known.update(words, map(str.capitalize, words), names[5:])
        story = prompt.rpartition("<story>")[2].partition("</story>")[0]
        text = re.sub(r"[\w'-]+", lambda word: word[0] if word[0] in known else "it", story)
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None)


async def bare_loop(url: str, batch: Path) -> None:
    async def send_all() -> None:
        for line in lines:
            await client.chat.completions.create(**json.loads(line)["body"])

    with batch.open() as lines:
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            await asyncio.gather(*(send_all() for _ in range(CONCURRENCY)))


def compare(corpus: Path, stories: int, url: str, folder: Path) -> None:
    recipe, batch = folder / "recipe.yaml", folder / "batch.jsonl"
    retell = {"model": "echo", "url": url, "stories": stories, "concurrency": CONCURRENCY}
    settings = {"name": "timed", "source": str(corpus), "vocabulary": {"k": 300}, "retell": retell}
    recipe.write_text(yaml.safe_dump(settings))
    measure([BIN / "topk", "retell", recipe, "--write-batch", batch])  # builds the lexicon too
    started = time.monotonic()
    asyncio.run(bare_loop(url, batch))
    bare = time.monotonic() - started
    ours = measure([BIN / "topk", "retell", recipe])
    print(
        f"{stories:,} stories: ours {stories / ours.seconds:.0f} a second, {ours}; "
        f"bare loop {stories / bare:.0f} a second; ratio {bare / ours.seconds:.2f}\n"
        + ours.lines[-2][1]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--stories", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=[listener], daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        for stories in arguments.stories:
            with tempfile.TemporaryDirectory() as folder:
                compare(arguments.corpus.resolve(), stories, url, Path(folder))


if __name__ == "__main__":
    main()
