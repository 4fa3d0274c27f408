"""`hub_stories`, `hub_tokenizer` and `hub_blocks`: a finished build, as three Hub repos."""

import json
import logging
import re
from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any

from topk_assets.errors import TopkError
from topk_assets.hub import cards
from topk_assets.hub.ownership import CARD, Content
from topk_assets.hub.repo import Published, Repo, prepare, publish, token_owner
from topk_assets.recipe import HubSpec, Recipe
from topk_assets.stages.artifacts import block_artifacts
from topk_assets.stages.build import Build
from topk_assets.stages.card import origin

log = logging.getLogger(__name__)

_STORY_FILE = r"data/(train|validation)-[^/]*\.parquet|(lexicon|stats)\.json"
_TOKENIZER_FILE = (
    r"tokenizer\.(json|pkl|model)|token_bytes\.pt"
    r"|(tokenizer_config|tokenizer_stats|special_tokens_map|added_tokens|lexicon)\.json"
)
_BLOCK_FILE = rf"(train|validation)-[^/]*\.parquet|meta\.json|tokenizer/({_TOKENIZER_FILE})"


class Publisher:
    """Made before any slow work, since that is when a token or a repo should be refused."""

    def __init__(self, recipe: Recipe, assets: Collection[str]) -> None:
        spec, owner = recipe.hub or HubSpec(), token_owner()
        name, folders = f"{spec.user or owner}/{recipe.name}", "|".join(block_artifacts(recipe))
        self._repos = {
            "hub_stories": Repo(name, "dataset", _STORY_FILE),
            "hub_tokenizer": Repo(f"{name}-tokenizer", "model", _TOKENIZER_FILE),
            "hub_blocks": Repo(f"{name}-tokenized", "dataset", f"({folders})/({_BLOCK_FILE})"),
        }
        for source, repo in product(recipe.source, self._repos.values()):
            # As an id, as hf://datasets/..., or as the address of one of its files.
            spellings = rf"{re.escape(repo.id)}|.*://(.*/)?datasets/{re.escape(repo.id)}([/@:].*)?"
            if re.fullmatch(spellings, source.shown_path, re.IGNORECASE):
                raise TopkError(
                    f"Publishing would replace the source {source.shown_path}. Change `name`."
                )
        prepare([repo for key, repo in self._repos.items() if key in assets], public=spec.public)
        self._published: dict[str, Published] = {}

    def stories(self, build: Build) -> Published:
        files = _files(build, "stories", *build.plan.artifacts["stories"].inputs)
        stats = json.loads(build.store.path("stories", "stats.json").read_bytes())
        card = cards.stories_card(build.recipe, origin(build), stats, self._repos["hub_stories"].id)
        return self._publish(build, "hub_stories", lambda *_: files | {CARD: card.encode()})

    def tokenizer(self, build: Build) -> Published:
        files = {p.removeprefix("tokenizer/"): f for p, f in _files(build, "tokenizer").items()}
        stats, repo = build.require("tokenizer").facts, self._repos["hub_tokenizer"]
        files["README.md"] = cards.tokenizer_card(
            build.recipe, origin(build), stats, repo.id, has_json="tokenizer.json" in files
        ).encode()
        return self._publish(build, "hub_tokenizer", lambda *_: files)

    def blocks(self, build: Build) -> Published:
        pins = {"dataset": build.recipe.source_label, "dataset_revision": build.plan.revision}
        if not build.recipe.reads_ids:
            stories = self.stories(build)
            pins = {"dataset": stories.repo.id, "dataset_revision": stories.commit}
        tokenizer = self.tokenizer(build)
        pins |= {"tokenizer": tokenizer.repo.id, "tokenizer_revision": tokenizer.commit}
        names = build.plan.block_artifacts
        files, metas, repo = _files(build, *names), {}, self._repos["hub_blocks"]
        for name in names:
            metas[name] = (
                json.loads(build.store.path(name, f"{name}/meta.json").read_bytes()) | pins
            )
            files[f"{name}/meta.json"] = json.dumps(metas[name], indent=2).encode()

        def with_card(commit: str, ours: Collection[str]) -> dict[str, Content]:
            earlier = {
                found[1]: _read_meta(repo, commit, path)
                for path in sorted(ours)
                if (found := re.fullmatch(r"(blocks\d\w*)/meta\.json", path)) and path not in files
            }
            card = cards.blocks_card(build.recipe, origin(build), metas | earlier, repo.id)
            return files | {"README.md": card.encode()}

        return self._publish(build, "hub_blocks", with_card)

    def _publish(
        self,
        build: Build,
        asset: str,
        content: Callable[[str, Collection[str]], Mapping[str, Content]],
    ) -> Published:
        if asset not in self._published:
            repo = self._repos[asset]
            log.info("Publishing to %s", repo.url)
            message = f"Build {build.recipe.name} from source revision {build.plan.revision}"
            self._published[asset] = publish(repo, content, message=message)
        return self._published[asset]


def _files(build: Build, *artifacts: str) -> dict[str, Content]:
    return {
        file: build.store.path(name, file)
        for name in artifacts
        for file in build.require(name).files
    }


def _read_meta(repo: Repo, commit: str, path: str) -> dict[str, Any]:
    content = repo.read(commit, path)
    try:
        meta = json.loads(content)
        pins = ("dataset", "dataset_revision", "tokenizer", "tokenizer_revision")
        splits = {
            split: {count: int(meta["splits"][split][count]) for count in ("tokens", "blocks")}
            for split in ("train", "validation")
        }
        return {"splits": splits, **{pin: str(meta[pin]) for pin in pins}}
    except (ValueError, KeyError, TypeError):
        raise TopkError(
            f"{path} in {repo.url} does not describe packed blocks, so the card cannot list it.\n"
            "Delete or rename that folder on the Hub, then publish again."
        ) from None
