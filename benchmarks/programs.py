"""What users would write, with the package and without it. Each runs in a process of its own.

    python -m benchmarks.programs NAME ARGUMENT...

One that returns times prints them as JSON, and the others are timed as a whole.
"""

import asyncio
import hashlib
import json
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

Times = dict[str, float]
BATCH_SIZE, SEQ_LEN, SHUFFLE_BUFFER, CONCURRENCY = 32, 512, 10_000, 16


def read(file: str) -> None:
    import pyarrow.parquet as pq

    for _ in pq.ParquetFile(file).iter_batches(columns=["text"]):
        pass


def print_stories(build: str) -> None:
    import pyarrow.parquet as pq

    print(next(pq.ParquetFile(min(Path(build).glob("data/train-*"))).iter_batches(5)).to_pylist())


def hash_files(build: str) -> None:
    for path in Path(build).glob("[!.]*/**/*"):
        if path.is_file():
            hashlib.sha256(path.read_bytes())


def export(build: str, out: str) -> None:
    import numpy as np
    import pyarrow.parquet as pq
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{build}/tokenizer/tokenizer.json")
    with open(out, "wb") as ids:
        for file in sorted(Path(build).glob("data/train-*")):
            for batch in pq.ParquetFile(file).iter_batches(4096, columns=["text"]):
                encoded = tokenizer.encode_batch_fast(batch["text"].to_pylist())
                np.concatenate([[*each.ids, 0] for each in encoded]).astype("<u2").tofile(ids)


def rewrite(stories: str, lexicon: str, vocabulary: str) -> Times:
    texts, options, started = _json(stories), json.loads(vocabulary), time.perf_counter()
    import topk_assets

    del options["k"]
    return _calls(partial(topk_assets.rewrite, lexicon=lexicon, **options), texts, started)


def check(stories: str, lexicon: str) -> Times:
    texts, started = _json(stories), time.perf_counter()
    import topk_assets

    return _calls(partial(topk_assets.check, lexicon=lexicon), texts, started)


def look_up(stories: str, lexicon: str) -> Times:
    texts, started = _json(stories), time.perf_counter()
    import topk_assets

    known, word = set(topk_assets.Lexicon.read(lexicon).forms), re.compile(r"[\w']+")
    return _calls(lambda text: set(word.findall(text.lower())) - known, texts, started)


def _calls(call: Callable[[str], object], rows: list[dict[str, str]], started: float) -> Times:
    call(rows[0]["text"])
    first = time.perf_counter()
    for row in rows[1:]:
        call(row["text"])
    return {"first": first - started, "later": (time.perf_counter() - first) / len(rows[1:])}


def send_requests(url: str, batch: str) -> None:
    import openai

    async def send_some(client: openai.AsyncOpenAI, lines: Iterable[str]) -> None:
        for line in lines:
            await client.chat.completions.create(**json.loads(line)["body"])

    async def send_all(lines: Iterable[str]) -> None:
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            await asyncio.gather(*(send_some(client, lines) for _ in range(CONCURRENCY)))

    with open(batch) as lines:
        asyncio.run(send_all(lines))


def tag(stories: str, processes: str) -> None:
    import spacy

    nlp = spacy.load("en_core_web_sm", exclude=["ner"])
    for _ in nlp.pipe((row["text"] for row in _json(stories)), n_process=int(processes)):
        pass


def train(model: str, tokens: str) -> None:
    """The same network and steps as `topk train`, on random ids."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model))
    optimizer = torch.optim.AdamW(network.parameters())
    for ids in torch.randint(network.config.vocab_size, (int(tokens) // 2048, 4, SEQ_LEN)):
        network(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def score(model: str, build: str) -> None:
    import pyarrow.parquet as pq
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(model)
    tokenizer = AutoTokenizer.from_pretrained(model)
    texts = pq.read_table(sorted(Path(build).glob("data/validation-*")))["text"].to_pylist()
    with torch.no_grad():
        for text in texts[:2000]:
            ids = tokenizer(text, return_tensors="pt").input_ids[:, :SEQ_LEN]
            network(input_ids=ids, labels=ids)


def load_blocks(blocks: str) -> Times:
    import torch  # noqa: F401  before the clock starts, as in the baseline

    from topk_assets.loader import TorchBlockLoader

    return _epochs(lambda: TorchBlockLoader(blocks, batch_size=BATCH_SIZE))


def load_with_datasets(blocks: str) -> Times:
    import datasets
    from torch.utils.data import DataLoader

    def loader() -> Iterable[object]:
        rows = datasets.Dataset.from_parquet(sorted(map(str, Path(blocks).glob("train-*"))))
        return DataLoader(rows.with_format("torch"), BATCH_SIZE, shuffle=True, drop_last=True)

    return _epochs(loader)


def _epochs(make: Callable[[], Iterable[object]]) -> Times:
    """The first includes the set-up, but not the imports."""
    times, started = {}, time.perf_counter()
    loader = make()
    for epoch in "first", "later":
        for _ in loader:
            pass
        times[epoch], started = time.perf_counter() - started, time.perf_counter()
    return times


def stream(file: str, tokenizer: str, tokens: str) -> Times:
    import torch  # noqa: F401

    from topk_assets.loader import TorchStreamLoader

    shape = {"batch_size": BATCH_SIZE, "seq_len": SEQ_LEN, "shuffle_buffer": SHUFFLE_BUFFER}
    return _first_tokens(lambda: TorchStreamLoader(file, tokenizer, **shape), int(tokens))


def stream_with_datasets(file: str, tokenizer: str, tokens: str) -> Times:
    import datasets
    import numpy as np
    import tokenizers
    from torch.utils.data import DataLoader

    encoder = tokenizers.Tokenizer.from_file(f"{tokenizer}/tokenizer.json")

    def pack(rows: dict[str, Any]) -> dict[str, Any]:
        ids = np.concatenate([[*each.ids, 0] for each in encoder.encode_batch_fast(rows["text"])])
        return {"input_ids": list(ids[: len(ids) // SEQ_LEN * SEQ_LEN].reshape(-1, SEQ_LEN))}

    def loader() -> Iterable[object]:
        rows = datasets.IterableDataset.from_parquet(file, columns=["text"])
        blocks = rows.map(pack, batched=True, remove_columns="text")
        return DataLoader(blocks.shuffle(0, buffer_size=SHUFFLE_BUFFER), BATCH_SIZE)

    return _first_tokens(loader, int(tokens))


def _first_tokens(make: Callable[[], Iterable[object]], tokens: int) -> Times:
    steps, started = max(tokens // (BATCH_SIZE * SEQ_LEN), 1), time.perf_counter()
    if sum(1 for _ in islice(make(), steps)) < steps:
        sys.exit(f"The corpus has fewer than {tokens:,} tokens.")
    return {"first": time.perf_counter() - started}


def _json(path: str) -> Any:
    return json.loads(Path(path).read_text())


if __name__ == "__main__":
    print(json.dumps({"times": globals()[sys.argv[1]](*sys.argv[2:])}))
