"""The stories as token ids, for every block length and export. They are cached, and no asset."""

from pathlib import Path

from topk_assets.graph import Build
from topk_assets.steps.stories import Stories
from topk_assets.steps.tokenizer import TokenizerStep
from topk_assets.text.split import SPLITS
from topk_assets.tokens.encode import CACHE, cache_key, encode_files
from topk_assets.tokens.tokenized import TokenFile


class Tokens:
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
