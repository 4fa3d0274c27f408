"""Small repos with the layout and schema of each adapter's corpus.

Every file starts with `ROWS` rows that pass the adapter's default filters, and ends with one row
for each way to fail them. All texts differ, are English, and survive cleaning unchanged.
"""

import json
import random

import pyarrow as pa

from topk_assets.recipe.adapters import ADAPTERS
from topk_assets_tests.sources.corpora import encode

ROWS = 6
CODE_REPO = "ada/python-code"  # `code_python` has no default
SITES = ("cooking.stackexchange.com", "math.stackexchange.com", "stackoverflow.com")
_PEOPLE = ("The teacher", "A farmer", "Our neighbour", "The old captain", "My sister", "A child")
_DEEDS = ("walked to", "wrote about", "looked at", "asked about", "painted", "thought of")
_THINGS = ("the river", "a small house", "the market", "an empty field", "the winter sky")


def prose(seed, chars=300):
    rng, text = random.Random(seed), ""
    while len(text) < chars:
        words = (rng.choice(part) for part in (_PEOPLE, _DEEDS, _THINGS))
        text += f"{' '.join(words)} on day {rng.randrange(1000)}. "
    return text.rstrip()


def _fineweb_edu(seed, score=3.0):
    metadata = {"dump": "CC-MAIN-2024-10", "language": "en", "score": score, "int_score": 3}
    return {"text": prose(seed), "id": seed, "metadata": metadata}


def _web_page(seed, **values):
    return {"text": prose(seed), "url": seed, "language": "en", "language_score": 0.95, **values}


def _article(seed, title="Rivers", chars=2100):
    return {"id": seed, "url": seed, "title": title, "text": prose(seed, chars)}


def _script(seed, **values):
    body = "".join(f"\n\n    def step_{n}(self):\n        return {seed!r}" for n in range(6))
    text = f"    size = 1{body}"
    return {"text": text, "score": 3.5, "length_bytes": len(text), **values}


_FOREIGN = [{"language": "de"}, {"language_score": 0.5}, {"language": None}]
_DCLM = ADAPTERS["dclm"].keys["prefix"]
# For each adapter: its files, a row that passes, and the changes that make a row fail.
_CORPORA = {
    "fineweb_edu": (
        [f"fineweb-edu-dedup/train-0000{n}-of-00004.parquet" for n in range(4)],
        _fineweb_edu,
        [{"score": 2.9}, {"score": None}],
    ),
    "cosmopedia": (
        [f"cosmopedia-v2/train-0000{n}-of-00003.parquet" for n in range(3)],
        lambda seed: {"prompt": "Write.", "text": prose(seed), "token_length": 70},
        [],
    ),
    "finemath": (
        [f"finemath-4plus/train-0000{n}-of-00003.parquet" for n in range(3)],
        lambda seed, **values: _web_page(seed, score=4.1, **values),
        _FOREIGN,
    ),
    "wikipedia": (
        [f"20231101.en/train-0000{n}-of-00003.parquet" for n in range(3)],
        _article,
        [{"title": f"{start} rivers"} for start in ("List of", "Lists of", "Index of")]
        + [{"chars": 1900}],
    ),
    "dclm": (
        [
            f"{_DCLM}/global-shard_0{g}_of_10/local-shard_{n}_of_10/shard_{i:08}_processed.parquet"
            for g in (1, 2, 3)
            for n in (0, 1)
            for i in (0, 300)
        ],
        lambda seed, **values: _web_page(seed, **{"fasttext_score": 0.6, **values}),
        [{"fasttext_score": None}, *_FOREIGN],
    ),
    "stackexchange": (
        [f"{site}/train-0000{n}-of-00003.parquet" for site in SITES for n in range(3)],
        lambda seed, **values: {"ThreadText": prose(seed), "Score": 1, "AnswerCount": 1, **values},
        [{"Score": 0}, {"AnswerCount": 0}],
    ),
    "code_python": (
        [f"shard_{n}.jsonl.zst" for n in range(3)],
        _script,
        [{"score": 2}, {"length_bytes": 10}],
    ),
}
# Folders of the same repos that no adapter's defaults may read.
_NEIGHBOURS = {
    "fineweb_edu": {"python-edu": {"blob_id": "1f", "score": 4.0}},
    "finemath": {"infiwebmath-4plus": {"text": prose("infiwebmath"), "score": 4.1}},
    "wikipedia": {"20231101.de": _article("20231101.de", "Flüsse")},
}


def adapter_files(adapter, rows=ROWS):
    """Each file's rows, by its path in the repo."""
    names, make_row, faults = _CORPORA[adapter]
    return {
        name: [
            make_row(f"{adapter} {number} {row}", **fault)
            for row, fault in enumerate([{}] * rows + faults)
        ]
        for number, name in enumerate(names)
    }


def encode_rows(name, rows):
    if name.endswith(".parquet"):
        return encode(name, pa.Table.from_pylist(rows))
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    return pa.compress(lines.encode(), "zstd", asbytes=True)


def fill_hub(hub, *adapters, rows=ROWS):
    """Commit the corpora of `adapters` (default: all), and return a recipe's source for each."""
    sources = {}
    for adapter in adapters or ADAPTERS:
        repo = ADAPTERS[adapter].keys.get("path", CODE_REPO)
        files = adapter_files(adapter, rows)
        for folder, row in _NEIGHBOURS.get(adapter, {}).items():
            files[f"{folder}/train-00000-of-00001.parquet"] = [row]
        folders = {name.split("/")[0] for name in [*hub.repo(repo).files, *files] if "/" in name}
        configs = [
            {"config_name": name, "data_files": [{"split": "train", "path": f"{name}/train-*"}]}
            for name in sorted(folders - {"filtered"})
        ]
        card = f"---\nlicense: odc-by\nconfigs: {json.dumps(configs)}\n---\n"
        encoded = {name: encode_rows(name, content) for name, content in files.items()}
        hub.commit(repo, {**encoded, "README.md": card})
        sources[adapter] = {"adapter": adapter} | ({"path": repo} if repo == CODE_REPO else {})
    return sources
