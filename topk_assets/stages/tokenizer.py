"""`tokenizer`: trained on the kept training stories or given, and measured on held-out ones."""

import json
import logging
import shutil
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from topk_assets.packing.stories import read_texts
from topk_assets.stages.build import Build
from topk_assets.store import Draft, Manifest, seal
from topk_assets.tokenization import special
from topk_assets.tokenization.bpe import MOST_CHUNKS, count_chunks, drop_rarest, train_bpe
from topk_assets.tokenization.encode import Encoder
from topk_assets.tokenization.evaluate import evaluate
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.workers import reused

log = logging.getLogger(__name__)

_MEASURED_STORIES = 2000
_MEASURED_CHARACTERS = 20_000  # of each

encoder_for = reused(Encoder)


def build_tokenizer(build: Build) -> Manifest:
    return build.ensure("tokenizer", partial(_compute, build))


def _compute(build: Build) -> Draft:
    draft = build.store.scratch()
    folder = draft / "tokenizer"
    given = build.plan.given_tokenizer
    if given and build.recipe.vocabulary and "<UNK_1>" not in given.model:
        log.warning("The given tokenizer has no placeholder tokens, so each takes several.")
    files = given or _train(build)
    files.write(folder)
    if build.recipe.vocabulary:
        shutil.copy(build.store.path("lexicon", "lexicon.json"), folder)

    split = "validation" if build.require("stories").facts["kept_validation"] else "train"
    [(stats, end_id, why_slow)] = build.workers.map(
        partial(_measure, folder), [build.story_files(split)]
    )
    if why_slow:
        log.warning("Encoding will be slow, with the same ids: %s.", why_slow)
    (folder / "tokenizer_stats.json").write_text(json.dumps(stats, indent=1))
    log.info("tokenizer: %(vocab_size)d tokens, %(tokens_per_word)s tokens a word", stats)
    return seal(
        draft, stats | {"measured_on": split, "eos_token": files.end_token, "eos_token_id": end_id}
    )


def _train(build: Build) -> TokenizerFiles:
    vocabulary = build.recipe.vocabulary
    chunks = _count_split(build, "train")
    if len(chunks) >= MOST_CHUNKS:
        log.warning(f"The tokenizer learns from the {MOST_CHUNKS:,} most frequent words only.")
    added = [AddedToken(special.END, special=True, normalized=False)]
    if vocabulary:
        reserved = special.enough_for([*chunks, *_count_split(build, "validation")])
        # The script's placeholders are special tokens, are fixed in number, and feed merges.
        as_script = vocabulary.rules == "original"
        if not as_script:
            chunks = special.without_placeholders(chunks)
        elif reserved != special.RESERVED:
            log.warning(f"The stories need {reserved}; those past {special.RESERVED} fall apart.")
            reserved = special.RESERVED
        tokens = special.placeholder_tokens(reserved)
        added += [AddedToken(token, special=as_script, normalized=False) for token in tokens]
    trained = train_bpe(chunks, build.recipe.tokenizer.vocab_size, added)
    return TokenizerFiles(trained.to_str(pretty=True), special.END)


def _count_split(build: Build, split: str) -> Counter[str]:
    chunks: Counter[str] = Counter()
    for counted in build.workers.map(_count_file, build.story_files(split)):
        chunks.update(counted)
        drop_rarest(chunks)
    return chunks


def _count_file(path: Path) -> Counter[str]:
    return count_chunks(read_texts(path))


def _measure(folder: Path, files: list[Path]) -> tuple[dict[str, Any], int, str | None]:
    texts = (text for file in files for batch in read_texts(file) for text in batch.to_pylist())
    sample = [text[:_MEASURED_CHARACTERS] for text in islice(texts, _MEASURED_STORIES)]
    lexicon = folder / "lexicon.json"
    forms = Lexicon.read(lexicon).forms if lexicon.exists() else ()
    encoder = encoder_for(TokenizerFiles.read(folder))
    return evaluate(encoder, sample, forms), encoder.end_id, encoder.why_slow
