"""`export_<format>`: the stories as token files for another trainer, in `exports/<format>`."""

import shutil
from functools import partial

from topk_assets.export import check_holds, export_stories
from topk_assets.export.folder import MIX_SEED
from topk_assets.stages.artifacts import export_artifact
from topk_assets.stages.build import Build
from topk_assets.store import Draft, Manifest, seal
from topk_assets.text.split import SPLITS


def build_export(build: Build, format: str) -> Manifest:
    return build.ensure(export_artifact(format), partial(_compute, build, format))


def _compute(build: Build, format: str) -> Draft:
    check_holds(format, build.require("tokenizer").facts["vocab_size"])
    draft, scratch = build.store.scratch(), build.store.scratch()
    (out := draft / "exports" / format).mkdir(parents=True)
    export = export_stories(
        format,
        {split: sorted(build.story_files(split), key=lambda file: file.name) for split in SPLITS},
        build.store.path("tokenizer", "tokenizer"),
        name=build.recipe.name,
        shuffle_seed=MIX_SEED if len(build.recipe.source) > 1 else None,
        scratch=scratch,
        out=out,
        workers=build.workers,
    )
    shutil.rmtree(scratch)
    return seal(draft, export.facts)
