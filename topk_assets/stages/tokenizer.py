"""`tokenizer`: trained on the kept training stories, and measured on held-out ones."""

import json
import logging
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
from topk_assets.tokenization.special import (
    END,
    RESERVED,
    enough_for,
    placeholder_tokens,
    without_placeholders,
)
from topk_assets.vocabulary.lexicon import Lexicon

log = logging.getLogger(__name__)

_MEASURED_STORIES = 2000


def build_tokenizer(build: Build) -> Manifest:
    return build.ensure("tokenizer", partial(_compute, build))


def _compute(build: Build) -> Draft:
    draft = build.store.scratch()
    folder = draft / "tokenizer"
    save_tokenizer(_train(build), folder)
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


def _train(build: Build) -> Tokenizer:
    chunks = _count_split(build, "train")
    reserved = enough_for([*chunks, *_count_split(build, "validation")])
    # The script's placeholders are special tokens, are fixed in number, and feed merges.
    as_script = build.recipe.vocabulary.rules == "original"
    if not as_script:
        chunks = without_placeholders(chunks)
    elif reserved != RESERVED:
        log.warning(
            "The stories need %s placeholders; those past %s fall apart.", reserved, RESERVED
        )
        reserved = RESERVED
    added = [AddedToken(END, special=True, normalized=False)] + [
        AddedToken(token, special=as_script, normalized=False)
        for token in placeholder_tokens(reserved)
    ]
    return train_bpe(chunks, build.recipe.tokenizer.vocab_size, added)


def _count_split(build: Build, split: str) -> Counter[str]:
    chunks: Counter[str] = Counter()
    for counted in build.workers.map(_count_file, build.story_files(split)):
        chunks.update(counted)
    return chunks


def _count_file(path: Path) -> Counter[str]:
    return count_chunks(read_texts(path))


def _first_texts(build: Build, split: str) -> list[str]:
    batches = (batch for file in build.story_files(split) for batch in read_texts(file))
    return list(
        islice((text for batch in batches for text in batch.to_pylist()), _MEASURED_STORIES)
    )
