"""`mirror`: a finished build, copied to a bucket, another fsspec URL or a folder."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote

from topk_assets.assets.hub import HubRepo, HubTokenizer
from topk_assets.assets.models import model_files
from topk_assets.engine.errors import TopkError
from topk_assets.engine.graph import Build, Delivered, Delivery, Role, Step
from topk_assets.engine.manifest import digest_of
from topk_assets.engine.paths import local_path, without_secrets
from topk_assets.engine.store import STUDY, Store
from topk_assets.publish.cards import made_from_in, study_card
from topk_assets.recipe import Recipe
from topk_assets.recipe.shown import shared_settings

if TYPE_CHECKING:
    from topk_assets.publish.remote import Remote


class Mirror(Delivery):
    name = group = "mirror"
    description = "Every artifact of the output folder, copied to the recipe's `mirror`."
    remote: "Remote"  # once it is prepared

    def __init__(self, recipe: Recipe, others: Sequence[Step]) -> None:
        assert recipe.mirror
        self.recipe, self.address = recipe, recipe.mirror
        self.all_sources = next(step.all_sources for step in others if isinstance(step, HubRepo))
        self.inputs = [step for step in others if step.role is Role.PRODUCT]
        self.settings = without_secrets(self.address), shared_settings(recipe)
        # The Hub repos know which paths a build may write, and lay them out as the folder does.
        patterns = [
            f"tokenizer/({repo.claimed})" if isinstance(repo, HubTokenizer) else repo.claimed
            for repo in others
            if isinstance(repo, HubRepo)
        ]
        self.claimed = "|".join(
            [*patterns, r"dropped/[^/]*\.jsonl", *(f"exports/{each}/.*" for each in recipe.exports)]
        )

    @classmethod
    def prepare_all(cls, steps: Sequence[Self]) -> None:
        from topk_assets.publish.mirror import prepare
        from topk_assets.publish.remote import Remote

        for step in steps:
            step._refuse_own_places()
            step.remote = Remote.at(step.address)
            made_from = step.all_sources.made_from
            ledger = prepare(step.remote, step.recipe.name, step._expected_files(), step.claimed)
            if ledger and not made_from.may_replace:
                earlier = ledger.made_from
                if not earlier and (card := step.remote.read("README.md")):  # of release 2
                    earlier = made_from_in(card.decode(errors="replace"), step.remote, "mirror")
                made_from.refuse_to_replace(earlier, step.remote, "mirror")

    def deliver(self, build: Build) -> Delivered:
        from topk_assets.publish.mirror import copy

        folder, made_from = build.store_of(self).root, self.all_sources.made_from
        done = copy(folder, self.remote, self.recipe.name, made_from, self._extra_files(build))
        metadata = {
            "mirror": self.remote.shown,
            "file_count": len(done.files),
            "files_copied": len(done.sent),
            "bytes_copied": sum(done.files[name].size for name in done.sent),
            "files_deleted": len(done.deleted),
        }
        headline = f"Mirrored to {self.remote}: {len(done.sent):,} of {len(done.files):,} files"
        lines = [
            f"{headline} copied" if done.sent or done.deleted else f"Unchanged: {self.remote}",
            *(f"  deleted {name}" for name in done.deleted),
        ]
        return Delivered(digest_of(done.files), metadata, lines)

    def _extra_files(self, build: Build) -> dict[str, Path | bytes]:
        return {**model_files(build.store_of(self))}

    def _refuse_own_places(self) -> None:
        place, shown = _place(self.address), without_secrets(self.address)
        if place.is_relative_to(os.path.realpath(self.recipe.folder)):
            raise TopkError(
                f"The mirror {shown} is the output folder, or inside it.\n"
                f"Set `mirror` (or --mirror) to a place outside {self.recipe.folder}."
            )
        for source in self.recipe.source:
            path = source.path
            is_hub_id = not ("://" in path or glob.has_magic(path) or local_path(path).exists())
            if _place(f"hf://datasets/{path}" if is_hub_id else path).is_relative_to(place):
                raise TopkError(
                    f"The mirror {shown} is, or holds, the source {source.shown_path}.\n"
                    "Set `mirror` (or --mirror) to a place of its own."
                )

    def _expected_files(self) -> set[str]:
        """As far as their names are known before building."""
        names = {step.name for step in self.upstream}
        expected = {f"{name}/meta.json" for name in names if re.fullmatch(r"blocks\d+", name)}
        if "stories" in names:
            expected.add("README.md")
        for name, manifest in Store(self.recipe.folder).installed().items():
            if manifest and name in names:
                expected |= manifest.files.keys()
        return expected


class StudyMirror(Mirror):
    """What lies beside the arms. Each arm has a mirror of its own, in a folder of this one."""

    description = "study.json, the scores and the models, copied to the recipe's `mirror`."

    def __init__(self, recipe: Recipe, others: Sequence[Step]) -> None:
        super().__init__(recipe, others)
        self.arms = [step for step in others if isinstance(step, Mirror)]
        self.inputs = [*(step for step in self.inputs if not step.place), *self.arms]
        self.claimed = ""

    def deliver(self, build: Build) -> Delivered:
        for arm in self.arms:  # first, so that study.json never describes arms that are not there
            build.deliver(arm)
        return super().deliver(build)

    def _extra_files(self, build: Build) -> dict[str, Path | bytes]:
        card = study_card(self.recipe, self.all_sources.provenance(build))
        return super()._extra_files(build) | {"README.md": card.encode()}

    def _expected_files(self) -> set[str]:
        return {"README.md", STUDY}


def _place(address: str) -> PurePosixPath:
    """The same for every spelling of one place."""
    last = without_secrets(address).split("::")[-1]
    scheme, _, path = last.rpartition("://")
    if scheme.lower() in ("", "file", "local"):
        is_escaped = scheme and not os.path.exists(path)
        return PurePosixPath(os.path.realpath(local_path(unquote(path) if is_escaped else path)))
    return PurePosixPath({"s3a": "s3", "gcs": "gs", "az": "abfs"}.get(scheme, scheme), path)
