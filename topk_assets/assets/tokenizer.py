"""`tokenizer`: trained on the kept training stories or given, and measured on held-out ones."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from tokenizers import AddedToken

from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.recipe_inputs import GivenFiles
from topk_assets.assets.samples import WeightedSample
from topk_assets.assets.stories import Stories, StoryFiles
from topk_assets.engine.graph import Build, Check, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.progress import Progress, track_files
from topk_assets.engine.story_files import SPLITS, read_texts
from topk_assets.engine.texts import Array, Texts
from topk_assets.engine.workers import reused
from topk_assets.recipe import Recipe
from topk_assets.recipe.sections import DEFAULT_VOCAB_SIZE, TokenizerSpec
from topk_assets.sources.sampling import sample_texts
from topk_assets.stories.judge import Measure
from topk_assets.tokens.byte_level import BOS, END, PAD, RESERVED, enough_for, placeholder_tokens
from topk_assets.tokens.encode import Encoder, encoder_for, evaluate
from topk_assets.tokens.files import PICKLE_FILE, TokenizerFiles
from topk_assets.tokens.tokenized import CACHE, TokenFile, cache_key, encode_files
from topk_assets.tokens.train import Counts, count_chunks, train_bpe, train_rustbpe, train_word
from topk_assets.vocabulary.lexicon import LEXICON_FILE, lexicon_in

log = logging.getLogger(__name__)

_MEASURED_STORIES = 2000
_MEASURED_CHARACTERS = 20_000  # of each
_UINT16_IDS = 1 << 16

ROUND_TRIPS = Check(
    "round_trips",
    "Up to 2,000 held-out stories decode to exactly the text that was encoded.",
    ("roundtrip_exact", "measured_on"),
    lambda facts: len(set(facts["roundtrip_exact"].split("/"))) == 1,
    blocking=False,  # a given tokenizer may normalize on purpose
)


class TokenizerStep(Step):
    name = "tokenizer"
    version = 2
    description = "The tokenizer, trained on the kept stories or given."
    kinds = ("python", "json")
    reserved: dict[str, int] | None = None  # placeholders, unless the stories are to decide

    def __init__(
        self,
        recipe: Recipe,
        given: GivenFiles,
        lexicon: LexiconStep | None,
        texts: Stories | WeightedSample | None,
    ) -> None:
        """`texts` are what it learns from and is measured on."""
        self.spec, self.given, self.lexicon, self._texts = recipe.tokenizer, given, lexicon, texts
        self.inputs = [step for step in (lexicon, texts) if isinstance(step, Step)]
        self.indirect_settings = self.spec.model_dump()
        self.settings = self.spec.model_dump() if self.spec.is_trained else None
        if isinstance(texts, WeightedSample):
            self.sources = texts.sources
            self.settings = self.settings, texts.settings, lexicon and lexicon.spec.rewrite_settings
        self.checks = [ROUND_TRIPS] if texts else []

    def stamp(self) -> object:
        return self.given.tokenizer and self.given.tokenizer.fingerprint

    def content(self, build: Build) -> object:
        if isinstance(self._texts, WeightedSample):
            return StoryFiles.version, self._texts.content(build), self.given.tables_digest
        return self.stamp()

    def make(self, build: Build) -> Draft:
        stories, draft = self._story_files(build), build.store.scratch()
        folder = draft / "tokenizer"
        folder.mkdir()
        if self.lexicon:
            (folder / LEXICON_FILE).write_text(self.lexicon.json(build))
        facts: dict[str, Any] = {}
        if files := self.given.tokenizer:
            if self.lexicon and not self.given.placeholders:
                log.warning("The given tokenizer has no placeholder tokens, so each takes several.")
            facts |= {"revision": files.commit} if files.commit else {}
        else:
            files, facts["placeholders"] = self._train(build, stories, folder)
        files.write(folder)

        is_held_out = any(pq.read_metadata(file).num_rows for file in stories["validation"])
        split = "validation" if is_held_out else "train"
        with Progress("measuring the tokenizer"):
            [(stats, end_id, why_slow)] = build.workers.map(
                partial(_measure, folder), [stories[split]]
            )
        if why_slow:
            log.warning("Encoding will be slow, with the same ids: %s.", why_slow)
        (folder / "tokenizer_stats.json").write_text(json.dumps(stats, indent=1))
        log.info("tokenizer: %(vocab_size)d tokens", stats)
        ending = {
            "measured_on": split if stories[split] else None,
            "eos_token": files.end_token,
            "eos_token_id": end_id,
        }
        return seal(draft, stats | ending | facts)

    def labels(self, build: Build, folder: Path) -> dict[str, bytes]:
        """Wherever the tokenizer goes, a model's output can be checked against the lexicon."""
        if not self.lexicon:
            return {}
        return {f"tokenizer/{LEXICON_FILE}": self.lexicon.json(build).encode()}

    def folder(self, build: Build) -> Path:
        return build.path(self, "tokenizer")

    def read(self, build: Build) -> TokenizerFiles:
        return TokenizerFiles.read(self.folder(build))

    def measure(self, build: Build) -> Measure:
        """For the workers: the tokens of each text, with its end token."""
        return partial(_count_tokens, self.folder(build), build.fingerprint(self))

    def placeholders(self, build: Build) -> dict[str, int] | None:
        """How many of each kind a story may use. None is any number."""
        if self.spec.is_trained and self.lexicon and self.lexicon.spec.rules == "careful":
            return dict(build.facts(self)["placeholders"])
        return self.given.placeholders

    def _story_files(self, build: Build) -> dict[str, list[Path]]:
        if isinstance(self._texts, WeightedSample):
            rewriting = partial(self.lexicon.rewriting, build) if self.lexicon else None
            return self._texts.write(build, rewriting)
        return {s: self._texts.files_with_rows(build, s) if self._texts else [] for s in SPLITS}

    def _train(
        self, build: Build, stories: dict[str, list[Path]], folder: Path
    ) -> tuple[TokenizerFiles, dict[str, int]]:
        """Also returns how many of each placeholder are single tokens."""
        spec, lexicon = self.spec, self.lexicon
        chunks, held_out = self._count(build, stories["train"]), Counts()
        if not chunks.is_complete:
            log.warning(
                f"The tokenizer learns from the {len(chunks.counts):,} most frequent words only."
            )
        reserved = dict.fromkeys(RESERVED, 0)
        # The script's placeholders are special tokens, are fixed in number, and feed merges.
        as_script = bool(lexicon and lexicon.spec.rules == "original" and spec.kind == "bpe")
        if lexicon:
            held_out = self._count(build, stories["validation"])
            reserved = enough_for([*chunks.placeholders(), *held_out.placeholders()])
            if not as_script:
                chunks, held_out = chunks.without_placeholders(), held_out.without_placeholders()
            elif reserved != RESERVED:
                log.warning(f"The stories need {reserved}; those past {RESERVED} fall apart.")
                reserved = dict(RESERVED)
        reserved = self.reserved or reserved
        # In a worker, which has loaded Numba already.
        learn = partial(_learn, spec, reserved, as_script, folder)
        with Progress("training the tokenizer"):
            [files] = build.workers.map(learn, [(chunks, held_out)])
        return files, reserved

    def _count(self, build: Build, files: list[Path]) -> Counts:
        chunks = Counts()
        results = build.workers.map(partial(_count_file, self.spec.kind), files)
        for counted in track_files(results, "counting for the tokenizer", len(files)):
            chunks = (chunks + counted).most_frequent()
        return chunks


def _count_file(kind: str, path: Path) -> Counts:
    return count_chunks(read_texts(path), at_line_breaks=kind != "rustbpe")


def _learn(
    spec: TokenizerSpec,
    reserved: dict[str, int],
    as_script: bool,
    folder: Path,
    counted: tuple[Counts, Counts],
) -> TokenizerFiles:
    chunks, held_out = counted
    # The pad token comes on top of the limit, so that it moves no id, unless it would widen them.
    limit = _UINT16_IDS - 1 if spec.vocab_size == _UINT16_IDS and not as_script else spec.vocab_size
    size = limit or DEFAULT_VOCAB_SIZE
    if spec.kind == "rustbpe":
        ranks = train_rustbpe(chunks, size, reserved)
        return TokenizerFiles(ranks.to_pickle(), BOS, PICKLE_FILE)
    added = [AddedToken(END, special=True, normalized=False)]
    for token in placeholder_tokens(reserved):
        added.append(AddedToken(token, special=as_script, normalized=False))
    if spec.kind == "bpe":
        trained = train_bpe(chunks, size, added)
    elif lexicon := lexicon_in(folder):
        trained = train_word(chunks, held_out, lexicon.forms | lexicon.names, limit, added)
    else:
        trained = train_word(chunks, held_out, (), size, added)
    if not as_script:
        trained.add_tokens([AddedToken(PAD, special=True, normalized=False)])
    return TokenizerFiles(trained.to_str(pretty=True), END)


def _measure(folder: Path, files: list[Path]) -> tuple[dict[str, Any], int, str | None]:
    sample = [text[:_MEASURED_CHARACTERS] for text in sample_texts(files, _MEASURED_STORIES)]
    lexicon = lexicon_in(folder)
    forms = lexicon.forms if lexicon else ()
    encoder = encoder_for(TokenizerFiles.read(folder))
    return evaluate(encoder, sample, forms), encoder.end_id, encoder.why_slow


@reused
def _encoder_at(folder: Path, fingerprint: str) -> Encoder:
    return encoder_for(TokenizerFiles.read(folder))


def _count_tokens(tokenizer: Path, fingerprint: str, texts: Texts) -> Array:
    return np.asarray(_encoder_at(tokenizer, fingerprint).encode(texts)[1] + 1)


class Tokens:
    """The stories as token ids, for every block length and export. Cached, and no asset."""

    def __init__(self, stories: Stories, tokenizer: TokenizerStep) -> None:
        self.stories, self.tokenizer = stories, tokenizer
        self._files: dict[str, dict[str, TokenFile]] = {}

    def files(self, build: Build, split: str) -> dict[str, TokenFile]:
        """By the name of the story file, in reading order."""
        if split not in self._files:
            digests, cache = self.stories.story_files(build, split), self._cache(build)
            encoded = encode_files(
                digests, self.tokenizer.folder(build), build.workers, cache=cache, into=cache
            )
            self._files[split] = dict(zip((file.name for file in digests), encoded, strict=True))
        return self._files[split]

    def prune_cache(self, build: Build) -> None:
        if not build.has_ensured(self.tokenizer):
            return
        tokenizer = self.tokenizer.read(build).fingerprint
        digests = (self.stories.story_files(build, split).values() for split in SPLITS)
        keys = {cache_key(sha256, tokenizer) for each in digests for sha256 in each}
        for path in self._cache(build).glob("*"):
            if path.name.partition(".")[0] not in keys:
                path.unlink()

    def _cache(self, build: Build) -> Path:
        return build.store_of(self.stories).cache / CACHE
