"""`hub_stories`, `hub_tokenizer` and `hub_blocks`: a finished build, as three Hub repos."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Self

from topk_assets.assets.block_folder import BlockFolderStep
from topk_assets.assets.recipe_inputs import AllSources
from topk_assets.assets.retellings import PROMPT_FILE, REPLIES_FILE
from topk_assets.assets.stories import Stories
from topk_assets.assets.tokenizer import TokenizerStep
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Delivered, Delivery, Link, Metadata, Step
from topk_assets.engine.story_files import SPLITS
from topk_assets.publish import cards
from topk_assets.recipe import HubSpec, Recipe
from topk_assets.recipe.shown import shared_settings

if TYPE_CHECKING:  # the Hub's client is slow to import
    from topk_assets.publish.hub import Repo

log = logging.getLogger(__name__)

Files = dict[str, Path | bytes]
TOKENIZER_FILE = (
    r"tokenizer\.(json|pkl|model)|token_bytes\.pt"
    r"|(tokenizer_config|tokenizer_stats|special_tokens_map|added_tokens|lexicon)\.json"
)
_BLOCK_FILE = rf"(train|validation)-[^/]*\.parquet|meta\.json|tokenizer/({TOKENIZER_FILE})"


def repos(
    recipe: Recipe,
    all_sources: AllSources,
    stories: Stories | None,
    tokenizer: TokenizerStep,
    blocks: Sequence[Step],
) -> "HubBlocks":
    """The last of the repos, which depends on the others."""
    hub_stories = HubStories(recipe, all_sources, stories) if stories else None
    return HubBlocks(
        recipe, all_sources, blocks, hub_stories, HubTokenizer(recipe, all_sources, tokenizer)
    )


class HubRepo(Delivery):
    group = "hub"
    kinds = ("huggingface",)
    holds: str
    suffix, kind = "", "dataset"
    claimed: str  # a pattern of the paths that it may write, or that readers take with them
    repo: "Repo"  # once it is prepared

    def __init__(self, recipe: Recipe, all_sources: AllSources) -> None:
        self.recipe, self.all_sources = recipe, all_sources
        self.missing_key = "" if recipe.hub else "hub"
        self.spec = recipe.hub or HubSpec()
        self.settings = self.spec.model_dump(), shared_settings(recipe)  # the card gives it all
        self.description = (
            f"{self.holds} as a Hugging Face repo, private unless the recipe says otherwise."
        )

    @classmethod
    def prepare_all(cls, steps: Sequence[Self]) -> None:
        from topk_assets.publish.hub import Repo, prepare, token_owner

        recipe, spec, owner = steps[0].recipe, steps[0].spec, token_owner()
        ids = {step: f"{spec.user or owner}/{recipe.name}{step.suffix}" for step in steps}
        for source, name in product(recipe.source, map(re.escape, ids.values())):
            # As an id, as hf://datasets/..., or as the address of one of its files.
            spellings = rf"{name}|.*://(.*/)?datasets/{name}([/@:].*)?"
            if re.fullmatch(spellings, source.shown_path, re.IGNORECASE):
                raise TopkError(
                    f"Publishing would replace the source {source.shown_path}. Change `name`."
                )
        for step in steps:
            step.repo = Repo(ids[step], step.kind, step.claimed, step.all_sources.made_from)
        prepare([step.repo for step in steps], public=spec.public)

    def files(self, build: Build, commit: str, ours: Collection[str]) -> Files:
        """What the repo should hold, given the paths that we wrote there before."""
        raise NotImplementedError

    def closing(self, build: Build, commit: str) -> list[str]:
        return []

    def deliver(self, build: Build) -> Delivered:
        from topk_assets.publish.hub import publish

        repo = self.repo
        log.info("Publishing to %s", repo.url)
        message = (
            f"Build {self.recipe.name} from source revision {self.all_sources.revision(build)}"
        )
        done = publish(repo, lambda commit, ours: self.files(build, commit, ours), message=message)
        closing = self.closing(build, done.commit)
        metadata = {
            "repo": repo.id,
            "commit": done.commit,
            "link": Link(f"{repo.url}/tree/{done.commit}"),
            "file_count": done.files,
            "files_uploaded": done.uploaded,
            "files_deleted": len(done.deleted),
            **({"addresses": " ".join(closing)} if closing else {}),
        }
        verb = "Published" if done.uploaded or done.deleted else "Unchanged:"
        lines = [f"{verb} {repo.url}", *(f"  deleted {path}" for path in done.deleted), *closing]
        return Delivered(done.commit, metadata, lines)


class HubStories(HubRepo):
    name, holds = "hub_stories", "The stories and the lexicon"
    claimed = r"data/(train|validation)-[^/]*\.parquet|(lexicon|stats)\.json"
    claimed += r"|retellings/(replies\.jsonl|prompt\.jinja)"

    def __init__(self, recipe: Recipe, all_sources: AllSources, stories: Stories) -> None:
        super().__init__(recipe, all_sources)
        self.stories, self.inputs = stories, [stories]

    def files(self, build: Build, commit: str, ours: Collection[str]) -> Files:
        stories = self.stories
        files = _files(build, [stories, *filter(None, [stories.lexicon])])
        for split in SPLITS:  # `datasets` 4 fails on a file without rows
            files |= {f"data/{path.name}": path for path in stories.files_with_rows(build, split)}
        if stories.retellings:
            for name in (REPLIES_FILE, PROMPT_FILE):
                files[name] = build.path(stories.retellings, name)
        stats = json.loads(build.path(stories, "stats.json").read_bytes())
        card = cards.stories_card(
            self.recipe, self.all_sources.provenance(build), stats, self.repo.id
        )
        return files | {"README.md": card.encode()}

    def metadata(self, build: Build) -> Metadata:
        return {f"{split}_stories": build.facts(self.stories)[f"kept_{split}"] for split in SPLITS}


class HubTokenizer(HubRepo):
    name, holds, suffix, kind = "hub_tokenizer", "The tokenizer", "-tokenizer", "model"
    claimed = TOKENIZER_FILE

    def __init__(self, recipe: Recipe, all_sources: AllSources, tokenizer: TokenizerStep) -> None:
        super().__init__(recipe, all_sources)
        self.tokenizer, self.inputs = tokenizer, [tokenizer]

    def files(self, build: Build, commit: str, ours: Collection[str]) -> Files:
        files = {
            p.removeprefix("tokenizer/"): f for p, f in _files(build, [self.tokenizer]).items()
        }
        provenance, facts = self.all_sources.provenance(build), build.facts(self.tokenizer)
        card = cards.tokenizer_card(
            self.recipe, provenance, facts, self.repo.id, has_json="tokenizer.json" in files
        )
        return files | {"README.md": card.encode()}

    def metadata(self, build: Build) -> Metadata:
        return {"vocab_size": build.facts(self.tokenizer)["vocab_size"]}


class HubBlocks(HubRepo):
    name, holds, suffix = "hub_blocks", "The blocks, pinned to their inputs,", "-tokenized"

    def __init__(
        self,
        recipe: Recipe,
        all_sources: AllSources,
        blocks: Sequence[Step],
        stories: HubStories | None,
        tokenizer: HubTokenizer,
    ) -> None:
        super().__init__(recipe, all_sources)
        self.stories, self.tokenizer = stories, tokenizer
        self.inputs = [*blocks, *filter(None, [stories]), tokenizer]
        keys = recipe.perturbations.partitions if recipe.perturbations else {}
        lengths = "|".join(map(str, recipe.blocks.seq_len))
        languages = "".join(f"|_{key}" for key in keys)
        self.claimed = f"blocks({lengths})({languages})/({_BLOCK_FILE})"

    def files(self, build: Build, commit: str, ours: Collection[str]) -> Files:
        pins = {
            "dataset": self.recipe.source_label,
            "dataset_revision": self.all_sources.revision(build),
        }
        for field, step in {"dataset": self.stories, "tokenizer": self.tokenizer}.items():
            if step:
                pins |= {field: step.repo.id, f"{field}_revision": build.deliver(step).version}
        files, metas = _files(build, self._folders(build)), {}
        for folder in self._folders(build):
            path = f"{folder.name}/meta.json"
            metas[folder.name] = json.loads(build.path(folder, path).read_bytes()) | pins
            files[path] = json.dumps(metas[folder.name], indent=2).encode()
        for path in sorted(set(ours) - files.keys()):
            earlier = re.fullmatch(r"(blocks\d\w*)/meta\.json", path)
            if earlier:
                metas[earlier[1]] = json.loads(self.repo.read(commit, path))
        card = cards.blocks_card(
            self.recipe, self.all_sources.provenance(build), metas, self.repo.id
        )
        return files | {"README.md": card.encode()}

    def closing(self, build: Build, commit: str) -> list[str]:
        return [
            f"hf://datasets/{self.repo.id}@{commit}/{each.name}" for each in self._folders(build)
        ]

    def metadata(self, build: Build) -> Metadata:
        return {
            f"{folder.name}_{split}_blocks": build.facts(folder)[f"{split}_blocks"]
            for folder in self._folders(build)
            for split in SPLITS
        }

    def _folders(self, build: Build) -> list[BlockFolderStep]:
        every = (each for step in self.upstream for each in (step, *build.parts(step)))
        return [step for step in every if isinstance(step, BlockFolderStep)]


def _files(build: Build, steps: Sequence[Step]) -> Files:
    return {file: build.path(step, file) for step in steps for file in build.manifest(step).files}
