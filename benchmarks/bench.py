"""The runs on one size of input. Each is made when a row first needs it, and then shared."""

import json
import multiprocessing
import re
import socket
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import corpora
from benchmarks.measure import BIN, OUT, TOPK, Measured, Runner
from benchmarks.programs import CONCURRENCY
from topk_assets import Lexicon
from topk_assets.engine.workers import usable_cores

# In process, like ours: Dagster's default executor would add 2 s to the baseline.
NO_OP = """import dagster as dg
defs = dg.Definitions([dg.asset(lambda: None, name="a")], executor=dg.in_process_executor)
"""
K300 = {"k": 300}


class Bench:
    def __init__(self, runner: Runner, stories: list[str]) -> None:
        self.runner, self.stories, self.size = runner, stories, len(stories)
        self._folder, self._runs = runner.folder(), dict[str, Measured]()

    def file(self, name: str = "all.parquet", texts: list[str] | None = None) -> Path:
        path = self._folder / name
        return path if path.exists() else corpora.write(path, texts or self.stories)

    def few(self, suffix: str) -> Path:
        """A fiftieth of the stories, for work that is slow by nature."""
        return self.file(f"few.{suffix}", self.stories[: self.size // 50])

    def run(self, *command: object, **env: str) -> Measured:
        return self._once([command, env], lambda: self.runner.run(*command, **env))

    def program(self, name: str, *arguments: object, time: str = "") -> Measured:
        """One of `programs.py`, from empty caches. `time` picks one of those that it gives."""
        command = sys.executable, "-m", "benchmarks.programs", name, *arguments
        run = self.run(*command, TOPK_CACHE=OUT, HF_DATASETS_CACHE=OUT)
        [said] = (json.loads(line) for _, line in run.lines if line.startswith('{"times"'))
        return replace(run, seconds=said["times"][time]) if time else run

    def build(self, source: Path | None = None, **keys: Any) -> Measured:
        source = source or self.file()
        return self._once([source, keys], lambda: self.runner.build(source, **keys))

    def k300(self, file: str = "all.parquet", **keys: Any) -> Measured:
        return self.build(self.file(file), vocabulary=K300, **keys)

    def recommended(self, **keys: Any) -> Measured:
        return self.build(vocabulary=self.runner.recommended, **keys)

    def topk(self, command: str, *flags: object, **env: str) -> Measured:
        """A command on the recommended recipe."""
        recipe = self.runner.recipe(self.file(), vocabulary=self.runner.recommended)
        return self.run(TOPK, command, recipe, *flags, **env)

    def awkward(self, make: Callable[[list[str]], list[str]], *, ordinary: bool) -> Measured:
        """With no cap on `<UNK>`s, so that none is given up early. Both sides get some stories."""
        texts = make(self.stories)
        texts = corpora.as_many_bytes(self.stories, texts) if ordinary else texts
        file = self.file(f"{make.__name__}-{ordinary}.parquet", self.stories[-2000:] + texts)
        vocabulary = K300 | {"max_unk_share": 1}
        return self.build(file, vocabulary=vocabulary, tokenizer={"vocab_size": 20_000})

    def no_op(self) -> Measured:
        (file := self._folder / "no_op.py").write_text(NO_OP)
        return self.run(BIN / "dagster", "asset", "materialize", "--select", "a", "-f", file)

    @property
    def built(self) -> Path:
        return self.recommended().out

    @property
    def lexicon(self) -> Path:
        return self.built / "lexicon.json"

    def call(self, name: str, time: str) -> Measured:
        options = [json.dumps(self.runner.recommended)] if name == "rewrite" else []
        return self.program(name, self.few("json"), self.lexicon, *options, time=time)

    def epoch(self, time: str, name: str = "load_blocks") -> Measured:
        return self.program(name, self.build().out / "blocks512", time=time)

    def stream(self, name: str) -> Measured:
        tokenizer = self.build().out / "tokenizer"
        return self.program(name, self.file(), tokenizer, 25 * self.size, time="first")

    def languages(self, source: Path, *names: str) -> Measured:
        return self.build(source, perturbations={"languages": list(names), "seeds": [0]})

    @property
    def tokens(self) -> int:
        """To train on: whole steps, and about half as many as there are stories."""
        return max(self.size // 4096, 1) * 2048

    def train(self) -> Measured:
        return self.run(TOPK, "train", self.built, "--tokens", self.tokens, "--out", OUT)

    def train_on_busy_cores(self) -> Measured:
        command = TOPK, "train", self.built, "--tokens", self.tokens, "--out", OUT
        spinning = [_start(_spin) for _ in range(usable_cores())]
        try:
            return self.runner.run(*command)
        finally:
            for process in spinning:
                process.kill()
                process.join()

    def retell(self, *flags: object) -> Measured:
        return self.run(TOPK, "retell", self._retelling[1], *flags)

    def send_requests(self) -> Measured:
        self.retell("--write-batch", batch := self._folder / "batch.jsonl")
        return self.program("send_requests", self._retelling[0], batch)

    @cached_property
    def _retelling(self) -> tuple[str, Path]:
        """A loopback server's URL, and a recipe that sends it a fortieth of the stories, once."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            _start(_answer_at_once, listener, self.lexicon)
        retell = {"model": "echo", "url": url, "stories": self.size // 40}
        retell |= {"attempts": 1, "concurrency": CONCURRENCY}
        vocabulary = {"lexicon": str(self.lexicon)}
        return url, self.runner.recipe(self.file(), vocabulary=vocabulary, retell=retell)

    def _once(self, what: object, work: Callable[[], Measured]) -> Measured:
        if repr(what) not in self._runs:
            self._runs[repr(what)] = work()
        return self._runs[repr(what)]


def _start(work: Callable[..., None], *arguments: object) -> multiprocessing.Process:
    process = multiprocessing.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def _spin() -> None:
    while multiprocessing.parent_process().is_alive():
        sum(range(10_000_000))


def _answer_at_once(listener: socket.socket, lexicon: Path) -> None:
    """With the story, and "it" for each word that the lexicon lacks."""
    from aiohttp import web

    words = Lexicon.read(lexicon)
    known = {*words.forms, *map(str.capitalize, words.forms), *words.names}

    async def answer(request: web.Request) -> web.Response:
        prompt = (await request.json())["messages"][0]["content"]
        story = prompt.rpartition("<story>")[2].partition("</story>")[0]
        text = re.sub(r"[\w'-]+", lambda word: word[0] if word[0] in known else "it", story)
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None)
