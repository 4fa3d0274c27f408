"""`tokenizer`: trained on the kept training stories, and measured on held-out ones."""

import json
import logging
import re
import shutil
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from tokenizers import AddedToken, Tokenizer

from topk_assets.packing.stories import read_texts
from topk_assets.stages.build import Build
from topk_assets.store import Draft, Manifest, seal
from topk_assets.tokenization.bpe import count_chunks, train_bpe
from topk_assets.tokenization.evaluate import evaluate
from topk_assets.tokenization.files import MODEL_FILE, save_tokenizer
from topk_assets.tokenization.special import END, RESERVED, placeholder_tokens
from topk_assets.vocabulary.lexicon import Lexicon

log = logging.getLogger(__name__)

_MEASURED_STORIES = 2000


def build_tokenizer(build: Build) -> Manifest:
    return build.ensure("tokenizer", partial(_compute, build))


def _compute(build: Build) -> Draft:
    chunks: Counter[str] = Counter()
    for counted in build.workers.map(_count_file, build.story_files("train")):
        chunks.update(counted)
    _warn_of_unreserved(chunks)
    added = [
        AddedToken(token, special=True, normalized=False)
        for token in (END, *placeholder_tokens(RESERVED))
    ]
    draft = build.store.scratch()
    folder = draft / "tokenizer"
    save_tokenizer(train_bpe(chunks, build.recipe.tokenizer.vocab_size, added), folder)
    lexicon = shutil.copy(build.store.path("lexicon", "lexicon.json"), folder)

    held_out = _first_texts(build, "validation")
    stats = evaluate(
        Tokenizer.from_file(str(folder / MODEL_FILE)),
        held_out or _first_texts(build, "train"),
        Lexicon.read(lexicon).forms,
    )
    (folder / "tokenizer_stats.json").write_text(json.dumps(stats, indent=1))
    log.info("tokenizer: %(vocab_size)d tokens, %(tokens_per_word)s tokens a word", stats)
    return seal(draft, stats | {"measured_on": "validation" if held_out else "train"})


def _count_file(path: Path) -> Counter[str]:
    return count_chunks(read_texts(path))


def _first_texts(build: Build, split: str) -> list[str]:
    batches = (batch for file in build.story_files(split) for batch in read_texts(file))
    return list(
        islice((text for batch in batches for text in batch.to_pylist()), _MEASURED_STORIES)
    )


def _warn_of_unreserved(chunks: Counter[str]) -> None:
    unreserved = sum(
        count
        for chunk, count in chunks.items()
        for kind, number in re.findall(r"<(UNK|NAME|NUM)_(\d+)>", chunk)
        if int(number) > RESERVED[kind]
    )
    if unreserved:
        log.warning(
            "%d placeholders are past the reserved ones, and take several tokens.", unreserved
        )
